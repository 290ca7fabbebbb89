//! `schedule prune`: applies retention without making a backup, so it also works on a full repository.

use anyhow::{Result, bail};
use borg_contract::job::{BackupRequest, JobReport};

use crate::{
    archives::series::{IfEmpty, Series, report_removals},
    borg::failure::PermanentError,
    cache::Cache,
};

pub struct Options {
    pub dry_run: bool,
    pub release_held: bool,
    pub accept_loss: bool,
}

pub fn run(request: &BackupRequest, options: &Options, report: &mut JobReport) -> Result<()> {
    let &Options { dry_run, release_held, accept_loss } = options;
    let mut series = Series::open(request, &Cache::scratch(), IfEmpty::Fail, report)?;
    if accept_loss && !dry_run {
        series.memory.vanished.clear();
        series.report(report);
    }
    if series.is_repository_damaged {
        let damage = series.client.subject.damage();
        bail!(PermanentError(format!(
            "No archive was removed, because an older archive may be the only intact one. {damage}"
        )));
    }
    let expired = series.expired(release_held);
    if dry_run {
        report_removals(&expired, "Would remove", report);
        return Ok(());
    }
    series.remove(&expired, report)?;
    // Even if no archive was removed, compaction frees the space that a failed backup has used.
    // The plugin takes an empty message to mean that the repository was compacted.
    report.message = series.compact()?.unwrap_or_default();
    Ok(())
}
