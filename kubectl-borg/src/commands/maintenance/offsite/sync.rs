use anyhow::Result;
use borg_contract::offsite::CheckpointSummary;
use clap::Args;
use serde::Serialize;

use crate::{
    cluster::{ConnectionFlags, Deadline},
    server::offsite::copier,
    terminal::output::{self, Format},
};

#[derive(Args)]
#[command(after_help = "Copying needs no command: it starts after each backup. This one makes the copier test the \
bucket and try again at once, and exits with 0 only when a complete checkpoint of the last commit is there.

Examples:
  kubectl borg offsite sync photos
  kubectl borg offsite sync photos --timeout 10m")]
pub struct Sync {
    /// The repository's name
    name: String,
    /// How long to wait, such as 90s or 10m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = Deadline::parse)]
    timeout: Option<Deadline>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
struct Synced<'a> {
    url: &'a str,
    checkpoint: Option<&'a CheckpointSummary>,
}

impl Sync {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let (id, name) = (cluster.repository(&self.name)?, &self.name);
        let status = copier::sync(&cluster, &id, self.timeout.clone().unwrap_or_default()).await?;
        let (url, newest) = (status.report.url, if status.is_current { status.report.newest } else { None });
        let facts = Synced { url: &url, checkpoint: newest.as_ref() };
        if output::print_structured(self.output, &facts, [output::resource_name(name)])? {
            return Ok(());
        }
        output::result(&match newest {
            Some(newest) => format!("The last commit of {name} is in {url}, as the checkpoint {}.", newest.id),
            None => format!("{name} is empty, so there is nothing to copy."),
        })
    }
}
