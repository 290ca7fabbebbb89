//! Reconciles one PVC.

use std::time::Duration;

use borg_cluster::plan::{Object, Step};
use kube::{Resource, runtime::events::EventType};

use super::{
    decide::{self, Next},
    observe::Observed,
};
use crate::{
    context::Operator,
    runtime::{
        apply::{AFTER_CONFLICT, Error, apply},
        conditions::message,
        events::event,
    },
};

/// The schedule, its repository and the Jobs' pods do not wake this controller.
const WHILE_WAITING: Duration = Duration::from_secs(5);

/// Returns the delay until the next reconcile, or `None` if nothing is left to do.
pub async fn reconcile(operator: &Operator, namespace: &str, name: &str) -> Result<Option<Duration>, Error> {
    let Some(mut observed) = Observed::live(operator, namespace, name).await.map_err(Error::Observe)? else {
        return Ok(None);
    };
    let subject = observed.claim.object_ref(&());
    let publish = async |type_, reason: &str, text: &str| {
        operator.events.publish(&event(type_, reason, &message(text), "Fill"), &subject).await;
    };
    let after_write = async |observed: &mut Observed, _: &Step, written: Object| {
        if written.metadata().uid == observed.claim.metadata.uid {
            let (text, is_warning) = decide::outcome(observed);
            publish(if is_warning { EventType::Warning } else { EventType::Normal }, "Filled", &text).await;
        }
        observed.absorb(written);
    };
    let steps = |observed: &Observed| match decide::next(observed) {
        Next::Write(step) => vec![*step],
        Next::Wait { .. } | Next::Rest => Vec::new(),
    };
    let Some(failed_writes) = apply(&operator.client, &mut observed, steps, after_write).await? else {
        return Ok(Some(AFTER_CONFLICT));
    };
    if let Some(failed_write) = failed_writes.first() {
        publish(EventType::Warning, "WriteRefused", &failed_write.to_string()).await;
        return Err(Error::Apply(failed_write.to_string()));
    }
    let Next::Wait { is_trouble, reason, message } = decide::next(&observed) else { return Ok(None) };
    publish(if is_trouble { EventType::Warning } else { EventType::Normal }, reason, &message).await;
    Ok(Some(WHILE_WAITING))
}
