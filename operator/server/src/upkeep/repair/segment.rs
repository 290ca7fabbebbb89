//! Puts a segment from a copy in the place of a damaged one. That takes no lock, because borg never writes to a segment
//! that is committed.
//!
//! Borg reuses segment numbers, so a good segment with the right number can still be the wrong one. It has to hold every
//! object that the index expects in it. Where that proves too little, the copy has to share a later segment with the
//! repository: a rollback that had replaced the one would have replaced the other too.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufReader},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use borg_contract::upkeep::outcome::Fault;
use borg_storage::{
    checkpoint::SegmentFile,
    format::{
        disk, entries, entries::BUFFER_BYTES, hints::Hints, index, index::Placed, listing, manifest::MANIFEST_ID,
        segments, segments::COMMIT_SEGMENT_BYTES,
    },
};
use jiff::Timestamp;

use crate::{
    access::sessions,
    history,
    history::As,
    integrity::Observation,
    volume::{Volume, set_aside},
};

/// Why a segment from a copy is not put back.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Unfit {
    #[error("is damaged too")]
    Damaged,
    #[error("has the same number, but other content")]
    Other,
    #[error("cannot be shown to be the same one")]
    Unproven,
}

/// What a segment and the index agree on.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Agreement {
    /// An object's ID is a hash of its content. Only the manifest's is always the same.
    OnContent,
    OnNothingThatTells,
    Contradiction,
}

/// The number of the newest segment that the repository and a copy of it both have, or of a lost commit that the copy has.
pub fn newest_shared(volume: &Volume, of_copy: &[SegmentFile]) -> Result<Option<u64>> {
    // File systems round times differently.
    let version = |file: &SegmentFile| (file.number, file.bytes, file.modified.as_second());
    let committed = listing::committed(&volume.repository)?;
    let mut own: HashSet<_> = committed.iter().map(version).collect();
    // A client that has committed since has used the numbers of the lost transaction again.
    let history = history::read(volume, As::Stored)?;
    let is_latest = |(_, time): &(u64, Timestamp)| {
        committed.last().is_none_or(|last| last.modified.as_second() <= time.as_second())
    };
    own.extend(
        history
            .integrity
            .lost_commit()
            .and_then(|lost| lost.seen.as_ref())
            .map(|seen| (seen.number, seen.time))
            .filter(is_latest)
            .map(|(number, time)| (number, COMMIT_SEGMENT_BYTES, time.as_second())),
    );
    Ok(of_copy.iter().filter(|file| own.contains(&version(file))).map(|file| file.number).max())
}

/// A segment that is cut between two entries passes its CRCs, no verify reads those of a lost commit, and the index may
/// expect nothing of a segment's end. If the history has seen the repository shrink, only a copy can tell where.
pub fn note_shortened(volume: &Volume, of_copy: &[SegmentFile]) -> Result<()> {
    let newest_shared = newest_shared(volume, of_copy)?;
    history::change(volume, |history| {
        // The server writes a lost commit itself, once the rest is back.
        let (own, lost_commit) =
            (listing::all(&volume.repository)?, history.integrity.lost_commit().map(|lost| lost.number));
        let is_shortened = |file: &&SegmentFile| {
            Some(file.number) <= newest_shared
                && Some(file.number) != lost_commit
                && listing::size_among(&own, file.number).is_some_and(|bytes| bytes < file.bytes)
        };
        if history.integrity.has_shrunk() {
            let faults =
                Vec::from_iter(of_copy.iter().filter(is_shortened).map(|file| (file.number, Fault::Truncated)));
            history.observe(&Observation::Faults(&faults), volume.now());
        }
        Ok(())
    })
}

/// Moves `draft` into the repository as `file`, and sets the damaged segment aside. See [`newest_shared`].
pub fn put_back(
    volume: &Volume,
    draft: &Path,
    file: &SegmentFile,
    newest_shared: Option<u64>,
) -> Result<Result<(), Unfit>> {
    let rolled_back_at = history::read(volume, As::Stored)?.rolled_back_at();
    let (gate, last_commit) =
        (sessions::gate(volume)?, listing::committed(&volume.repository)?.pop().map(|last| last.number));
    ensure!(
        Some(file.number) <= last_commit || gate.try_lock().is_ok(),
        "the segment {} belongs to a lost commit, and cannot be put back while a client is connected. Try again later",
        file.number
    );
    let mut objects = Vec::new();
    let input = BufReader::with_capacity(BUFFER_BYTES, File::open(draft)?);
    if entries::examine(input, |object| objects.push(object))?.is_some() {
        return Ok(Err(Unfit::Damaged));
    }
    let index = segments::index(&volume.repository)?;
    let agreement = index.as_ref().map(|index| compare(&index.path, file.number, &objects)).transpose()?.flatten();
    match agreement {
        Some(Agreement::Contradiction) => return Ok(Err(Unfit::Other)),
        Some(Agreement::OnContent) => {}
        _ if Some(file.number) <= newest_shared => {}
        _ => return Ok(Err(Unfit::Unproven)),
    }
    // If borg has rebuilt its index while the segment was missing, it has forgotten the segment's objects.
    let hints = index.and_then(|index| Hints::read(&volume.repository, index.number));
    let is_forgotten = hints.is_some_and(|hints| hints.known_segments().all(|number| number != file.number));

    let install = |history: &mut history::History| {
        if !history.integrity.damaged_segments().contains_key(&file.number)
            || history.rolled_back_at() != rolled_back_at
        {
            return Ok(());
        }
        let (path, aside) = (file.path_in(&volume.repository), set_aside::at(volume, volume.now()));
        // With a link, a client that reads meanwhile never misses the segment. A damaged one may not be readable to copy it.
        let kept = file.path_in(&aside);
        if path.try_exists()? {
            disk::create_directory(kept.parent().unwrap_or(&aside))?;
            fs::hard_link(&path, &kept).or_else(|_| disk::move_file(&path, &kept))?;
        }
        disk::move_file(draft, &path)?;
        if is_forgotten {
            history.observe(&Observation::IndexOutdated, volume.now());
        }
        history.observe(&Observation::PutBack(file.number), volume.now());
        history.compare(volume)
    };
    history::change(volume, install).with_context(|| format!("cannot put the segment {} back", file.number))?;
    Ok(Ok(()))
}

/// `None` if the index is damaged. `objects` are in order.
fn compare(index: &Path, number: u64, objects: &[Placed]) -> io::Result<Option<Agreement>> {
    let mut agreement = Agreement::OnNothingThatTells;
    let is_intact = index::for_each_object(index, |segment, expected| {
        if segment == number {
            agreement = match (agreement, objects.binary_search(&expected)) {
                (Agreement::Contradiction, _) | (_, Err(_)) => Agreement::Contradiction,
                _ if expected.id == MANIFEST_ID => agreement,
                _ => Agreement::OnContent,
            };
        }
    })?;
    Ok(is_intact.then_some(agreement))
}

#[cfg(test)]
mod tests {
    use super::{Agreement::*, *};

    #[test]
    fn only_objects_other_than_the_manifest_show_that_a_segment_is_the_right_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let bucket =
            |id: u8, segment: u32, offset: u32| [&[id; 32][..], &segment.to_le_bytes(), &offset.to_le_bytes()].concat();
        let header = [&b"BORG_IDX"[..], &[0; 10]].concat();
        fs::write(&file, [header, bucket(1, 4, 8), bucket(2, 4, 60), bucket(0, 5, 8)].concat()).unwrap();
        let agreement = |number, objects: &[(u8, u64)]| {
            let objects: Vec<Placed> = objects.iter().map(|&(id, offset)| Placed { offset, id: [id; 32] }).collect();
            compare(file.path(), number, &objects).unwrap().unwrap()
        };
        assert_eq!(agreement(4, &[(1, 8), (2, 60), (3, 90)]), OnContent);
        assert_eq!([agreement(4, &[(2, 60)]), agreement(4, &[(1, 8), (2, 61)])], [Contradiction; 2]);
        assert_eq!([agreement(5, &[(0, 8)]), agreement(6, &[(1, 8)])], [OnNothingThatTells; 2]);
    }
}
