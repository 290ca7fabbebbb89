//! Knows which pods mount which PVCs, so that a schedule need not list the pods of its namespace.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use borg_cluster::workloads::placement;
use borg_crds::names::{MetadataExt, SCHEDULE};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::watcher::Event;

/// By namespace and name.
type Pods = HashMap<String, BTreeMap<String, KnownPod>>;

#[derive(Clone, Default)]
pub struct ClaimUsers(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// `None` until the first list is complete.
    pods: Option<Pods>,
    being_listed: Pods,
}

#[derive(PartialEq)]
struct KnownPod {
    labels: Vec<(String, String)>,
    claims: Vec<String>,
    /// As JSON, because a parsed pod takes ten times the memory.
    essentials: Box<str>,
}

impl ClaimUsers {
    /// Returns the namespace and the name of each PVC that has a new or changed user.
    pub fn take_in(&self, event: Event<Pod>) -> Vec<(String, String)> {
        let state = &mut *self.state();
        match (event, &mut state.pods) {
            (Event::Apply(pod), Some(pods)) => return record(pods, pod),
            (Event::Delete(pod), Some(pods)) => drop(record(pods, Pod { spec: None, ..pod })),
            (Event::Apply(_) | Event::Delete(_), None) => {}
            (Event::Init, _) => state.being_listed.clear(),
            (Event::InitApply(pod), _) => drop(record(&mut state.being_listed, pod)),
            (Event::InitDone, pods) => *pods = Some(std::mem::take(&mut state.being_listed)),
        }
        Vec::new()
    }

    pub fn is_ready(&self) -> bool {
        self.state().pods.is_some()
    }

    /// The pods that decide where a run goes: the users of `claims`, and for each of those one pod that has its labels
    /// but not the PVC, if there is one.
    pub fn around(&self, namespace: &str, claims: &[&str]) -> Vec<Pod> {
        let (state, mut found) = (self.state(), BTreeMap::new());
        let Some(pods) = state.pods.as_ref().and_then(|pods| pods.get(namespace)) else { return Vec::new() };
        for claim in claims {
            let users: Vec<Pod> = pods.values().filter(|pod| pod.mounts(claim)).filter_map(KnownPod::parse).collect();
            let twin = placement::user_of(claim, &users).map(placement::lasting_labels).and_then(|labels| {
                let is_like =
                    |pod: &KnownPod| labels.iter().all(|label| pod.labels.iter().any(|(a, b)| (a, b) == label));
                pods.values().find(|pod| !pod.mounts(claim) && is_like(pod))?.parse()
            });
            found.extend(users.into_iter().chain(twin).map(|pod| (pod.name_str().to_owned(), pod)));
        }
        found.into_values().collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl KnownPod {
    fn of(pod: Pod) -> Option<Self> {
        let pod = placement::essentials(pod)?;
        let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        Some(Self {
            claims: volumes
                .filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.clone()))
                .collect(),
            essentials: serde_json::to_string(&pod).ok()?.into(),
            labels: pod.metadata.labels.into_iter().flatten().collect(),
        })
    }

    fn mounts(&self, claim: &str) -> bool {
        self.claims.iter().any(|own| own == claim)
    }

    fn parse(&self) -> Option<Pod> {
        serde_json::from_str(&self.essentials).ok()
    }
}

fn record(pods: &mut Pods, pod: Pod) -> Vec<(String, String)> {
    let (namespace, name) = (pod.metadata.namespace.clone().unwrap_or_default(), pod.name_str().to_owned());
    let (may_be_user, neighbours) =
        (pod.label(SCHEDULE).is_none() && !pod.is_deleting(), pods.entry(namespace.clone()).or_default());
    let Some(known) = KnownPod::of(pod) else {
        neighbours.remove(&name);
        if neighbours.is_empty() {
            pods.remove(&namespace);
        }
        return Vec::new();
    };
    let is_news = may_be_user && neighbours.get(&name) != Some(&known);
    let changed = if is_news {
        known.claims.iter().map(|claim| (namespace.clone(), claim.clone())).collect()
    } else {
        Vec::new()
    };
    neighbours.insert(name, known);
    changed
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::parse;

    fn pod(name: &str, app: &str, claim: &str) -> Pod {
        let spec = json!({"nodeName": "a", "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]});
        parse(json!({"metadata": {"namespace": "shop", "name": name, "labels": {"app": app}}, "spec": spec}))
    }

    #[test]
    fn a_schedule_gets_the_users_of_its_pvc_and_one_pod_that_looks_like_them() {
        let users = ClaimUsers::default();
        let around = || Vec::from_iter(users.around("shop", &["data"]).iter().map(|pod| pod.name_str().to_owned()));
        for listed in [pod("db-1", "db", "one"), pod("db-2", "db", "two"), pod("cache", "cache", "three")] {
            users.take_in(Event::InitApply(listed));
        }
        assert!(!users.is_ready());
        users.take_in(Event::InitDone);
        let apply = || users.take_in(Event::Apply(pod("db-0", "db", "data"))).len();
        assert_eq!([apply(), apply()], [1, 0]);
        users.take_in(Event::Init);
        assert_eq!(around(), ["db-0", "db-1"]);
        users.take_in(Event::Delete(pod("db-0", "db", "data")));
        assert!(around().is_empty());
    }
}
