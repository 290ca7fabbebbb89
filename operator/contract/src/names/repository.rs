//! A repository's name, and the addresses derived from it.

use std::fmt;

use crate::values::text::{is_plain_name, printable, sha256};

/// The ssh user of every server.
pub const USER: &str = "borg";
/// Where a server mounts its volume.
pub const DATA_DIR: &str = "/data";

/// The namespace and name that a BorgBackupRepository shares with its child objects.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct RepositoryId {
    pub namespace: String,
    pub name: String,
}

impl RepositoryId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    /// The name of the Service for clients outside the cluster. A long name is truncated, and a hash keeps it unique.
    pub fn external_service(&self) -> String {
        match self.name.len() {
            ..=54 => format!("{}-external", self.name),
            _ => format!("{:.45}-{:.8}-external", self.name, sha256(&self.name)),
        }
    }

    /// The repository's directory on the server.
    pub fn path(&self) -> String {
        format!("{DATA_DIR}/{}", self.name)
    }

    /// The URL is the same inside and outside the cluster, so that borg never asks whether the repository has moved.
    pub fn url(&self) -> String {
        format!("ssh://{USER}@{}{}", self.host(), self.path())
    }
}

impl fmt::Display for RepositoryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A repository name that is not a valid Service name.
#[derive(Debug, thiserror::Error)]
#[error(
    "\"{0}\" is not a valid repository name. Use at most 63 lower-case letters, digits and hyphens. \
     Start with a letter, and do not end with a hyphen."
)]
pub struct NameError(String);

pub fn validate_name(name: &str) -> Result<(), NameError> {
    let is_valid = name.len() <= 63
        && name.starts_with(|c: char| c.is_ascii_lowercase())
        && !name.ends_with('-')
        && is_plain_name(name);
    if is_valid { Ok(()) } else { Err(NameError(printable(name))) }
}

/// Annotation on a BorgBackupRepository: the checkpoint that its new volume is restored from. The operator removes it
/// once the volume holds a repository. See [`crate::values::bucket::RestorePoint`].
pub const RESTORE_FROM: &str = "borg.kopf.dev/restore-from";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_services() {
        for name in ["a", "photos-2024", &"a".repeat(63)] {
            assert!(validate_name(name).is_ok(), "{name}");
        }
        for name in ["", "2024", "Photos", "a.b", "a-", "a/b", "ä", &"a".repeat(64)] {
            assert!(validate_name(name).is_err(), "{name}");
        }
    }

    #[test]
    fn the_external_service_of_any_repository_has_a_name_of_its_own() {
        let [a, b] = [62, 63].map(|length| RepositoryId::new("home", &"a".repeat(length)).external_service());
        assert!(validate_name(&a).is_ok() && validate_name(&b).is_ok() && a != b);
    }

    #[test]
    fn the_url_names_the_service() {
        assert_eq!(RepositoryId::new("home", "photos").url(), "ssh://borg@photos.home.svc/data/photos");
    }
}
