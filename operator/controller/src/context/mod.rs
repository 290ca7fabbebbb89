//! What all controllers work with: the operator's options, its client, and what it has cached.

pub mod application_claims;
mod caches;
mod claim_users;
mod destination;
mod servers;

use std::net::SocketAddr;

pub use caches::{Caches, Definition, Subject};
use clap::{ArgAction, Parser};
use jiff::Timestamp;
use kube::Client;
pub use servers::{Figures, Servers};
use tracing::Level;

use crate::runtime::{events::Events, metrics::Metrics};

#[derive(Clone, Debug, Parser)]
#[command(about, version)]
pub struct Options {
    /// The borg-server image for schedules, and for repositories that do not set spec.image
    #[arg(long, env = "BORG_SERVER_IMAGE")]
    pub server_image: String,
    /// Whether a repository's PersistentVolume is kept when its PVC is deleted, and PVCs are filled from backups; needs
    /// permissions on PersistentVolumes
    #[arg(long, env = "BORG_VOLUME_PROTECTION", default_value_t = true, action = ArgAction::Set)]
    pub volume_protection: bool,
    /// Whether a copy of each generated passphrase is kept in the operator's namespace
    #[arg(long, env = "BORG_PASSPHRASE_COPIES", default_value_t = true, action = ArgAction::Set)]
    pub passphrase_copies: bool,
    /// The address that serves /metrics, /healthz and /readyz [default: port 8080, on IPv6 and IPv4]
    #[arg(long, env = "BORG_LISTEN")]
    pub listen: Option<SocketAddr>,
    /// The log level: error, warn, info, debug or trace
    #[arg(long, env = "BORG_LOG_LEVEL", default_value = "info")]
    pub log_level: Level,
}

/// The state that all reconciles share.
pub struct Operator {
    pub options: Options,
    pub client: Client,
    pub caches: Caches,
    pub servers: Servers,
    pub events: Events,
    pub metrics: Metrics,
    pub started: Timestamp,
}
