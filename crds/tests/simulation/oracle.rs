//! Knows, apart from every record, whose each disk is and whether they still want it.

use std::{collections::BTreeMap, time::Duration};

use borg_crds::{
    deletion::records::{Deletion, Record, SavedResource},
    names::{MetadataExt, RepositoryId},
    plan::{Action, Object, Step, Write},
};
use jiff::Timestamp;

use crate::cluster::Cluster;

pub type Verdict = Result<(), String>;

/// The grace period in every manifest of a disk's owner.
pub const GRACE: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug, Default)]
pub struct Disk {
    /// The uid of the namespace that may have it.
    pub home: String,
    /// The earliest that the clock has shown since it was deleted. `None` while it is wanted.
    pub unwanted_since: Option<Timestamp>,
    /// Its own namespace has asked for a grace period of a second, which is its right.
    pub is_hasty: bool,
    pub was_protected: bool,
    pub is_copy: bool,
    /// A purge has begun, and rightly.
    pub is_condemned: bool,
}

#[derive(Default)]
pub struct Oracle {
    /// By the name of the volume.
    pub disks: BTreeMap<String, Disk>,
    /// As [`Disk::unwanted_since`], for a disk that is made only after its resource was deleted.
    latest_deletion: Option<Timestamp>,
}

impl Oracle {
    /// Somebody has deleted something that stands for the data.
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
        let unwanted_since = self.latest_deletion.filter(|_| cluster.objects.live_resource().is_none());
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

    /// Judges a write of the operator's before it is made.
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
                return check(
                    RepositoryId::of_volume(volume).as_ref() == Some(id),
                    "another tenant's volume is touched",
                );
            }
            Object::Claim(claim) => claim.belongs_to(id),
            Object::Secret(secret) => secret.belongs_to(id),
            Object::Service(service) => service.belongs_to(id),
            Object::Deployment(deployment) => deployment.belongs_to(id),
            _ => false,
        };
        check(is_marked, "an unmarked object is touched")
    }

    /// Judges a write after it has landed.
    pub fn record(&mut self, cluster: &Cluster, step: &Step) -> Verdict {
        let (volume, record) = match step.write.object() {
            Object::Claim(claim) => (cluster.claimed_volume(), Deletion::original(&**claim)),
            Object::Volume(volume) => (cluster.volume(volume.name_str()), Deletion::original(&**volume)),
            _ => return Ok(()),
        };
        let Some(disk) = volume.and_then(|volume| self.disks.get_mut(volume.name_str())) else { return Ok(()) };
        match (step.action, record) {
            (Action::ProtectVolume, _) => disk.was_protected = true,
            // A resource that is deleted already when its adoption lands has not taken the deletion back.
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
