//! The earlier states of an export. Each state is a directory with the files that were replaced, and a record that
//! lists all of the state's files. Its other segments are still in the export or in another state's directory.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use borg_contract::upkeep::inventory::{Entry, Inventory};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    checkpoint::Hold,
    format::{disk, disk::unless_missing, inventory, inventory::CONFIG},
};

const RECORD: &str = "checkpoint.json";
const VERSION: u32 = 1;

/// The content of `checkpoint.json`. Later releases must be able to read it.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    version: u32,
    set_aside_at: Timestamp,
    /// When the state expires. `None` if it never does.
    until: Option<Timestamp>,
    hold: Option<Hold>,
    inventory: Inventory,
}

/// One earlier state.
#[derive(Clone, Debug)]
pub struct SetAside {
    /// The time when it was set aside.
    pub name: String,
    pub path: PathBuf,
    /// `None` if the record is missing or unreadable. The state then never expires.
    record: Option<Record>,
}

impl SetAside {
    /// Sets aside the state `current` of the export in `root`, before the segments in `leaving` are removed.
    pub(super) fn create(
        directory: &Path,
        root: &Path,
        current: &Inventory,
        leaving: &[&Entry],
        hold: Option<Hold>,
        keep: Option<Duration>,
    ) -> Result<Self> {
        let now = Timestamp::now();
        let name = now.strftime("%Y%m%dT%H%M%S%.3fZ").to_string();
        let path = directory.join(&name);
        let until = if hold.is_some() { None } else { keep.and_then(|keep| now.checked_add(keep).ok()) };
        let record = Record { version: VERSION, set_aside_at: now, until, hold, inventory: current.clone() };
        disk::replace(&path.join(RECORD), &serde_json::to_vec(&record)?)?;
        if let Some(config) = unless_missing(fs::read(root.join(CONFIG)))? {
            disk::replace(&path.join(CONFIG), &config)?;
        }
        for segment in leaving {
            if root.join(&segment.name).try_exists()? {
                disk::link_or_copy(&root.join(&segment.name), &path.join(&segment.name))?;
            }
        }
        Ok(Self { name, path, record: Some(record) })
    }

    /// Oldest first.
    pub(super) fn all(directory: &Path) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for entry in disk::entries(directory)?.into_iter().filter(|entry| entry.path().is_dir()) {
            let record = fs::read(entry.path().join(RECORD)).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let record = record
                .filter(|found: &Record| found.version == VERSION && inventory::validate(&found.inventory).is_ok());
            all.push(Self { name: entry.file_name().to_string_lossy().into_owned(), path: entry.path(), record });
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// When the state expires. `None` if it never does.
    pub fn until(&self) -> Option<Timestamp> {
        self.record.as_ref()?.until
    }

    pub fn hold(&self) -> Option<Hold> {
        self.record.as_ref()?.hold
    }

    pub(super) fn inventory(&self) -> Option<&Inventory> {
        self.record.as_ref().map(|record| &record.inventory)
    }

    /// The segments that are stored in this state's own directory.
    pub(super) fn stored(&self) -> impl Iterator<Item = &Entry> {
        self.inventory()
            .into_iter()
            .flat_map(Inventory::segments)
            .filter(|segment| inventory::is_in(segment, &self.path))
    }

    /// Erases this state. Any segment that a state in `staying` still needs is first moved to that state.
    pub(super) fn erase(&self, staying: &[Self]) -> Result<()> {
        let mut stored: HashSet<&Entry> = self.stored().collect();
        for heir in staying {
            for segment in heir.inventory().into_iter().flat_map(Inventory::segments) {
                if stored.remove(segment) {
                    disk::move_file(&self.path.join(&segment.name), &heir.path.join(&segment.name))?;
                }
            }
        }
        // Remove the record last, so that whatever a crash leaves behind still expires.
        unless_missing(fs::remove_dir_all(self.path.join("data")))?;
        fs::remove_dir_all(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))
    }
}
