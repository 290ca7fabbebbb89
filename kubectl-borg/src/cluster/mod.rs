//! The connection to the cluster.

mod error;
mod flags;
mod lookup;
mod presence;

use std::time::Duration;

use borg_crds::repository::{NameError, RepositoryId, validate_name};
pub use error::{ApiError, IfPermitted};
pub use flags::ConnectionFlags;
use kube::Client;
pub use presence::Presence;

/// Not `kubectl-borg`: Flux takes over and reverts the fields of every manager whose name starts with `kubectl`.
pub const MANAGER: &str = "borg-plugin";

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    /// The flags that reach the same cluster and namespace again, whatever the current context becomes.
    pub pinned: ConnectionFlags,
    server: String,
    request_timeout: Duration,
}

impl Cluster {
    pub fn repository(&self, name: &str) -> Result<RepositoryId, NameError> {
        validate_name(name).map(|()| RepositoryId::new(&self.namespace, name))
    }

    /// Gives a request its time limit, and its failure a cause and a remedy.
    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        match tokio::time::timeout(self.request_timeout, request).await {
            Ok(reply) => reply.map_err(|error| ApiError::explain(&error, &self.server)),
            Err(_) => Err(ApiError::Unreachable {
                server: self.server.clone(),
                cause: format!("no answer within {:?}", self.request_timeout),
            }),
        }
    }

    /// A `kubectl borg` command line that the user can paste to reach the same place.
    pub fn command(&self, verb: &str, name: &str) -> String {
        let flags = self.pinned.as_given.iter().map(|word| shlex::try_quote(word).unwrap_or_default());
        flags.fold(format!("kubectl borg {verb} {name}"), |line, word| format!("{line} {word}"))
    }
}
