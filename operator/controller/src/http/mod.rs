//! `/healthz`, `/readyz` and `/metrics`.

#[cfg(test)]
mod tests;

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    slice,
    sync::Arc,
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use borg_cluster::plan::RepositoryObjects;
use borg_crds::schedule::StoredSchedule;
use prometheus_client::{encoding::text::encode, registry::Registry};
use tokio::net::TcpListener;

use crate::{
    context::{Operator, Servers, application_claims::ClaimNames},
    repository,
    runtime::metrics::Metrics,
    schedule,
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

const PORT: u16 = 8080;

/// An IPv6 socket accepts IPv4 too. The second address is for a kernel without IPv6.
pub async fn listen(address: Option<SocketAddr>) -> io::Result<TcpListener> {
    let everywhere = [SocketAddr::from((Ipv6Addr::UNSPECIFIED, PORT)), SocketAddr::from((Ipv4Addr::UNSPECIFIED, PORT))];
    TcpListener::bind(address.as_ref().map_or(everywhere.as_slice(), slice::from_ref)).await
}

pub async fn serve(listener: TcpListener, operator: Arc<Operator>) -> io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics));
    axum::serve(listener, routes.with_state(operator)).await
}

async fn readiness(State(operator): State<Arc<Operator>>) -> (StatusCode, &'static str) {
    if operator.caches.are_ready() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the caches have not synced yet; see the operator's log for the cause\n")
    }
}

async fn metrics(State(operator): State<Arc<Operator>>) -> Result<impl IntoResponse, StatusCode> {
    let text = render(
        &operator.metrics,
        &operator.servers,
        &operator.caches.repositories(),
        &operator.caches.schedules(),
        operator.caches.application_claims.names(),
    );
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?))
}

fn render(
    own: &Metrics,
    servers: &Servers,
    repositories: &[RepositoryObjects],
    schedules: &[StoredSchedule],
    claims: ClaimNames,
) -> Result<String, fmt::Error> {
    let (mut registry, mut text) = (Registry::with_prefix("borg"), String::new());
    own.register(&mut registry);
    repository::report::metrics::register(&mut registry, repositories, servers);
    schedule::report::metrics::register(&mut registry, schedules);
    schedule::report::metrics::register_claims(&mut registry, schedules, claims);
    encode(&mut text, &registry).map(|()| text)
}
