//! Publishes Kubernetes events.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder},
};
use tracing::warn;

use super::MANAGER;

pub struct Events(Recorder);

impl Events {
    pub fn new(client: Client) -> Self {
        Self(Recorder::new(client, MANAGER.into()))
    }

    /// Events are only informational, so a failure is logged and does not fail the reconcile.
    pub async fn publish(&self, event: &Event, subject: &ObjectReference) {
        if let Err(error) = self.0.publish(event, subject).await {
            warn!(%error, reason = event.reason, "cannot publish an event");
        }
    }
}

pub fn event(type_: EventType, reason: &str, note: &str, action: &str) -> Event {
    Event { type_, reason: reason.to_owned(), note: Some(note.to_owned()), action: action.to_owned(), secondary: None }
}
