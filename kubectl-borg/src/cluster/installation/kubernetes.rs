//! The oldest Kubernetes that the CRDs and the Jobs work on.

use anyhow::{Result, bail};

use crate::cluster::Cluster;

const OLDEST: (u64, u64) = (1, 29);

/// Returns the API server's version, and fails if it is too old.
pub async fn ensure_supported(cluster: &Cluster) -> Result<String> {
    let version = cluster.call(cluster.client.apiserver_version()).await?.git_version;
    if is_too_old(&version) {
        bail!(
            "the cluster runs Kubernetes {version}, and kubectl borg needs {}.{} or later. Upgrade the cluster, or \
             choose another with --context.",
            OLDEST.0,
            OLDEST.1
        );
    }
    Ok(version)
}

/// A version that cannot be read is left to the API server to judge.
fn is_too_old(version: &str) -> bool {
    semver::Version::parse(version.trim_start_matches('v')).is_ok_and(|found| (found.major, found.minor) < OLDEST)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendors_suffix_does_not_make_a_version_older() {
        let supported = ["v1.29.0-eks-c417bb3", "v1.30.5-gke.1014001", "v1.29.4+k3s1", "v1.100.0", "custom"];
        assert_eq!(supported.map(is_too_old), [false; 5]);
        assert_eq!(["v1.28.15", "v1.9.0", "v1.27.16+rke2r1"].map(is_too_old), [true; 3]);
    }
}
