use anyhow::Result;
use clap::Args;
use serde::Serialize;

use crate::{
    cluster::{ConnectionFlags, Presence},
    output::{self, Format},
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg version
  kubectl borg version --client")]
pub struct Version {
    /// Show only the plugin's, without asking the cluster
    #[arg(long)]
    client: bool,
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
struct Versions {
    plugin: &'static str,
    operator: Option<String>,
}

impl Version {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let mut versions = Versions { plugin: env!("CARGO_PKG_VERSION"), operator: None };
        if !self.client {
            // The plugin's own version is wanted most when nothing else works.
            match async { Presence::look(&connection.connect().await?).await }.await {
                Ok(presence) => {
                    presence.trouble().inspect(|trouble| output::warning(trouble));
                    versions.operator = presence.version().map(str::to_owned);
                }
                Err(error) => output::warning(&format!("{error:#}")),
            }
        }
        if output::print_structured(self.output, &versions, [versions.plugin.to_owned()])? {
            return Ok(());
        }
        output::result(&format!("Plugin: {}", versions.plugin))?;
        versions.operator.map_or(Ok(()), |version| output::result(&format!("Operator: {version}")))
    }
}
