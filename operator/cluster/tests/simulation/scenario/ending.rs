//! The checks that must pass after the random events have ended.

use borg_cluster::{
    deletion::{
        Stage,
        records::{Deadline, Deletion, Record, SavedResource},
        requests::Undelete,
    },
    plan::Action,
};
use borg_crds::{names::MetadataExt, repository::ResourcePolicy};

use super::{Scenario, manifest};
use crate::{
    actors::Command,
    cluster::Definition,
    event::Event,
    oracle::{Disk, GRACE, Verdict, check},
};

impl Scenario {
    /// Runs the operator and Kubernetes until neither has anything left to do.
    pub fn settle(&mut self) -> Verdict {
        let mut quiet_rounds = 0;
        for _ in 0..40 {
            let has_written = self.operator_reconciles()?;
            self.kubernetes()?;
            let is_ending = self.cluster.objects.namespace_is_ending() || self.cluster.definition == Definition::Ending;
            quiet_rounds = if has_written || is_ending { 0 } else { quiet_rounds + 1 };
            if quiet_rounds == 2 {
                return Ok(());
            }
        }
        Err("the cluster never settles, or the deletion of the namespace or the CRD hangs".to_owned())
    }

    pub fn calm_down(&mut self) -> Verdict {
        self.history.push("The mistakes end.".to_owned());
        // Only the operator removes the finalizer, and it can do nothing after the CRD is deleted.
        self.settle()?;
        if self.cluster.definition == Definition::Absent {
            self.happen(Event::ToggleDefinition)?;
        }
        self.unpause();
        self.settle()
    }

    /// Whatever has happened, `undelete` must bring back a disk whose purge has not started.
    pub fn ensure_way_back(&mut self) -> Verdict {
        let is_recoverable = |(_, disk): &(&String, &Disk)| disk.was_protected && !disk.is_condemned;
        let claimed = self.cluster.claimed_volume().map(|volume| volume.name_str().to_owned());
        let wanted = self.oracle.disks.iter().filter(is_recoverable).map(|(name, _)| name.clone());
        let Some(wanted) = wanted.max_by_key(|name| Some(name) == claimed.as_ref()) else { return Ok(()) };
        if claimed.as_ref() != Some(&wanted) {
            self.cluster.delete(self.cluster.objects.claim.clone());
            self.cluster.objects.deployment.take_if(|_| self.cluster.objects.claim.is_some());
            self.kubernetes()?;
        }
        self.history.push(format!("Undelete {wanted}."));
        let remembered = SavedResource::of(&manifest(&self.cluster.objects.id, "30d", ResourcePolicy::Hold)).ok();
        let request =
            Undelete { volume: Some(wanted.clone()), accept_new_host_key: true, remembered, ..Undelete::default() };
        let undelete = Command::Undelete(Box::new(request));
        for _ in 0..8 {
            let Some(step) = undelete.decide(&self.cluster.objects) else { break };
            self.plugin_writes(&step)?;
            if matches!(step.action, Action::CreateResource | Action::Rebind) {
                break;
            }
        }
        self.settle()?;
        let is_back = self.cluster.claimed_volume().is_some_and(|volume| volume.name_str() == wanted);
        check(is_back && Stage::of(&self.cluster.objects) == Stage::Active, "undelete does not bring the disk back")?;

        // If the repository is deleted again and left alone, it must be purged.
        let resource = self.cluster.objects.resource.clone();
        let spec = manifest(&self.cluster.objects.id, "30d", ResourcePolicy::Hold).spec;
        self.cluster.edit(resource, |resource| resource.spec = spec);
        self.cluster.edit(self.cluster.objects.claim.clone(), Deletion::erase);
        let deletion = if self.random.bool() { Event::DeleteResource } else { Event::DeleteNamespace };
        self.happen(deletion)?;
        self.ensure_purges()?;
        let left = self.oracle.disks.get(&wanted);
        check(left.is_none_or(|disk| disk.is_condemned || disk.is_copy), "a deleted disk is never purged")
    }

    pub fn ensure_purges(&mut self) -> Verdict {
        for _ in 0..3 {
            self.settle()?;
            self.cluster.now += GRACE * 2;
        }
        self.settle()?;
        let objects = &self.cluster.objects;
        check(
            !matches!(Stage::of(objects), Stage::Purging)
                && objects
                    .own_claim()
                    .and_then(Deletion::original)
                    .is_none_or(|record| !matches!(record, Deletion::Scheduled(_))),
            "a deleted claim is never purged",
        )?;
        let is_waiting =
            |volume| matches!(Deletion::original(volume), Some(Deletion::Scheduled(Deadline { suspended: false, .. })));
        check(!objects.retained_volumes().any(is_waiting), "a retained volume is never purged")?;
        // A purge that was requested just as the PVC disappeared leaves the PV listed, and must be requested again.
        let listed = objects.retained_volumes().map(|volume| volume.name_str().to_owned());
        for volume in listed.filter(|name| self.oracle.disks[name].is_condemned).collect::<Vec<_>>() {
            self.happen(Event::DeleteResource)?;
            self.happen(Event::DeleteClaim)?;
            self.cluster.objects.deployment = None;
            self.settle()?;
            let step = Command::Purge(Some(volume)).decide(&self.cluster.objects);
            step.map_or(Ok(()), |step| self.plugin_writes(&step))?;
            self.settle()?;
        }
        let has_leaked = self.reclaim_policy == "Delete" && self.oracle.disks.values().any(|disk| disk.is_condemned);
        check(!has_leaked, "a condemned disk is never purged")
    }
}
