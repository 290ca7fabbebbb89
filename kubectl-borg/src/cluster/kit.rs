//! Puts what the cluster knows of a repository into the recovery kit, and finds a repository's passphrases there.

use std::path::PathBuf;

use anyhow::{Context, Result};
use borg_cluster::client;
use borg_contract::{names::RepositoryId, offsite::OffsiteSpec, values::passphrase};
use borg_crds::{repository::StoredRepository, schedule::StoredSchedule};
use futures::future::OptionFuture;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::ListParams};

use super::{Cluster, IfPermitted, schedule::passphrases};
use crate::{
    local::{
        credentials::certificates_in,
        kit::{self, Address, Entry, Kit, Protected},
    },
    terminal::{output, prompt},
};

pub fn path(cluster: &Cluster) -> PathBuf {
    kit::path(cluster.pinned.kit.as_deref())
}

pub async fn record_passphrase(cluster: &Cluster, id: &RepositoryId, stored: &[u8]) -> Result<()> {
    let entry = Entry { passphrases: vec![passphrase::read(stored)?], ..describe(cluster, id).await? };
    Kit::record(&path(cluster), entry)?;
    output::note(&format!(
        "The passphrase is in the recovery kit {}. Keep a copy of that file somewhere safe: without the passphrase, no backup can be read.",
        path(cluster).display()
    ));
    Ok(())
}

/// Records all that `recover` needs for the cluster's namespace, whose passphrase is `stored`.
pub async fn record_namespace(cluster: &Cluster, id: &RepositoryId, stored: &[u8]) -> Result<()> {
    let metadata = cluster.namespace_object().await.if_permitted()?.flatten().unwrap_or_default().metadata;
    let (uid, mut labels) = (metadata.uid.unwrap_or_default(), metadata.labels.unwrap_or_default());
    labels.remove("kubernetes.io/metadata.name");
    let kit = Kit::read(&path(cluster))?;
    let known = kit
        .protecting(&cluster.namespace, Some(cluster_name(cluster)))
        .into_iter()
        .find(|entry| entry.name == id.to_string());
    // A namespace that was made again without `recover` may lack labels that a recovery still needs.
    let protects = match known.and_then(|entry| entry.protects.clone()).filter(|earlier| earlier.uid != uid) {
        Some(earlier) => Protected { labels: earlier.labels.into_iter().chain(labels).collect(), ..earlier },
        None => Protected { namespace: cluster.namespace.clone(), uid, labels },
    };
    record_protected(cluster, id, stored, Some(protects)).await
}

pub async fn record_protected(
    cluster: &Cluster,
    id: &RepositoryId,
    stored: &[u8],
    protects: Option<Protected>,
) -> Result<()> {
    Kit::record(
        &path(cluster),
        Entry { passphrases: vec![passphrase::read(stored)?], protects, ..describe(cluster, id).await? },
    )
}

/// Records the copy's address, with the passphrases of the repository's schedules as far as the user may read them.
/// The copy is set either way, so a failure only warns.
pub async fn record_copy(cluster: &Cluster, id: &RepositoryId, spec: &OffsiteSpec) {
    let record = async {
        let (passphrases, offsite) = (passphrases_in_use(cluster, id).await?, vec![address(cluster, id, spec).await]);
        let entry = Entry { passphrases, offsite, ..describe(cluster, id).await? };
        Kit::record(&path(cluster), entry.clone())?;
        anyhow::Ok(!Kit::read(&path(cluster))?.fitting(&entry).is_empty())
    };
    let path = path(cluster);
    let is_complete = match record.await {
        Ok(has_passphrase) => {
            let content = if has_passphrase { "address and the passphrase are" } else { "address is" };
            output::note(&format!(
                "The copy's {content} in the recovery kit {}. Keep a copy of that file somewhere safe.",
                path.display()
            ));
            has_passphrase
        }
        Err(error) => {
            output::warning(&format!("{error:#}. Run this command again with --kit FILE."));
            false
        }
    };
    if !is_complete {
        output::warning("the copy is useless without the repository's passphrase. Keep that outside this cluster.");
    }
}

/// The passphrases that the kit has for the repository, the present one first. Asks if several entries fit.
pub async fn passphrases(cluster: &Cluster, id: &RepositoryId) -> Result<Vec<Vec<u8>>> {
    let kit = Kit::read(&path(cluster))?;
    let fitting = kit.fitting(&describe(cluster, id).await?);
    let entry = match fitting.as_slice() {
        [] => return Ok(Vec::new()),
        [only] => only,
        several => {
            output::note(&format!("Several entries of the recovery kit {} may be of {id}:", path(cluster).display()));
            for (number, Entry { name, cluster, added, .. }) in (1..).zip(several) {
                let added = added.map(|time| format!(", added at {time:.0}")).unwrap_or_default();
                output::note(&format!("  {number}. {name} in {cluster}{added}"));
            }
            let numbered = |answer: &str| {
                let position = answer.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
                position.and_then(|position| several.get(position)).context("That is not one of the numbers.")
            };
            prompt::ask("Entry to use", "--passphrase-file FILE", numbered)?
        }
    };
    Ok(entry.passphrases.iter().rev().map(|text| text.clone().into_bytes()).collect())
}

async fn describe(cluster: &Cluster, id: &RepositoryId) -> Result<Entry> {
    let resource: Option<StoredRepository> =
        cluster.call(client::resource(&cluster.client, id)).await.if_permitted()?.flatten();
    let offsite = resource.as_ref().and_then(|resource| resource.spec().ok()?.offsite.as_ref());
    Ok(Entry {
        cluster: cluster_name(cluster).to_owned(),
        storage: resource.as_ref().and_then(|resource| Some(resource.spec().ok()?.storage.clone())),
        name: id.to_string(),
        repository_id: resource.as_ref().and_then(|resource| resource.status()?.repository_id.clone()),
        added: Timestamp::from_second(Timestamp::now().as_second()).ok(),
        offsite: Vec::from_iter(OptionFuture::from(offsite.map(|spec| address(cluster, id, spec))).await),
        ..Entry::default()
    })
}

pub fn cluster_name(cluster: &Cluster) -> &str {
    cluster.pinned.context_name().unwrap_or(&cluster.server)
}

async fn address(cluster: &Cluster, id: &RepositoryId, spec: &OffsiteSpec) -> Address {
    let authority = async {
        let reference = spec.ca_secret_ref.as_ref()?;
        let secret: Secret =
            cluster.call(client::named(&cluster.client, &id.namespace, &reference.name)).await.ok()??;
        certificates_in(&secret.data?.get(reference.key())?.0)
    };
    Address {
        url: spec.url.clone(),
        endpoint: spec.endpoint.clone(),
        region: spec.region.clone(),
        authority: authority.await,
    }
}

/// That of the schedule with the latest backup comes last, because it is known to be right.
async fn passphrases_in_use(cluster: &Cluster, id: &RepositoryId) -> Result<Vec<String>> {
    let all = ListParams::default();
    let schedules =
        match cluster.call(Api::<StoredSchedule>::all(cluster.client.clone()).list(&all)).await.if_permitted()? {
            Some(everywhere) => Some(everywhere),
            None => cluster.call(cluster.api::<StoredSchedule>().list(&all)).await.if_permitted()?,
        };
    let mut own = Vec::from_iter(
        schedules.into_iter().flatten().filter(|one| one.repository().as_ref() == Some(id) && one.parent().is_none()),
    );
    own.sort_by_key(|one| one.status().and_then(|status| status.last_success));
    let mut found = Vec::new();
    for schedule in own {
        let Ok(spec) = schedule.spec() else { continue };
        let there = Cluster { namespace: schedule.id().namespace, ..cluster.clone() };
        let stored = passphrases::stored(&there, &spec.passphrase_secret_ref).await;
        found.extend(stored.ok().and_then(|bytes| passphrase::read(&bytes).ok()));
    }
    Ok(found)
}
