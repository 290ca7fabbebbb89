//! Where a new schedule's passphrase comes from. A Secret that exists is never changed.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use borg_crds::{
    schedule::{ScheduleSpec, SecretKey, StoredSchedule, order},
    text::is_dotted_name,
    write::Write,
};
use clap::Args;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use ssh_key::getrandom;

use crate::{cluster::Cluster, output, schedules};

#[derive(Args)]
pub struct PassphraseFlags {
    /// The Secret with the repository's passphrase [default: NAME-borg]
    #[arg(long, value_name = "SECRET[:KEY]", value_parser = secret_key)]
    passphrase_secret: Option<SecretKey>,
    /// A file with the passphrase to put there, or - for standard input; an empty repository gets a new one
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
}

/// What is left to do for the Secret.
pub struct Plan {
    /// `None` if it exists.
    missing: Option<SecretKey>,
    given: Option<String>,
}

fn secret_key(text: &str) -> Result<SecretKey> {
    let (name, key) = text.split_once(':').map_or((text, None), |(name, key)| (name, Some(key.to_owned())));
    if !is_dotted_name(name) {
        bail!("that cannot name a Secret");
    }
    Ok(SecretKey { name: name.to_owned(), key })
}

impl PassphraseFlags {
    pub fn read(&self) -> Result<Option<String>> {
        self.passphrase_file.as_deref().map(schedules::read_passphrase).transpose()
    }

    /// A repository has one passphrase, so another schedule's is shared.
    pub async fn reference(&self, cluster: &Cluster, name: &str, spec: &ScheduleSpec) -> Result<SecretKey> {
        if let Some(reference) = &self.passphrase_secret {
            return Ok(reference.clone());
        }
        let mut others = cluster.call(cluster.api::<StoredSchedule>().list(&ListParams::default())).await?.items;
        others.retain(|other| other.repository() == Some(spec.repository(&cluster.namespace)));
        let specs = others.iter().filter_map(|other| other.spec().ok()).filter(|other| other.source.is_some());
        let own = SecretKey { name: format!("{name}-borg"), key: Some(SecretKey::DEFAULT_KEY.to_owned()) };
        let shared = specs.map(|other| other.passphrase_secret_ref.clone()).min_by_key(|other| *other != own);
        Ok(shared.filter(|_| self.passphrase_file.is_none()).unwrap_or(own))
    }

    pub async fn plan(&self, cluster: &Cluster, spec: &ScheduleSpec, given: Option<String>) -> Result<Plan> {
        let reference = &spec.passphrase_secret_ref;
        let (name, key) = (&reference.name, reference.key());
        let Some(secret) = cluster.get::<Secret>(name).await? else {
            return Ok(Plan { missing: Some(reference.clone()), given });
        };
        let stored = secret.data.as_ref().and_then(|data| data.get(key));
        let stored = stored
            .with_context(|| format!("the Secret {name} has no entry {key}. Pass --passphrase-secret SECRET:KEY."))?;
        if given.is_some_and(|given| given != order::passphrase(&stored.0)) {
            bail!(
                "the Secret {name} holds another passphrase, and is never replaced. Name a new one with --passphrase-secret."
            );
        }
        output::note(&format!("The passphrase is the one in the Secret {name}."));
        Ok(Plan { missing: None, given: None })
    }
}

impl Plan {
    /// Returns false if that depends on whether the repository is empty, which is not known.
    pub async fn provide(&self, cluster: &Cluster, is_empty: Option<bool>) -> Result<bool> {
        let Some(reference) = &self.missing else { return Ok(true) };
        let passphrase = match (&self.given, is_empty) {
            (Some(given), _) => given.clone(),
            (None, None) => return Ok(false),
            (None, Some(true)) => generate()?,
            (None, Some(false)) => {
                bail!("the repository has a passphrase already. Give it with --passphrase-file or --passphrase-secret.")
            }
        };
        let (namespace, name, key) = (&cluster.namespace, &reference.name, reference.key());
        cluster.write(&Write::Create(schedules::passphrase_secret(cluster, reference, &passphrase).into())).await?;
        if self.given.is_none() {
            output::note(&format!(
                "The Secret {name} holds a new passphrase. Keep a copy outside the cluster: without it no backup can be read.\n  \
                 kubectl get secret {name} -n {namespace} -o go-template='{{{{index .data \"{key}\" | base64decode}}}}'"
            ));
        }
        Ok(true)
    }
}

fn generate() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot draw a passphrase: {error}"))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
