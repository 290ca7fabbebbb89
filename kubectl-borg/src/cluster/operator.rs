//! Finds out whether the operator is running.

use std::time::Duration;

use anyhow::Result;
use borg_crds::names::MetadataExt;
use k8s_openapi::api::{apps::v1::Deployment, rbac::v1::ClusterRoleBinding};
use kube::{Api, api::ListParams};

use super::{ApiError, Cluster, IfPermitted};

pub const OPERATOR: &str = "borg-operator";
pub const USUAL_NAMESPACE: &str = "borg-system";

/// How many times to check, one second apart, so that an operator that is restarting has time to come back.
const LOOKS: u32 = 15;

pub enum Presence {
    Running(Box<Deployment>),
    Down(Box<Deployment>),
    Absent,
    /// The user is not allowed to read the operator's Deployment.
    Unknown,
}

impl Presence {
    pub async fn of_operator(cluster: &Cluster) -> Result<Self> {
        for _ in 1..LOOKS {
            match Self::look(cluster).await? {
                Self::Down(operator) if is_meant_to_run(&operator) => tokio::time::sleep(Duration::from_secs(1)).await,
                settled => return Ok(settled),
            }
        }
        Self::look(cluster).await
    }

    pub async fn look(cluster: &Cluster) -> Result<Self> {
        let everywhere: Api<Deployment> = Api::all(cluster.client.clone());
        let by_label = ListParams::default().labels(&format!("app.kubernetes.io/name={OPERATOR}"));
        let operators: Vec<Deployment> = match cluster.call(everywhere.list(&by_label)).await.if_permitted()? {
            Some(list) => list.items,
            None => {
                let usual = Api::namespaced(cluster.client.clone(), USUAL_NAMESPACE);
                let Some(operator) = cluster.call(usual.get_opt(OPERATOR)).await.if_permitted()? else {
                    return Ok(Self::Unknown);
                };
                Vec::from_iter(operator)
            }
        };
        let is_running = |operator: &Deployment| {
            is_meant_to_run(operator) && operator.status.as_ref().is_some_and(|status| status.ready_replicas > Some(0))
        };
        Ok(match operators.into_iter().max_by_key(is_running) {
            Some(operator) if is_running(&operator) => Self::Running(Box::new(operator)),
            Some(operator) => Self::Down(Box::new(operator)),
            None => Self::Absent,
        })
    }

    pub fn trouble(&self) -> Option<String> {
        match self {
            Self::Running(_) | Self::Unknown => None,
            Self::Down(operator) => Some(format!(
                "the operator is not running. See `kubectl describe deployment {} -n {}`.",
                operator.name_str(),
                operator.metadata.namespace.as_deref().unwrap_or_default(),
            )),
            Self::Absent => Some("the operator is not installed. Run `kubectl borg install`.".to_owned()),
        }
    }

    pub fn deployment(&self) -> Option<&Deployment> {
        match self {
            Self::Running(operator) | Self::Down(operator) => Some(operator),
            Self::Absent | Self::Unknown => None,
        }
    }
}

fn is_meant_to_run(operator: &Deployment) -> bool {
    operator.spec.as_ref().and_then(|spec| spec.replicas) != Some(0)
}

/// Reads the operator's namespace from its ClusterRoleBinding. Searching for the Deployment would be unsafe:
/// any tenant could create one with the same name and labels, and `install` would give it the ClusterRole.
pub async fn operator_namespace(cluster: &Cluster) -> Result<Option<String>, ApiError> {
    let binding = cluster.call(Api::<ClusterRoleBinding>::all(cluster.client.clone()).get_opt(OPERATOR)).await?;
    Ok(binding.and_then(|binding| binding.subjects?.into_iter().next()?.namespace))
}
