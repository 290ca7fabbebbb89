//! Backs up whatever has no backup yet.

use anyhow::{Result, bail};
use borg_cluster::workloads::selection::holds_application_data;
use borg_contract::{names::ScheduleId, reason::Reason};
use borg_crds::{
    names::{COVERAGE, MetadataExt},
    repository::condition,
    schedule::{BACKED_UP, StoredSchedule},
};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::api::ListParams;

use super::{Protect, plan::Plan};
use crate::{
    cluster::{
        Cluster, Deadline,
        protection::{OBJECTS, VOLUMES},
        schedule::{
            following::{self, Follower},
            lookup,
        },
        waiting::Waiter,
    },
    server::offsite::copier,
    terminal::output::{self, Format},
};

/// They take turns at the repository, but their pods start side by side.
const RUNS_AT_ONCE: usize = 4;

impl Protect {
    /// Returns the newest archive of each source, and a sentence for each failure.
    pub(super) async fn back_up(&self, plan: &Plan) -> Result<(Vec<String>, Vec<String>)> {
        let (cluster, deadline) = (&plan.cluster, self.change.timeout.clone().unwrap_or_default());
        let volumes = lookup::until(cluster, VOLUMES, &mut Waiter::new(deadline.clone()), lookup::is_settled).await?;
        warn_of_unselected(cluster, &volumes).await?;
        let children =
            volumes.status().into_iter().flat_map(|status| &status.claims).map(|claim| volumes.id().child(&claim.name));
        let sources = [ScheduleId::new(&cluster.namespace, OBJECTS)].into_iter().chain(children);
        let back_up = async |id: ScheduleId| {
            let outcome = output::labelled(
                id.known_as(),
                back_up_source(cluster, &id, self.all_kinds && id.name == OBJECTS, &deadline),
            )
            .await;
            outcome.map_err(|error| format!("{}: {error:#}", id.known_as()))
        };
        let (mut archives, mut failures) = (Vec::new(), Vec::new());
        for outcome in
            stream::iter(sources).map(|id| Box::pin(back_up(id))).buffered(RUNS_AT_ONCE).collect::<Vec<_>>().await
        {
            match outcome {
                Ok(archive) => archives.extend(archive),
                Err(failure) => failures.push(failure),
            }
        }
        if plan.repository.1.offsite.is_some() {
            match copier::sync(&plan.home, &plan.id, deadline).await {
                Ok(status) => output::note(&status.protection().unwrap_or_default().to_string()),
                Err(error) => failures.push(format!("The off-site copy: {error:#}")),
            }
        }
        // The repository has its ID now.
        self.record(plan).await.map(|()| (archives, failures))
    }
}

/// `None` for a PVC that has no volume yet, and so nothing to lose.
async fn back_up_source(
    cluster: &Cluster,
    id: &ScheduleId,
    is_forced: bool,
    deadline: &Deadline,
) -> Result<Option<String>> {
    let schedule = following::until_settled(cluster, id, &mut Waiter::new(deadline.clone())).await?;
    let status = schedule.status().cloned().unwrap_or_default();
    match status.condition(condition::READY).filter(|ready| ready.status != "True") {
        Some(ready) if ready.reason == Reason::ClaimUnbound => return output::progress(&ready.message).map(|()| None),
        Some(ready) => bail!("{}", ready.message),
        None if schedule.spec().is_ok_and(|spec| spec.suspend) => {
            bail!("it is suspended. Run {}.", id.command("resume", ""))
        }
        None => {}
    }
    let run = match status.last_finished() {
        Some(run) if status.holds(BACKED_UP).is_some() && !is_forced => run.clone(),
        _ => {
            let (schedule, request) = following::request(cluster, id.known_as(), deadline).await?;
            // With a format, the logs go to standard error.
            let follower = Follower { deadline: deadline.clone(), output: Some(Format::Name) };
            let mut runs = follower.follow_all(cluster, &schedule, &request).await?;
            following::ensure_backups(&schedule, &runs)?;
            runs.pop().map(|only| only.run).unwrap_or_default()
        }
    };
    if !run.message.is_empty() {
        output::note(&run.message);
    }
    Ok(run.archive)
}

async fn warn_of_unselected(cluster: &Cluster, volumes: &StoredSchedule) -> Result<()> {
    let claims = cluster.call(cluster.api::<PersistentVolumeClaim>().list(&ListParams::default())).await?;
    let is_selected =
        |name: &str| volumes.status().is_some_and(|status| status.claims.iter().any(|claim| claim.name == name));
    let counted =
        claims.iter().filter(|claim| holds_application_data(claim) && claim.annotation(COVERAGE) != Some("Ignore"));
    for name in counted.map(MetadataExt::name_str).filter(|name| !is_selected(name)) {
        output::warning(&format!(
            "the schedule {VOLUMES} does not select the PVC {name}. See `kubectl borg coverage -n {}`.",
            cluster.namespace
        ));
    }
    Ok(())
}
