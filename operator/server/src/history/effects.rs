//! What each transaction has done, as far as that shows without the passphrase.

use std::{collections::BTreeMap, io};

use borg_contract::upkeep::outcome::Transaction;
use borg_storage::format::{entries, listing};

use crate::volume::{Volume, kept::Removed};

const LATEST: usize = 500;
/// A transaction that deletes archives begins with its deletions.
const ENTRIES_TO_READ: usize = 2000;

/// `transactions` is oldest first.
pub fn add(volume: &Volume, transactions: &mut [Transaction]) -> io::Result<()> {
    let (_, latest) = transactions.split_at_mut(transactions.len().saturating_sub(LATEST + 1));
    let Some((first, latest)) = latest.split_first_mut() else { return Ok(()) };
    let (mut segments, mut previous) = (BTreeMap::new(), first.number);
    // Of two segments with one number, the later one counts.
    for place in Removed::all(volume)?.into_iter().map(|removed| removed.path).chain([volume.repository.clone()]) {
        let later = listing::all(&place)?.into_iter().filter(|file| file.number > previous);
        segments.extend(later.map(|file| (file.number, (file.path_in(&place), file.bytes))));
    }
    for transaction in latest {
        let own = Vec::from_iter(
            segments
                .range(previous + 1..)
                .take_while(|(number, _)| **number <= transaction.number)
                .map(|(_, found)| found),
        );
        let read = own.iter().filter_map(|(path, _)| entries::deletions(path).ok()).flatten().take(ENTRIES_TO_READ);
        // Borg replaces its manifest in every transaction, so a single deletion means nothing.
        transaction.has_deleted = Some(read.map(|is_deletion| if is_deletion { 1 } else { -1 }).sum::<i32>() > 0);
        transaction.added_bytes = Some(own.iter().map(|(_, bytes)| bytes).sum());
        previous = transaction.number;
    }
    Ok(())
}
