//! What `coverage` says about repositories and their off-site copies.

use std::collections::BTreeSet;

use anyhow::Result;
use borg_cluster::{client, plan::RepositoryObjects, workloads::coverage::State};
use borg_contract::names::RepositoryId;
use borg_crds::{
    names::MetadataExt,
    repository::{StoredRepository, condition},
    schedule::StoredSchedule,
};
use jiff::Timestamp;
use serde::Serialize;

use super::sources::Row;
use crate::{
    cluster::{Cluster, IfPermitted, repository::summary::Summary},
    terminal::output::UNKNOWN,
};

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Repository {
    #[serde(flatten)]
    summary: Summary,
    locked_until: Option<Timestamp>,
    pub problems: Vec<String>,
}

/// `listed` and the other repositories that `schedules` back up to, as far as the user may read those.
pub async fn with_destinations(
    cluster: &Cluster,
    mut listed: Vec<StoredRepository>,
    schedules: &[StoredSchedule],
) -> Result<Vec<StoredRepository>> {
    let writers = schedules.iter().filter(|schedule| schedule.spec().is_ok_and(|spec| !spec.is_access_only()));
    for id in BTreeSet::from_iter(writers.filter_map(StoredSchedule::repository))
        .into_iter()
        .filter(|id| id.namespace != cluster.namespace)
    {
        listed.extend(cluster.call(client::resource(&cluster.client, &id)).await.if_permitted()?.flatten());
    }
    Ok(listed)
}

impl Repository {
    pub fn of(resource: StoredRepository) -> Option<Self> {
        let (id, status) = (resource.repository_id()?, resource.status().cloned().unwrap_or_default());
        let problems = status.conditions.iter().filter_map(|found| {
            let finding = match (found.type_.as_str(), found.status.as_str()) {
                (condition::FULL, "True") => format!("The repository {id} is full"),
                (condition::OFFSITE, "False") => format!("The off-site copy of {id} is failing"),
                (condition::STALLED | condition::STALE, "True")
                | (condition::VERIFIED | condition::UNDO_WINDOW, "False") => {
                    format!("The repository {id} needs attention")
                }
                _ => return None,
            };
            Some(format!("{finding}. {}", found.message))
        });
        let (problems, locked_until) =
            (problems.collect(), status.offsite.as_ref().and_then(|offsite| offsite.locked_until));
        let summary =
            Summary::all(&RepositoryObjects { resource: Some(resource), ..RepositoryObjects::empty(id) }).pop()?;
        Some(Self { summary, locked_until, problems })
    }

    pub fn id(&self) -> RepositoryId {
        RepositoryId::new(&self.summary.namespace, &self.summary.name)
    }
}

/// A source is only as safe as its repository.
pub fn add_to(rows: &mut [Row], repositories: &[Repository]) {
    for row in rows.iter_mut().filter(|row| row.repository.is_some()) {
        let Some(found) = repositories.iter().find(|found| Some(found.id()) == row.repository) else {
            row.offsite_text = Some(UNKNOWN.to_owned());
            continue;
        };
        (row.offsite, row.locked_until, row.offsite_text) =
            (found.summary.offsite, found.locked_until, Some(found.summary.describe_offsite()));
        if row.state == State::Covered && !found.problems.is_empty() {
            (row.state, row.problems) = (State::Failing, found.problems.clone());
        }
    }
}
