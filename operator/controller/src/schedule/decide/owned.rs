//! Names, adopts and deletes the objects that a schedule owns.

use borg_cluster::plan::{Action, Object, Step};
use borg_crds::names::ScheduleMarks;
use kube::{Resource, core::ObjectMeta};

use crate::schedule::observe::Observed;

pub fn named(observed: &Observed, name: String) -> ObjectMeta {
    let mut metadata =
        ObjectMeta { name: Some(name), namespace: Some(observed.id.namespace.clone()), ..observed.id.marks() };
    adopt(observed, &mut metadata);
    metadata
}

/// Also applied to existing objects, because restoring them from a cluster backup strips their owner references.
pub fn adopt(observed: &Observed, metadata: &mut ObjectMeta) {
    metadata.labels.get_or_insert_default().extend(observed.id.labels());
    metadata.owner_references = Some(Vec::from_iter(observed.schedule.owner_ref(&())));
}

pub fn delete<K: Clone + Into<Object>>(child: Option<&K>) -> Option<Step> {
    Some(Action::DeleteChild.delete(child?.clone()))
}
