//! The flags for `spec.offsite`, which `offsite set` and `create --from` share.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use borg_contract::{
    offsite::{AuthoritySecretKey, ObjectLock, OffsiteSpec, SecretName, account_missing},
    values::{bucket::parse_endpoint, period::Period, size::Size, text::is_dotted_name},
};
use clap::{Args, ValueEnum};
use k8s_openapi::api::core::v1::ServiceAccount;

use crate::{
    cluster::{Cluster, IfPermitted},
    terminal::{UsageError, output},
};

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Off-site copy")]
pub struct OffsiteFlags {
    /// The Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
    #[arg(long, value_name = "SECRET", value_parser = object_name)]
    credentials_secret: Option<String>,
    /// A ServiceAccount that is linked to a role in AWS, in place of a Secret
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with = "credentials_secret")]
    service_account: Option<String>,
    /// The S3 server, such as https://s3.example [default: Amazon S3]
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    endpoint: Option<String>,
    /// The bucket's region [default: us-east-1]
    #[arg(long, value_parser = region)]
    region: Option<String>,
    /// The Secret with the authority that has signed the server's certificate [default key: ca.crt]
    #[arg(long, value_name = "SECRET[:KEY]", value_parser = authority)]
    ca_secret: Option<AuthoritySecretKey>,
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
enum Lock {
    None,
    Governance,
    Compliance,
}

fn object_name(text: &str) -> Result<String, &'static str> {
    (is_dotted_name(text) && text.len() <= 253)
        .then(|| text.to_owned())
        .ok_or("that is not the name of a Kubernetes object")
}

fn authority(text: &str) -> Result<AuthoritySecretKey, &'static str> {
    let (name, key) = text.split_once(':').map_or((text, None), |(name, key)| (name, Some(key.to_owned())));
    Ok(AuthoritySecretKey { name: object_name(name)?, key })
}

pub fn region(text: &str) -> Result<String, &'static str> {
    let is_valid = (1..=63).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_valid.then(|| text.to_owned()).ok_or("a region has only letters, digits and hyphens, as in eu-central-1")
}

fn bandwidth(text: &str) -> Result<Size> {
    ensure!(text.trim() != "0", "for no limit, pass `--unset bandwidth-limit` to `offsite set`");
    match text.trim().trim_end_matches("/s").parse()? {
        size if size < OffsiteSpec::MIN_BANDWIDTH => bail!("the limit must be {} or more", OffsiteSpec::MIN_BANDWIDTH),
        size => Ok(size),
    }
}

impl OffsiteFlags {
    /// Changes only what a flag names.
    pub fn apply(&self, spec: &mut OffsiteSpec) -> Result<()> {
        if self.credentials_secret.is_some() || self.service_account.is_some() {
            spec.credentials_secret_ref = self.credentials_secret.clone().map(|name| SecretName { name });
            spec.service_account_name.clone_from(&self.service_account);
        }
        let lock = self.lock.map(|lock| match lock {
            Lock::None => ObjectLock::None,
            Lock::Governance => ObjectLock::Governance,
            Lock::Compliance => ObjectLock::Compliance,
        });
        spec.lock = lock.or(spec.lock);
        spec.endpoint = self.endpoint.clone().or(spec.endpoint.take());
        spec.region = self.region.clone().or(spec.region.take());
        spec.ca_secret_ref = self.ca_secret.clone().or(spec.ca_secret_ref.take());
        spec.keep = self.keep.clone().or(spec.keep.take());
        spec.max_lag = self.max_lag.clone().or(spec.max_lag.take());
        spec.bandwidth_limit = self.bandwidth_limit.map(|size| size.to_string()).or(spec.bandwidth_limit.take());

        if spec.credentials_secret_ref.is_none() && spec.service_account_name.is_none() {
            bail!(UsageError(
                "name the Secret with the bucket's credentials with --credentials-secret SECRET.".to_owned()
            ));
        }
        if spec.lock() != ObjectLock::None && spec.keep().length().is_none() {
            bail!(UsageError(
                "a lock lasts as long as --keep, so that cannot be Never. Give a duration, such as 30d.".to_owned()
            ));
        }
        Ok(())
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
pub async fn expect_account(cluster: &Cluster, spec: &OffsiteSpec) -> Result<()> {
    if let Some(name) = &spec.service_account_name
        && let Some(None) = cluster.get::<ServiceAccount>(name).await.if_permitted()?
    {
        bail!("{}", account_missing(&cluster.namespace, name).message);
    }
    Ok(())
}
