//! Opens a bucket from this machine.

use std::{env, fs, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use borg_contract::values::bucket::{BucketUrl, parse_endpoint};
use borg_storage::offsite::{
    Catalog,
    bucket::{Address, Bucket, CredentialSource, Error, ErrorKind},
};
use clap::Args;

use crate::local::{credentials, files::expand_home};

#[derive(Args)]
pub struct BucketFlags {
    /// The bucket and the repository's prefix in it, as s3://BUCKET/PREFIX
    pub url: BucketUrl,
    /// A file with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or - for standard input [default: those variables]
    #[arg(long, value_name = "FILE")]
    credentials_file: Option<PathBuf>,

    /// The S3 server [default: AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL, or else Amazon S3]
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    endpoint: Option<String>,
    /// The bucket's region [default: AWS_REGION or AWS_DEFAULT_REGION, or else us-east-1]
    #[arg(long, value_parser = super::access::region)]
    region: Option<String>,
    /// The server's certificate or that of its authority, in PEM format [default: AWS_CA_BUNDLE, SSL_CERT_FILE or the system's]
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

impl BucketFlags {
    /// Connects, and reads what the prefix holds.
    pub fn open(&self) -> Result<(Bucket, Catalog)> {
        let read =
            |path: PathBuf| fs::read(expand_home(&path)).with_context(|| format!("cannot read {}", path.display()));
        let address = Address {
            bucket: self.url.bucket.clone(),
            prefix: self.url.prefix.clone(),
            endpoint: or_variable(&self.endpoint, ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"], parse_endpoint)?,
            region: or_variable(&self.region, ["AWS_REGION", "AWS_DEFAULT_REGION"], super::access::region)?,
            authorities: self.ca_file.clone().map(read).transpose()?,
            ..Address::default()
        };
        let source = match self.credentials_file.as_deref().map(credentials::read).transpose()? {
            Some(keys) => CredentialSource::of_keys(move |name| keys.get(name).cloned()),
            None => CredentialSource::new(variable),
        };
        let bucket = Bucket::new(&address, source).map_err(|error| self.explain(&error))?;
        let catalog = Catalog::read(&bucket).map_err(|error| self.explain(&error))?;
        Ok((bucket, catalog))
    }

    /// An `offsite` command for the same bucket.
    pub fn command(&self, verb: &str) -> String {
        let [ca_file, credentials] =
            [&self.ca_file, &self.credentials_file].map(|path| Some(path.as_ref()?.to_string_lossy().into_owned()));
        let flags = [
            ("endpoint", &self.endpoint),
            ("region", &self.region),
            ("ca-file", &ca_file),
            ("credentials-file", &credentials),
        ];
        let given = flags
            .into_iter()
            .filter_map(|(flag, value)| Some(format!(" --{flag} {}", shlex::try_quote(value.as_ref()?).ok()?)));
        format!("kubectl borg offsite {verb} {}{}", self.url, given.collect::<String>())
    }

    pub fn explain(&self, error: &Error) -> anyhow::Error {
        let advice = match error.kind {
            ErrorKind::CredentialsMissing | ErrorKind::CredentialsRefused => {
                "Give the bucket's AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY with --credentials-file, or as variables."
            }
            ErrorKind::BucketMissing | ErrorKind::Unsuitable | ErrorKind::NotImplemented => {
                "Check the URL and --endpoint."
            }
            ErrorKind::Unavailable => "Check --endpoint, and run this command again.",
            ErrorKind::WrongRegion => "Name the region with --region.",
            ErrorKind::UntrustedCertificate if self.ca_file.is_some() => {
                "The file must have that certificate or its authority's, and the certificate must be current and name the endpoint's host."
            }
            ErrorKind::UntrustedCertificate => {
                "To trust a private authority or a self-signed certificate, pass it with --ca-file."
            }
            ErrorKind::ObjectArchived => {
                "Have the provider restore the objects under that prefix, and run this command again."
            }
            ErrorKind::WrongClock => "Correct the clock that is wrong.",
            _ => "",
        };
        anyhow!("{}: {error} {advice}", self.url)
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn or_variable(
    flag: &Option<String>,
    names: [&str; 2],
    parse: fn(&str) -> Result<String, &'static str>,
) -> Result<Option<String>> {
    if flag.is_some() {
        return Ok(flag.clone());
    }
    let found = names.into_iter().find_map(|name| Some((name, variable(name)?)));
    found
        .map(|(name, value)| parse(&value).map_err(|cause| anyhow!("the variable {name} is invalid: {cause}.")))
        .transpose()
}
