use std::time::Duration;

use anyhow::{Result, bail};
use borg_cluster::plan::{RepositoryObjects, Write};
use borg_contract::offsite::{CheckpointSummary, OffsiteSettings, OffsiteStatus};
use clap::Args;
use serde::Serialize;

use crate::{
    cluster::{ConnectionFlags, Deadline, Presence, change::ChangeFlags, waiting::Waiter},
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
        let mut objects = cluster.find(&id).await?;
        let spec = copier::spec_of(&cluster, &objects)?;
        // The copier works without the operator too. It then only cannot be hurried.
        let can_ask = !objects.is_paused() && Presence::look(&cluster).await?.trouble().is_none();
        let plan = async |objects: &RepositoryObjects| {
            let mut request = String::new();
            let resource = objects.live_resource().filter(|_| can_ask);
            let write = resource
                .and_then(|resource| Write::edit(resource, |resource| request = copier::request_round(resource)));
            Ok((write, request))
        };
        let request: String =
            ChangeFlags::with_deadline(self.timeout.clone().unwrap_or_default().or_after(Duration::from_mins(1)))
                .update(&cluster, &mut objects, plan)
                .await?;

        let mut waiter = Waiter::new(self.timeout.clone().unwrap_or_default());
        waiter.advise(format!("The copier keeps working. Follow it with: {}", cluster.command("offsite status", name)));
        let is_done = |status: &OffsiteStatus| {
            status.report.finished == status.settings_digest
                && !status.awaits_restore
                && (status.is_current || status.is_empty)
        };
        let is_asked = |settings: &OffsiteSettings| match request.is_empty() {
            true => settings.spec == spec,
            false => copier::has_request(settings, &request),
        };
        let status = copier::until((&cluster, &id), &mut waiter, true, is_asked, is_done).await?;
        if let Some(trouble) = copier::verdict(&cluster, &id, &status).filter(|verdict| verdict.holds == Some(false)) {
            bail!("{}", trouble.message);
        }
        let (url, newest) = (status.report.url, status.report.newest.filter(|_| status.is_current));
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
