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
    time::{Instant, sleep, timeout},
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
/// After a reconcile, a name rests for its `pause`, so that the changes of that time share the next one.
/// A reconcile that asks to be repeated sooner, as after a conflict, rests only until then, but not twice in a row.
pub async fn work<S: Clone + Eq + Hash, E>(
    queue: &Queue<S>,
    requests: impl Stream<Item = ScheduleRequest<S>>,
    reconcile: impl AsyncFn(&S) -> Result<Option<Duration>, E>,
    pause: impl Fn(&S) -> Duration,
    shutdown: impl Future<Output = ()>,
) {
    let mut shutdown = pin!(shutdown);
    let reconcile_one = async |id: S| {
        let outcome = reconcile(&id).await;
        (id, outcome)
    };

    let mut due = pin!(scheduler(requests));
    let mut reconciles = FuturesUnordered::new();
    let mut pauses = FuturesUnordered::new();
    let mut running_or_resting: HashSet<S> = HashSet::new();
    let mut hurried: HashSet<S> = HashSet::new();
    let mut retries: HashMap<S, Duration> = HashMap::new();
    loop {
        let has_room = reconciles.len() < CONCURRENCY;
        let mut startable = due.as_mut().hold_unless(|id| has_room && !running_or_resting.contains(id));
        tokio::select! {
            () = &mut shutdown => break,
            Some(id) = startable.next() => {
                running_or_resting.insert(id.clone());
                reconciles.push(reconcile_one(id));
            }
            Some(id) = pauses.next() => {
                running_or_resting.remove(&id);
            }
            Some((id, outcome)) = reconciles.next() => {
                let last_retry = retries.remove(&id);
                let delay = outcome.unwrap_or_else(|_| {
                    let retry = last_retry.map_or(FIRST_RETRY, |last| LONGEST_RETRY.min(last * 2));
                    retries.insert(id.clone(), retry);
                    Some(retry)
                });
                let was_hurried = hurried.remove(&id);
                let sooner = delay.filter(|delay| *delay < pause(&id));
                hurried.extend(sooner.map(|_| id.clone()));
                let length = if was_hurried { pause(&id) } else { sooner.unwrap_or(pause(&id)) };
                pauses.push(rest(id.clone(), length));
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

async fn rest<S>(id: S, pause: Duration) -> S {
    sleep(pause).await;
    id
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[tokio::test]
    async fn a_pause_holds_back_only_its_own_name_and_loses_no_request() {
        let (queue, requests) = channel();
        let reconciled = RefCell::new(Vec::new());
        let count = |wanted| reconciled.borrow().iter().filter(|name| **name == wanted).count();
        let reconcile_and_ask_again = async |name: &&'static str| {
            reconciled.borrow_mut().push(*name);
            queue.add(*name, Duration::ZERO);
            Ok::<_, ()>((*name == "in conflict").then_some(Duration::from_millis(1)))
        };
        let pause = |name: &&str| Duration::from_millis(if *name == "quick" { 5 } else { 3_600_000 });
        let enough = async {
            while count("quick") < 5 || count("in conflict") < 2 {
                sleep(Duration::from_millis(1)).await;
            }
        };
        ["slow", "quick", "in conflict"].into_iter().for_each(|name| queue.add(name, Duration::ZERO));
        let work = work(&queue, requests, reconcile_and_ask_again, pause, enough);
        timeout(Duration::from_secs(60), work).await.unwrap();
        assert_eq!([count("slow"), count("in conflict")], [1, 2]);
    }
}
