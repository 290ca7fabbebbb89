//! Shares an archive's large files between two borg processes, because one uses a single core. Small files gain too
//! little from that.

use std::collections::BTreeMap;

use borg_contract::{
    job::reading::{FileEntry, FileType},
    values::archive_path::{ArchivePath, unescape},
};

const LARGE_BYTES: u64 = 4 << 20;
/// A smaller share does not make up for starting two more processes.
const SMALLEST_SHARE_BYTES: u64 = 128 << 20;
/// The paths go on a command line.
const MAX_ARGUMENT_BYTES: usize = 512 << 10;
const SAMPLE: usize = 10_000;

#[derive(Default)]
pub struct LargeFiles {
    sizes: BTreeMap<Vec<u8>, u64>,
    items: usize,
}

impl LargeFiles {
    pub fn note(&mut self, item: &FileEntry) {
        self.items += 1;
        match (item.r#type, &item.link_target) {
            (FileType::File, _) if item.size >= LARGE_BYTES => {
                self.sizes.insert(item.path.as_bytes().to_vec(), item.size)
            }
            // Borg links to a file only if it has extracted that file itself.
            (FileType::HardLink, Some(target)) => self.sizes.remove(&unescape(target.as_bytes())),
            _ => None,
        };
    }

    /// Whether so many items have had no large file that the rest of the list is not worth waiting for.
    pub fn are_unlikely(&self) -> bool {
        self.items >= SAMPLE && self.sizes.is_empty()
    }

    /// Two shares of about the same size. `None` if that is not worth it.
    pub fn split(self) -> Option<[Vec<ArchivePath>; 2]> {
        let mut files = Vec::from_iter(self.sizes);
        files.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
        let (mut shares, mut room) = ([(0_u64, Vec::new()), (0, Vec::new())], MAX_ARGUMENT_BYTES);
        for (path, bytes) in files {
            let Some(left) = room.checked_sub(path.len() + 32) else { break };
            let (total, paths) = shares.iter_mut().min_by_key(|(total, _)| *total)?;
            paths.push(ArchivePath::from_bytes(&path).ok()?);
            (*total, room) = (total.saturating_add(bytes), left);
        }
        shares.iter().all(|(total, _)| *total >= SMALLEST_SHARE_BYTES).then(|| shares.map(|(_, paths)| paths))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(items: &[(&str, u64, Option<&str>)]) -> Option<[Vec<String>; 2]> {
        let mut files = LargeFiles::default();
        for &(path, mebibytes, target) in items {
            files.note(&FileEntry {
                path: ArchivePath::from_bytes(path.as_bytes()).unwrap(),
                r#type: target.map_or(FileType::File, |_| FileType::HardLink),
                mode: String::new(),
                uid: 0,
                gid: 0,
                size: mebibytes << 20,
                mtime: jiff::Timestamp::UNIX_EPOCH,
                link_target: target.map(str::to_owned),
            });
        }
        files.split().map(|shares| shares.map(|paths| paths.iter().map(ArchivePath::to_string).collect()))
    }

    #[test]
    fn the_shares_are_even_and_leave_out_small_and_linked_files() {
        let items = [("a", 100, None), ("b", 300, None), ("c", 150, None), ("small", 1, None), ("link", 0, Some("b"))];
        assert_eq!(split(&items[..4]).unwrap(), [vec!["b"], vec!["c", "a"]]);
        assert_eq!(split(&items), None);
    }
}
