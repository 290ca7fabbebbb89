//! A write together with its purpose, which events and conditions report.

use jiff::Timestamp;

use super::{Object, Write};

/// A write and its purpose.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    pub write: Write,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    AddFinalizer,
    RemoveFinalizer,
    ProtectVolume,
    UnprotectVolume,
    /// Keeps a saved spec, or the PV's copy of a record, up to date.
    UpdateRecord,
    Schedule(Timestamp),
    Postpone(Timestamp),
    Suspend,
    Keep,
    Cancel,
    Adopt,
    TakeOver,
    Rebind,
    BeginPurge,
    CreateNamespace,
    CreateResource,
    CreateChild,
    UpdateChild,
    Resize,
    Expose,
    RefreshPod,
    DeleteChild,
    StartRun,
}

impl Action {
    /// The step that makes `change` to `object`, or `None` if that changes nothing.
    pub fn edit<K: Clone + Into<Object> + PartialEq>(self, object: &K, change: impl FnOnce(&mut K)) -> Option<Step> {
        Write::edit(object, change).map(|write| Step { action: self, write })
    }

    pub fn create(self, object: impl Into<Object>) -> Step {
        Step { action: self, write: Write::Create(object.into()) }
    }

    pub fn delete(self, object: impl Into<Object>) -> Step {
        Step { action: self, write: Write::Delete(object.into()) }
    }
}
