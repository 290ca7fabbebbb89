//! Asks a repository's copier to do something, and waits for its answer.
//!
//! A request is an annotation, which the operator passes on. That also makes the kubelet refresh the copier's Secrets.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use borg_cluster::{
    client,
    plan::{RepositoryObjects, Write},
};
use borg_contract::{
    names::RepositoryId,
    offsite::{CopierState, OffsiteSettings, OffsiteSpec, OffsiteStatus},
    problem::Verdict,
    reason::Reason,
    server::ServerStatus,
    values::{period::after, size::Size},
};
use borg_crds::{
    names::{MetadataExt, OFFSITE_SYNC},
    repository::{StoredRepository, condition},
};
use jiff::Timestamp;

use crate::{
    cluster::{ApiError, Cluster, Deadline, Presence, change::ChangeFlags, waiting::Waiter},
    server::tunnel,
};

/// A new Secret can reach the copier a moment after the settings, so a problem must last this long to count.
const PROBLEM_IS_FINAL: Duration = Duration::from_secs(3);
const OPERATOR_PATIENCE: Duration = Duration::from_secs(20);

pub fn spec_of(cluster: &Cluster, objects: &RepositoryObjects) -> Result<OffsiteSpec> {
    let name = &objects.id.name;
    objects.declared().and_then(|saved| saved.spec.offsite).with_context(|| {
        let set = cluster.command("offsite set", name);
        format!("{name} has no off-site copy. To start one, run `{set} s3://BUCKET/PREFIX --credentials-file FILE`.")
    })
}

/// Marks the resource with a request that no earlier answer can be mistaken for, and returns that request.
pub fn request_round(resource: &mut StoredRepository) -> String {
    // The last request may have come from a machine whose clock is ahead.
    let last = resource.annotation(OFFSITE_SYNC).and_then(|last| last.parse().ok()).unwrap_or_default();
    let request = Timestamp::now().max(after(last, Duration::from_millis(1))).to_string();
    resource.annotate(OFFSITE_SYNC, &request);
    request
}

/// Whether the settings have this request, or one that someone else has made since.
pub fn has_request(settings: &OffsiteSettings, request: &str) -> bool {
    settings.sync.parse::<Timestamp>().ok() >= request.parse().ok()
}

pub fn status_in(cluster: &Cluster, id: &RepositoryId, server: &ServerStatus) -> Result<OffsiteStatus> {
    server.care.gate().map(|care| care.offsite.clone()).map_err(|too_old| anyhow!(cluster.render(&id.name, &too_old)))
}

pub fn verdict(cluster: &Cluster, id: &RepositoryId, status: &OffsiteStatus) -> Option<Verdict> {
    status.verdict(id, &|verb| cluster.command(verb, &id.name), Timestamp::now())
}

pub fn describe_progress((done, total): (u64, u64)) -> String {
    format!("{}% of {}", done.saturating_mul(10) / total.max(1) * 10, Size(total).approximate())
}

/// Waits until the server has settings that `is_asked` accepts, and a status that `is_done` accepts. A problem ends the
/// wait, and so does an outage of the bucket unless the command `outlasts_outages`.
pub async fn until(
    (cluster, id): (&Cluster, &RepositoryId),
    waiter: &mut Waiter,
    outlasts_outages: bool,
    is_asked: impl Fn(&OffsiteSettings) -> bool,
    is_done: impl Fn(&OffsiteStatus) -> bool,
) -> Result<OffsiteStatus> {
    loop {
        let status = match tunnel::server_status(cluster, id).await {
            Err(error) if matches!(error.downcast_ref(), Some(ApiError::Forbidden(_))) => return Err(error),
            Err(error) => {
                waiter.pause(&format!("The server does not answer yet: {error:#}")).await?;
                continue;
            }
            Ok(server) => status_in(cluster, id, &server)?,
        };
        let has_request = status.settings.as_ref().is_some_and(&is_asked);
        let verdict = if has_request { verdict(cluster, id, &status) } else { None };
        let Some(verdict) = verdict else {
            waiter.pause("The operator has not passed the request on to the server yet.").await?;
            continue;
        };
        let problem = if status.copier == CopierState::Running { status.current_problem() } else { None };
        if problem.is_none() && is_done(&status) {
            return until_reported(cluster, id).await.map(|()| status);
        }
        let is_final = problem.is_some_and(|problem| problem.reason != Reason::BucketUnavailable || !outlasts_outages);
        let cause = match status.report.progress {
            _ if problem.is_some() || status.copier != CopierState::Running => verdict.message,
            Some(progress) => format!("The copier has transferred {}.", describe_progress(progress)),
            None => "The copier is at work.".to_owned(),
        };
        if is_final && waiter.has_lasted(&cause, PROBLEM_IS_FINAL) {
            bail!("{cause}");
        }
        waiter.pause(&cause).await?;
    }
}

/// The copier can be done before the operator has seen that the server has the request. Until then, `status` would
/// call the repository not ready.
async fn until_reported(cluster: &Cluster, id: &RepositoryId) -> Result<()> {
    let mut waiter = Waiter::new(OPERATOR_PATIENCE);
    loop {
        let resource = cluster.call(client::resource(&cluster.client, id)).await?;
        let ready = resource.as_ref().and_then(|resource| resource.status()?.condition(condition::READY));
        match ready.filter(|ready| ready.reason == Reason::Updating) {
            Some(ready) if waiter.pause(&ready.message).await.is_ok() => {}
            _ => return Ok(()),
        }
    }
}

/// Returns once a complete checkpoint of the last commit is in the bucket, or the repository is found to be empty.
pub async fn sync(cluster: &Cluster, id: &RepositoryId, deadline: Deadline) -> Result<OffsiteStatus> {
    let mut objects = cluster.find(id).await?;
    let spec = spec_of(cluster, &objects)?;
    // The copier works without the operator too. It then only cannot be hurried.
    let can_ask = !objects.is_paused() && Presence::look(cluster).await?.trouble().is_none();
    let plan = async |objects: &RepositoryObjects| {
        let mut request = String::new();
        let resource = if can_ask { objects.live_resource() } else { None };
        let write = resource.and_then(|resource| Write::edit(resource, |resource| request = request_round(resource)));
        Ok((write, request))
    };
    let request: String = ChangeFlags::with_deadline(deadline.clone().or_after(Duration::from_mins(1)))
        .update(cluster, &mut objects, plan)
        .await?;

    let mut waiter = Waiter::new(deadline.clone());
    waiter.advise(format!("The copier keeps working. Follow it with: {}", cluster.command("offsite status", &id.name)));
    let is_done = |status: &OffsiteStatus| {
        status.report.finished == status.settings_digest
            && !status.awaits_restore
            && (status.is_current || status.is_empty)
    };
    let is_asked = |settings: &OffsiteSettings| match request.is_empty() {
        true => settings.spec == spec,
        false => has_request(settings, &request),
    };
    let status = until((cluster, id), &mut waiter, true, is_asked, is_done).await?;
    if let Some(trouble) = verdict(cluster, id, &status).filter(|verdict| verdict.holds == Some(false)) {
        bail!("{}", trouble.message);
    }
    Ok(status)
}
