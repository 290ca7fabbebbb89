//! Records the damage that the copier has come across, and puts back the segments that it downloads.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use borg_contract::upkeep::outcome::Fault;
use borg_storage::{
    checkpoint::{Assembly, Contents, SegmentFile},
    format::disk::modified,
};
use jiff::Timestamp;

use crate::{
    upkeep::verify,
    volume::{history, layout, leftovers::REPAIR_DIRECTORY, repair, space::Space},
};

const WORK: &str = "offsite";

/// The segments that the index misses need not be among `files`, because the comparison finds them.
pub fn note_damage(repository: &Path, files: &[SegmentFile]) -> Result<()> {
    let fault = |file: &SegmentFile| Some((*file, verify::examine(&file.path_in(repository), &mut || ())?));
    let faults: Vec<(SegmentFile, Fault)> = files.iter().filter_map(fault).collect();
    // A compaction, a rollback or a repair may have removed or replaced one since.
    let is_unchanged = |file: &SegmentFile| {
        fs::metadata(file.path_in(repository))
            .is_ok_and(|now| (now.len(), modified(&now)) == (file.bytes, file.modified))
    };
    let note = |history: &mut history::History| {
        let real = faults.iter().filter(|(file, _)| is_unchanged(file));
        history.note_segments(real.map(|(file, fault)| (file.number, *fault)), Timestamp::now());
        Ok(())
    };
    history::update_and_compare(repository, note).map(drop)
}

pub fn begin(repository: &Path, contents: &[u8]) -> Result<Assembly> {
    let contents: Contents = serde_json::from_slice(contents)?;
    Space::expect_free(repository, contents.bytes())?;
    Assembly::begin(&layout::own(repository, REPAIR_DIRECTORY).join(WORK), contents)
        .context("cannot write to the volume")
}

/// Returns the numbers of the segments that were put back.
pub fn finish(repository: &Path, assembly: &Assembly, of_copy: &[SegmentFile]) -> Result<Vec<u64>> {
    let (work, newest_shared) =
        (layout::own(repository, REPAIR_DIRECTORY).join(WORK), repair::newest_shared(repository, of_copy)?);
    let (unmatched, mut repaired) = (Vec::from_iter(assembly.unmatched()), Vec::new());
    for segment in assembly.contents().segments.iter().filter(|segment| !unmatched.contains(segment)) {
        let outcome = repair::put_back(repository, &segment.file.path_in(&work), &segment.file, newest_shared)?;
        repaired.extend(outcome.ok().map(|()| segment.file.number));
    }
    fs::remove_dir_all(work)?;
    Ok(repaired)
}
