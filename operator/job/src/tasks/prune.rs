//! `schedule prune`: applies retention without making a backup, so it also works on a full repository.

use anyhow::{Result, bail};
use borg_contract::job::{BackupRequest, JobReport};

use crate::{
    archives::{
        retention::Policy,
        session::{Purpose, Session, report_removals},
    },
    borg::failure::PermanentError,
    cache::Cache,
};

pub struct Options {
    pub dry_run: bool,
    pub release_held: bool,
    pub accept_loss: bool,
    pub end_holds: bool,
    pub is_abandoned: bool,
}

pub fn run(request: &BackupRequest, options: &Options, report: &mut JobReport) -> Result<()> {
    let outcome = prune(request, options, report);
    if options.is_abandoned {
        // The operator would take these for facts about the schedule whose key this Job has borrowed.
        (report.kept, report.holds) = (None, None);
    }
    outcome
}

fn prune(request: &BackupRequest, options: &Options, report: &mut JobReport) -> Result<()> {
    let &Options { dry_run, release_held, accept_loss, end_holds, is_abandoned } = options;
    let mut session = Session::open(request, &Cache::scratch(), Purpose::Prune, report)?;
    let series = &mut session.series;
    report.has_no_archive = series.archives.is_empty();
    if accept_loss && !dry_run {
        series.memory.vanished.clear();
        series.report(report);
    }
    if session.is_repository_damaged {
        let damage = session.client.subject.damage();
        bail!(PermanentError(format!(
            "No archive was removed, because an older archive may be the only intact one. {damage}"
        )));
    }
    let policy = series.policy();
    let policy = Policy {
        rules: if is_abandoned { None } else { policy.rules },
        releases_held: release_held,
        ends_holds: end_holds,
        ..policy
    };
    report.protected_count = policy.protected(&series.archives).len();
    let expired = series.expired(policy);
    if dry_run {
        report_removals(&expired, "Would remove", report);
        return Ok(());
    }
    session.remove(&expired, report)?;
    // Even if no archive was removed, compaction frees the space that a failed backup has used.
    // The plugin takes an empty message to mean that the repository was compacted.
    report.message = session.compact()?.unwrap_or_default();
    Ok(())
}
