//! The repository's volume and the pod around it: where things are, what is set, and how much space is left.
//!
//! The repository is in a directory with the repository's name. Plain borg needs only that directory, and clients
//! cannot reach anything else. A lock file and the server's own directory are next to it.

pub(crate) mod borg;
pub(crate) mod budget;
pub(crate) mod configs;
pub(crate) mod deleted;
pub(crate) mod kept;
pub(crate) mod layout;
pub(crate) mod leftovers;
pub(crate) mod offsite;
pub(crate) mod overview;
pub(crate) mod record_file;
pub(crate) mod records;
mod secret;
pub(crate) mod set_aside;
pub(crate) mod space;
pub(crate) mod undo_data;
pub(crate) mod usage;

use std::path::{Path, PathBuf};

use borg_contract::{names::RepositoryId, problem::Problem};
use borg_job::container::runtime_dir;
use clap::Args;
use jiff::Timestamp;

pub(crate) const REPOSITORY_VARIABLE: &str = "BORG_SERVER_REPOSITORY";

/// Everything that a process of the server knows about its surroundings.
#[derive(Args, Clone)]
pub struct Volume {
    /// The repository's directory, directly below the volume's root
    #[arg(long, env = REPOSITORY_VARIABLE)]
    pub(crate) repository: PathBuf,
    /// The directory that holds the pod's other mounts, for a server outside a pod
    #[arg(long, env = "BORG_SERVER_POD_ROOT", default_value = "/")]
    pod_root: PathBuf,
    #[arg(skip = Timestamp::now as fn() -> Timestamp)]
    clock: fn() -> Timestamp,
}

impl Volume {
    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub(crate) fn root(&self) -> &Path {
        self.repository.parent().unwrap_or(&self.repository)
    }

    /// The same layout below another directory.
    pub(crate) fn below(&self, root: &Path) -> Self {
        Self { repository: root.join(self.repository.file_name().unwrap_or_default()), ..self.clone() }
    }

    pub(crate) fn lock_file(&self) -> PathBuf {
        self.root().join(".borg-server.lock")
    }

    /// A path in the server's own directory on the volume.
    pub(crate) fn own(&self, name: &str) -> PathBuf {
        self.root().join(".borg-server").join(name)
    }

    /// A path in the directory that lasts as long as the container. It can be written when the volume is full.
    pub(crate) fn runtime(&self, name: &str) -> PathBuf {
        self.in_pod(runtime_dir()).join(name)
    }

    pub(crate) fn in_pod(&self, mount: impl AsRef<Path>) -> PathBuf {
        self.pod_root.join(mount.as_ref().strip_prefix("/").unwrap_or(mount.as_ref()))
    }

    /// Words a problem for a reader who has no plugin to do that: a Borg client, or the log.
    pub fn render(&self, problem: &Problem) -> String {
        let name = self.repository.file_name().unwrap_or_default().to_string_lossy();
        let id = self.namespace().map(|namespace| RepositoryId::new(&namespace, &name));
        problem.render(&|verb| id.as_ref().map_or_else(|| format!("kubectl borg {verb} {name}"), |id| id.command(verb)))
    }
}

#[cfg(test)]
impl Volume {
    /// The volume lasts as long as the returned directory.
    pub(crate) fn temporary(clock: fn() -> Timestamp) -> (tempfile::TempDir, Self) {
        let directory = tempfile::tempdir().unwrap();
        let (repository, pod_root) = (directory.path().join("photos"), directory.path().join("pod"));
        (directory, Self { repository, pod_root, clock })
    }
}
