//! Tells how far the extraction of many small files into an empty PVC has come, by looking for some of them. Borg's
//! `--progress` would first read the archive's whole list once more.

use std::{thread, time::Duration};

use borg_contract::values::archive_path::ArchivePath;

use crate::{borg::client::tell_extracted, target};

const ITEMS_BETWEEN: usize = 1000;
const LOOK_EVERY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Milestones {
    paths: Vec<ArchivePath>,
    items: usize,
}

impl Milestones {
    /// Takes the items in the archive's order, in which borg also extracts them.
    pub fn note(&mut self, path: &ArchivePath) {
        self.items += 1;
        self.paths.extend(self.items.is_multiple_of(ITEMS_BETWEEN).then(|| path.clone()));
    }

    /// Returns when the last milestone is there, or the extraction has ended without it.
    pub fn follow(&self, has_ended: impl Fn() -> bool) {
        for (percent, path) in self.tenths() {
            while target::metadata(path).is_err() {
                if has_ended() {
                    return;
                }
                thread::sleep(LOOK_EVERY);
            }
            tell_extracted(percent);
        }
    }

    /// For each tenth of the items but the last, the first milestone that is at or after its end.
    fn tenths(&self) -> impl Iterator<Item = (usize, &ArchivePath)> {
        (1..10).filter_map(|tenth| {
            let position = (self.items * tenth).div_ceil(10 * ITEMS_BETWEEN).checked_sub(1)?;
            Some((10 * tenth, self.paths.get(position)?))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tenths(items: usize) -> Vec<(usize, usize)> {
        let mut milestones = Milestones::default();
        (1..=items).for_each(|item| milestones.note(&ArchivePath::from_bytes(item.to_string().as_bytes()).unwrap()));
        milestones.tenths().map(|(percent, path)| (percent, path.to_string().parse().unwrap())).collect()
    }

    #[test]
    fn no_share_is_told_before_it_is_extracted() {
        assert_eq!(tenths(10_000), Vec::from_iter((1..10).map(|tenth| (10 * tenth, 1000 * tenth))));
        let uneven = tenths(12_345);
        assert_eq!((uneven[0], uneven[8]), ((10, 2000), (90, 12_000)));
        assert_eq!(tenths(0), []);
    }
}
