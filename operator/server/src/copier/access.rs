//! Opens the bucket with the Secrets that are mounted into the copier. They are read each time they are needed, so they
//! can be rotated.

use std::{env, fs};

use anyhow::{Result, anyhow};
use borg_contract::{
    offsite::{AUTHORITY_DIR, AUTHORITY_FILE, CREDENTIALS_DIR, OffsiteSpec, PROXY_USER},
    values::{bucket::BucketUrl, passphrase, size::Size},
};
use borg_storage::offsite::bucket::{Address, Bucket, CredentialSource, Credentials};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::volume::Volume;

pub fn open(volume: &Volume, spec: &OffsiteSpec) -> Result<Bucket> {
    let BucketUrl { bucket, prefix } =
        spec.url.parse().map_err(|cause| anyhow!("spec.offsite.url is invalid: {cause}"))?;
    let address = Address {
        bucket,
        prefix,
        endpoint: spec.endpoint.clone(),
        region: spec.region.clone(),
        authorities: spec.ca_secret_ref.as_ref().map(|_| authority(volume).unwrap_or_default()),
        proxy: spec.proxy.as_ref().map(|url| with_login(url, secret_value(volume, PROXY_USER))),
        bytes_per_second: spec.bandwidth_limit.as_deref().and_then(Size::from_quantity).map(|size| size.0),
    };
    // The environment is used only if the spec asks for a ServiceAccount, whose cloud then sets its variables.
    let credentials = match spec.service_account_name {
        Some(_) => CredentialSource::new(|name| env::var(name).ok()),
        None => CredentialSource::of_keys({
            let volume = volume.clone();
            move |name| secret_value(&volume, name)
        }),
    };
    Ok(Bucket::new(&address, credentials)?)
}

/// What the Secrets hold now, to notice when they change.
pub fn mounted(volume: &Volume) -> (Option<Credentials>, Option<Vec<u8>>, Option<String>) {
    (
        Credentials::from_variables(|name| secret_value(volume, name)),
        authority(volume),
        secret_value(volume, PROXY_USER),
    )
}

fn with_login(url: &str, login: Option<String>) -> String {
    let Some(login) = login else { return url.to_owned() };
    let (user, password) = login.split_once(':').unwrap_or((&login, ""));
    let [user, password] = [user, password].map(|text| utf8_percent_encode(text, NON_ALPHANUMERIC));
    url.replacen("://", &format!("://{user}:{password}@"), 1)
}

/// A key is saved in the same ways as a passphrase, with a line ending or a byte-order mark.
fn secret_value(volume: &Volume, name: &str) -> Option<String> {
    passphrase::read(&fs::read(volume.in_pod(CREDENTIALS_DIR).join(name)).ok()?).ok()
}

fn authority(volume: &Volume) -> Option<Vec<u8>> {
    fs::read(volume.in_pod(AUTHORITY_DIR).join(AUTHORITY_FILE)).ok()
}
