//! `borg-operator` reconciles repositories and schedules, and purges deleted repositories on time.
//!
//! Each pass is a pipeline: [`observe`], decide ([`borg_crds::deletion`], then [`children`]), apply ([`reconcile`]),
//! [`report`]. Deciding and reporting are pure. [`schedule`] has the same pipeline for schedules.

mod access;
mod caches;
mod http;
mod repository;
mod runtime;
mod schedule;
#[cfg(test)]
mod testing;

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use clap::{ArgAction, Parser};
use jiff::Timestamp;
use kube::{Client, Config};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::{Level, info};

use crate::{
    caches::Caches,
    runtime::{events::Events, metrics::Metrics},
};

/// The name under which the operator writes and reports.
const MANAGER: &str = "borg-operator";

#[derive(Clone, Debug, Parser)]
#[command(about, version)]
struct Options {
    /// The server's image, for schedules and for repositories that name none
    #[arg(long, env = "BORG_SERVER_IMAGE")]
    server_image: String,
    /// Whether volumes are made to outlive their claims, which takes rights on PersistentVolumes
    #[arg(long, env = "BORG_VOLUME_PROTECTION", default_value_t = true, action = ArgAction::Set)]
    volume_protection: bool,
    /// Whether a copy of each generated passphrase is kept in the operator's namespace
    #[arg(long, env = "BORG_PASSPHRASE_COPIES", default_value_t = true, action = ArgAction::Set)]
    passphrase_copies: bool,
    /// Where /metrics, /healthz and /readyz are served
    #[arg(long, env = "BORG_LISTEN", default_value = "0.0.0.0:8080")]
    listen: SocketAddr,
    /// error, warn, info, debug or trace
    #[arg(long, env = "BORG_LOG_LEVEL", default_value = "info")]
    log_level: Level,
}

/// What every pass shares.
struct Operator {
    options: Options,
    client: Client,
    caches: Caches,
    events: Events,
    metrics: Metrics,
    started: Timestamp,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false).with_max_level(options.log_level).init();
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let shutdown = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let client = borg_crds::client::connect(Config::infer().await?).context("cannot configure a Kubernetes client")?;
    let listener = TcpListener::bind(options.listen).await.context("cannot listen for metrics")?;
    info!(version = env!("CARGO_PKG_VERSION"), ?options, "starting");

    let (queue, requests) = runtime::queue::channel();
    let operator = Arc::new(Operator {
        caches: Caches::start(&client, options.volume_protection, &queue),
        events: Events::new(client.clone()),
        metrics: Metrics::default(),
        started: Timestamp::now(),
        options,
        client,
    });
    tokio::select! {
        failure = http::serve(listener, operator.clone()) => failure.context("cannot serve metrics")?,
        () = runtime::queue::work(&operator, &queue, requests, shutdown) => info!("stopped"),
    }
    Ok(())
}
