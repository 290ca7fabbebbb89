use std::path::PathBuf;

use clap::Args;

use crate::cluster::{restore::Restoration, schedule::origin::Maker};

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
    #[command(flatten)]
    pub(super) how: Restoration,
}
