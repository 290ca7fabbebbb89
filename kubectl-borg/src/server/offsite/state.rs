//! The state of an off-site copy, as `status`, `offsite status` and `doctor` show it.

use borg_cluster::plan::RepositoryObjects;
use borg_contract::{offsite::CopierState, server::ServerStatus};
use borg_crds::repository::condition;
use serde::Serialize;

use crate::{cluster::Cluster, server::offsite::copier};

/// The condition `Offsite`, as fresh as it can be had.
#[derive(Serialize)]
pub struct State {
    /// `None` before the first checkpoint, and while nothing is known.
    pub healthy: Option<bool>,
    pub reason: String,
    pub message: String,
}

impl State {
    /// The server's own answer is more recent than the condition. `None` if the repository has no off-site copy.
    pub fn of(cluster: &Cluster, objects: &RepositoryObjects, server: Option<&ServerStatus>) -> Option<Self> {
        let spec = objects.declared()?.spec.offsite?;
        let live = server.and_then(|server| Some(server.care.gate().ok()?.offsite));
        let live = live.filter(|status| status.settings.as_ref().is_some_and(|settings| settings.spec == spec));
        // Only the operator knows why a pod has no copier.
        let live = live.filter(|status| status.copier != CopierState::AwaitsRestart);
        if let Some(verdict) = live.and_then(|status| copier::verdict(cluster, &objects.id, status)) {
            return Some(Self { healthy: verdict.holds, reason: verdict.reason.to_string(), message: verdict.message });
        }
        let status = objects.resource.as_ref().and_then(|resource| resource.current_status());
        let found = status.and_then(|status| status.condition(condition::OFFSITE));
        Some(Self {
            healthy: status.and_then(|status| status.truth_of(condition::OFFSITE)),
            reason: found.map_or("Unknown", |found| &found.reason).to_owned(),
            message: found.map_or("The server has not reported on the copy yet.", |found| &found.message).to_owned(),
        })
    }
}
