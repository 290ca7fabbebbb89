//! Reads and writes `history.json`. A damaged or deleted file is never mistaken for an empty history.

use std::{collections::BTreeMap, fs, io, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result};
use borg_storage::format::disk::{self, unless_missing};
use jiff::Timestamp;
use rustix::io::Errno;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::History;
use crate::{
    integrity::Version1,
    volume::{Volume, configs, record_file::Versioned, set_aside::time_as_name},
};

const FILE: &str = "history.json";
const VERSION: u32 = 2;
/// Every history has these fields. `version` is optional, because the earliest files do not have it.
const REQUIRED: [&str; 5] = ["repositoryId", "present", "isAppendOnlyPresent", "repokey", "points"];

#[derive(Debug, PartialEq)]
pub(super) enum Stored {
    NeverWritten,
    Readable(Box<History>),
    Lost,
}

impl Stored {
    pub fn read(volume: &Volume) -> Result<Self> {
        // Both are written after the history file, so check them first to avoid a race with the first write.
        let was_written = marker(volume).try_exists()? || configs::directory(volume).try_exists()?;
        let path = volume.own(FILE);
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
    if !REQUIRED.iter().all(|name| fields.contains_key(*name)) {
        return None;
    }
    let history: History = serde_json::from_slice(json).ok()?;
    match fields.get("version").map_or(Ok(1), |version| version.get().parse()) {
        Ok(VERSION) => Some(history),
        Ok(1) => {
            let earlier: Version1 = serde_json::from_slice(json).ok()?;
            let last_point = history.points.last().map(|point| (point.transaction, point.act.time));
            let lost_at = earlier.integrity.history_lost_at;
            Some(History { lost_at, integrity: earlier.into_state(last_point, history.is_rolling_back()), ..history })
        }
        _ => None,
    }
}

pub(super) fn is_lasting(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::IsADirectory)
        || Errno::from_io_error(error) == Some(Errno::IO)
}

/// When the history was last stored.
pub fn last_change(volume: &Volume) -> Option<Timestamp> {
    fs::metadata(volume.own(FILE)).ok().map(|metadata| disk::modified(&metadata))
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

impl History {
    pub fn to_checkpoint(&self, volume: &Volume) -> Result<String> {
        let packed_points = self.older_points.and_then(|older| older.pack(volume));
        Ok(serde_json::to_string(&Versioned { version: VERSION, record: Portable { history: self, packed_points } })?)
    }
}

/// Puts the older points on the volume. Without them, the repository is still of use.
pub(super) fn from_checkpoint(volume: &Volume, json: &str) -> Option<History> {
    let history = parse(json.as_bytes())?;
    if let Some(older) = history.older_points
        && let Ok(Portable::<IgnoredAny> { packed_points: Some(packed), .. }) = serde_json::from_str(json)
    {
        let _ = older.unpack(volume, &packed);
    }
    Some(history)
}

pub(super) fn store(volume: &Volume, history: &History) -> Result<()> {
    let versioned = Versioned { version: VERSION, record: history };
    versioned.write(&volume.own(FILE)).context("cannot store the history")?;
    // If the volume's root is not writable, the copies of the config still show that a history existed.
    let _ = disk::create_file(&marker(volume));
    Ok(())
}

/// Renames an unreadable history file, so that a user can inspect it.
pub(super) fn keep_damaged(volume: &Volume) -> Result<()> {
    let kept = volume.own(&format!("{FILE}.damaged-{}", time_as_name(volume.now())));
    // Create this directory first, so that the missing file is read as lost instead of never written.
    disk::create_directory(&configs::directory(volume))?;
    unless_missing(disk::move_file(&volume.own(FILE), &kept)).context("cannot rename the damaged history file")?;
    Ok(())
}

/// Shows that a history existed. It is outside the server's directory, so that it survives that directory's deletion.
fn marker(volume: &Volume) -> PathBuf {
    volume.root().join(".borg-server.has-history")
}

#[cfg(test)]
mod tests {
    use borg_contract::integrity::DamageKind;
    use serde_json::json;

    use super::*;
    use crate::integrity::Chore;

    #[test]
    fn what_version_1_knew_about_damage_is_still_known() {
        let time = "2026-12-01T00:00:00Z";
        let read = |fields: serde_json::Value| {
            let mut stored = json!({"version": 1, "repositoryId": "id", "present": [], "isAppendOnlyPresent": false,
                "repokey": "", "points": [], "wholeSince": time});
            stored.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            let history = parse(stored.to_string().as_bytes()).unwrap();
            let again = serde_json::to_vec(&Versioned { version: VERSION, record: &history }).unwrap();
            assert_eq!(parse(&again).as_ref(), Some(&history));
            history
        };
        let damage = |kind| json!({"damage": [{"kind": kind, "finding": "", "foundAt": time}]});
        let shape = json!({"transaction": 3, "segments": 4, "bytes": 234});
        assert_eq!(read(json!({"integrity": {"checkedAt": time}, "shape": shape})).report().is_verified(), Some(true));
        let lost = read(json!({"integrity": {"historyLostAt": time}})).report();
        assert!(lost.history_lost_at.is_some() && lost.has_unchecked_archives);
        for kind in [DamageKind::RepositoryMissing, DamageKind::ConfigMissing, DamageKind::SegmentsDamaged] {
            assert!(read(json!({"integrity": damage(kind)})).report().has(kind), "{kind:?}");
        }
        let loss = json!({"segments": {"2": "Missing"}, "shape": shape, "hasLostTheIndex": true});
        let damaged = read(json!({"integrity": damage(DamageKind::SegmentsDamaged), "loss": loss})).integrity;
        assert_eq!((damaged.damaged_segments().len(), damaged.last_commit().unwrap().extent.bytes), (1, 234));
        let commit = json!({"foundAt": time, "shape": shape, "manifest": "m", "committedAt": time});
        let without_commit = read(json!({"integrity": damage(DamageKind::CommitLost), "lostCommit": commit}));
        assert_eq!(without_commit.integrity.chores(), [Chore::RewriteCommit]);
    }

    #[test]
    fn a_history_that_is_damaged_or_deleted_is_lost_and_a_damaged_one_is_kept() {
        let (directory, volume) = Volume::temporary(|| Timestamp::UNIX_EPOCH);
        let (path, read) = (volume.own(FILE), || Stored::read(&volume).unwrap());
        assert_eq!(read(), Stored::NeverWritten);
        store(&volume, &History::default()).unwrap();
        assert_eq!(read(), Stored::Readable(Box::default()));

        let good = fs::read_to_string(&path).unwrap();
        let later = good.replace("\"version\":2", "\"version\":3");
        for damaged in ["", "{}", "[]", "null", &good[..good.len() / 2], &good.replace("points", "poynts"), &later] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(read(), Stored::Lost, "{damaged}");
        }
        keep_damaged(&volume).unwrap();
        let kept = volume.own("history.json.damaged-19700101T000000.000Z");
        assert_eq!((fs::read_to_string(kept).unwrap(), read()), (later, Stored::Lost));

        fs::remove_dir_all(directory.path().join(".borg-server")).unwrap();
        assert!(read().into_history(Timestamp::UNIX_EPOCH).has_append_only_commits());
    }
}
