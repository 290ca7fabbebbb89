//! `/healthz` for the kubelet, and `/status` for the operator and the plugin.

use std::{
    env, io,
    net::{Ipv4Addr, Ipv6Addr},
};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, Uri},
    routing::get,
};
use borg_contract::server::{HTTP_PORT, POD_UID_VARIABLE, ServerStatus, status_path};
use tokio::{net::TcpListener, sync::watch};

use super::status;
use crate::volume::Volume;

/// Where the server is between start-up and shutdown.
#[derive(Clone, Debug, PartialEq)]
pub enum Phase {
    Starting,
    Serving { host_key: String },
    Draining,
}

#[derive(Clone)]
struct Server {
    volume: Volume,
    phase: watch::Receiver<Phase>,
}

type Unavailable = (StatusCode, String);

pub async fn listen(port: u16) -> io::Result<TcpListener> {
    match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
        Ok(dual_stack) => Ok(dual_stack),
        Err(_) => TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await,
    }
}

pub async fn serve(volume: Volume, phase: watch::Receiver<Phase>) -> io::Result<()> {
    let listener = listen(HTTP_PORT).await?;
    let routes = Router::new().route("/healthz", get(health)).route("/status", get(report));
    axum::serve(listener, routes.with_state(Server { volume, phase })).await
}

async fn health(State(server): State<Server>) -> Result<&'static str, Unavailable> {
    server.host_key().map(|_| "ok\n")
}

async fn report(State(server): State<Server>, uri: Uri) -> Result<Json<ServerStatus>, Unavailable> {
    let shows_bucket = env::var(POD_UID_VARIABLE).is_ok_and(|uid| uri == *status_path(&uid));
    let host_key = server.host_key()?;
    let failed = |error: anyhow::Error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}\n"));
    // A slow disk must not hold up the health check.
    let status = tokio::task::spawn_blocking(move || status::read(&server.volume, host_key, shows_bucket)).await;
    status.map_err(|error| failed(error.into()))?.map(Json).map_err(failed)
}

impl Server {
    fn host_key(&self) -> Result<String, Unavailable> {
        match &*self.phase.borrow() {
            Phase::Serving { host_key } => Ok(host_key.clone()),
            phase => Err((StatusCode::SERVICE_UNAVAILABLE, format!("{phase:?}\n"))),
        }
    }
}
