//! The last backup, and whether a restore would still find it.

use borg_cluster::workloads::{claims::volume_name, description::continuation, progress::job_report};
use borg_contract::reason::Reason;
use borg_crds::{
    names::{MetadataExt, PINNED_REPOSITORY},
    repository::RepositoryStatus,
    schedule::{LastBackup, Run, ScheduleStatus},
};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use crate::{
    access::access,
    runtime::conditions::message,
    schedule::observe::{Observed, claims_of},
};

pub fn last(observed: &Observed, runs: &[Run], previous: &ScheduleStatus) -> Option<LastBackup> {
    let known = previous.last_backup.clone();
    let newest = runs.iter().filter(|run| run.has_backed_up()).max_by_key(|run| (run.finish_time, &run.archive));
    let is_new = |run: &&Run| {
        known.as_ref().is_none_or(|known| {
            run.finish_time >= Some(known.finish_time) && run.archive.as_ref() != Some(&known.archive)
        })
    };
    let mut backup = newest.filter(is_new).and_then(|run| record(observed, run, previous)).or(known)?;
    backup.doubt = backup.doubt.take().or_else(|| upset(observed, &backup, previous).map(str::to_owned));
    Some(backup)
}

/// Why `backup` is not what a restore of the present source would find, as the end of a sentence.
pub fn flaw(observed: &Observed, backup: &LastBackup) -> Option<String> {
    let destination = &observed.destination;
    let Some(id) = repository_id(observed, backup) else {
        return Some(format!("is in another repository than {}", destination.id));
    };
    let uid = observed.source.as_ref().map(MetadataExt::uid_str);
    let restored = observed.source.as_ref().and_then(|claim| continuation(claim, &observed.id.series()));
    let cause = match backup.claim_name.as_deref() {
        None if backup.has_objects && !observed.spec.saves_objects() => "is of the namespace's objects",
        None if observed.spec.claim_name().is_some() || backup.has_objects != observed.spec.saves_objects() => {
            "is a dump"
        }
        Some(name) if observed.spec.claim_name() != Some(name) => return Some(format!("is of the PVC {name}")),
        Some(_) if uid.is_some_and(|uid| backup.claim_uid.as_deref() != Some(uid)) => {
            "is of an earlier PVC of that name"
        }
        Some(_) if restored.is_some_and(|restored| restored.supersedes.as_ref() == Some(&backup.archive)) => {
            "was made before an older one was restored into the PVC"
        }
        // A namespace without access is not told whether the repository exists.
        _ if access(destination, &observed.id.namespace).and(destination.own_claim()).is_none() => {
            "is in a repository that the schedule cannot reach"
        }
        _ if backup.volume_name.as_deref() != destination.own_claim().and_then(volume_name)
            || repository(observed)
                .and_then(|status| status.repository_id.as_ref())
                .is_some_and(|found| found != id) =>
        {
            "was made before the repository was replaced"
        }
        _ => backup.doubt.as_deref()?,
    };
    Some(cause.to_owned())
}

/// A status of 0.1.0 and its runs do not say what they have backed up. Then it is the source, if that existed at the time.
fn record(observed: &Observed, run: &Run, previous: &ScheduleStatus) -> Option<LastBackup> {
    let pod = observed.job(&run.job).and_then(|job| observed.pods_of(job).first().copied());
    let (report, finish_time) = (pod.and_then(job_report).unwrap_or_default(), run.finish_time?);
    let existed = |claim: &&PersistentVolumeClaim| {
        claim.metadata.creation_timestamp.as_ref().is_none_or(|time| time.0 <= finish_time)
    };
    let (claim_name, claim_uid) = match report.claim {
        Some(claim) => (Some(message(&claim.name)), claim.uid.as_deref().map(message)),
        None if report.is_dump => (None, None),
        None => {
            let was_read = |claim: &&PersistentVolumeClaim| {
                let job = if observed.spec.is_cloned() { None } else { observed.job(&run.job) };
                job.is_none_or(|job| claims_of(job).any(|name| name == claim.name_str()))
            };
            let uid =
                observed.source.as_ref().filter(existed).filter(was_read).and_then(|claim| claim.metadata.uid.clone());
            (observed.spec.claim_name().map(str::to_owned), uid)
        }
    };
    let backup = LastBackup {
        archive: run.archive.clone()?,
        first_archive: run.archive.clone()?,
        claim_name,
        claim_uid,
        has_objects: report.has_objects,
        repository: message(report.repository.as_deref().or(observed.schedule.annotation(PINNED_REPOSITORY))?),
        volume_name: observed.destination.own_claim().and_then(volume_name).map(str::to_owned),
        start_time: report.kept.map(|kept| kept.time).or(run.start_time).unwrap_or(finish_time),
        finish_time,
        doubt: None,
    };
    let subject = |one: &LastBackup| (one.claim_uid.clone(), one.repository.clone(), one.volume_name.clone());
    let first = match &previous.last_backup {
        Some(earlier) => {
            (earlier.doubt.is_none() && subject(earlier) == subject(&backup)).then(|| earlier.first_archive.clone())
        }
        None => previous.last_success.and(previous.last_drill.as_ref()).and_then(|drill| drill.archive.clone()),
    };
    Some(LastBackup { first_archive: first.unwrap_or(backup.first_archive), ..backup })
}

/// An event that may have taken the archive away. Only a run can look, so the doubt stays until the next one.
fn upset(observed: &Observed, backup: &LastBackup, previous: &ScheduleStatus) -> Option<&'static str> {
    let id = repository_id(observed, backup)?;
    let later_look = observed.kept_archives().filter(|kept| kept.repository_id == id && kept.time > backup.start_time);
    if later_look
        .is_some_and(|kept| kept.archives().last().is_none_or(|newest| *newest < backup.start_time.as_second()))
    {
        return Some("has vanished from the repository");
    }
    let status = repository(observed)?;
    if status.last_rollback.is_some_and(|rollback| rollback.at > backup.start_time && rollback.to <= backup.finish_time)
    {
        return Some("may have been undone by a rollback");
    }
    if status.damage().is_some_and(|damage| damage.reason == Reason::ArchivesUnproven) {
        return Some("was made before the repository lost data");
    }
    // Just after a first run, the repository's status still says that it is empty.
    let was_there = previous.destination_empty == Some(false) && previous.last_backup.as_ref() == Some(backup);
    (was_there && status.is_empty() == Some(true)).then_some("was made before the repository was emptied")
}

/// `None` if the backup went to another repository than the present destination.
fn repository_id<'a>(observed: &Observed, backup: &'a LastBackup) -> Option<&'a str> {
    backup.repository.split_once(' ').filter(|(url, _)| *url == observed.destination.id.url()).map(|(_, id)| id)
}

fn repository(observed: &Observed) -> Option<&RepositoryStatus> {
    access(&observed.destination, &observed.id.namespace)?;
    observed.destination.resource.as_ref()?.status()
}
