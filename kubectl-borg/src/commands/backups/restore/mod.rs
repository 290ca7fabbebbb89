mod into_claim;
mod local;
mod namespace;
mod preview;
mod target;

use std::path::PathBuf;

use anyhow::{Result, bail};
use borg_contract::values::{archive_path::ArchivePath, size::Size, text::is_dotted_name};
use clap::Args;
use k8s_openapi::api::core::v1::PodSecurityContext;

use self::into_claim::Destination;
use crate::{
    cluster::{
        ConnectionFlags,
        schedule::{
            lookup,
            origin::{Maker, Origin, archive_path},
        },
    },
    terminal::{
        UsageError,
        output::{self, Format},
    },
};

#[derive(Args)]
#[command(
    after_help = "The restore runs as a Job in the cluster. If the PVC already holds data, the Job checks the free \
space and reads the whole archive before it overwrites anything. Files from the archive then replace files of the same \
name, and other files are kept unless you pass --exact. If you interrupt this command while it is looking for the \
archive, nothing is restored. Once it has printed \"Extracting\", the Job continues even if you interrupt the command.

Examples:
  kubectl borg restore db --to-claim db-data-restored
  kubectl borg restore db --before 2026-12-24
  kubectl borg restore db --to-claim db-data --exact --dry-run
  kubectl borg restore all/web-data --path html/uploads --to-dir uploads
  kubectl borg restore db --from backups/main --passphrase-file db.passphrase
  kubectl borg restore --all --from backups/main"
)]
pub struct Restore {
    /// The schedule that made the archives, or NAME/PVC for one PVC of a selector; with --from it need not exist, and may
    /// be written as NAMESPACE.NAME
    #[arg(required_unless_present = "from")]
    name: Option<Maker>,
    /// The PVC to restore into, which is created if it does not exist [default: NAME-restored]
    #[arg(long, value_name = "PVC")]
    to_claim: Option<String>,
    /// Restore into this new or empty directory on this machine instead
    #[arg(long, value_name = "DIR", conflicts_with_all = ["to_claim", "exact", "dry_run", "storage", "storage_class", "run_as"])]
    to_dir: Option<PathBuf>,
    /// Restore every PVC of the namespace, under its own name, size, StorageClass and labels
    #[arg(long, requires = "from", conflicts_with_all = ["name", "to_claim", "to_dir", "archive", "path", "storage"])]
    all: bool,
    /// With --all, the namespace in which the backups were made [default: the namespace to restore into]
    #[arg(long, value_name = "NAMESPACE", requires = "all")]
    from_namespace: Option<String>,
    /// Restore only this file or directory, relative to the root of the source; can be repeated
    #[arg(long, value_parser = archive_path())]
    path: Vec<ArchivePath>,
    /// Also remove the files that the archive lacks, apart from those that the backup left out
    #[arg(long)]
    exact: bool,
    /// List what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    origin: Origin,
    /// The size of a new PVC [default: enough for the archive, and at least the size of the source PVC]
    #[arg(long, value_name = "SIZE")]
    storage: Option<Size>,
    /// The StorageClass of a new PVC [default: that of the source PVC, or the cluster's default]
    #[arg(long, value_name = "CLASS")]
    storage_class: Option<String>,
    /// The user that writes the files; only root (0) can restore other owners [default: the user that made the backup]
    #[arg(long, value_name = "UID[:GID]", value_parser = lookup::user)]
    run_as: Option<PodSecurityContext>,
    /// Do not ask for confirmation if the PVC holds data
    #[arg(short, long)]
    yes: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Restore {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let stem = self.name.as_ref().map(Maker::short_name).or(self.origin.from.as_ref().map(|from| &*from.name));
        let claim = self.to_claim.clone().unwrap_or_else(|| format!("{}-restored", stem.unwrap_or_default()));
        if !claim.starts_with(char::is_alphanumeric) || !is_dotted_name(&claim) {
            bail!(UsageError(format!(
                "\"{claim}\" is not a valid name for a PVC. Use lower-case letters, digits and hyphens."
            )));
        }
        self.origin.read_passphrase()?;
        let cluster = connection.connect().await?;
        if self.all {
            return self.restore_namespace(&cluster).await;
        }
        let schedule = self.origin.schedule(&cluster, self.name.as_ref()).await?;
        let choice = self.origin.choice(&cluster, self.name.as_ref(), &self.path);
        if let Some(directory) = &self.to_dir {
            return self.restore_locally(&cluster, schedule.as_ref(), choice, directory).await;
        }
        let destination = Destination { claim, choice, original: None };
        let Some(done) = self.restore_into_claim(&cluster, schedule.as_ref(), &destination).await? else {
            return Ok(());
        };
        if output::print_structured(self.output, &done, [format!("persistentvolumeclaim/{}", done.claim)])? {
            return Ok(());
        }
        output::result(&done.to_string())
    }
}
