//! Works out which kind of object an argument names, and lists the candidates.

use anyhow::{Context, Result};
use borg_cluster::client::Namespaced;
use borg_crds::{names::MetadataExt, schedule::StoredSchedule};
use clap::{Arg, ValueHint};
use k8s_openapi::api::{
    core::v1::{Namespace, PersistentVolumeClaim},
    storage::v1::StorageClass,
};
use kube::{Api, Resource, api::ListParams};
use serde::de::DeserializeOwned;

use crate::cluster::{Cluster, ConnectionFlags};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Names {
    Claims,
    Classes,
    Contexts,
    /// File names are left to the shell.
    Files,
    Keys,
    Namespaces,
    /// Includes deleted repositories.
    Repositories,
    Schedules,
}

impl Names {
    /// `command` is the subcommand's full path, such as `schedule run`.
    pub fn of(command: &str, argument: &Arg) -> Option<Self> {
        Some(match (command, argument.get_id().as_str()) {
            (_, "namespace" | "allow_namespace" | "deny_namespace" | "from_namespace") => Self::Namespaces,
            ("protect" | "recover", "namespaces" | "home" | "original" | "into") => Self::Namespaces,
            (_, "context") => Self::Contexts,
            (_, "storage_class") => Self::Classes,
            (_, "claim" | "to_claim") => Self::Claims,
            ("create" | "schedule create", "name") => return None,
            (_, "name")
                if ["archives", "ls", "find", "diff", "cat", "restore"].contains(&command)
                    || command.starts_with("schedule") =>
            {
                Self::Schedules
            }
            (_, "name" | "to" | "from") => Self::Repositories,
            ("remove-key", "keys") => Self::Keys,
            (_, "keys" | "ssh_key") => Self::Files,
            _ if argument.get_value_hint() == ValueHint::AnyPath => Self::Files,
            _ => return None,
        })
    }

    pub fn may_be_file(self) -> bool {
        matches!(self, Self::Files | Self::Keys)
    }

    pub async fn find(self, flags: &ConnectionFlags, repository: Option<&String>) -> Result<Vec<String>> {
        let cluster = match self {
            Self::Files => return Ok(Vec::new()),
            Self::Contexts => return flags.contexts(),
            _ => flags.connect().await?,
        };
        match self {
            Self::Claims => names_in::<PersistentVolumeClaim>(&cluster).await,
            Self::Schedules => names_in::<StoredSchedule>(&cluster).await,
            Self::Classes => names(&cluster, Api::<StorageClass>::all(cluster.client.clone())).await,
            Self::Namespaces => names(&cluster, Api::<Namespace>::all(cluster.client.clone())).await,
            Self::Keys => keys(&cluster, repository.context("no repository is named")?).await,
            _ => Ok(cluster.list(false).await?.into_iter().map(|objects| objects.id.name).collect()),
        }
    }
}

async fn names_in<K: Namespaced>(cluster: &Cluster) -> Result<Vec<String>> {
    names(cluster, cluster.api::<K>()).await
}

async fn names<K>(cluster: &Cluster, api: Api<K>) -> Result<Vec<String>>
where
    K: Clone + std::fmt::Debug + DeserializeOwned + Resource<DynamicType = ()>,
{
    let list = cluster.call(api.list_metadata(&ListParams::default())).await?;
    Ok(list.iter().map(|object| object.name_str().to_owned()).collect())
}

/// Offers a key's comment if it is unique and needs no shell quoting, and otherwise the key's fingerprint.
async fn keys(cluster: &Cluster, repository: &str) -> Result<Vec<String>> {
    let objects = cluster.objects(&cluster.repository(repository)?).await?;
    let grants = objects.declared_keys().valid;
    let is_fit = |comment: &&str| {
        comment.starts_with(char::is_alphanumeric)
            && comment.chars().all(|c| c.is_alphanumeric() || "@-._".contains(c))
            && grants.iter().filter(|grant| grant.key.comment() == *comment).count() == 1
    };
    let keys = grants.iter().map(|grant| &grant.key);
    Ok(keys.map(|key| Some(key.comment()).filter(is_fit).unwrap_or(key.fingerprint()).to_owned()).collect())
}
