//! The operator and the plugin. Each reads, and later writes on what it read, so that anything can come between.

use borg_crds::{
    deletion::{
        self, Activity, Context, Stage,
        requests::{self, Next, Undelete},
    },
    names::{Marks, child_metadata},
    plan::{Action, Object, Snapshot, Step, Write},
    values::size::Size,
    workloads::claims::new_claim,
};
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

/// A fault put in on purpose.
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
    seen: Option<(Snapshot, Context)>,
}

impl Operator {
    pub fn start(cluster: &Cluster, sabotage: Sabotage) -> Self {
        Self { sabotage, started: cluster.now, seen: None }
    }

    /// It is shown every volume, which is more than the real one reads.
    pub fn observe(&mut self, cluster: &Cluster) {
        let mut snapshot = cluster.objects.clone();
        let mut context = Context {
            now: cluster.now,
            watching_since: self.started,
            definition_is_ending: cluster.definition == Definition::Ending,
            activity: Activity::NoServer,
        };
        if let Definition::Since(time) = cluster.definition {
            context.watching_since = self.started.max(time);
        }
        match (self.sabotage, snapshot.claim.clone()) {
            (Sabotage::ReadsClockAhead, _) if snapshot.deletion().is_some() => context.now += GRACE,
            (Sabotage::NeverPurges, _) => context.activity = Activity::Unknown,
            (Sabotage::MarksEverything, _) => snapshot.service.iter_mut().for_each(|s| s.mark_for(&cluster.objects.id)),
            (Sabotage::TrustsClaims, Some(claim)) => {
                for volume in &mut snapshot.volumes {
                    volume.spec.as_mut().unwrap().claim_ref = Some(claim.object_ref(&()));
                }
            }
            _ => {}
        }
        self.seen = (cluster.definition != Definition::Absent).then_some((snapshot, context));
    }

    pub fn decide(&mut self, cluster: &Cluster) -> Option<Step> {
        let (snapshot, context) = self.seen.as_ref()?;
        let mut step = deletion::next_step(snapshot, context).or_else(|| missing_child(snapshot))?;
        if let (Sabotage::IgnoresVersions, Write::Update { before, .. }) = (self.sabotage, &mut step.write) {
            *before = cluster.current(before)?;
        }
        Some(step)
    }

    /// A refused write ends the pass.
    pub fn learn(&mut self, written: Option<Object>) {
        match (written, &mut self.seen) {
            (Some(object), Some((snapshot, _))) => snapshot.absorb(object),
            _ => self.seen = None,
        }
    }
}

/// Stands in for the part of the operator that makes children.
fn missing_child(snapshot: &Snapshot) -> Option<Step> {
    let (metadata, create) = (child_metadata(&snapshot.id), Action::CreateChild);
    match Stage::of(snapshot) {
        _ if snapshot.is_paused() || snapshot.namespace_is_ending() || snapshot.awaits_restored_secret() => None,
        Stage::New => Some(create.create(new_claim(child_metadata(&snapshot.id), Size::MIN, None))),
        Stage::Active if snapshot.secret.is_none() => Some(create.create(Secret { metadata, ..Default::default() })),
        Stage::Active if snapshot.service.is_none() => Some(create.create(Service { metadata, ..Default::default() })),
        Stage::Active if snapshot.deployment.is_none() => {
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
    pub fn decide(&self, snapshot: &Snapshot) -> Option<Step> {
        let next = match self {
            Self::Undelete(request) => request.next(snapshot),
            Self::Purge(volume) => requests::purge(snapshot, volume.as_deref()),
            Self::KeepData => return requests::keep_data(snapshot, true).ok()?,
        };
        if let Ok(Next::Write(step)) = next { Some(*step) } else { None }
    }
}
