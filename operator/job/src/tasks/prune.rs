//! `schedule prune`: retention without a backup, which works on a full repository too.

use anyhow::{Result, bail};
use borg_crds::contract::job::{Backup, Report};

use crate::{
    archives::series::{IfEmpty, Series, report_removals},
    borg::failure::Hopeless,
    cache::Cache,
};

pub fn run(order: &Backup, dry_run: bool, release_held: bool, report: &mut Report) -> Result<()> {
    let mut series = Series::open(order, &Cache::scratch(), IfEmpty::Fail, report)?;
    if series.is_repository_damaged {
        let damage = series.client.subject.damage();
        bail!(Hopeless(format!("Nothing is removed, since an older archive may be the only good one. {damage}")));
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
