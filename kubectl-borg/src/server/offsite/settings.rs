//! The flags for `spec.offsite`, which `offsite set` and `create --from` share.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use borg_contract::{
    offsite::{ObjectLock, OffsiteSpec, account_missing},
    values::{period::Period, size::Size},
};
use clap::{Args, ValueEnum};
use k8s_openapi::api::core::v1::ServiceAccount;

use super::access::AccessFlags;
use crate::{
    cluster::{Cluster, IfPermitted},
    terminal::{UsageError, output},
};

#[derive(Args)]
#[command(next_help_heading = "Off-site copy")]
pub struct OffsiteFlags {
    #[command(flatten)]
    pub access: AccessFlags,

    /// How long a checkpoint is kept after the next one was made, or Never to keep all [default: 30d]
    #[arg(long, value_name = "DURATION")]
    keep: Option<Period>,
    /// The S3 Object Lock on every kept checkpoint; nobody can remove a compliance lock [default: governance for a new copy, where the bucket can lock]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    lock: Option<Lock>,
    /// Report trouble when a change has not been copied for this long [default: 24h]
    #[arg(long, value_name = "DURATION")]
    max_lag: Option<Period>,
    /// The most bytes to transfer in a second, such as 10Mi
    #[arg(long, value_name = "SIZE", value_parser = bandwidth)]
    bandwidth_limit: Option<Size>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Lock {
    None,
    Governance,
    Compliance,
}

impl From<Lock> for ObjectLock {
    fn from(lock: Lock) -> Self {
        match lock {
            Lock::None => Self::None,
            Lock::Governance => Self::Governance,
            Lock::Compliance => Self::Compliance,
        }
    }
}

fn bandwidth(text: &str) -> Result<Size> {
    ensure!(text.trim() != "0", "for no limit, pass `--unset bandwidth-limit` to `offsite set`");
    match text.trim().trim_end_matches("/s").parse()? {
        size if size < OffsiteSpec::MIN_BANDWIDTH => bail!("the limit must be {} or more", OffsiteSpec::MIN_BANDWIDTH),
        size => Ok(size),
    }
}

impl OffsiteFlags {
    pub fn is_given(&self) -> bool {
        self.access.is_given()
            || self.lock.is_some()
            || self.bandwidth_limit.is_some()
            || self.keep.is_some()
            || self.max_lag.is_some()
    }

    /// Changes only what a flag names.
    pub fn apply(&self, repository: &str, spec: &mut OffsiteSpec) -> Result<()> {
        self.access.apply(repository, spec)?;
        spec.lock = self.lock.map(ObjectLock::from).or(spec.lock);
        spec.keep = self.keep.clone().or(spec.keep.take());
        spec.max_lag = self.max_lag.clone().or(spec.max_lag.take());
        spec.bandwidth_limit = self.bandwidth_limit.map(|size| size.to_string()).or(spec.bandwidth_limit.take());

        if spec.lock() != ObjectLock::None && spec.keep().length().is_none() {
            bail!(UsageError(
                "a lock lasts as long as --keep, so that cannot be Never. Give a duration, such as 30d.".to_owned()
            ));
        }
        Ok(())
    }
}

/// A mistyped address would otherwise end a working copy without a word.
pub fn note_move(name: &str, before: Option<&OffsiteSpec>, after: &OffsiteSpec) {
    if let Some(before) = before.filter(|before| (&before.url, &before.endpoint) != (&after.url, &after.endpoint)) {
        let server = before.endpoint.as_ref().map(|endpoint| format!(" at {endpoint}")).unwrap_or_default();
        output::note(&format!("{name} is no longer copied to {}{server}. What is there is left as it is.", before.url));
    }
}

/// Warns about settings that are allowed, but protect less than they seem to.
pub fn warn_about(spec: &OffsiteSpec) {
    if spec.keep().is_under_a_day() {
        output::warning(&format!("keeping checkpoints for {} leaves little time to notice a deletion.", spec.keep()));
    }
    if spec.lock() == ObjectLock::Compliance && spec.keep().length() > Some(Duration::from_hours(366 * 24)) {
        output::warning(&format!(
            "nobody will be able to delete the copy for more than {}, and it has to be paid for.",
            spec.keep()
        ));
    }
    if spec.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://")) {
        output::warning("the endpoint does not use TLS, so anyone on the way to it can read the bucket's objects.");
    }
}

/// The operator would only report a missing ServiceAccount after the change.
pub async fn ensure_account(cluster: &Cluster, spec: &OffsiteSpec) -> Result<()> {
    if let Some(name) = &spec.service_account_name
        && let Some(None) = cluster.get::<ServiceAccount>(name).await.if_permitted()?
    {
        bail!("{}", account_missing(&cluster.namespace, name).message);
    }
    Ok(())
}
