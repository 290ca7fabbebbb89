//! The PVC that keeps Borg's cache. It only saves time, so no run depends on it.

use borg_cluster::{
    plan::{Action, Step},
    workloads::{
        claims::{capacity, new_claim, storage_class, volume_name},
        placement::is_shared,
        progress::unscheduled,
    },
};
use borg_contract::{job::CACHE_VOLUME, values::size::Size};
use borg_crds::{
    names::{MetadataExt, RUN_REQUESTED, RUN_STARTED},
    schedule::Phase,
};
use k8s_openapi::api::{batch::v1::Job, core::v1::PersistentVolumeClaim};

use super::{adopt, delete, jobs, named, stuck};
use crate::schedule::observe::{Observed, claims_of};

const PREPARED: &str = "borg.kopf.dev/prepared";
/// Kubernetes sets this on a PVC whose StorageClass creates volumes on demand.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
/// A smaller source is read again in seconds.
const SMALL_SOURCE: Size = Size(1 << 30);
const SMALLEST: u64 = 256 << 20;
const LARGEST: u64 = 8 << 30;
const FOR_A_DUMP: Size = Size(1 << 30);

/// Whether the schedule has a cache, or is about to get one.
pub fn is_expected(observed: &Observed) -> bool {
    observed.spec.own_source().is_some() && (observed.cache.is_some() || size(observed).is_some())
}

pub fn is_prepared(observed: &Observed) -> bool {
    // Comparing the uid detects a restored PVC, whose volume may be new.
    observed.own(observed.cache.as_ref()).is_some_and(|claim| claim.annotation(PREPARED) == Some(claim.uid_str()))
}

pub fn step(observed: &Observed) -> Option<Step> {
    let name = observed.id.cache();
    if observed.cache.is_none() {
        return Some(Action::CreateChild.create(new_claim(named(observed, name), size(observed)?, class(observed))));
    }
    let claim = observed.own(observed.cache.as_ref())?;
    let job = observed.own(observed.job(&name));
    let has_run = job.is_some_and(|job| {
        observed.phase_of(job) == Phase::Completed
            && job.metadata.creation_timestamp >= claim.metadata.creation_timestamp
    });
    let is_in_the_way = blocked_run(observed).is_some();
    let update = Action::UpdateChild.edit(claim, |claim| {
        adopt(observed, &mut claim.metadata);
        if is_in_the_way {
            claim.remove_annotation(PREPARED);
        } else if has_run {
            claim.annotate(PREPARED, claim.uid_str().to_owned());
        }
    });
    update.or_else(|| match is_prepared(observed) {
        true => delete(job),
        false if observed.job(&name).is_some() => None,
        false => Some(Action::CreateChild.create(Job {
            metadata: named(observed, name),
            spec: Some(jobs::cache_preparation(observed)),
            status: None,
        })),
    })
}

/// Requests a run without the cache, in place of one that the cache has kept from starting. That one then gives way.
pub fn replace_blocked_run(observed: &Observed) -> Option<Step> {
    let schedule = &observed.schedule;
    let job = blocked_run(observed).filter(|_| !is_prepared(observed) && schedule.open_request().is_none())?;
    let request = schedule.replacement_request(job.name_str());
    let is_new = schedule.annotation(RUN_STARTED) != Some(&request);
    Action::StartRun.edit(schedule, |schedule| schedule.annotate(RUN_REQUESTED, request)).filter(|_| is_new)
}

/// A stuck run that mounts the cache, where the scheduler or the kubelet blames a volume that may be the cache.
fn blocked_run(observed: &Observed) -> Option<&Job> {
    let name = observed.id.cache();
    let volume = observed.cache.as_ref().and_then(volume_name);
    let blames_cache = |run: &stuck::Unstarted<'_>| {
        let Some(pod) = run.pod else { return false };
        // The scheduler does not say which volume is tied to another node, and words that differently in each version.
        let of_scheduler = ["volume node affinity", "PersistentVolume's node affinity", "volume zone", &name];
        let of_kubelet = [CACHE_VOLUME, volume.unwrap_or(CACHE_VOLUME)];
        unscheduled(pod).is_some_and(|cause| of_scheduler.iter().any(|words| cause.contains(words)))
            || observed.mount_failures.of(pod).is_some_and(|cause| of_kubelet.iter().any(|words| cause.contains(words)))
    };
    let mut runs = stuck::stuck(observed).filter(|run| claims_of(run.job).any(|claim| claim == name));
    runs.find(blames_cache).map(|run| run.job)
}

/// `None` if the source needs no cache, or has no volume yet.
fn size(observed: &Observed) -> Option<Size> {
    let asked = observed.spec.cache.as_ref();
    let source = observed.source.as_ref().and_then(capacity).unwrap_or_default();
    match asked.and_then(|cache| Size::from_quantity(cache.storage.as_ref()?)) {
        Some(size) => Some(size),
        None if observed.spec.claim_name().is_none() => Some(FOR_A_DUMP),
        None if asked.is_none() && source < SMALL_SOURCE => None,
        // Borg needs about 400 bytes for each file, so this is enough for files of 20 KiB on average.
        None => Some(Size((source.0 / 50).clamp(SMALLEST, LARGEST).next_power_of_two())),
    }
}

/// The source's StorageClass is known to work where the source is. It is not used for a shared file system, whose
/// smallest volume can be very large, or where an administrator creates each volume by hand.
fn class(observed: &Observed) -> Option<String> {
    let suits = |source: &&PersistentVolumeClaim| source.annotation(PROVISIONER).is_some() && !is_shared(source);
    let asked = observed.spec.cache.as_ref().and_then(|cache| cache.storage_class_name.as_deref());
    asked.or_else(|| storage_class(observed.source.as_ref().filter(suits)?)).map(str::to_owned)
}
