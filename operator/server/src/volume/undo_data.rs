//! All that the undo window keeps: deleted repositories, and what compactions have removed.

use std::{fs::File, io};

use jiff::Timestamp;

use super::{Volume, deleted::Deleted, kept::Removed};

/// Both lists are oldest first, and each deleted repository is older than each compaction.
pub struct UndoData {
    deleted: Vec<Deleted>,
    removed: Vec<Removed>,
    window: Option<std::time::Duration>,
}

/// Whoever changes the data without the gate to itself has this lock. A client's compaction has it until it is settled.
pub fn lock(volume: &Volume) -> io::Result<File> {
    let file = File::create(volume.runtime("undo.lock"))?;
    file.lock().map(|()| file)
}

impl UndoData {
    pub fn of(volume: &Volume) -> io::Result<Self> {
        let window = volume.safeguards().map_err(io::Error::other)?.window();
        Ok(Self { deleted: Deleted::all(volume)?, removed: Removed::all(volume)?, window })
    }

    pub fn bytes(&self) -> io::Result<u64> {
        Ok(self.deleted_bytes()? + self.removed.iter().map(Removed::bytes).sum::<u64>())
    }

    /// The bytes that give way to a backup.
    pub fn yielding_bytes(&self) -> io::Result<u64> {
        Ok(self.deleted_bytes()? + self.yielding().map(Removed::bytes).sum::<u64>())
    }

    /// When each part is erased.
    pub fn expiries(&self) -> impl Iterator<Item = Timestamp> {
        self.deleted.iter().map(Deleted::until).chain(self.removed.iter().map(|removed| removed.until(self.window)))
    }

    /// A compaction is erased only after those before it.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        let of_compaction = self.removed.first().map(|oldest| oldest.until(self.window));
        self.deleted.first().map(Deleted::until).into_iter().chain(of_compaction).min()
    }

    /// Erases oldest first, because the points of each compaction need what the later ones have removed.
    pub fn erase_until(self, time: Timestamp) -> io::Result<()> {
        self.deleted.iter().take_while(|deleted| deleted.until() <= time).try_for_each(Deleted::erase)?;
        self.removed.iter().take_while(|removed| removed.until(self.window) <= time).try_for_each(Removed::erase)
    }

    /// Erases the oldest parts that give way, until that has freed `bytes` or none is left.
    pub fn give_way(self, bytes: u64) -> io::Result<()> {
        let mut freed = 0;
        for deleted in &self.deleted {
            if freed < bytes {
                freed += deleted.bytes()?;
                deleted.erase()?;
            }
        }
        for removed in self.yielding() {
            if freed < bytes {
                freed += removed.bytes();
                removed.erase()?;
            }
        }
        Ok(())
    }

    /// Before a compaction that is not kept, after which no rollback could use them.
    pub fn forget_compactions(self) -> io::Result<()> {
        self.yielding().try_for_each(Removed::erase)
    }

    fn deleted_bytes(&self) -> io::Result<u64> {
        self.deleted.iter().map(Deleted::bytes).sum()
    }

    /// What a window that was set has kept needs the later compactions too.
    fn yielding(&self) -> impl Iterator<Item = &Removed> {
        self.removed.iter().take_while(|removed| removed.gives_way() && self.window.is_none())
    }
}
