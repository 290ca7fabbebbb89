//! The two ways to reach a pod through the API server.

use std::fmt;

use clap::ValueEnum;

use super::Cluster;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Transport {
    #[default]
    PortForward,
    Proxy,
}

impl Transport {
    pub fn of(cluster: &Cluster) -> Self {
        cluster.pinned.transport.unwrap_or_default()
    }

    /// The RBAC verbs and the resource that this transport needs.
    pub fn permissions(self) -> (&'static [&'static str], &'static str) {
        match self {
            Self::PortForward => (&["get", "create"], "pods/portforward"),
            Self::Proxy => (&["get"], "pods/proxy"),
        }
    }
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Proxy { "proxy" } else { "port-forward" })
    }
}
