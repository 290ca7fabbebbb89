//! The flags that say how a repository's copier reaches its bucket, and the Secrets that are made from files for it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use borg_cluster::plan::Write;
use borg_contract::{
    job::objects::OURS,
    offsite::{AUTHORITY_FILE, AuthoritySecretKey, OffsiteSpec, SecretName},
    values::{bucket::parse_endpoint, text::is_dotted_name},
};
use borg_crds::names::{MetadataExt, REPOSITORY};
use clap::Args;
use k8s_openapi::{ByteString, api::core::v1::Secret};

use crate::{
    cluster::Cluster,
    local::{
        credentials::{self, Credentials, certificates_in},
        files::expand_home,
    },
    terminal::UsageError,
};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Off-site copy")]
pub struct AccessFlags {
    /// A file with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or - for standard input; they go into the Secret REPOSITORY-offsite
    #[arg(long, value_name = "FILE",  conflicts_with_all = ["credentials_secret", "service_account"])]
    credentials_file: Option<PathBuf>,

    /// The Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
    #[arg(long, value_name = "SECRET", value_parser = object_name)]
    credentials_secret: Option<String>,
    /// A ServiceAccount that is linked to a role in AWS, in place of a Secret
    #[arg(long, value_name = "NAME", value_parser = object_name, conflicts_with = "credentials_secret")]
    service_account: Option<String>,
    /// The S3 server, such as https://s3.example [default: Amazon S3]
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    endpoint: Option<String>,
    /// The bucket's region [default: us-east-1, or the one that the server at --endpoint asks for]
    #[arg(long, value_parser = region)]
    region: Option<String>,
    /// An HTTP proxy through which the cluster reaches the server; a line PROXY_USER=USER:PASSWORD among the credentials logs in
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    proxy: Option<String>,

    /// The Secret with the authority that has signed the server's certificate [default key: ca.crt]
    #[arg(long, value_name = "SECRET[:KEY]", value_parser = authority)]
    ca_secret: Option<AuthoritySecretKey>,

    /// A file with the server's certificate or that of its authority, in PEM format; it goes into the Secret REPOSITORY-offsite-ca
    #[arg(long, value_name = "FILE", conflicts_with = "ca_secret")]
    ca_file: Option<PathBuf>,

    /// The contents of the two files.
    #[arg(skip)]
    keys: Option<Credentials>,
    #[arg(skip)]
    authority: Option<String>,
}

fn read_authority(path: &Path) -> Result<String> {
    let bytes = std::fs::read(expand_home(path)).with_context(|| format!("cannot read {}", path.display()))?;
    // The file may also have a private key, which must reach neither the cluster nor the kit.
    certificates_in(&bytes).with_context(|| format!("{} has no certificate in PEM format.", path.display()))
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

impl AccessFlags {
    pub fn is_given(&self) -> bool {
        let names = [&self.credentials_secret, &self.service_account, &self.endpoint, &self.region, &self.proxy];
        self.credentials_file.is_some()
            || self.ca_file.is_some()
            || self.ca_secret.is_some()
            || names.iter().any(|flag| flag.is_some())
    }

    /// Call this before anything else is done, so that a wrong file is reported at once.
    pub fn read_files(&mut self) -> Result<()> {
        self.keys = self.credentials_file.as_deref().map(credentials::read).transpose()?;
        self.authority = self.ca_file.as_deref().map(read_authority).transpose()?;
        Ok(())
    }

    pub fn trust_unless_named(&mut self, authority: Option<String>) {
        if self.authority.is_none() && self.ca_secret.is_none() {
            self.authority = authority;
        }
    }

    /// Changes only what a flag names.
    pub fn apply(&self, repository: &str, spec: &mut OffsiteSpec) -> Result<()> {
        let [keys, authority] = secret_names(repository);
        let secret = self.credentials_file.as_ref().map(|_| keys).or(self.credentials_secret.clone());
        if secret.is_some() || self.service_account.is_some() {
            spec.credentials_secret_ref = secret.map(|name| SecretName { name });
            spec.service_account_name.clone_from(&self.service_account);
        }
        spec.endpoint = self.endpoint.clone().or(spec.endpoint.take());
        spec.region = self.region.clone().or(spec.region.take());
        spec.proxy = self.proxy.clone().or(spec.proxy.take());
        let has_authority = self.ca_file.is_some() || self.authority.is_some();
        let of_file = has_authority.then_some(AuthoritySecretKey { name: authority, key: None });
        spec.ca_secret_ref = of_file.or(self.ca_secret.clone()).or(spec.ca_secret_ref.take());
        if spec.credentials_secret_ref.is_none() && spec.service_account_name.is_none() {
            bail!(UsageError("give the bucket's credentials with --credentials-file FILE, or name their Secret with --credentials-secret SECRET.".to_owned()));
        }
        Ok(())
    }

    /// The Secrets for the files that were given.
    pub fn secrets(&self, cluster: &Cluster, repository: &str) -> Vec<Secret> {
        let entry = |name: &str, value: &str| (name.to_owned(), ByteString(value.into()));
        let keys = self.keys.as_ref().map(|keys| keys.iter().map(|(name, value)| entry(name, value)).collect());
        let authority = self.authority.as_ref().map(|text| [entry(AUTHORITY_FILE, text)].into());
        let secret = |(name, data): (String, Option<_>)| {
            Some(Secret { metadata: cluster.own_metadata(&name), data: Some(data?), ..Secret::default() })
        };
        secret_names(repository).into_iter().zip([keys, authority]).filter_map(secret).collect()
    }

    /// Creates those Secrets, or gives them the files' present content.
    pub async fn store(&self, cluster: &Cluster, repository: &str) -> Result<()> {
        self.provide(cluster, repository, true).await
    }

    /// Like [`Self::store`], but changes a Secret that exists only if it `replaces`.
    pub async fn provide(&self, cluster: &Cluster, repository: &str, replaces: bool) -> Result<()> {
        for secret in self.secrets(cluster, repository) {
            let write = match cluster.get::<Secret>(secret.name_str()).await? {
                None => Some(Write::Create(secret.into())),
                Some(_) if !replaces => None,
                Some(found) if found.label(OURS.0) == Some(OURS.1) && found.label(REPOSITORY).is_none() => {
                    Write::edit(&found, |found| found.data = secret.data)
                }
                Some(found) => bail!(
                    "the Secret {} belongs to something else, so it is not changed. Name a Secret with --credentials-secret or --ca-secret instead.",
                    found.name_str()
                ),
            };
            if let Some(write) = write {
                cluster.write(&write).await?;
            }
        }
        Ok(())
    }
}

fn secret_names(repository: &str) -> [String; 2] {
    [format!("{repository}-offsite"), format!("{repository}-offsite-ca")]
}
