//! Fills a new volume from a checkpoint. The repository is assembled in a separate directory, and moved into place with
//! one rename when it is whole.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use borg_contract::{problem::Problem, reason::Reason, values::size::Size};
use borg_storage::{
    checkpoint::{Assembly, Contents},
    format::{disk, locks},
};

use crate::volume::{
    borg, history, layout,
    leftovers::RESTORE_DIRECTORY,
    offsite::{self, OriginRecord},
    sessions,
    space::Space,
    usage::Usage,
};

pub fn begin(repository: &Path, contents: &[u8]) -> Result<Assembly> {
    ensure!(offsite::awaits_restore(repository)?, "the volume is not empty");
    let (contents, work): (Contents, _) =
        (serde_json::from_slice(contents)?, layout::own(repository, RESTORE_DIRECTORY));
    let largest_segment_bytes = contents.segments.iter().map(|segment| segment.file.bytes).max().unwrap_or_default();
    let room = Space::room_for(repository, &work, &Usage { largest_segment_bytes, ..Usage::default() })?;
    if contents.bytes() > room.0 {
        let (needed, room) = (Size(contents.bytes()).approximate(), room.approximate());
        let enough = Size::to_hold(contents.bytes().saturating_add(largest_segment_bytes));
        bail!(Problem::new(
            Reason::VolumeTooSmall,
            format!("The checkpoint needs {needed}, but there is room for only {room}. A size of {enough} is enough.")
        ));
    }
    Assembly::begin(&work, contents).context("cannot write to the volume")
}

pub fn finish(repository: &Path, assembly: &Assembly, record: &OriginRecord) -> Result<()> {
    if let Some(damage) = assembly.damaged() {
        bail!(Problem::new(Reason::ObjectDamaged, damage));
    }
    let work = layout::own(repository, RESTORE_DIRECTORY);
    assembly.finish().context("cannot write to the volume")?;
    // This builds the index. Several clients that each tried to build it would wait for one another's locks.
    locks::clear(&work)?;
    let status = borg::command("check").arg("--repository-only").arg(&work).status().context("cannot start borg")?;
    ensure!(status.success(), "borg's check of the restored repository has failed ({status}); see the server's log");

    let gate = sessions::gate()?;
    gate.lock()?;
    ensure!(offsite::awaits_restore(repository)?, "the volume is not empty");
    record.write(repository)?;
    let Contents { history, configs, .. } = assembly.contents();
    let is_complete = record.origin.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.complete);
    history::take_over(repository, history, configs, is_complete, || {
        disk::move_file(&work, repository).context("cannot move the restored repository into place")
    })
}
