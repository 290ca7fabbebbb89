//! Where the plugin finds a passphrase: in a file, or in the copy that the operator keeps of a generated one.

use std::{cmp::Reverse, fs::File, io, path::Path};

use anyhow::{Context, Result, anyhow};
use borg_cluster::{client, workloads::passphrase_copy::PassphraseCopy};
use borg_contract::{names::RepositoryId, values::passphrase};
use borg_crds::{
    names::{MetadataExt, PASSPHRASE_COPY, PASSPHRASE_ORIGIN},
    schedule::SecretKey,
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::ListParams};

use crate::{
    cluster::{Cluster, IfPermitted, USUAL_NAMESPACE, operator_namespace},
    local::files::{expand_home, read_bounded},
};

/// Reads a passphrase from the file, or from standard input for `-`. Returns the bytes to store in a Secret.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes =
        if path == "-" { read_bounded(io::stdin()) } else { File::open(expand_home(path)).and_then(read_bounded) };
    let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
    passphrase::read_existing(&bytes).map_err(|cause| anyhow!("{} holds no passphrase: {cause}.", path.display()))?;
    // Bytes that are not UTF-8 are kept unchanged. They can open an existing repository, but not initialise a new one.
    Ok(passphrase::read(&bytes).map_or(bytes, String::into_bytes))
}

pub async fn stored(cluster: &Cluster, reference: &SecretKey) -> Result<Vec<u8>> {
    let (name, key) = (&reference.name, reference.key());
    let found = cluster.get::<Secret>(name).await?.and_then(|secret| secret.data?.remove(key));
    found.map(|bytes| bytes.0).with_context(|| format!("there is no Secret {name} with the key {key}."))
}

/// `origin` tells the operator whether to keep a copy.
pub fn secret(cluster: &Cluster, reference: &SecretKey, passphrase: &[u8], origin: &str) -> Secret {
    let data = Some([(reference.key().to_owned(), ByteString(passphrase.to_vec()))].into());
    let mut secret = Secret { metadata: cluster.metadata(&reference.name), data, ..Secret::default() };
    secret.annotate(PASSPHRASE_ORIGIN, origin);
    secret
}

pub struct Copy {
    /// The Secret, as NAMESPACE/NAME.
    pub location: String,
    /// The namespace in which the passphrase was generated.
    pub origin: String,
    pub passphrase: Vec<u8>,
}

/// The distinct passphrases that the operator keeps for `repository`: those from the current namespace first, then the
/// newest first. `None` if the user may not read them.
pub async fn copies(cluster: &Cluster, repository: &RepositoryId) -> Result<Option<Vec<Copy>>> {
    let home = operator_namespace(cluster).await.if_permitted()?.flatten();
    let home = home.as_deref().unwrap_or(USUAL_NAMESPACE);
    let (api, labelled) =
        (Api::<Secret>::namespaced(cluster.client.clone(), home), ListParams::default().labels(PASSPHRASE_COPY));
    let Some(listed) = cluster.call(api.list_metadata(&labelled)).await.if_permitted()? else { return Ok(None) };
    let resource = cluster.call(client::resource(&cluster.client, repository)).await.if_permitted()?.flatten();
    let id = resource.and_then(|resource| resource.status()?.repository_id.clone());

    let mut found: Vec<_> =
        listed.into_iter().filter_map(|secret| Some((PassphraseCopy::of(&secret)?, secret))).collect();
    // Matching by id also finds a repository that was exported and then imported under another name.
    found.retain(|(copy, _)| id.as_ref().map_or(copy.repository() == *repository, |id| copy.repository_id == *id));
    found.sort_by_key(|(copy, secret)| {
        Reverse((copy.namespace == cluster.namespace, secret.metadata.creation_timestamp.clone()))
    });
    let mut copies: Vec<Copy> = Vec::new();
    for (copy, secret) in found {
        let Some(whole) = cluster.call(api.get_opt(secret.name_str())).await.if_permitted()? else { return Ok(None) };
        let passphrase = whole.and_then(|whole| whole.data?.remove(SecretKey::DEFAULT_KEY)).map(|bytes| bytes.0);
        if let Some(passphrase) = passphrase.filter(|new| copies.iter().all(|known| known.passphrase != *new)) {
            copies.push(Copy { location: format!("{home}/{}", secret.name_str()), origin: copy.namespace, passphrase });
        }
    }
    Ok(Some(copies))
}
