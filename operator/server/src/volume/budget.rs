//! How much of a volume backups may take, so that a full repository can still be read, pruned and compacted.

use super::usage::Usage;

const MIB: u64 = 1 << 20;
/// Borg requires free space for one segment plus one object of this size.
const LARGEST_OBJECT: u64 = 20 * MIB;
/// Borg notices its quota only after the chunk that crosses it.
const LARGEST_CHUNK: u64 = 8 * MIB;

#[derive(Clone, Copy, Debug)]
pub struct Disk {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// A commit needs a full segment of free space, so borg's default of 500 MiB would rule out small volumes.
    pub segment_bytes: u64,
    pub quota_bytes: u64,
    /// False when so little space is left that a prune, which writes a new manifest, could exceed the quota.
    pub takes_backups: bool,
    /// True when backups are refused, and also from the time a backup hits the quota until the next write.
    pub full: bool,
}

impl Budget {
    pub fn new(storage_bytes: Option<u64>, disk: Disk, usage: &Usage) -> Self {
        let size = storage_bytes.unwrap_or(u64::MAX).min(disk.total_bytes);
        let segment_bytes = (size / 64).next_power_of_two().clamp(8 * MIB, 512 * MIB);
        // Compacting a segment needs room for a second copy, and imported segments can be far larger than new ones.
        let compaction_room = (segment_bytes + LARGEST_OBJECT).max(usage.largest_segment_bytes);
        // A commit needs four times the size of the index. The other two leave room for the index to grow.
        let reserve = compaction_room + LARGEST_CHUNK + 6 * usage.index_bytes + size / 50;
        let written = usage.committed_bytes + usage.uncommitted_bytes;
        let on_disk = disk.free_bytes.saturating_add(written + usage.yielding_bytes).saturating_sub(reserve);
        let quota_bytes = size.saturating_sub(usage.undo_bytes).min(on_disk);
        let manifest_room = (size / 1000).clamp(MIB, LARGEST_OBJECT);
        Self {
            segment_bytes,
            quota_bytes,
            takes_backups: usage.committed_bytes + manifest_room <= quota_bytes,
            full: written + manifest_room > quota_bytes,
        }
    }

    /// What a compaction may write if it frees nothing. Even a full repository has room to drop whole segments.
    pub fn room_to_rewrite(&self, usage: &Usage) -> u64 {
        self.quota_bytes.saturating_sub(usage.committed_bytes + LARGEST_CHUNK).max(MIB)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn budget(storage: u64, disk: u64, committed: u64, uncommitted: u64) -> Budget {
        let usage =
            Usage { committed_bytes: committed * MIB, uncommitted_bytes: uncommitted * MIB, ..Usage::default() };
        let disk = Disk { total_bytes: disk * MIB, free_bytes: (disk - committed - uncommitted) * MIB };
        Budget::new(Some(storage * MIB), disk, &usage)
    }

    #[test]
    fn segments_grow_with_the_volume() {
        let segment = |size| budget(size, size, 0, 0).segment_bytes / MIB;
        assert_eq!([128, 1024, 10_240, 1_048_576].map(segment), [8, 16, 256, 512]);
    }

    #[test]
    fn the_smallest_volume_keeps_room_for_a_commit() {
        assert_eq!(budget(128, 128, 0, 0).quota_bytes / MIB, 89);
        assert_eq!(budget(128, 128, 50, 20).quota_bytes / MIB, 89);
    }

    #[test]
    fn on_a_larger_disk_the_quota_is_the_storage() {
        assert_eq!(budget(128, 4096, 0, 0).quota_bytes, 128 * MIB);
    }

    #[test]
    fn the_undo_window_takes_from_the_quota_also_on_a_larger_disk() {
        let usage = Usage { committed_bytes: 50 * MIB, undo_bytes: 40 * MIB, ..Usage::default() };
        let budget = Budget::new(Some(128 * MIB), Disk { total_bytes: 4096 * MIB, free_bytes: 4006 * MIB }, &usage);
        assert_eq!((budget.quota_bytes / MIB, budget.room_to_rewrite(&usage) / MIB), (88, 30));
    }

    #[test]
    fn a_failed_backup_shows_as_full_but_leaves_room_for_a_smaller_one() {
        let state = |budget: Budget| (budget.full, budget.takes_backups);
        assert_eq!(state(budget(128, 128, 10, 0)), (false, true));
        assert_eq!(state(budget(128, 128, 10, 81)), (true, true));
        assert_eq!(state(budget(128, 128, 89, 0)), (true, false));
    }
}
