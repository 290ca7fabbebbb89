use std::path::PathBuf;

use borg_contract::values::{bucket::BucketUrl, period::parse_past, size::Size};
use borg_crds::schedule::Destination;
use clap::Args;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodSecurityContext;

use crate::{
    cluster::{Deadline, protection::namespace_name, repository::repository_size, schedule::lookup},
    server::offsite::{access::AccessFlags, source::PointFlags},
    terminal::output::Format,
};

#[derive(Args)]
#[command(
    after_help = "The command takes the namespace's repository if it is there, undeletes it if it is deleted, and \
otherwise makes it from the bucket in the recovery kit. It shows its plan, and then brings back the namespace, its plain \
objects, its PVCs with their files, its workloads and custom resources, and last its schedules. It overwrites nothing that \
exists, and you can run it again after any interruption. It exits with 1 if anything is not back.

Examples:
  kubectl borg recover shop
  kubectl borg recover shop --credentials-file s3.env
  kubectl borg recover shop --before 2026-12-24 --dry-run
  kubectl borg recover shop --into rehearsal --start"
)]
pub struct Recover {
    /// The namespace that was backed up
    #[arg(value_name = "NAMESPACE", value_parser = namespace_name)]
    pub(super) original: String,

    /// Use the newest archives made up to this time, date or age, such as 2026-12-24T12:00:00Z or 3d
    #[arg(long, value_name = "TIME", value_parser = |text: &str| parse_past(text, Timestamp::now()))]
    pub(super) before: Option<Timestamp>,

    /// Use this archive for its PVC, its dump or the objects; can be repeated
    #[arg(long)]
    pub(super) archive: Vec<String>,

    /// Rehearse in this namespace, with stopped workloads, and without schedules or anything that acts outside it
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace_name)]
    pub(super) into: Option<String>,

    /// With --into, start the workloads; they have the original's Secrets, and can reach what those open
    #[arg(long, requires = "into")]
    pub(super) start: bool,

    /// Create every namespaced kind, and not only those that the ClusterRole edit can create; use it only if you trust the namespace's users
    #[arg(long)]
    pub(super) all_kinds: bool,

    /// Go on without the backup of this PVC: create it empty, or take it as it is; can be repeated
    #[arg(long, value_name = "PVC")]
    pub(super) start_empty: Vec<String>,

    /// The StorageClass of the PVCs, and of a repository that is made from the bucket [default: each PVC's own, and the cluster's default]
    #[arg(long, value_name = "CLASS")]
    pub(super) storage_class: Option<String>,

    /// The user that writes the files; only root (0) can restore other owners [default: the user that made each backup]
    #[arg(long, value_name = "UID[:GID]", value_parser = lookup::user)]
    pub(super) run_as: Option<PodSecurityContext>,

    /// Settings for the pods that read the archives, as JSON or YAML in the format of a schedule's spec.pod
    #[arg(long, value_name = "SETTINGS", value_parser = lookup::pod_settings)]
    pub(super) pod: Option<serde_json::Value>,

    /// The repository as NAME or NAMESPACE/NAME [default: the one in the recovery kit, or the one that `protect` makes]
    #[arg(long, value_name = "REPOSITORY", value_parser = lookup::destination)]
    pub(super) from: Option<Destination>,

    /// A file with the repository's passphrase, or - for standard input [default: the operator's copy, or the recovery kit]
    #[arg(long, value_name = "FILE")]
    pub(super) passphrase_file: Option<PathBuf>,

    /// Show the plan, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,

    /// Do not ask for confirmation on a terminal
    #[arg(short, long)]
    pub(super) yes: bool,

    /// How long to wait, such as 10m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = Deadline::parse)]
    pub(super) timeout: Option<Deadline>,

    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    pub(super) output: Option<Format>,

    /// The repository's copy, as s3://BUCKET/PREFIX/NAMESPACE [default: the one in the recovery kit]
    #[arg(long, value_name = "URL", help_heading = "Off-site copy")]
    pub(super) offsite: Option<BucketUrl>,

    /// The size of a repository that is made from the bucket [default: that of the original]
    #[arg(long, value_name = "SIZE", value_parser = repository_size, help_heading = "Off-site copy")]
    pub(super) storage: Option<Size>,

    #[command(flatten)]
    pub(super) access: AccessFlags,

    #[command(flatten, next_help_heading = "Off-site copy")]
    pub(super) point: PointFlags,
}
