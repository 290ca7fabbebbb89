//! `schedule prune`: retention without a backup, which works on a full repository too.

use anyhow::{Result, bail};
use borg_crds::contract::job::{BackupRequest, JobReport};

use crate::{
    archives::series::{IfEmpty, Series, report_removals},
    borg::failure::PermanentError,
    cache::Cache,
};

pub fn run(request: &BackupRequest, dry_run: bool, release_held: bool, report: &mut JobReport) -> Result<()> {
    let mut series = Series::open(request, &Cache::scratch(), IfEmpty::Fail, report)?;
    if series.is_repository_damaged {
        let damage = series.client.subject.damage();
        bail!(PermanentError(format!("Nothing is removed, since an older archive may be the only good one. {damage}")));
    }
    let expired = series.expired(release_held);
    if dry_run {
        report_removals(&expired, "Would remove", report);
        return Ok(());
    }
    series.remove(&expired, report)?;
    // Even with nothing removed, this frees what a failed backup has left.
    if !series.compact()? {
        report.message = series.client.subject.compaction_withheld();
    }
    Ok(())
}
