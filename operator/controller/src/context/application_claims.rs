//! Knows the names of the PVCs that should have a backup, for the metric about them.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use borg_cluster::workloads::selection::holds_application_data;
use borg_crds::names::{COVERAGE, MetadataExt};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::runtime::watcher::Event;

/// Each is a namespace and a name.
pub type ClaimNames = BTreeSet<(String, String)>;

#[derive(Clone, Default)]
pub struct ApplicationClaims(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    known: ClaimNames,
    being_listed: ClaimNames,
}

impl ApplicationClaims {
    pub fn take_in(&self, event: &Event<PersistentVolumeClaim>) {
        let State { known, being_listed } = &mut *self.state();
        let name = |claim: &PersistentVolumeClaim| {
            (claim.metadata.namespace.clone().unwrap_or_default(), claim.name_str().to_owned())
        };
        let counts = |claim: &PersistentVolumeClaim| {
            holds_application_data(claim) && claim.annotation(COVERAGE) != Some("Ignore")
        };
        match event {
            Event::Apply(claim) if counts(claim) => drop(known.insert(name(claim))),
            Event::Apply(claim) | Event::Delete(claim) => drop(known.remove(&name(claim))),
            Event::Init => being_listed.clear(),
            Event::InitApply(claim) => being_listed.extend(counts(claim).then(|| name(claim))),
            Event::InitDone => *known = std::mem::take(being_listed),
        }
    }

    pub fn names(&self) -> ClaimNames {
        self.state().known.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
