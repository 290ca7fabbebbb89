//! A drill: proves that the schedule's newest archive can be restored.

use anyhow::{Result, bail};
use borg_contract::{
    job::{ArchiveChoice, ExtractRequest, JobReport},
    names::ScheduleId,
    values::size::Size,
};

use super::extract;
use crate::{
    archives::{
        choice,
        name::{Archive, Kind},
    },
    borg::{client::Client, failure::PermanentError, item},
    container::{runtime_dir, tell},
    target,
};

pub fn run(url: &str, schedule: ScheduleId, restores: bool, report: &mut JobReport) -> Result<()> {
    let client = Client::new(url, Some(schedule.clone()), &runtime_dir())?;
    let newest = ArchiveChoice { series: Some(schedule.series()), ..ArchiveChoice::default() };
    let archive = match choice::find(&client, &newest, report) {
        Err(_) if report.has_no_archive || report.is_repository_empty => {
            bail!(PermanentError(format!(
                "The schedule has no archive. To make one, run {}.",
                schedule.command("run", "")
            )))
        }
        found => found?,
    };
    if !restores && Archive::parse(&archive).is_some_and(|newest| newest.kind == Kind::Live) {
        bail!(PermanentError(format!(
            "A database in the archive {archive} changed while it was read, and only a check container could show that it opens. See {}.",
            schedule.command("status", "")
        )));
    }
    let request = ExtractRequest { archive, ..ExtractRequest::default() };
    if restores {
        ensure_room(&client, &request.archive, &schedule)?;
        return extract::extract(&client, &request).map(|notes| notes.iter().for_each(|note| tell(note)));
    }
    tell(&format!("Reading {}", request.archive));
    match extract::doubt_about_reading(&client, &request)? {
        Some(doubt) => {
            bail!(PermanentError(format!("The archive is damaged: {doubt} {}", client.subject.damage())))
        }
        None => Ok(()),
    }
}

/// A drill that fills a node's disk would have other pods evicted.
fn ensure_room(client: &Client, archive: &str, schedule: &ScheduleId) -> Result<()> {
    let mut bytes = 0_u64;
    item::for_each(client, archive, &[], |item| {
        bytes = bytes.saturating_add(item.size);
        Ok(())
    })?;
    if let Some(free) = target::free_bytes()?.filter(|free| bytes > *free) {
        let enough = Size(bytes.saturating_add(bytes / 5).min(Size::MAX.0).next_multiple_of(1 << 30));
        bail!(PermanentError(format!(
            "The archive holds {}, but the drill has only {} free. To give each drill a volume of its own, run {}.",
            Size(bytes).approximate(),
            Size(free).approximate(),
            schedule.command("set", &format!(" --drill-storage {enough}"))
        )));
    }
    Ok(())
}
