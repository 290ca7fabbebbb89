use anyhow::Result;
use borg_crds::schedule::StoredSchedule;
use clap::Args;
use kube::{Api, api::ListParams};
use serde::Serialize;

use crate::cluster::{
    ApiError, Cluster, ConnectionFlags,
    change::ChangeFlags,
    installation::{Manifest, Manifests, exists, locate, remove},
    repository::summary::Summary,
    waiting::Waiter,
};

#[derive(Args)]
#[command(after_help = "Backups keep running without the operator. Changes are not applied, and deleted \
repositories are not purged, until the operator is installed again.

Examples:
  kubectl borg uninstall
  kubectl borg uninstall --dry-run")]
pub struct Uninstall {
    /// Accepted for consistency with other commands; uninstall never asks, because it deletes no backups
    #[arg(short, long, hide = true)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

#[derive(Default, Serialize)]
struct Outcome {
    removed: Vec<String>,
    kept: Vec<String>,
    repositories: usize,
    schedules: usize,
}

impl Uninstall {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let (namespace, _) = locate(&cluster, connection.named_namespace()?).await?;

        let mut outcome = Outcome::default();
        (outcome.repositories, outcome.schedules) = match count(&cluster).await {
            Err(error) if matches!(error.downcast_ref(), Some(ApiError::NoDefinition)) => (0, 0),
            counted => counted?,
        };
        // Remove in reverse order, so that the operator stops before it loses its permissions.
        for manifest in Manifests::all(&namespace)?.0.iter().rev() {
            if manifest.outlives_the_operator() {
                outcome.kept.extend(exists(&cluster, manifest).await?.then(|| manifest.to_string()));
            } else if remove(&cluster, manifest, self.change.dry_run).await? {
                outcome.removed.push(manifest.to_string());
                if let Some(waiter) = self.change.waiter() {
                    until_gone(&cluster, manifest, waiter).await?;
                }
            }
        }
        outcome.kept.reverse();
        self.change.report_as(&outcome, outcome.removed.clone(), &outcome.describe(&namespace))
    }
}

impl Outcome {
    fn describe(&self, namespace: &str) -> String {
        let Self { removed, kept, repositories, schedules } = self;
        let mut text = if removed.is_empty() {
            "No operator is installed.".to_owned()
        } else {
            format!("Removed the operator from the namespace {namespace}.")
        };
        if !kept.is_empty() {
            text.push_str(&format!(
                " These are kept:\n  repositories, with all their data: {repositories}\n  \
                 schedules: {schedules}\n  {}\n\
                 Backups keep running. No changes are applied, and nothing is purged or monitored, \
                 until you run `kubectl borg install`.",
                kept.join("\n  ")
            ));
        }
        text
    }
}

async fn count(cluster: &Cluster) -> Result<(usize, usize)> {
    let repositories = cluster.list(true).await?.iter().flat_map(Summary::all).count();
    let schedules: Api<StoredSchedule> = Api::all(cluster.client.clone());
    Ok((repositories, cluster.call(schedules.list_metadata(&ListParams::default())).await?.items.len()))
}

async fn until_gone(cluster: &Cluster, manifest: &Manifest, mut waiter: Waiter) -> Result<()> {
    waiter.advise("Kubernetes keeps deleting it. Run this command again to finish uninstalling.".to_owned());
    while exists(cluster, manifest).await? {
        waiter.pause(&format!("Kubernetes has not finished deleting {manifest} yet.")).await?;
    }
    Ok(())
}
