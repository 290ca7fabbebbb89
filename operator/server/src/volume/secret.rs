//! The settings, which are in the mounted Secret and change while the server runs.

use std::{fs, io, path::PathBuf};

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

use super::Volume;

impl Volume {
    pub(crate) fn secret(&self, name: &str) -> PathBuf {
        self.in_pod(SECRET_DIR).join(name)
    }

    /// The public half of the host key.
    pub(crate) fn host_key(&self) -> Result<String> {
        let private = fs::read(self.secret(HOST_KEY_FILE)).context("cannot read the host key")?;
        public_host_key(&private).context("the Secret's host key is malformed")
    }

    pub(super) fn namespace(&self) -> Option<String> {
        self.read(NAMESPACE_FILE).ok().filter(|namespace| !namespace.is_empty())
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        self.parse_or_default(SETTINGS_FILE)
    }

    pub(crate) fn safeguards(&self) -> Result<Safeguards> {
        self.parse_or_default(SAFEGUARDS_FILE)
    }

    /// The settings of the off-site copy, if there is one, and the digest of their file.
    pub(crate) fn offsite(&self) -> Result<(Option<OffsiteSettings>, String)> {
        let json = self.read(OFFSITE_FILE)?;
        let settings = (!json.is_empty()).then(|| serde_json::from_str(&json)).transpose();
        Ok((settings.context("the Secret's off-site settings are malformed")?, sha256(&json)))
    }

    pub(crate) fn authorized_keys(&self) -> io::Result<String> {
        self.read(AUTHORIZED_KEYS_FILE)
    }

    pub(crate) fn schedule_keys(&self) -> io::Result<String> {
        self.read(SCHEDULE_KEYS_FILE)
    }

    pub(crate) fn grants(&self) -> io::Result<Vec<Grant>> {
        Ok(authorized_grants(&(self.authorized_keys()? + &self.schedule_keys()?)))
    }

    fn parse_or_default<T: Default + DeserializeOwned>(&self, name: &str) -> Result<T> {
        match self.read(name)?.as_str() {
            "" => Ok(T::default()),
            json => serde_json::from_str(json).with_context(|| format!("the Secret's {name} is malformed")),
        }
    }

    /// A missing file reads as empty. The read is tried twice, because a file can seem to be missing for an instant
    /// while the kubelet updates the mount.
    fn read(&self, name: &str) -> io::Result<String> {
        let read = || fs::read_to_string(self.secret(name));
        Ok(unless_missing(read().or_else(|_| read()))?.unwrap_or_default())
    }
}
