//! `borg-operator` reconciles BorgBackupRepositories and BorgBackupSchedules, and purges a deleted repository when its
//! grace period ends.
//!
//! - [`runtime`]: what any controller needs: caches, the work queue, writes, events, metrics and conditions
//! - [`context`]: the command-line options, and the caches of the objects that this operator watches
//! - [`access`]: which schedules' ssh keys a repository accepts
//! - [`repository`]: the controller for BorgBackupRepositories
//! - [`schedule`]: the controller for BorgBackupSchedules
//! - [`claim`]: the controller for PVCs that fill themselves from a backup
//! - [`http`]: the endpoints `/healthz`, `/readyz` and `/metrics`
//!
//! A folder uses only folders that are listed above it, and the controllers do not use each other. Each controller
//! has four parts: `observe` reads objects, `decide` chooses writes, `apply` sends them and `report` builds the status.

mod access;
mod claim;
mod context;
mod http;
mod repository;
mod runtime;
mod schedule;
#[cfg(test)]
mod testing;

use std::{
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use clap::Parser;
use futures::FutureExt;
use jiff::Timestamp;
use kube::Config;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{sleep, timeout},
};
use tracing::{Instrument, info, info_span, warn};

use crate::{
    context::{Caches, Operator, Options, Servers, Subject},
    runtime::{apply::Error, events::Events, metrics::Metrics, queue},
};

const RECONCILE_TIMEOUT: Duration = Duration::from_secs(60);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false).with_max_level(options.log_level).init();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let client =
        borg_cluster::client::connect(Config::infer().await?).context("cannot configure a Kubernetes client")?;
    let listener = http::listen(options.listen).await.context("cannot listen for metrics")?;
    info!(version = env!("CARGO_PKG_VERSION"), ?options, "starting");

    let (queue, requests) = queue::channel();
    let operator = Arc::new(Operator {
        caches: Caches::start(&client, options.volume_protection, &queue),
        servers: Servers::default(),
        events: Events::new(client.clone()),
        metrics: Metrics::default(),
        started: Timestamp::now(),
        options,
        client,
    });
    let work = async {
        let mut shutdown = pin!(shutdown);
        while !operator.caches.are_ready() {
            tokio::select! { () = &mut shutdown => return, () = sleep(Duration::from_millis(50)) => {} }
        }
        info!("watching");
        let reconcile = async |subject: &Subject| reconcile(&operator, subject).await;
        queue::work(&queue, requests, reconcile, Subject::pause, shutdown).await;
    };
    tokio::select! {
        failure = http::serve(listener, operator.clone()) => failure.context("cannot serve metrics")?,
        () = work => info!("stopped"),
    }
    Ok(())
}

/// Returns the delay until the next reconcile of `subject`, or `None` if it does not exist.
async fn reconcile(operator: &Operator, subject: &Subject) -> Result<Option<Duration>, Error> {
    let (span, work) = match subject {
        Subject::Repository(id) => (
            info_span!("reconcile", namespace = id.namespace, repository = id.name),
            repository::reconcile(operator, id).boxed_local(),
        ),
        Subject::Schedule(id) => (
            info_span!("reconcile", namespace = id.namespace, schedule = id.name),
            schedule::reconcile(operator, id).boxed_local(),
        ),
        Subject::Claim { namespace, name } => (
            info_span!("reconcile", namespace, claim = name),
            claim::reconcile(operator, namespace, name).boxed_local(),
        ),
    };
    let started = Instant::now();
    let outcome = timeout(RECONCILE_TIMEOUT, work.instrument(span.clone())).await.unwrap_or(Err(Error::TimedOut));
    if let Err(error) = &outcome {
        warn!(parent: &span, step = error.step(), %error, "reconcile failed");
    }
    operator.metrics.record_reconcile(started.elapsed(), outcome.as_ref().err().map(Error::step));
    outcome
}
