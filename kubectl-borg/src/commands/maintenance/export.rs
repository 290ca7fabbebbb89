use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use borg_contract::{
    names::RepositoryId,
    problem::Problem,
    reason::Reason,
    upkeep::task::Task,
    values::{period::Period, size::Size},
};
use borg_storage::export::{ExportDirectory, Exported, SetAside};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cluster::ConnectionFlags,
    local::files::local_directory,
    server::upkeep::UpkeepFlags,
    terminal::{output, prompt},
};

#[derive(Args)]
#[command(
    after_help = "If DIR holds an earlier export, only the changes are sent, and the earlier export stays complete \
until they have all arrived. To resume an interrupted export, run the command again. Files that an export removes or \
replaces are set aside below DIR/.kubectl-borg/set-aside, in a directory for each earlier state. If the repository has lost data, has gone back to an \
earlier state or has a different repokey, those files are held until you erase them with --release-held. --recover \
and --release-held work without a cluster.

Examples:
  kubectl borg export photos /mnt/usb/photos
  kubectl borg export photos copy --recover 20261224T030012.417Z --to earlier
  kubectl borg export photos copy --release-held"
)]
pub struct Export {
    /// The repository's name
    name: String,
    /// A new or empty directory on this machine, or an earlier export
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// How long to keep the files that this export removes or replaces, or Never to keep them indefinitely
    #[arg(long, value_name = "DURATION", default_value = "30d", conflicts_with_all = ["recover", "release_held"])]
    keep: Period,
    /// Instead of exporting, rebuild a borg repository from an earlier state that was set aside
    #[arg(long, value_name = "STATE", requires = "to")]
    recover: Option<String>,
    /// The new directory that --recover writes the repository to
    #[arg(long, value_name = "DIR", requires = "recover")]
    to: Option<PathBuf>,
    /// Instead of exporting, erase the earlier states that are held indefinitely
    #[arg(long, conflicts_with = "recover")]
    release_held: bool,
    /// Do not ask for confirmation before --release-held erases anything
    #[arg(short, long, requires = "release_held")]
    yes: bool,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Copied {
    total_bytes: u64,
    sent_bytes: u64,
    set_aside: Option<EarlierState>,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
struct EarlierState {
    state: String,
    until: Option<Timestamp>,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
struct Recovered<'a> {
    recovered: &'a str,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Released {
    released: Vec<String>,
    freed_bytes: u64,
}

impl Export {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let directory = local_directory(&self.directory)?;
        if let Some((state, target)) = self.recover.as_ref().zip(self.to.as_ref()) {
            ExportDirectory::open(&directory)?.recover(state, &local_directory(target)?)?;
            let sentence =
                format!("Recovered the repository into {}, as it was in the export before {state}.", target.display());
            return self.report_local(&Recovered { recovered: state }, &sentence);
        }
        if self.release_held {
            return self.release(&ExportDirectory::open(&directory)?);
        }

        let (copy, keep) = (ExportDirectory::at(&directory)?, self.keep.length());
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let repair = cluster.command("repair", &id.name);
        let export = self
            .upkeep
            .converse(&cluster, &id, Task::Export, move |channel| Ok((copy.export(channel, keep)?, copy.set_aside()?)));
        let exported = export.await;
        let has_met_damage = match &exported {
            Ok((exported, _)) => exported.inventory.is_incomplete(),
            Err(error) => Problem::of(error).reason == Reason::RepositoryDamaged,
        };
        // The checksums are checked here, so the server knows nothing of a wrong one.
        if has_met_damage && let Err(error) = self.upkeep.perform(&cluster, &id, Task::ReportDamage).await {
            output::warning(&format!("the server could not be told of the damage: {error:#}"));
        }
        let (Exported { inventory, sent, set_aside }, all) = exported?;
        self.tell_what_is_kept(&directory, set_aside.as_ref(), &all);
        let place = self.directory.display();
        if let Some(first) = inventory.damaged_segments.first() {
            bail!(
                "the export in {place} is incomplete, because the segment {first} of {} is missing, truncated or \
                 damaged (affected segments: {}). Everything else was copied. To see what to do, run `{repair}`.",
                id.name,
                inventory.damaged_segments.len()
            );
        }
        if inventory.has_known_damage() {
            output::warning(&format!(
                "the server knows of damage in {}, so the export's earlier states do not expire. To see what to do, run `{repair}`.",
                id.name
            ));
        }
        let [total, now] = [inventory.bytes(), sent.bytes].map(|bytes| Size(bytes).approximate());
        let sentence = format!("Exported {total} to {place} ({now} transferred this time).");
        let set_aside = set_aside.map(|state| EarlierState { until: state.until(), state: state.name });
        let facts = Copied { total_bytes: inventory.bytes(), sent_bytes: sent.bytes, set_aside };
        self.upkeep.report(&id, &facts, &sentence)
    }

    fn tell_what_is_kept(&self, directory: &Path, new: Option<&SetAside>, all: &[SetAside]) {
        let directory = directory.to_string_lossy();
        let export = format!("kubectl borg export {} {}", self.name, shlex::try_quote(&directory).unwrap_or_default());
        if let Some(state) = new {
            let recover = format!("To recover it, run `{export} --recover {} --to NEW_DIR`.", state.name);
            match (state.hold(), state.until()) {
                (Some(hold), _) => {
                    output::warning(&format!("{hold}. The export's earlier state is held indefinitely. {recover}"))
                }
                (None, Some(until)) => {
                    output::note(&format!("The export's earlier state is kept until {until:.0}. {recover}"))
                }
                (None, None) => output::note(&format!("The export's earlier state is held indefinitely. {recover}")),
            }
        }
        let held = held(all).len();
        if held > 0 {
            output::note(&format!(
                "Number of earlier states that are held indefinitely: {held}. To erase them, run `{export} \
                 --release-held`."
            ));
        }
    }

    fn release(&self, copy: &ExportDirectory) -> Result<()> {
        let names = held(&copy.set_aside()?);
        let consequence = format!(
            "This erases the following earlier states of the export in {}, which may hold the only copy of lost \
             data: {}.",
            self.directory.display(),
            names.join(", ")
        );
        prompt::confirm_by_name(&consequence, &self.name, self.yes || names.is_empty())?;
        let freed = copy.release(&names)?;
        let sentence = format!(
            "Erased {} earlier state{}, which freed {}.",
            names.len(),
            if names.len() == 1 { "" } else { "s" },
            Size(freed).approximate()
        );
        self.report_local(&Released { released: names, freed_bytes: freed }, &sentence)
    }

    fn report_local(&self, facts: &impl Serialize, sentence: &str) -> Result<()> {
        self.upkeep.report(&RepositoryId::new("", &self.name), facts, sentence)
    }
}

fn held(all: &[SetAside]) -> Vec<String> {
    all.iter().filter(|state| state.until().is_none()).map(|state| state.name.clone()).collect()
}
