//! The state machine for deleting, undeleting and purging a repository. "The resource" is its BorgBackupRepository.
//!
//! [`next_step`] is the operator's side and [`requests`] is the plugin's. Each returns one write at a time, decided
//! only from the objects, so either program can be stopped between any two writes and started again.

mod claim;
mod deadline;
mod recorded;
pub mod records;
mod recovery;
pub mod requests;
mod stage;
mod volume;

use borg_crds::{
    names::{FINALIZER, MetadataExt},
    repository::{ResourcePolicy, StoredRepository},
};
pub use deadline::{Activity, Delay, delay};
use jiff::Timestamp;
use kube::Resource;
use records::Deletion;
pub use stage::{ListingEntry, Obstacle, Stage};

use crate::plan::{Action, Object, RepositoryObjects, Step};

/// What the operator knows besides the objects.
#[derive(Clone, Debug)]
pub struct Context {
    pub now: Timestamp,
    /// When the operator began to watch deadlines: at its start, or at the CRD's creation if that is later.
    pub watching_since: Timestamp,
    pub definition_is_ending: bool,
    pub activity: Activity,
}

/// The operator's next write to protect, recover or purge the repository's data, if one is needed.
pub fn next_step(objects: &RepositoryObjects, context: &Context) -> Option<Step> {
    if objects.is_paused() {
        return if must_not_hold(objects, context) { release(objects.deleted_resource()?) } else { None };
    }
    objects
        .live_resource()
        .and_then(hold)
        .or_else(|| claim::next_step(objects, context))
        .or_else(|| objects.retained_volumes().find_map(|volume| volume::next_step(objects, volume, context)))
        .or_else(|| recovery::next_step(objects))
        .or_else(|| finish(objects, objects.deleted_resource()?, context))
}

fn hold(resource: &StoredRepository) -> Option<Step> {
    Action::AddFinalizer.edit(resource, |resource| {
        if !resource.has_finalizer(FINALIZER) {
            resource.metadata.finalizers.get_or_insert_default().push(FINALIZER.to_owned());
        }
    })
}

fn release(resource: &StoredRepository) -> Option<Step> {
    Action::RemoveFinalizer.edit(resource, |resource| resource.remove_finalizer(FINALIZER))
}

/// Keeping the finalizer would block the deletion of the namespace or the CRD for the whole grace period.
fn must_not_hold(objects: &RepositoryObjects, context: &Context) -> bool {
    objects.namespace_is_ending() || context.definition_is_ending
}

/// Removes the finalizer from a deleted resource. This comes last, after every record is written.
fn finish(objects: &RepositoryObjects, resource: &StoredRepository, context: &Context) -> Option<Step> {
    let has_data = objects.own_claim().is_some() || objects.retained_volumes().any(|v| objects.is_home_of(v));
    if !has_data {
        return delete_server(objects).or_else(|| release(resource));
    }
    let is_underway =
        objects.deletion().is_some_and(|record| record.concerns(resource) && !matches!(record, Deletion::Kept { .. }));
    let stays = is_underway && resource.resource_policy() == ResourcePolicy::Hold && !must_not_hold(objects, context);
    if stays { None } else { release(resource) }
}

/// Deletes the next child object of the server: the Deployment, the Services, then the Secret.
fn delete_server(objects: &RepositoryObjects) -> Option<Step> {
    delete(objects.own(&objects.deployment))
        .or_else(|| delete(objects.own(&objects.external_service)))
        .or_else(|| delete(objects.own(&objects.service)))
        .or_else(|| delete(objects.own(&objects.secret)))
}

fn delete<K: Clone + Into<Object> + Resource>(child: Option<&K>) -> Option<Step> {
    let child = child.filter(|child| !child.is_deleting())?;
    Some(Action::DeleteChild.delete(child.clone()))
}
