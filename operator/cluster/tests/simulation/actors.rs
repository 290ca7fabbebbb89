//! The simulated operator and plugin. Each reads first and writes later, so that any event can happen in between.

use borg_cluster::{
    deletion,
    deletion::{
        Activity, Context, Stage, requests,
        requests::{NextStep, Undelete},
    },
    plan::{Action, Object, RepositoryObjects, Step, Write},
    workloads::claims::new_claim,
};
use borg_contract::values::size::Size;
use borg_crds::names::{MetadataExt, child_metadata};
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Secret, Service},
};
use kube::Resource;

use crate::{
    cluster::{Cluster, Definition},
    oracle::GRACE,
};

/// A deliberate bug, to prove that the simulation detects it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    None,
    IgnoresVersions,
    ReadsClockAhead,
    TrustsClaims,
    MarksEverything,
    NeverPurges,
}

pub struct Operator {
    pub sabotage: Sabotage,
    started: Timestamp,
    seen: Option<(RepositoryObjects, Context)>,
}

impl Operator {
    pub fn start(cluster: &Cluster, sabotage: Sabotage) -> Self {
        Self { sabotage, started: cluster.now, seen: None }
    }

    /// The simulated operator sees every PV, which is more than the real one reads.
    pub fn observe(&mut self, cluster: &Cluster) {
        let mut objects = cluster.objects.clone();
        let mut context = Context {
            now: cluster.now,
            watching_since: self.started,
            definition_is_ending: cluster.definition == Definition::Ending,
            activity: Activity::NoServer,
        };
        if let Definition::Since(time) = cluster.definition {
            context.watching_since = self.started.max(time);
        }
        match (self.sabotage, objects.claim.clone()) {
            (Sabotage::ReadsClockAhead, _) if objects.deletion().is_some() => context.now += GRACE,
            (Sabotage::NeverPurges, _) => context.activity = Activity::Unknown,
            (Sabotage::MarksEverything, _) => objects.service.iter_mut().for_each(|s| s.mark_for(&cluster.objects.id)),
            (Sabotage::TrustsClaims, Some(claim)) => {
                for volume in &mut objects.volumes {
                    volume.spec.as_mut().unwrap().claim_ref = Some(claim.object_ref(&()));
                }
            }
            _ => {}
        }
        self.seen = (cluster.definition != Definition::Absent).then_some((objects, context));
    }

    pub fn decide(&mut self, cluster: &Cluster) -> Option<Step> {
        let (objects, context) = self.seen.as_ref()?;
        let mut step = deletion::next_step(objects, context).or_else(|| missing_child(objects))?;
        if let (Sabotage::IgnoresVersions, Write::Update { before, .. }) = (self.sabotage, &mut step.write) {
            *before = cluster.current(before)?;
        }
        Some(step)
    }

    /// A refused write ends the reconcile.
    pub fn learn(&mut self, written: Option<Object>) {
        match (written, &mut self.seen) {
            (Some(object), Some((objects, _))) => objects.absorb(object),
            _ => self.seen = None,
        }
    }
}

/// Stands in for the part of the operator that creates child objects.
fn missing_child(objects: &RepositoryObjects) -> Option<Step> {
    let (metadata, create) = (child_metadata(&objects.id), Action::CreateChild);
    match Stage::of(objects) {
        _ if objects.is_paused() || objects.namespace_is_ending() || objects.awaits_restored_secret() => None,
        Stage::New => Some(create.create(new_claim(child_metadata(&objects.id), Size::MIN, None))),
        Stage::Active if objects.secret.is_none() => Some(create.create(Secret { metadata, ..Default::default() })),
        Stage::Active if objects.service.is_none() => Some(create.create(Service { metadata, ..Default::default() })),
        Stage::Active if objects.deployment.is_none() => {
            Some(create.create(Deployment { metadata, ..Default::default() }))
        }
        _ => None,
    }
}

#[derive(Clone, Debug)]
pub enum Command {
    Undelete(Box<Undelete>),
    Purge(Option<String>),
    KeepData,
}

impl Command {
    pub fn decide(&self, objects: &RepositoryObjects) -> Option<Step> {
        let next = match self {
            Self::Undelete(request) => request.next(objects),
            Self::Purge(volume) => requests::purge(objects, volume.as_deref()),
            Self::KeepData => return requests::keep_data(objects, true).ok()?,
        };
        if let Ok(NextStep::Write(step)) = next { Some(*step) } else { None }
    }
}
