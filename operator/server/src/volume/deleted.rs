//! The repositories that clients have deleted as a whole. The default undo window keeps each in a directory that is laid
//! out like the volume, with its history and with what the window had kept of its compactions.

use std::{fs, io};

use borg_contract::{safeguards::DEFAULT_WINDOW, values::period::after};
use borg_storage::format::{disk, listing, segments};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Volume, kept, record_file};

const DIRECTORY: &str = "deleted";
const RECORD: &str = "record.json";

pub struct Deleted {
    pub volume: Volume,
    pub deleted_at: Timestamp,
}

#[derive(Deserialize, Serialize)]
struct Record {
    bytes: u64,
}

impl Deleted {
    /// Oldest first.
    pub fn all(volume: &Volume) -> io::Result<Vec<Self>> {
        let of = |found: segments::Numbered| {
            let deleted_at = Timestamp::from_microsecond(found.number.try_into().ok()?).ok()?;
            Some(Self { volume: volume.below(&found.path), deleted_at })
        };
        let mut all = Vec::from_iter(segments::numbered(&volume.own(DIRECTORY), "")?.into_iter().filter_map(of));
        all.sort_by_key(|deleted| deleted.deleted_at);
        Ok(all)
    }

    /// Keeps the repository as it is now. `add_history` gets the new place.
    pub fn keep(volume: &Volume, add_history: impl FnOnce(&Volume) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let root = volume.own(DIRECTORY).join(volume.now().as_microsecond().to_string());
        let (place, repository) = (volume.below(&root), &volume.repository);
        let keep = || {
            kept::link(&listing::committed(repository)?, repository, &place.repository)?;
            for entry in disk::entries(repository)? {
                if entry.file_type()?.is_file() && !entry.file_name().as_encoded_bytes().starts_with(b"lock.") {
                    disk::link_or_copy(&entry.path(), &place.repository.join(entry.file_name()))?;
                }
            }
            add_history(&place)?;
            let bytes = disk::bytes_below(&root)? + disk::bytes_below(&kept::directory(volume))?;
            record_file::write(&root.join(RECORD), &Record { bytes })?;
            disk::sync_directory(&volume.own(DIRECTORY))?;
            disk::unless_missing(disk::move_file(&kept::directory(volume), &kept::directory(&place)))?;
            Ok(())
        };
        keep().inspect_err(|_| drop(fs::remove_dir_all(&root)))
    }

    pub fn until(&self) -> Timestamp {
        after(self.deleted_at, DEFAULT_WINDOW)
    }

    pub fn bytes(&self) -> io::Result<u64> {
        let record = record_file::read::<Record>(&self.volume.root().join(RECORD))?;
        record.map_or_else(|| disk::bytes_below(self.volume.root()), |record| Ok(record.bytes))
    }

    /// `volume` must have no repository, and its window must keep no compaction.
    pub fn move_into(&self, volume: &Volume) -> io::Result<()> {
        disk::move_file(&self.volume.repository, &volume.repository)?;
        disk::unless_missing(disk::move_file(&kept::directory(&self.volume), &kept::directory(volume)))?;
        self.erase()
    }

    pub fn erase(&self) -> io::Result<()> {
        // Without its config, whatever a crash leaves behind is not offered as a repository.
        disk::unless_missing(fs::remove_file(self.volume.repository.join("config")))?;
        fs::remove_dir_all(self.volume.root())
    }
}
