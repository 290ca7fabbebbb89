//! ssh's `ProxyCommand`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tokio::io::{stdin, stdout};

use crate::{cluster::ConnectionFlags, tunnel};

/// Long enough for a pod to drain and its replacement to start.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Args)]
pub struct Tunnel {
    name: String,
}

impl Tunnel {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        tunnel::Tunnel::to_ssh(&cluster, &id, PATIENCE).await?.carry(stdin(), stdout()).await
    }
}
