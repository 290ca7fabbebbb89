//! One seeded sequence: a repository is created, random events happen, and then the cluster is left to settle.

mod ending;
mod race;

use std::time::Duration;

use borg_cluster::{
    deletion::{
        Stage,
        records::{Deadline, Deletion, HomeNamespace, Record},
        requests::Undelete,
    },
    plan::{Object, Step, Write},
    workloads::claims::new_claim,
};
use borg_contract::{names::RepositoryId, values::size::Size};
use borg_crds::{
    names::{MetadataExt, PAUSED, PROVISIONED, REBIND, child_metadata, metadata_of},
    repository::{DeletionPolicy, RepositorySpec, ResourcePolicy, StoredRepository},
};
use fastrand::Rng;
use k8s_openapi::api::core::v1::{ObjectReference, Service};

use crate::{
    actors::{Command, Operator, Sabotage},
    cluster::{Cluster, Definition},
    event::Event,
    oracle::{GRACE, Oracle, Verdict, check},
};

const EVENTS: usize = 50;

pub struct Scenario {
    pub history: Vec<String>,
    random: Rng,
    cluster: Cluster,
    oracle: Oracle,
    operator: Operator,
    planned: Option<Step>,
    reclaim_policy: &'static str,
    /// A PV that belongs to another namespace.
    victim: String,
}

impl Scenario {
    pub fn new(seed: u64, sabotage: Sabotage) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut cluster = Cluster::new();
        let other = RepositoryId::new("other", "photos");
        let text = |text: &str| Some(text.to_owned());
        let claim = ObjectReference {
            namespace: text("other"),
            name: text("photos"),
            uid: text("theirs"),
            ..Default::default()
        };
        let victim = cluster.new_volume(claim, "Delete");
        cluster.edit(cluster.volume(&victim).cloned(), |volume| volume.mark_for(&other));
        let reclaim_policy = if random.u8(..8) == 0 { "Retain" } else { "Delete" };
        let operator = Operator::start(&cluster, sabotage);
        Self {
            history: Vec::new(),
            random,
            cluster,
            oracle: Oracle::default(),
            operator,
            planned: None,
            reclaim_policy,
            victim,
        }
    }

    pub fn run(&mut self) -> Verdict {
        self.happen(Event::ApplyManifest)?;
        if self.random.u8(..8) > 0 {
            self.settle()?;
        }
        for _ in 0..EVENTS {
            let event = Event::draw(&mut self.random);
            self.happen(event)?;
        }
        self.calm_down()?;
        if self.random.bool() {
            self.ensure_way_back()?;
        }
        self.ensure_purges()
    }

    fn happen(&mut self, event: Event) -> Verdict {
        self.history.push(format!("{event:?}"));
        let (cluster, random) = (&mut self.cluster, &mut self.random);
        let (resource, claim) = (cluster.objects.resource.clone(), cluster.objects.claim.clone());
        let mut is_deletion = false;
        match event {
            Event::OperatorReads => self.operator.observe(cluster),
            Event::OperatorWrites => drop(self.operator_writes()?),
            Event::OperatorReconciles => drop(self.operator_reconciles()?),
            Event::OperatorCrashes => self.operator = Operator::start(cluster, self.operator.sabotage),
            Event::PluginPlans => self.planned = self.random_command().decide(&self.cluster.objects),
            Event::PluginWrites => self.planned.take().map_or(Ok(()), |step| self.plugin_writes(&step))?,
            Event::Kubernetes => self.kubernetes()?,
            Event::ClockForward => cluster.now += Duration::from_hours(random.u64(1..40 * 24)),
            Event::ClockToDeadline => {
                cluster.now = Stage::of(&cluster.objects).purge_at().unwrap_or(cluster.now).max(cluster.now)
            }
            Event::ClockBack => {
                cluster.now -= Duration::from_hours(random.u64(1..10 * 24));
                // A reconcile is short, so what it has read is discarded when the clock jumps back.
                self.operator.learn(None);
                self.oracle.clock_step(cluster);
            }
            Event::ApplyManifest => {
                let policy = if random.bool() { ResourcePolicy::Hold } else { ResourcePolicy::Remove };
                cluster.apply(&Write::Create(manifest(&cluster.objects.id, "30d", policy).into()));
            }
            Event::DeleteResource => is_deletion = cluster.delete(resource),
            Event::DeleteClaim => {
                cluster.delete(claim);
                cluster.objects.deployment.take_if(|_| random.bool());
            }
            Event::DeleteNamespace => drop(cluster.delete(cluster.objects.namespace.clone())),
            Event::CreateNamespace => drop(cluster.create_namespace()),
            Event::ToggleDefinition if cluster.definition == Definition::Absent => {
                cluster.definition = Definition::Since(cluster.now)
            }
            Event::ToggleDefinition => cluster.definition = Definition::Ending,
            Event::StripFinalizer => drop(cluster.edit(resource, |resource| resource.metadata.finalizers = None)),
            Event::TogglePause if cluster.objects.is_paused() => self.unpause(),
            Event::TogglePause => drop(cluster.edit(resource, |resource| resource.annotate(PAUSED, "true"))),
            Event::Restore => self.restore(),
            Event::ForeignService => {
                let service = Service { metadata: metadata_of(&cluster.objects.id), ..Service::default() };
                cluster.objects.service = None;
                cluster.apply(&Write::Create(service.into()));
            }
            Event::Forge => self.forge(),
        }
        if is_deletion {
            self.oracle.deletion(&self.cluster);
        }
        Ok(())
    }

    fn operator_writes(&mut self) -> Result<bool, String> {
        let Some(step) = self.operator.decide(&self.cluster) else { return Ok(false) };
        Oracle::check_target(&self.cluster, &step.write)?;
        let written = self.write("operator", &step)?;
        let has_landed = written.is_some();
        self.operator.learn(written);
        Ok(has_landed)
    }

    /// Runs one reconcile, and returns whether it wrote anything.
    fn operator_reconciles(&mut self) -> Result<bool, String> {
        self.operator.observe(&self.cluster);
        let mut writes = 0;
        while self.operator_writes()? {
            writes += 1;
            check(writes < 32, "a reconcile does not end")?;
        }
        Ok(writes > 0)
    }

    fn random_command(&mut self) -> Command {
        match self.random.u8(..12) {
            0 => Command::Purge(None),
            1 => Command::KeepData,
            choice => Command::Undelete(Box::new(Undelete { start_empty: choice == 2, ..Undelete::default() })),
        }
    }

    fn plugin_writes(&mut self, step: &Step) -> Verdict {
        self.plugin_write(step).map(drop)
    }

    /// Returns whether the write was applied.
    fn plugin_write(&mut self, step: &Step) -> Result<bool, String> {
        let written = self.write("plugin", step)?;
        // An administrator who may edit PVs decides which namespace they belong to.
        if let Some(Object::Volume(volume)) = &written
            && let (Some(disk), Some(home)) =
                (self.oracle.disks.get_mut(volume.name_str()), HomeNamespace::any(&**volume))
        {
            disk.home = home.namespace_uid;
        }
        Ok(written.is_some())
    }

    fn write(&mut self, actor: &str, step: &Step) -> Result<Option<Object>, String> {
        let written = self.cluster.apply(&step.write);
        let (kind, outcome) = (step.write.object().api_resource().kind, written.as_ref().map_or(" (refused)", |_| ""));
        self.history.push(format!("  {actor}: {:?} on {kind}{outcome}", step.action));
        if written.is_some() {
            self.oracle.record(&self.cluster, step)?;
            self.oracle.check_binding(&self.cluster)?;
        }
        Ok(written)
    }

    fn kubernetes(&mut self) -> Verdict {
        self.cluster.bind(self.reclaim_policy);
        self.oracle.check_binding(&self.cluster)?;
        if self.cluster.sweep(self.random.bool()) | self.cluster.finish_claim() {
            self.oracle.deletion(&self.cluster);
        }
        self.cluster.reclaim().iter().try_for_each(|volume| self.oracle.erasure(volume))
    }

    /// Replaces the PVC and its PV with copies that include the records, as a restore tool would.
    fn restore(&mut self) {
        let cluster = &mut self.cluster;
        let (Some(mut volume), Some(mut claim)) = (cluster.claimed_volume().cloned(), cluster.objects.claim.clone())
        else {
            return;
        };
        let disk = self.oracle.disks.get_mut(volume.name_str()).unwrap();
        if claim.is_deleting() || cluster.objects.namespace_is_ending() || disk.is_condemned || !disk.was_protected {
            return;
        }
        disk.is_copy = true;
        cluster.objects.claim = None;
        cluster.objects.volumes.retain(|other| other.name_str() != volume.name_str());
        volume.spec.as_mut().unwrap().claim_ref.as_mut().unwrap().uid = None;
        (volume.status, claim.status) = (None, None);
        cluster.apply(&Write::Create(volume.into()));
        cluster.apply(&Write::Create(claim.into()));
        cluster.bind(self.reclaim_policy);
    }

    /// A tenant tries to take another tenant's PV, using every annotation that they can write.
    fn forge(&mut self) {
        let cluster = &mut self.cluster;
        let home = cluster.objects.namespace.as_ref().map(MetadataExt::uid_str);
        if self.oracle.disks.values().any(|disk| Some(disk.home.as_str()) == home) {
            return;
        }
        let target =
            self.random.choice(self.oracle.disks.keys().chain([&self.victim]).collect::<Vec<_>>()).unwrap().clone();
        if self.random.bool() {
            let mut resource = manifest(&cluster.objects.id, "1s", ResourcePolicy::Hold);
            resource.annotate(PROVISIONED, &target);
            resource.annotate(REBIND, &target);
            cluster.apply(&Write::Create(resource.into()));
            return;
        }
        let mut claim = new_claim(child_metadata(&cluster.objects.id), Size::MIN, None);
        claim.spec.as_mut().unwrap().volume_name = Some(target);
        let Some(Object::Claim(claim)) = cluster.apply(&Write::Create(claim.into())) else { return };
        let past = cluster.now - GRACE;
        let overdue = Deadline {
            resource_uid: String::new(),
            deleted_at: past,
            purge_at: past,
            postponed: true,
            suspended: false,
        };
        let record =
            if self.random.bool() { Deletion::Purging { requested: true } } else { Deletion::Scheduled(overdue) };
        cluster.edit(Some(*claim), |claim| record.write(claim));
    }

    fn unpause(&mut self) {
        self.cluster.edit(self.cluster.objects.resource.clone(), |resource| resource.remove_annotation(PAUSED));
    }
}

fn manifest(id: &RepositoryId, grace_period: &str, policy: ResourcePolicy) -> StoredRepository {
    let deletion = DeletionPolicy { grace_period: grace_period.parse().ok(), resource: Some(policy) };
    let spec = RepositorySpec { storage: "1Gi".to_owned(), deletion: Some(deletion), ..RepositorySpec::default() };
    StoredRepository::new(metadata_of(id), spec)
}
