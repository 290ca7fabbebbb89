//! Where a new schedule's passphrase comes from. A Secret that exists is never changed.

use std::{
    fs::{self, File},
    io::{self, Write as _},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use borg_cluster::{
    plan::Write,
    workloads::passphrase_copy::{GENERATED, GIVEN},
};
use borg_contract::{
    names::RepositoryId,
    values::{passphrase, passphrase::GENERATED_BYTES},
};
use borg_crds::schedule::{ScheduleSpec, SecretKey, StoredSchedule};
use borg_storage::format::disk::{sync_file, unless_missing};
use clap::Args;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use ssh_key::getrandom;

use crate::{
    cluster::{
        Cluster, kit,
        schedule::{lookup, passphrases},
    },
    local::files::expand_home,
    terminal::{UsageError, output},
};

#[derive(Args, Default)]
pub struct PassphraseFlags {
    /// The Secret with the repository's passphrase [default: NAME-borg]
    #[arg(long, value_name = "SECRET[:KEY]", value_parser = lookup::secret_key)]
    passphrase_secret: Option<SecretKey>,
    /// A file with the passphrase to store in that Secret, or - for standard input [default: generate a passphrase if
    /// the repository is empty]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// Write the passphrase to this new file, which only you can read
    #[arg(long, value_name = "FILE")]
    save_passphrase: Option<PathBuf>,
}

/// What still has to be done to provide the passphrase's Secret.
pub struct Plan {
    /// The Secret to create, or `None` if it already exists.
    missing: Option<SecretKey>,
    given: Option<Vec<u8>>,
    repository: RepositoryId,
    save_to: Option<PathBuf>,
}

impl PassphraseFlags {
    pub fn read(&self) -> Result<Option<Vec<u8>>> {
        if self.save_passphrase.as_ref().is_some_and(|path| path == "-") {
            bail!(UsageError(
                "--save-passphrase needs the name of a file. It cannot write to standard output.".to_owned()
            ));
        }
        self.passphrase_file.as_deref().map(passphrases::read).transpose()
    }

    /// Chooses the Secret. A repository has only one passphrase, so by default a new schedule shares the Secret of
    /// another schedule with the same repository.
    pub async fn reference(&self, cluster: &Cluster, name: &str, spec: &ScheduleSpec) -> Result<SecretKey> {
        if let Some(reference) = &self.passphrase_secret {
            return Ok(reference.clone());
        }
        let mut others = cluster.call(cluster.api::<StoredSchedule>().list(&ListParams::default())).await?.items;
        others.retain(|other| other.repository() == Some(spec.repository(&cluster.namespace)));
        let specs = others.iter().filter_map(|other| other.spec().ok()).filter(|other| !other.is_access_only());
        let own = SecretKey { name: format!("{name}-borg"), key: Some(SecretKey::DEFAULT_KEY.to_owned()) };
        let shared = specs.map(|other| other.passphrase_secret_ref.clone()).min_by_key(|other| *other != own);
        Ok(if self.passphrase_file.is_some() { own } else { shared.unwrap_or(own) })
    }

    pub async fn plan(
        &self,
        cluster: &Cluster,
        spec: &ScheduleSpec,
        given: Option<Vec<u8>>,
        is_dry: bool,
    ) -> Result<Plan> {
        let (reference, repository) = (&spec.passphrase_secret_ref, spec.repository(&cluster.namespace));
        let (name, key) = (&reference.name, reference.key());
        let save_to = if is_dry { None } else { self.save_passphrase.as_ref().map(expand_home) };
        let Some(secret) = cluster.get::<Secret>(name).await? else {
            return Ok(Plan { missing: Some(reference.clone()), given, repository, save_to });
        };
        let stored = secret.data.as_ref().and_then(|data| data.get(key));
        let stored = stored
            .with_context(|| format!("the Secret {name} has no entry {key}. Pass --passphrase-secret SECRET:KEY."))?;
        if given.is_some_and(|given| passphrase::read_existing(&given) != passphrase::read_existing(&stored.0)) {
            bail!(
                "the Secret {name} already holds a different passphrase, and is never overwritten. Name a new Secret \
                 with --passphrase-secret."
            );
        }
        output::note(&format!("Using the passphrase in the Secret {name}."));
        save_to.iter().try_for_each(|path| save(path, &stored.0))?;
        Ok(Plan { missing: None, given: None, repository, save_to: None })
    }
}

impl Plan {
    pub fn generates(&self, is_empty: Option<bool>) -> bool {
        self.missing.is_some() && self.given.is_none() && is_empty == Some(true)
    }

    /// Creates the Secret if it is missing. Returns false if the passphrase cannot be chosen yet, because it is not
    /// known whether the repository is empty.
    pub async fn provide(&self, cluster: &Cluster, is_empty: Option<bool>) -> Result<bool> {
        let Some(reference) = &self.missing else { return Ok(true) };
        let (passphrase, origin) = match (&self.given, is_empty) {
            (Some(given), Some(true)) if let Err(cause) = passphrase::read(given) => {
                bail!("the passphrase cannot be used for a new repository: {cause}. Save the file as UTF-8.")
            }
            (Some(given), _) => (given.clone(), GIVEN),
            (None, None) => return Ok(false),
            (None, Some(true)) => (generate()?, GENERATED),
            (None, Some(false)) => self.recover(cluster).await?,
        };
        // The file comes first, so that no backup is ever made with a passphrase that could not be saved.
        self.save_to.iter().try_for_each(|path| save(path, &passphrase))?;
        if self.generates(is_empty) {
            match kit::record_passphrase(cluster, &self.repository, &passphrase).await {
                Err(error) if self.save_to.is_some() => output::warning(&format!("{error:#}.")),
                Err(error) => bail!(
                    "{error:#}. A new passphrase must exist outside the cluster, so pass --kit FILE or --save-passphrase FILE."
                ),
                Ok(()) => {}
            }
        }
        cluster.write(&Write::Create(passphrases::secret(cluster, reference, &passphrase, origin).into())).await?;
        if self.generates(is_empty) {
            output::note(&format!(
                "The Secret {} holds the new passphrase. To print it:\n  {}",
                reference.name,
                reference.print_command(&cluster.namespace)
            ));
        }
        Ok(true)
    }

    /// Reads the operator's copy of the passphrase that was generated for the repository in a namespace of this name,
    /// or else the recovery kit. Also returns the passphrase's origin.
    async fn recover(&self, cluster: &Cluster) -> Result<(Vec<u8>, &'static str)> {
        let mut copies = passphrases::copies(cluster, &self.repository).await?.unwrap_or_default();
        copies.retain(|copy| copy.origin == cluster.namespace);
        let Ok([copy]) = <[_; 1]>::try_from(copies) else {
            let found = kit::passphrases(cluster, &self.repository).await?.into_iter().next();
            let found = found.context("the repository has a passphrase already. Give it with --passphrase-file or --passphrase-secret, or name its recovery kit with --kit.")?;
            output::note(&format!("Using the passphrase from the recovery kit {}.", kit::path(cluster).display()));
            return Ok((found, GIVEN));
        };
        output::note(&format!("Using the passphrase from the operator's copy in the Secret {}.", copy.location));
        Ok((copy.passphrase, GENERATED))
    }
}

fn generate() -> Result<Vec<u8>> {
    let mut bytes = [0; GENERATED_BYTES];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot generate a passphrase: {error}"))?;
    Ok(base16ct::lower::encode_string(&bytes).into_bytes())
}

/// A file that exists may hold the only copy of another passphrase, and is never replaced.
fn save(path: &Path, stored: &[u8]) -> Result<()> {
    let (place, text) = (path.display(), passphrase::read_existing(stored).context("the Secret holds no passphrase")?);
    let write = || -> io::Result<()> {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        writeln!(file, "{text}").and_then(|()| sync_file(&file)).inspect_err(|_| drop(fs::remove_file(path)))
    };
    match unless_missing(fs::read(path)).with_context(|| format!("cannot read {place}"))? {
        None => write().with_context(|| format!("cannot write the passphrase to {place}"))?,
        Some(there) if passphrase::read_existing(&there).as_ref() == Ok(&text) => {}
        Some(_) => bail!(
            "the file {place} already exists, and is never overwritten. Pass a new file name to --save-passphrase."
        ),
    }
    output::note(&format!("The passphrase is saved in {place}."));
    Ok(())
}
