//! Fills a new volume from a checkpoint. The repository is assembled in a separate directory, and moved into place with
//! one rename when it is whole.

use anyhow::{Context, Result, bail, ensure};
use borg_contract::{problem::Problem, reason::Reason, values::size::Size};
use borg_storage::{
    checkpoint::{Assembly, Contents},
    format::{disk, locks},
};

use crate::{
    access::sessions,
    history,
    history::Arrival,
    volume::{Volume, borg, leftovers::RESTORE_DIRECTORY, offsite, offsite::OriginRecord, space::Space, usage::Usage},
};

pub fn begin(volume: &Volume, contents: &[u8]) -> Result<Assembly> {
    ensure!(offsite::awaits_restore(volume)?, "the volume is not empty");
    let (contents, work): (Contents, _) = (serde_json::from_slice(contents)?, volume.own(RESTORE_DIRECTORY));
    let largest_segment_bytes = contents.segments.iter().map(|segment| segment.file.bytes).max().unwrap_or_default();
    let room = Space::room_for(volume, &work, &Usage { largest_segment_bytes, ..Usage::default() })?;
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

pub fn finish(volume: &Volume, assembly: &Assembly, record: OriginRecord) -> Result<()> {
    if let Some(damage) = assembly.damaged() {
        bail!(Problem::new(Reason::ObjectDamaged, damage));
    }
    let work = volume.own(RESTORE_DIRECTORY);
    assembly.finish().context("cannot write to the volume")?;
    // This builds the index. Several clients that each tried to build it would wait for one another's locks.
    locks::clear(&work)?;
    let status =
        borg::command(volume, "check").arg("--repository-only").arg(&work).status().context("cannot start borg")?;
    ensure!(status.success(), "borg's check of the restored repository has failed ({status}); see the server's log");

    let gate = sessions::gate(volume)?;
    gate.lock()?;
    ensure!(offsite::awaits_restore(volume)?, "the volume is not empty");
    record.write(volume)?;
    let Contents { history, configs, .. } = assembly.contents();
    let is_complete = record.origin.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.complete);
    // Borg's check has read every segment.
    let arrival = Arrival { history, configs, has_lost_data: !is_complete, faults: &[] };
    let install =
        || disk::move_file(&work, &volume.repository).context("cannot move the restored repository into place");
    history::change(volume, |history| {
        history.take_over(volume, &arrival, install)?;
        OriginRecord { mark: history.mark(), ..record }.write(volume)
    })
}
