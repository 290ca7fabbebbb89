//! The one state machine of deletion, undeletion and purging.
//!
//! [`next_step`] is the operator's side and [`requests`] the plugin's. Each gives one write at a time, decided from
//! the objects alone, so either can be stopped between any two writes and started again.

mod claim;
mod deadline;
mod recorded;
pub mod records;
mod recovery;
pub mod requests;
mod stage;
mod volume;

pub use deadline::{Activity, Delay, delay};
use jiff::Timestamp;
use kube::Resource;
use records::Deletion;

use crate::{
    api::repository::{ResourcePolicy, StoredRepository},
    names::{FINALIZER, Marks},
    plan::{Action, Object, Snapshot, Step, Write},
};

pub use stage::{Obstacle, Stage, Standing};

/// What the operator knows besides the objects.
#[derive(Clone, Debug)]
pub struct Context {
    pub now: Timestamp,
    /// Since when deadlines have been watched: the operator's start, or the CRD's creation if that is later.
    pub watching_since: Timestamp,
    pub definition_is_ending: bool,
    pub activity: Activity,
}

/// The operator's next write for the data's sake, if there is one.
pub fn next_step(snapshot: &Snapshot, context: &Context) -> Option<Step> {
    if snapshot.is_paused() {
        return snapshot.deleted_resource().filter(|_| must_not_hold(snapshot, context)).and_then(release);
    }
    snapshot
        .live_resource()
        .and_then(hold)
        .or_else(|| claim::next_step(snapshot, context))
        .or_else(|| snapshot.retained_volumes().find_map(|volume| volume::next_step(snapshot, volume, context)))
        .or_else(|| recovery::next_step(snapshot))
        .or_else(|| finish(snapshot, snapshot.deleted_resource()?, context))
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

/// A held resource would keep its namespace or the CRD from going, for the whole grace period.
fn must_not_hold(snapshot: &Snapshot, context: &Context) -> bool {
    snapshot.namespace_is_ending() || context.definition_is_ending
}

/// Lets a deleted resource go. This comes last, once every record is written.
fn finish(snapshot: &Snapshot, resource: &StoredRepository, context: &Context) -> Option<Step> {
    let has_data = snapshot.own_claim().is_some() || snapshot.retained_volumes().any(|v| snapshot.is_home_of(v));
    if !has_data {
        return delete_server(snapshot).or_else(|| release(resource));
    }
    let is_underway =
        snapshot.deletion().is_some_and(|record| record.concerns(resource) && !matches!(record, Deletion::Kept { .. }));
    let stays = is_underway && resource.resource_policy() == ResourcePolicy::Hold && !must_not_hold(snapshot, context);
    if stays { None } else { release(resource) }
}

/// Deletes the next of the children that hold no data.
fn delete_server(snapshot: &Snapshot) -> Option<Step> {
    delete(snapshot.own(&snapshot.deployment))
        .or_else(|| delete(snapshot.own(&snapshot.external_service)))
        .or_else(|| delete(snapshot.own(&snapshot.service)))
        .or_else(|| delete(snapshot.own(&snapshot.secret)))
}

fn delete<K: Clone + Into<Object> + Resource>(child: Option<&K>) -> Option<Step> {
    let child = child.filter(|child| !child.is_deleting())?;
    Some(Action::DeleteChild.delete(child.clone()))
}
