//! Tracks who owns each disk and whether the owner still wants it, independently of the records under test.

use std::{collections::BTreeMap, time::Duration};

use borg_cluster::{
    deletion::records::{Deletion, Record, SavedResource},
    plan::{Action, Object, Step, Write},
};
use borg_crds::names::{MetadataExt, reserved_for};
use jiff::Timestamp;

use crate::cluster::Cluster;

pub type Verdict = Result<(), String>;

/// The grace period in every manifest of a disk's owner.
pub const GRACE: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug, Default)]
pub struct Disk {
    /// The uid of the namespace that may have it.
    pub home: String,
    /// The earliest time that the clock has shown since the deletion. `None` while the disk is wanted.
    pub unwanted_since: Option<Timestamp>,
    /// The disk's own namespace has set a grace period of one second, which it is allowed to do.
    pub is_hasty: bool,
    pub was_protected: bool,
    pub is_copy: bool,
    /// A legitimate purge has started.
    pub is_condemned: bool,
}

#[derive(Default)]
pub struct Oracle {
    /// By the name of the volume.
    pub disks: BTreeMap<String, Disk>,
    /// Like [`Disk::unwanted_since`], for a disk that is created only after its resource was deleted.
    latest_deletion: Option<Timestamp>,
}

impl Oracle {
    /// Records that the resource or its PVC was deleted.
    pub fn deletion(&mut self, cluster: &Cluster) {
        self.latest_deletion = Some(cluster.now);
        for disk in self.disks.values_mut() {
            disk.unwanted_since.get_or_insert(cluster.now);
        }
    }

    pub fn clock_step(&mut self, cluster: &Cluster) {
        let of_disks = self.disks.values_mut().filter_map(|disk| disk.unwanted_since.as_mut());
        for since in of_disks.chain(&mut self.latest_deletion) {
            *since = cluster.now.min(*since);
        }
    }

    pub fn check_binding(&mut self, cluster: &Cluster) -> Verdict {
        self.note_haste(cluster);
        let Some(volume) = cluster.claimed_volume() else { return Ok(()) };
        let home = cluster.objects.namespace.as_ref().unwrap().uid_str();
        let unwanted_since = if cluster.objects.live_resource().is_none() { self.latest_deletion } else { None };
        let disk = self.disks.entry(volume.name_str().to_owned());
        let disk = disk.or_insert_with(|| Disk { home: home.to_owned(), unwanted_since, ..Disk::default() });
        check(disk.home == home, "another tenant's volume is bound")?;
        self.note_haste(cluster);
        Ok(())
    }

    fn note_haste(&mut self, cluster: &Cluster) {
        let objects = &cluster.objects;
        let of_resource = objects.resource.as_ref().and_then(|resource| SavedResource::of(resource).ok());
        let declared = of_resource.or_else(|| SavedResource::any(objects.own_claim()?));
        let is_short = declared.is_some_and(|saved| saved.spec.grace_period().is_under_a_day());
        let namespace = objects.namespace.as_ref().map(MetadataExt::uid_str);
        for disk in self.disks.values_mut().filter(|disk| Some(disk.home.as_str()) == namespace) {
            disk.is_hasty |= is_short;
        }
    }

    /// Checks a write of the operator before it is applied.
    pub fn check_target(cluster: &Cluster, write: &Write) -> Verdict {
        let (Write::Update { before: target, .. } | Write::Delete(target) | Write::DeleteInForeground(target)) = write
        else {
            return Ok(());
        };
        let id = &cluster.objects.id;
        let Some(current) = cluster.current(target).filter(|found| found.metadata().uid == target.metadata().uid)
        else {
            return Ok(());
        };
        let is_marked = match &current {
            Object::Resource(_) => true,
            Object::Volume(volume) => {
                return check(reserved_for(volume).as_ref() == Some(id), "another tenant's volume is touched");
            }
            Object::Claim(claim) => claim.belongs_to(id),
            Object::Secret(secret) => secret.belongs_to(id),
            Object::Service(service) => service.belongs_to(id),
            Object::Deployment(deployment) => deployment.belongs_to(id),
            _ => false,
        };
        check(is_marked, "an unmarked object is touched")
    }

    /// Checks a write after it was applied.
    pub fn record(&mut self, cluster: &Cluster, step: &Step) -> Verdict {
        let (volume, record) = match step.write.object() {
            Object::Claim(claim) => (cluster.claimed_volume(), Deletion::original(&**claim)),
            Object::Volume(volume) => (cluster.volume(volume.name_str()), Deletion::original(&**volume)),
            _ => return Ok(()),
        };
        let Some(disk) = volume.and_then(|volume| self.disks.get_mut(volume.name_str())) else { return Ok(()) };
        match (step.action, record) {
            (Action::ProtectVolume, _) => disk.was_protected = true,
            // If the resource is already deleted when the adoption is applied, the deletion still stands.
            (Action::Adopt, _) if cluster.objects.live_resource().is_some() => disk.unwanted_since = None,
            (Action::Cancel, Some(Deletion::Cancelled { .. })) => disk.unwanted_since = None,
            (Action::BeginPurge, Some(Deletion::Purging { requested: true })) => disk.is_condemned = true,
            (Action::BeginPurge, _) => {
                let since = disk.unwanted_since.ok_or("a disk is purged while it is wanted")?;
                let grace = if disk.is_hasty { Duration::from_secs(1) } else { GRACE };
                check(since + grace <= cluster.now, "a disk is purged before its deadline")?;
                disk.is_condemned = !disk.is_copy;
            }
            _ => {}
        }
        Ok(())
    }

    pub fn erasure(&mut self, volume: &str) -> Verdict {
        let disk = self.disks.remove(volume).unwrap_or_default();
        check(disk.is_condemned || !disk.was_protected, "a protected disk is erased without a purge")
    }
}

pub fn check(holds: bool, violation: &str) -> Verdict {
    if holds { Ok(()) } else { Err(violation.to_owned()) }
}
