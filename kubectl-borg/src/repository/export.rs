use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use borg_crds::{
    names::RepositoryId,
    values::{period::Period, size::Size},
};
use borg_storage::{
    copy::{ExportDirectory, Exported, SetAside},
    protocol::task::Task,
};
use clap::Args;
use serde_json::json;

use crate::{
    cluster::ConnectionFlags,
    local::files::local_directory,
    server::upkeep::UpkeepFlags,
    terminal::{output, prompt},
};

#[derive(Args)]
#[command(
    after_help = "Onto an earlier export it sends only what has changed, and that one stays whole until all has \
arrived. An export that was interrupted goes on when it is run again.

Whatever it removes or replaces is set aside in DIR/.kubectl-borg/set-aside/STATE. If the repository has lost data, \
gone back or got another repokey, that is held until you release it. --recover and --release-held need no cluster.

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
    /// How long to keep what this export removes or replaces, or Never to let it never expire
    #[arg(long, value_name = "DURATION", default_value = "30d", conflicts_with_all = ["recover", "release_held"])]
    keep: Period,
    /// Export nothing, and make a borg repository of a state that was set aside
    #[arg(long, value_name = "STATE", requires = "to")]
    recover: Option<String>,
    /// The new directory for --recover
    #[arg(long, value_name = "DIR", requires = "recover")]
    to: Option<PathBuf>,
    /// Export nothing, and erase the states that are held with no end
    #[arg(long, conflicts_with = "recover")]
    release_held: bool,
    /// Do not ask for the name before --release-held
    #[arg(short, long, requires = "release_held")]
    yes: bool,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

impl Export {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let directory = local_directory(&self.directory)?;
        if let Some((state, target)) = self.recover.as_ref().zip(self.to.as_ref()) {
            ExportDirectory::open(&directory)?.recover(state, &local_directory(target)?)?;
            let sentence = format!("{} is the repository as the export had it before {state}.", target.display());
            return self.report_local(&json!({"recovered": state}), &sentence);
        }
        if self.release_held {
            return self.release(&ExportDirectory::open(&directory)?);
        }

        let (copy, keep) = (ExportDirectory::at(&directory)?, self.keep.length());
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let export = self
            .upkeep
            .converse(&cluster, &id, Task::Export, move |channel| Ok((copy.export(channel, keep)?, copy.set_aside()?)));
        let (Exported { inventory, sent, set_aside }, all) = export.await?;
        self.tell_what_is_kept(&directory, set_aside.as_ref(), &all);
        let (place, check) = (self.directory.display(), cluster.command("check", &id.name));
        if let Some(first) = inventory.damaged_segments.first() {
            bail!(
                "{place} is incomplete, because the segment {first} of {} is missing, cut short or damaged ({} in \
                 all). Everything else is copied. Run `{check}`.",
                id.name,
                inventory.damaged_segments.len()
            );
        }
        if inventory.watch.as_ref().is_some_and(|watch| watch.is_damaged) {
            output::warning(&format!("the server knows of damage in {}, so nothing expires. Run `{check}`.", id.name));
        }
        let [total, now] = [inventory.bytes(), sent.bytes].map(|bytes| Size(bytes).approximate());
        let sentence = format!("Exported {total} to {place}, of which {now} were sent now.");
        let state = set_aside.map(|state| json!({"state": state.name, "until": state.until()}));
        let facts = json!({"totalBytes": inventory.bytes(), "sentBytes": sent.bytes, "setAside": state});
        self.upkeep.report(&id, &facts, &sentence)
    }

    fn tell_what_is_kept(&self, directory: &Path, new: Option<&SetAside>, all: &[SetAside]) {
        let directory = directory.to_string_lossy();
        let export = format!("kubectl borg export {} {}", self.name, shlex::try_quote(&directory).unwrap_or_default());
        if let Some(state) = new {
            let recover = format!("`{export} --recover {} --to NEW_DIR` gives it back.", state.name);
            match (state.hold(), state.until()) {
                (Some(hold), _) => {
                    output::warning(&format!("{hold}. The export's earlier state is held with no end, and {recover}"))
                }
                (None, Some(until)) => output::note(&format!("The earlier state is kept until {until:.0}. {recover}")),
                (None, None) => output::note(&format!("The earlier state is held with no end. {recover}")),
            }
        }
        let held = held(all).len();
        if held > 0 {
            output::note(&format!("Earlier states held with no end: {held}. `{export} --release-held` erases them."));
        }
    }

    fn release(&self, copy: &ExportDirectory) -> Result<()> {
        let names = held(&copy.set_aside()?);
        let consequence = format!(
            "This erases these earlier states of {}, which may have the only copy of lost data: {}.",
            self.directory.display(),
            names.join(", ")
        );
        prompt::confirm_by_name(&consequence, &self.name, self.yes || names.is_empty())?;
        let freed = copy.release(&names)?;
        let sentence = format!("Released earlier states: {}. That freed {}.", names.len(), Size(freed).approximate());
        self.report_local(&json!({"released": names, "freedBytes": freed}), &sentence)
    }

    fn report_local(&self, facts: &serde_json::Value, sentence: &str) -> Result<()> {
        self.upkeep.report(&RepositoryId::new("", &self.name), facts, sentence)
    }
}

fn held(all: &[SetAside]) -> Vec<String> {
    all.iter().filter(|state| state.until().is_none()).map(|state| state.name.clone()).collect()
}
