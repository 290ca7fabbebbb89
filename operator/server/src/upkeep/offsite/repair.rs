//! Records the damage that the copier has come across, and puts back the segments that it downloads.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use borg_storage::{
    copy::checkpoint::{Assembly, Contents, SegmentFile},
    format::entries::Fault,
};
use jiff::Timestamp;

use crate::{
    upkeep::verify,
    volume::{history, layout, leftovers::REPAIR_DIRECTORY, repair, space::Space},
};

const WORK: &str = "offsite";

/// The segments that the index misses need not be among `files`, because the comparison finds them.
pub fn note_damage(repository: &Path, files: &[SegmentFile]) -> Result<()> {
    let fault = |file: &SegmentFile| verify::examine(&file.path_in(repository), &mut || ()).unwrap_or(Fault::Truncated);
    // A compaction may have removed one since.
    let faults: Vec<(u64, Fault)> =
        files.iter().map(|file| (file.number, fault(file))).filter(|(_, fault)| *fault != Fault::Missing).collect();
    let note = |history: &mut history::History| {
        history.note_segments(faults, Timestamp::now());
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
