use std::path::PathBuf;

use borg_contract::values::{bucket::BucketUrl, size::Size};
use clap::Args;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::{
    cluster::{
        change::ChangeFlags,
        protection::namespace_name,
        repository::repository_size,
        schedule::{selector, settings::keep::KeepFlags},
    },
    server::offsite::{access::AccessFlags, settings::Lock},
};

#[derive(Args)]
#[command(mut_arg("keep", |flag| flag.help("How many of the newest archives to keep [default: 7, and also 7 daily, 4 weekly and 6 monthly ones]")))]
#[command(mut_arg("wait", |flag| flag.help("Make the first backups, and exit with their result")))]
#[command(mut_arg("timeout", |flag| flag.help("How long to wait, such as 90s or 10m [default: 5m for each set-up, and no limit for the backups]")))]
#[command(after_help = "Each namespace gets a repository of its own with an undo window of 14 days, a daily schedule \
named volumes for all its PVCs, one named objects for its Secrets, workloads and other objects, a weekly drill of both, and \
an entry in the recovery kit. Whatever has no backup yet is then backed up. Running the command again applies the flags \
that you give, and leaves the other settings as they are. `kubectl borg recover` brings a namespace back.

Examples:
  kubectl borg protect shop
  kubectl borg protect shop --offsite s3://backups/prod \\
    --endpoint https://s3.example --credentials-file s3.env
  kubectl borg protect --namespace-selector backup=yes
  kubectl borg protect shop --dry-run -o yaml")]
pub struct Protect {
    /// The namespaces to back up
    #[arg(value_name = "NAMESPACE", value_parser = namespace_name)]
    pub(super) namespaces: Vec<String>,

    /// Back up every namespace that has these labels now, such as backup=yes
    #[arg(long, value_name = "LABELS", value_parser = selector::parse, conflicts_with = "namespaces")]
    pub(super) namespace_selector: Option<LabelSelector>,

    /// The namespace of the repositories [default: borg-backups]
    #[arg(long = "in", value_name = "NAMESPACE", value_parser = namespace_name)]
    pub(super) home: Option<String>,

    /// The size of each repository [default: twice that of the namespace's PVCs, and at least 1Gi]
    #[arg(long, value_name = "SIZE", value_parser = repository_size)]
    pub(super) storage: Option<Size>,

    /// The StorageClass of a new repository [default: the cluster's default StorageClass]
    #[arg(long, value_name = "CLASS")]
    pub(super) storage_class: Option<String>,

    /// Save every kind of object, and not only those that the ClusterRole edit can read
    #[arg(long)]
    pub(super) all_kinds: bool,

    /// Back up a namespace that was created again as it is, without recovering it first
    #[arg(long)]
    pub(super) start_empty: bool,

    /// A file with the passphrase of a single namespace, or - for standard input [default: generate one]
    #[arg(long, value_name = "FILE")]
    pub(super) passphrase_file: Option<PathBuf>,

    /// The cron schedule, such as '0 3 * * *' [default: daily, at another time between 01:00 and 05:00 for each namespace]
    #[arg(long, value_name = "LINE")]
    pub(super) cron: Option<String>,

    #[command(flatten)]
    pub(super) keep: KeepFlags,

    #[command(flatten)]
    pub(super) change: ChangeFlags,

    /// Copy each repository to s3://BUCKET/PREFIX/NAMESPACE, given as s3://BUCKET/PREFIX
    #[arg(long, value_name = "URL", help_heading = "Off-site copy")]
    pub(super) offsite: Option<BucketUrl>,

    /// The S3 Object Lock on the copies; nobody can remove a compliance lock [default: governance, where the bucket can lock]
    #[arg(long, value_name = "MODE", ignore_case = true, help_heading = "Off-site copy")]
    pub(super) lock: Option<Lock>,

    #[command(flatten)]
    pub(super) access: AccessFlags,
}
