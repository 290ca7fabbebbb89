//! Publishes Kubernetes events.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Client,
    runtime::events::{Event, EventType, Recorder},
};
use tracing::warn;

use super::MANAGER;

/// A [`Recorder`] forgets an event after this long.
const SERIES_ENDS: Duration = Duration::from_mins(6);

pub struct Events {
    client: Client,
    /// One for each message, with its last use. A recorder counts an event as a repetition if it has the same reason,
    /// and would drop a message that names a new cause.
    recorders: Mutex<HashMap<Option<String>, (Recorder, Instant)>>,
}

impl Events {
    pub fn new(client: Client) -> Self {
        Self { client, recorders: Mutex::default() }
    }

    /// Events are only informational, so a failure is logged and does not fail the reconcile.
    pub async fn publish(&self, event: &Event, subject: &ObjectReference) {
        if let Err(error) = self.recorder_for(event).publish(event, subject).await {
            warn!(%error, reason = event.reason, "cannot publish an event");
        }
    }

    fn recorder_for(&self, event: &Event) -> Recorder {
        let mut recorders = self.recorders.lock().unwrap_or_else(PoisonError::into_inner);
        recorders.retain(|_, (_, used)| used.elapsed() < SERIES_ENDS);
        let new = || Recorder::new(self.client.clone(), MANAGER.into());
        let recorder = recorders.remove(&event.note).map_or_else(new, |(recorder, _)| recorder);
        recorders.insert(event.note.clone(), (recorder.clone(), Instant::now()));
        recorder
    }
}

pub fn event(type_: EventType, reason: &str, note: &str, action: &str) -> Event {
    Event { type_, reason: reason.to_owned(), note: Some(note.to_owned()), action: action.to_owned(), secondary: None }
}
