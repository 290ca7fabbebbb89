//! Records the damage that the copier has come across, and puts back the segments that it downloads.

use std::fs;

use anyhow::{Context, Result};
use borg_contract::upkeep::outcome::Fault;
use borg_storage::{
    checkpoint::{Assembly, Contents, SegmentFile},
    format::disk::modified,
};

use crate::{
    history,
    integrity::Observation,
    upkeep::{repair::segment, verify},
    volume::{Volume, leftovers::REPAIR_DIRECTORY, space::Space},
};

const WORK: &str = "offsite";

/// The segments that the index misses need not be among `files`, because the comparison finds them.
pub fn note_damage(volume: &Volume, files: &[SegmentFile]) -> Result<()> {
    let fault = |file: &SegmentFile| Some((*file, verify::examine(&file.path_in(&volume.repository), &mut || ())?));
    let faults: Vec<(SegmentFile, Fault)> = files.iter().filter_map(fault).collect();
    // A compaction, a rollback or a repair may have removed or replaced one since.
    let is_unchanged = |file: &SegmentFile| {
        fs::metadata(file.path_in(&volume.repository))
            .is_ok_and(|now| (now.len(), modified(&now)) == (file.bytes, file.modified))
    };
    history::change(volume, |history| {
        let real = faults.iter().filter(|(file, _)| is_unchanged(file)).map(|(file, fault)| (file.number, *fault));
        history.observe(&Observation::Faults(&Vec::from_iter(real)), volume.now());
        history.compare(volume)
    })
}

pub fn begin(volume: &Volume, contents: &[u8]) -> Result<Assembly> {
    let contents: Contents = serde_json::from_slice(contents)?;
    Space::ensure_free(volume, contents.bytes())?;
    Assembly::begin(&volume.own(REPAIR_DIRECTORY).join(WORK), contents).context("cannot write to the volume")
}

/// Returns the numbers of the segments that were put back.
pub fn finish(volume: &Volume, assembly: &Assembly, of_copy: &[SegmentFile]) -> Result<Vec<u64>> {
    let (work, newest_shared) = (volume.own(REPAIR_DIRECTORY).join(WORK), segment::newest_shared(volume, of_copy)?);
    let (unmatched, mut repaired) = (Vec::from_iter(assembly.unmatched()), Vec::new());
    for segment in assembly.contents().segments.iter().filter(|segment| !unmatched.contains(segment)) {
        let outcome = segment::put_back(volume, &segment.file.path_in(&work), &segment.file, newest_shared)?;
        repaired.extend(outcome.ok().map(|()| segment.file.number));
    }
    fs::remove_dir_all(work)?;
    Ok(repaired)
}
