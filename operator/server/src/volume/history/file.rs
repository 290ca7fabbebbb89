//! Reads and writes `history.json`. A damaged or deleted file is never mistaken for an empty history.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_storage::format::disk::{self, unless_missing};
use jiff::Timestamp;
use rustix::io::Errno;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::{History, time_as_name};
use crate::volume::{layout, record_file::Versioned};

const FILE: &str = "history.json";
const VERSION: u32 = 1;
/// Every history has these fields. `version` is optional, because the earliest files do not have it.
const REQUIRED: [&str; 5] = ["repositoryId", "present", "isAppendOnlyPresent", "repokey", "points"];

#[derive(Debug, PartialEq)]
pub(super) enum Stored {
    NeverWritten,
    Readable(Box<History>),
    Lost,
}

impl Stored {
    pub fn read(repository: &Path) -> Result<Self> {
        // Both are written after the history file, so check them first to avoid a race with the first write.
        let was_written = marker(repository).try_exists()? || layout::own(repository, "configs").try_exists()?;
        let path = layout::own(repository, FILE);
        match unless_missing(fs::read(&path)) {
            Ok(Some(json)) => Ok(parse(&json).map_or(Self::Lost, |history| Self::Readable(Box::new(history)))),
            Ok(None) => Ok(if was_written { Self::Lost } else { Self::NeverWritten }),
            Err(error) if is_lasting(&error) => Ok(Self::Lost),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    pub fn into_history(self, now: Timestamp) -> History {
        match self {
            Self::NeverWritten => History::default(),
            Self::Readable(history) => *history,
            Self::Lost => History::after_its_loss(now),
        }
    }
}

fn parse(json: &[u8]) -> Option<History> {
    // Format version 1 has every point in this file, which can make it too large to parse into a `Value`.
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(json).ok()?;
    let is_known = fields.get("version").is_none_or(|version| version.get() == VERSION.to_string());
    let is_complete = REQUIRED.iter().all(|name| fields.contains_key(*name));
    serde_json::from_slice(json).ok().filter(|_| is_known && is_complete)
}

pub(super) fn is_lasting(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::IsADirectory)
        || Errno::from_io_error(error) == Some(Errno::IO)
}

/// When the history was last stored.
pub fn last_change(repository: &Path) -> Option<Timestamp> {
    fs::metadata(layout::own(repository, FILE)).ok().map(|metadata| disk::modified(&metadata))
}

/// The history as a checkpoint has it: with its older points inside.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Portable<T> {
    #[serde(flatten)]
    history: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    packed_points: Option<String>,
}

pub fn to_checkpoint(repository: &Path, history: &History) -> Result<String> {
    let packed_points = history.older_points.and_then(|older| older.pack(repository));
    Ok(serde_json::to_string(&Versioned { version: VERSION, record: Portable { history, packed_points } })?)
}

/// Puts the older points on the volume. Without them, the repository is still of use.
pub(super) fn from_checkpoint(repository: &Path, json: &str) -> Option<History> {
    let history = parse(json.as_bytes())?;
    if let Some(older) = history.older_points
        && let Ok(Portable::<IgnoredAny> { packed_points: Some(packed), .. }) = serde_json::from_str(json)
    {
        let _ = older.unpack(repository, &packed);
    }
    Some(history)
}

pub(super) fn store(repository: &Path, history: &History) -> Result<()> {
    let versioned = Versioned { version: VERSION, record: history };
    versioned.write(&layout::own(repository, FILE)).context("cannot store the history")?;
    // If the volume's root is not writable, the copies of the config still show that a history existed.
    let _ = disk::create_file(&marker(repository));
    Ok(())
}

/// Renames an unreadable history file, so that a user can inspect it.
pub(super) fn keep_damaged(repository: &Path, now: Timestamp) -> Result<()> {
    let kept = layout::own(repository, &format!("{FILE}.damaged-{}", time_as_name(now)));
    // Create this directory first, so that the missing file is read as lost instead of never written.
    disk::create_directory(&layout::own(repository, "configs"))?;
    unless_missing(disk::move_file(&layout::own(repository, FILE), &kept))
        .context("cannot rename the damaged history file")?;
    Ok(())
}

/// Shows that a history existed. It is outside the server's directory, so that it survives that directory's deletion.
fn marker(repository: &Path) -> PathBuf {
    layout::volume_root(repository).join(".borg-server.has-history")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_that_is_damaged_or_deleted_is_lost_and_a_damaged_one_is_kept() {
        let volume = tempfile::tempdir().unwrap();
        let repository = volume.path().join("photos");
        let (path, read) = (layout::own(&repository, FILE), || Stored::read(&repository).unwrap());
        assert_eq!(read(), Stored::NeverWritten);
        store(&repository, &History::default()).unwrap();
        assert_eq!(read(), Stored::Readable(Box::default()));

        let good = fs::read_to_string(&path).unwrap();
        let later = good.replace("\"version\":1", "\"version\":2");
        for damaged in ["", "{}", "[]", "null", &good[..good.len() / 2], &good.replace("points", "poynts"), &later] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(read(), Stored::Lost, "{damaged}");
        }
        keep_damaged(&repository, Timestamp::UNIX_EPOCH).unwrap();
        let kept = layout::own(&repository, "history.json.damaged-19700101T000000.000Z");
        assert_eq!((fs::read_to_string(kept).unwrap(), read()), (later, Stored::Lost));

        fs::remove_dir_all(volume.path().join(".borg-server")).unwrap();
        assert!(read().into_history(Timestamp::UNIX_EPOCH).has_append_only_commits());
    }
}
