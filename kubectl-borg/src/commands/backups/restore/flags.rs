use std::path::PathBuf;

use borg_contract::values::{archive_path::ArchivePath, size::Size};
use clap::{ArgAction, Args};
use k8s_openapi::api::core::v1::PodSecurityContext;

use crate::{
    cluster::schedule::{
        lookup,
        origin::{Maker, Origin, archive_path},
    },
    terminal::output::Format,
};

#[derive(Args)]
#[command(
    after_help = "The restore runs as a Job in the cluster. If the PVC already holds data, the Job checks the free \
space and reads the whole archive before it overwrites anything, and the PVC's schedule backs it up first. If it has files \
that the archive lacks, you choose between --exact and --merge. A whole PVC is not restored while a pod uses it. If you interrupt this command while it is looking for the \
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
    pub(super) name: Option<Maker>,
    /// The PVC to restore into, which is created if it does not exist [default: NAME-restored]
    #[arg(long, value_name = "PVC")]
    pub(super) to_claim: Option<String>,
    /// Restore into this new or empty directory on this machine instead
    #[arg(long, value_name = "DIR", conflicts_with_all = ["to_claim", "exact", "merge", "dry_run", "storage", "storage_class", "run_as"])]
    pub(super) to_dir: Option<PathBuf>,
    /// Restore every PVC of the namespace, as its manifest made it, and each dump into a PVC
    #[arg(long, requires = "from", conflicts_with_all = ["name", "to_claim", "to_dir", "archive", "path", "storage"])]
    pub(super) all: bool,
    /// With --all, the namespace in which the backups were made [default: the namespace to restore into]
    #[arg(long, value_name = "NAMESPACE", requires = "all")]
    pub(super) from_namespace: Option<String>,
    /// Restore only this file or directory, relative to the root of the source; can be repeated
    #[arg(long, value_parser = archive_path())]
    pub(super) path: Vec<ArchivePath>,
    /// Also remove the files that the archive lacks, apart from those that the backup left out
    #[arg(long)]
    pub(super) exact: bool,
    /// Keep the files that the archive lacks
    #[arg(long, conflicts_with = "exact")]
    pub(super) merge: bool,
    /// Before anything is overwritten, back it up with the PVC's schedule; that archive stays for 30 days
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    #[arg(default_value_t = true, default_missing_value = "true", hide_possible_values = true)]
    pub(super) backup_first: bool,
    /// List what would change, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    #[command(flatten)]
    pub(super) origin: Origin,
    /// The size of a new PVC [default: that of the source PVC, and for a copy at least what the archive needs]
    #[arg(long, value_name = "SIZE")]
    pub(super) storage: Option<Size>,
    /// The StorageClass of a new PVC [default: that of the source PVC, or the cluster's default]
    #[arg(long, value_name = "CLASS")]
    pub(super) storage_class: Option<String>,
    /// The user that writes the files; only root (0) can restore other owners [default: the user that made the backup]
    #[arg(long, value_name = "UID[:GID]", value_parser = lookup::user)]
    pub(super) run_as: Option<PodSecurityContext>,
    /// Do not ask for confirmation if the PVC holds data
    #[arg(short, long)]
    pub(super) yes: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    pub(super) output: Option<Format>,
}
