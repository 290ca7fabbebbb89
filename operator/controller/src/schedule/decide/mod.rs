//! Decides the writes for a schedule's child objects. None of them holds backup data, so the schedule owns them and
//! they are deleted with it.

pub mod cache;
pub mod children;
mod cron_jobs;
pub mod drill;
pub mod finished;
pub mod jobs;
pub mod obstacle;
mod owned;
pub mod passphrase_copy;
mod preparation;
pub mod selected;
pub mod stuck;

use borg_cluster::{
    plan::{Action, Step},
    workloads::progress::{job_report, phase_of},
};
use borg_contract::{
    job::{KNOWN_HOSTS_FILE, REPOSITORY_ID_FILE, SSH_KEY_FILE, kept::KEPT_ARCHIVES_FILE},
    server::public_host_key,
};
use borg_crds::{
    names::{MetadataExt, ONCE, PINNED_REPOSITORY, PUBLIC_KEY, RUN_STARTED},
    schedule::{Phase, Source},
};
use k8s_openapi::{
    ByteString,
    api::{batch::v1::Job, core::v1::Secret},
};
use kube::core::ObjectMeta;
use serde_json::json;

use self::owned::{adopt, named};
use super::observe::Observed;
use crate::access::{access, host_key, new_key};

pub fn steps(observed: &Observed) -> Vec<Step> {
    if observed.schedule.is_paused() {
        return Vec::new();
    }
    let is_stalled = obstacle::stall(observed).is_some();
    let source = observed.spec.own_source();
    let runnable = if is_stalled { None } else { source };
    let can_prepare = runnable.is_some() && obstacle::unbound_source(observed).is_none();
    let startable = if runnable.is_some() && obstacle::wait(observed).is_none() { runnable } else { None };
    let steps = [
        secret(observed),
        marks(observed),
        passphrase_copy::step(observed),
        if can_prepare { preparation::step(observed) } else { None },
        runnable.and_then(|_| preparation::replace_blocked_run(observed)),
        stuck::lose_source(observed).or_else(|| stuck::spare_the_node(observed)).or_else(|| stuck::give_way(observed)),
        cron_jobs::for_runs(observed, source, is_stalled),
        startable.and_then(|source| requested_run(observed, source)),
        finished::step(observed),
        cron_jobs::for_drills(observed, is_stalled),
        drill::give_way(observed),
        children::step(observed),
    ];
    steps.into_iter().flatten().collect()
}

fn secret(observed: &Observed) -> Option<Step> {
    // Never add an owner reference to the passphrase Secret: garbage collection would delete it with the schedule.
    if observed.spec.passphrase_secret_ref.name == observed.id.access_secret() {
        return None;
    }
    let fill = |secret: &mut Secret| {
        adopt(observed, &mut secret.metadata);
        let files = secret.data.get_or_insert_default();
        let mut set = |name: &str, bytes: Vec<u8>| files.insert(name.to_owned(), ByteString(bytes));
        let destination = &observed.destination;
        if let Some(key) = host_key(destination)
            && access(destination, &observed.id.namespace).is_some()
        {
            set(KNOWN_HOSTS_FILE, format!("{} {key}\n", destination.id.host()).into_bytes());
        }
        set(REPOSITORY_ID_FILE, observed.schedule.pinned_repository().unwrap_or_default().into());
        if let Some(kept) = observed.kept_archives() {
            set(KEPT_ARCHIVES_FILE, json!(kept).to_string().into_bytes());
        }
        if public_key(observed).is_none() {
            set(SSH_KEY_FILE, new_key().unwrap_or_default());
        }
    };
    if observed.secret.is_some() {
        return Action::UpdateChild.edit(observed.own(observed.secret.as_ref())?, fill);
    }
    let mut secret = Secret { metadata: named(observed, observed.id.access_secret()), ..Secret::default() };
    fill(&mut secret);
    Some(Action::CreateChild.create(secret))
}

fn public_key(observed: &Observed) -> Option<String> {
    public_host_key(&observed.own(observed.secret.as_ref())?.data.as_ref()?.get(SSH_KEY_FILE)?.0)
}

pub fn marks(observed: &Observed) -> Option<Step> {
    let url = format!("{} ", observed.destination.id.url());
    let pods = observed.runs().flat_map(|job| observed.pods_of(job));
    let of_children =
        observed.children.iter().filter_map(|child| child.annotation(PINNED_REPOSITORY)).map(str::to_owned);
    let of_runs = pods.filter_map(|pod| job_report(pod)?.repository);
    let found = of_runs.chain(of_children).find(|found| found.starts_with(&url));
    Action::UpdateRecord.edit(&observed.schedule, |schedule| {
        if let Some(key) = public_key(observed) {
            schedule.annotate(PUBLIC_KEY, key);
        }
        if let Some(found) = found
            && schedule.pinned_repository().is_none()
        {
            schedule.annotate(PINNED_REPOSITORY, found);
        }
    })
}

/// Creates the Job suspended, records the request as handled on the schedule, and only then starts the Job. That way
/// it runs exactly once, no matter when the operator stops or when the Job is cleaned up.
fn requested_run(observed: &Observed, source: &Source) -> Option<Step> {
    let (schedule, spec) = (&observed.schedule, &observed.spec);
    let is_once_due = schedule.annotation(RUN_STARTED).is_none() && !spec.suspend && spec.timetable().ok()?.is_none();
    let request = schedule.open_request().or(is_once_due.then_some(ONCE));
    // This also starts a Job whose request was replaced by a newer one before it was recorded as handled.
    let unmarked = request.map(|request| schedule.job_for(request));
    let is_due = |job: &&Job| {
        let mut owners = job.metadata.owner_references.iter().flatten();
        owners.any(|owner| owner.uid == schedule.uid_str()) && !job.is_deleting() && job.metadata.name != unmarked
    };
    let start = |job: &Job| Action::StartRun.edit(job, |job| job.spec.get_or_insert_default().suspend = Some(false));
    if let Some(step) = observed.runs().filter(is_due).find_map(start) {
        return Some(step);
    }
    let request = request?;
    if observed.job(&schedule.job_for(request)).is_some() {
        return Action::StartRun.edit(schedule, |schedule| schedule.annotate(RUN_STARTED, request));
    }
    // Wait here, because a run takes its lock only after its dump, so two dumps could overlap.
    if observed.runs().any(|job| phase_of(job) == Phase::Running) {
        return None;
    }
    let metadata = named(observed, schedule.job_for(request));
    let metadata = ObjectMeta { annotations: jobs::run_marks(observed).annotations, ..metadata };
    Some(Action::StartRun.create(Job { metadata, spec: Some(jobs::requested_run(observed, source)), status: None }))
}
