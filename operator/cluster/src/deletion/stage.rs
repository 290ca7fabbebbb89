//! Derives a repository's lifecycle stage from its objects.

use borg_crds::{
    names::{MetadataExt, PROVISIONED},
    repository::{State, StoredRepository},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolume;

use super::{
    records::{Deletion, Record},
    recovery::starts_empty,
};
use crate::plan::RepositoryObjects;

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Absent,
    /// A live resource for which a new, empty PVC may be created.
    New,
    /// A live resource that has its PVC.
    Active,
    /// A live resource that has no usable PVC.
    Blocked(Obstacle),
    /// The repository is in its grace period. `purge_at` is `None` until the operator has seen the deletion.
    Deleted {
        purge_at: Option<Timestamp>,
    },
    /// `undelete` has cancelled the deadline, but the resource is still Terminating.
    Undeleting,
    Purging,
    /// Data with no resource and no deadline.
    Orphaned,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// A PVC with the repository's name exists, but belongs to something else.
    ForeignClaim,
    /// The PVC is Terminating.
    ClaimDeleted,
    /// There is no PVC, although the resource had one before or has `claimPolicy: Existing`.
    ClaimMissing,
    /// These retained PVs are reserved for the repository's name.
    RetainedVolumes(Vec<String>),
}

/// One line of a listing: a repository, or an additional PV that is reserved for its name.
#[derive(Clone, Debug)]
pub struct ListingEntry<'a> {
    pub state: State,
    pub purge_at: Option<Timestamp>,
    /// Set on the line of a PV that has no resource or PVC.
    pub volume: Option<&'a PersistentVolume>,
}

impl Stage {
    pub fn of(objects: &RepositoryObjects) -> Self {
        let record = objects.deletion();
        let has_data = objects.own_claim().is_some() || objects.retained_volumes().next().is_some();
        match (&objects.resource, record) {
            (_, Some(Deletion::Purging { .. })) => Self::Purging,
            (Some(resource), _) if !resource.is_deleting() => Self::of_live(objects, resource),
            (Some(resource), record) => match record.filter(|record| record.concerns(resource)) {
                Some(Deletion::Cancelled { .. }) => Self::Undeleting,
                Some(record) => Self::of_record(Some(record)),
                None => Self::Deleted { purge_at: None },
            },
            (None, record) if has_data => Self::of_record(record),
            (None, _) => Self::Absent,
        }
    }

    fn of_live(objects: &RepositoryObjects, resource: &StoredRepository) -> Self {
        let retained: Vec<String> = objects.retained_volumes().map(|volume| volume.name_str().to_owned()).collect();
        let expects_claim =
            resource.annotation(PROVISIONED).is_some() || resource.spec().is_ok_and(|spec| spec.takes_existing_claim());
        match (objects.own_claim(), &objects.claim) {
            (Some(claim), _) if claim.is_deleting() => Self::Blocked(Obstacle::ClaimDeleted),
            (Some(_), _) => Self::Active,
            (None, Some(_)) => Self::Blocked(Obstacle::ForeignClaim),
            (None, None) if starts_empty(resource) => Self::New,
            (None, None) if !retained.is_empty() => Self::Blocked(Obstacle::RetainedVolumes(retained)),
            (None, None) if expects_claim => Self::Blocked(Obstacle::ClaimMissing),
            (None, None) => Self::New,
        }
    }

    fn of_record(record: Option<Deletion>) -> Self {
        match record {
            Some(Deletion::Scheduled(deadline)) => Self::Deleted { purge_at: Some(deadline.purge_at) },
            Some(Deletion::Purging { .. }) => Self::Purging,
            _ => Self::Orphaned,
        }
    }

    pub fn purge_at(&self) -> Option<Timestamp> {
        match self {
            Self::Deleted { purge_at } => *purge_at,
            _ => None,
        }
    }

    /// The state to report for this stage, or `None` if it depends on the server's health.
    pub fn state(&self) -> Option<State> {
        match self {
            Self::Absent | Self::New | Self::Active => None,
            Self::Blocked(_) | Self::Undeleting => Some(State::Stalled),
            Self::Deleted { .. } => Some(State::Deleted),
            Self::Purging => Some(State::Purging),
            Self::Orphaned => Some(State::Orphaned),
        }
    }
}

impl<'a> ListingEntry<'a> {
    /// The repository's own line first, then one line for each of its retained PVs.
    pub fn all(objects: &'a RepositoryObjects) -> Vec<Self> {
        let stage = Stage::of(objects);
        let reported = || objects.resource.as_ref()?.current_status()?.state;
        let state = objects.is_paused().then_some(State::Paused).or(stage.state()).or_else(reported);
        let own = (objects.resource.is_some() || objects.own_claim().is_some()).then(|| Self {
            state: state.unwrap_or(State::Pending),
            purge_at: stage.purge_at(),
            volume: None,
        });
        let is_awaited = objects.resource.is_some() && objects.own_claim().is_none();
        if is_awaited {
            return Vec::from_iter(own);
        }
        let left_behind = objects.retained_volumes().map(|volume| {
            let stage = Stage::of_record(Deletion::original(volume));
            let state = if volume.is_paused() { State::Paused } else { stage.state().unwrap_or(State::Orphaned) };
            Self { state, purge_at: stage.purge_at(), volume: Some(volume) }
        });
        own.into_iter().chain(left_behind).collect()
    }
}
