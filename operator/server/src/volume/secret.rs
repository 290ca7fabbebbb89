//! Reads the mounted Secret, which changes while the server runs.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_contract::{
    offsite::{OFFSITE_FILE, OffsiteSettings},
    safeguards::{SAFEGUARDS_FILE, Safeguards},
    server::{
        AUTHORIZED_KEYS_FILE, HOST_KEY_FILE, NAMESPACE_FILE, SCHEDULE_KEYS_FILE, SECRET_DIR, SETTINGS_FILE, Settings,
        authorized_grants, public_host_key,
    },
    values::{keys::Grant, text::sha256},
};
use borg_storage::format::disk::unless_missing;
use serde::de::DeserializeOwned;

pub fn path(name: &str) -> PathBuf {
    Path::new(SECRET_DIR).join(name)
}

/// The public half of the host key.
pub fn host_key() -> Result<String> {
    let private = fs::read(path(HOST_KEY_FILE)).context("cannot read the host key")?;
    public_host_key(&private).context("the Secret's host key is malformed")
}

pub fn namespace() -> Option<String> {
    read(NAMESPACE_FILE).ok().filter(|namespace| !namespace.is_empty())
}

pub fn settings() -> Result<Settings> {
    or_default(SETTINGS_FILE)
}

pub fn safeguards() -> Result<Safeguards> {
    or_default(SAFEGUARDS_FILE)
}

fn or_default<T: Default + DeserializeOwned>(name: &str) -> Result<T> {
    match read(name)?.as_str() {
        "" => Ok(T::default()),
        json => serde_json::from_str(json).with_context(|| format!("the Secret's {name} is malformed")),
    }
}

/// The settings of the off-site copy, if there is one, and the digest of their file.
pub fn offsite() -> Result<(Option<OffsiteSettings>, String)> {
    let json = read(OFFSITE_FILE)?;
    let settings = (!json.is_empty()).then(|| serde_json::from_str(&json)).transpose();
    Ok((settings.context("the Secret's off-site settings are malformed")?, sha256(&json)))
}

pub fn authorized_keys() -> io::Result<String> {
    read(AUTHORIZED_KEYS_FILE)
}

pub fn schedule_keys() -> io::Result<String> {
    read(SCHEDULE_KEYS_FILE)
}

pub fn grants() -> io::Result<Vec<Grant>> {
    Ok(authorized_grants(&(authorized_keys()? + &schedule_keys()?)))
}

/// A missing file reads as empty. The read is tried twice, because a file can seem to be missing for an instant while
/// the kubelet updates the mount.
fn read(name: &str) -> io::Result<String> {
    Ok(unless_missing(fs::read_to_string(path(name)).or_else(|_| fs::read_to_string(path(name))))?.unwrap_or_default())
}
