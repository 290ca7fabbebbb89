//! Runs passes, one at a time for each name.
//!
//! kube's `Controller` reconciles only objects that exist. A deleted repository lives on without its resource, so the
//! queue is keyed by name instead.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    time::Duration,
};

use borg_crds::names::{RepositoryId, ScheduleId};
use futures::{FutureExt, Stream, StreamExt, stream::FuturesUnordered};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use tracing::{Instrument, info, info_span, warn};

use crate::{
    Operator,
    repository::apply::{Error, reconcile},
    schedule,
};

const CONCURRENCY: usize = 16;
const PASS_TIMEOUT: Duration = Duration::from_secs(60);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub enum Subject {
    Repository(RepositoryId),
    Schedule(ScheduleId),
}

type Request = ScheduleRequest<Subject>;

#[derive(Clone)]
pub struct Queue(mpsc::UnboundedSender<Request>);

pub fn channel() -> (Queue, impl Stream<Item = Request>) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    (Queue(sender), futures::stream::poll_fn(move |context| receiver.poll_recv(context)))
}

impl Queue {
    /// Of several requests for one name, the earliest counts.
    pub fn add(&self, id: Subject, delay: Duration) {
        // The receiver is gone only during shutdown.
        let _ = self.0.send(Request { message: id, run_at: Instant::now() + delay });
    }
}

/// Works through the queue until `shutdown`, and then finishes the passes that have begun.
pub async fn work(
    operator: &Operator,
    queue: &Queue,
    requests: impl Stream<Item = Request>,
    shutdown: impl Future<Output = ()>,
) {
    let mut shutdown = pin!(shutdown);
    while !operator.caches.are_ready() {
        tokio::select! { () = &mut shutdown => return, () = sleep(Duration::from_millis(50)) => {} }
    }
    info!("watching");

    let mut due = pin!(scheduler(requests));
    let mut passes = FuturesUnordered::new();
    let mut running: HashSet<Subject> = HashSet::new();
    let mut retries: HashMap<Subject, Duration> = HashMap::new();
    loop {
        let mut startable = due.as_mut().hold_unless(|id| running.len() < CONCURRENCY && !running.contains(id));
        tokio::select! {
            () = &mut shutdown => break,
            Some(id) = startable.next() => {
                running.insert(id.clone());
                passes.push(pass(operator, id));
            }
            Some((id, outcome)) = passes.next() => {
                running.remove(&id);
                let last_retry = retries.remove(&id);
                let delay = outcome.unwrap_or_else(|_| {
                    let retry = last_retry.map_or(FIRST_RETRY, |last| LONGEST_RETRY.min(last * 2));
                    retries.insert(id.clone(), retry);
                    Some(retry)
                });
                if let Some(delay) = delay {
                    queue.add(id, delay);
                }
            }
        }
    }
    if timeout(SHUTDOWN_TIMEOUT, passes.count()).await.is_err() {
        warn!("left passes unfinished; the next start takes them up");
    }
}

async fn pass(operator: &Operator, id: Subject) -> (Subject, Result<Option<Duration>, Error>) {
    let (span, work) = match &id {
        Subject::Repository(id) => (
            info_span!("reconcile", namespace = id.namespace, repository = id.name),
            reconcile(operator, id).boxed_local(),
        ),
        Subject::Schedule(id) => (
            info_span!("reconcile", namespace = id.namespace, schedule = id.name),
            schedule::apply::reconcile(operator, id).boxed_local(),
        ),
    };
    let started = Instant::now();
    let outcome = timeout(PASS_TIMEOUT, work.instrument(span.clone())).await;
    let outcome = outcome.unwrap_or(Err(Error::TimedOut));
    if let Err(error) = &outcome {
        warn!(parent: &span, step = error.step(), %error, "pass failed");
    }
    operator.metrics.record_pass(started.elapsed(), outcome.as_ref().err().map(Error::step));
    (id, outcome)
}
