//! Runs reconciles, one at a time for each name.
//!
//! kube's `Controller` reconciles only objects that exist. The data of a deleted repository can outlive its
//! BorgBackupRepository, so this queue is keyed by name instead.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    pin::pin,
    time::Duration,
};

use futures::{Stream, StreamExt, stream::FuturesUnordered};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::{
    sync::mpsc,
    time::{Instant, timeout},
};
use tracing::warn;

const CONCURRENCY: usize = 16;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Queue<S>(mpsc::UnboundedSender<ScheduleRequest<S>>);

pub fn channel<S>() -> (Queue<S>, impl Stream<Item = ScheduleRequest<S>>) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    (Queue(sender), futures::stream::poll_fn(move |context| receiver.poll_recv(context)))
}

impl<S> Queue<S> {
    /// If a name is queued several times, the earliest time wins.
    pub fn add(&self, id: S, delay: Duration) {
        // The receiver is gone only during shutdown.
        let _ = self.0.send(ScheduleRequest { message: id, run_at: Instant::now() + delay });
    }
}

/// Works through the queue until `shutdown`, and then finishes the reconciles that have begun.
pub async fn work<S: Clone + Eq + Hash, E>(
    queue: &Queue<S>,
    requests: impl Stream<Item = ScheduleRequest<S>>,
    reconcile: impl AsyncFn(&S) -> Result<Option<Duration>, E>,
    shutdown: impl Future<Output = ()>,
) {
    let mut shutdown = pin!(shutdown);
    let reconcile_one = async |id: S| {
        let outcome = reconcile(&id).await;
        (id, outcome)
    };

    let mut due = pin!(scheduler(requests));
    let mut reconciles = FuturesUnordered::new();
    let mut running: HashSet<S> = HashSet::new();
    let mut retries: HashMap<S, Duration> = HashMap::new();
    loop {
        let mut startable = due.as_mut().hold_unless(|id| running.len() < CONCURRENCY && !running.contains(id));
        tokio::select! {
            () = &mut shutdown => break,
            Some(id) = startable.next() => {
                running.insert(id.clone());
                reconciles.push(reconcile_one(id));
            }
            Some((id, outcome)) = reconciles.next() => {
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
    if timeout(SHUTDOWN_TIMEOUT, reconciles.count()).await.is_err() {
        warn!("stopping with unfinished reconciles; they run again at the next start");
    }
}
