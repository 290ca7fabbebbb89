//! Restores archives into PVCs, for `restore` and `recover`.

mod backup_first;
pub mod fence;
mod into_claim;
mod new_claim;
mod node;
pub mod original;
pub mod plan;
mod preview;
mod target;
mod users;

use borg_contract::values::{archive_path::ArchivePath, size::Size};
use clap::{ArgAction, Args};
use k8s_openapi::api::core::v1::PodSecurityContext;

pub use self::{
    into_claim::{Restored, job_name},
    target::{Destination, HoldsData},
};
use crate::{
    cluster::schedule::{
        lookup,
        origin::{Origin, archive_path},
    },
    terminal::output::Format,
};

#[derive(Args, Default)]
pub struct Restoration {
    /// Restore only this file or directory, relative to the root of the source; can be repeated
    #[arg(long, value_parser = archive_path())]
    pub path: Vec<ArchivePath>,
    /// Also remove the files that the archive lacks, apart from those that the backup left out
    #[arg(long)]
    pub exact: bool,
    /// Keep the files that the archive lacks
    #[arg(long, conflicts_with = "exact")]
    pub merge: bool,
    /// Before anything is overwritten, back it up with the PVC's schedule; that archive stays for 30 days
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    #[arg(default_value_t = true, default_missing_value = "true", hide_possible_values = true)]
    pub backup_first: bool,
    /// List what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub origin: Origin,
    /// The size of a new PVC [default: that of the source PVC, and for a copy at least what the archive needs]
    #[arg(long, value_name = "SIZE")]
    pub storage: Option<Size>,
    /// The StorageClass of a new PVC [default: that of the source PVC, or the cluster's default]
    #[arg(long, value_name = "CLASS")]
    pub storage_class: Option<String>,
    /// The user that writes the files; only root (0) can restore other owners [default: the user that made the backup]
    #[arg(long, value_name = "UID[:GID]", value_parser = lookup::user)]
    pub run_as: Option<PodSecurityContext>,
    /// Do not ask for confirmation if the PVC holds data
    #[arg(short, long)]
    pub yes: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,

    /// True for `recover`, which never asks, and overwrites only what it has written itself.
    #[arg(skip)]
    pub recovers: bool,
}
