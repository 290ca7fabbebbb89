//! The connection to the cluster.

pub mod change;
mod connection;
mod deadline;
mod environment;
mod error;
mod flags;
pub mod installation;
pub mod kit;
mod kubeconfig;
mod kubeconfig_file;
mod lookup;
pub mod objects;
mod operator;
pub mod protection;
pub mod repository;
pub mod restore;
pub mod schedule;
mod selection;
mod storage;
mod transport;
pub mod waiting;

use std::time::Duration;

use borg_cluster::{
    client,
    client::Namespaced,
    plan::{Object, Write},
};
use borg_contract::{
    job::objects::OURS,
    names::{NameError, RepositoryId, validate_name},
    problem::Problem,
};
use borg_crds::names::pairs;
pub use deadline::Deadline;
pub use environment::Environment;
pub use error::{ApiError, IfPermitted};
pub use flags::ConnectionFlags;
use k8s_openapi::api::{
    authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec},
    core::v1::LimitRange,
};
use kube::{
    Api, Client,
    api::{ListParams, ObjectMeta, Patch, PatchParams, PostParams},
};
pub use operator::{OPERATOR, Presence, USUAL_NAMESPACE, operator_namespace};
use serde_json::Value;
pub use transport::Transport;

/// The field manager. It is not `kubectl-borg`, because Flux reverts the fields of managers named `kubectl*`.
pub const MANAGER: &str = "borg-plugin";

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
    /// Flags that select this cluster and namespace again, even if the current context changes.
    pub pinned: ConnectionFlags,
    /// The variables that another process needs beside those flags.
    pub environment: Environment,
    server: String,
    request_timeout: Duration,
}

impl Cluster {
    pub fn repository(&self, name: &str) -> Result<RepositoryId, NameError> {
        validate_name(name).map(|()| RepositoryId::new(&self.namespace, name))
    }

    /// Runs a request with the time limit, and turns a failure into an error that says what to do.
    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        match tokio::time::timeout(self.request_timeout, request).await {
            Ok(reply) => reply.map_err(|error| ApiError::explain(&error, &self.server)),
            Err(_) => Err(ApiError::Unreachable {
                server: self.server.clone(),
                cause: format!("no response within {:?}", self.request_timeout),
            }),
        }
    }

    /// Whether the user may `verb` the `resource` in the namespace. Write `resource` as `pods/log` or `GROUP:PLURAL`.
    pub async fn may(&self, verb: &str, resource: &str) -> Result<bool, ApiError> {
        let (group, resource) = resource.split_once(':').unwrap_or(("", resource));
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let [namespace, verb, group, resource, subresource] =
            [&self.namespace, verb, group, resource, subresource].map(|text| Some(text.to_owned()));
        let attributes = ResourceAttributes { namespace, verb, group, resource, subresource, ..Default::default() };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
        let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
        let review = self.call(Api::all(self.client.clone()).create(&PostParams::default(), &review)).await?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }

    /// The object of that name in the namespace.
    pub async fn get<K: Namespaced>(&self, name: &str) -> Result<Option<K>, ApiError> {
        self.call(client::named(&self.client, &self.namespace, name)).await
    }

    /// The namespace's LimitRanges, or none if the user may not list them.
    pub async fn limit_ranges(&self) -> Result<Vec<LimitRange>, ApiError> {
        let ranges = self.call(self.api::<LimitRange>().list(&ListParams::default())).await.if_permitted()?;
        Ok(ranges.map(|list| list.items).unwrap_or_default())
    }

    /// Metadata for a new object with that name in the namespace.
    pub fn metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta { name: Some(name.to_owned()), namespace: Some(self.namespace.clone()), ..ObjectMeta::default() }
    }

    /// Like [`Self::metadata`], for an object of ours, which an archive of objects leaves out.
    pub fn own_metadata(&self, name: &str) -> ObjectMeta {
        ObjectMeta { labels: Some(pairs([OURS])), ..self.metadata(name) }
    }

    /// The same connection, for a command that works in several namespaces.
    pub fn in_namespace(&self, given: &ConnectionFlags, namespace: &str) -> Self {
        let mut pinned = self.pinned.in_namespace(namespace);
        pinned.as_given = given.in_namespace(namespace).arguments();
        Self { namespace: namespace.to_owned(), pinned, ..self.clone() }
    }

    pub fn api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Sends `write`, for commands that have no dry run.
    pub async fn write(&self, write: &Write) -> Result<Object, ApiError> {
        self.call(client::perform(&self.client, write, MANAGER, false)).await
    }

    /// Merges `patch` into the object of that name, whatever else has changed in it.
    pub async fn patch<K: Namespaced>(&self, name: &str, patch: Value) -> Result<(), ApiError> {
        let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
        self.call(self.api::<K>().patch(name, &params, &Patch::Merge(patch))).await.map(drop)
    }

    /// A CRD drops the fields that it does not know without a word, which could turn a clone into a live backup, or leave
    /// out a safeguard. That happens when the plugin is newer than the installation.
    pub async fn ensure_crd_knows_fields(&self, write: &Write) -> anyhow::Result<()> {
        let wanted = write.object();
        let adds_a_field = !matches!(write, Write::Update { before, .. } if before.lacks_field_of(wanted).is_none());
        // Any error is left for the real write to report.
        if adds_a_field
            && let Ok(stored) = self.call(client::perform(&self.client, write, MANAGER, true)).await
            && let Some(field) = stored.lacks_field_of(wanted)
        {
            let kind = stored.api_resource().kind;
            anyhow::bail!("the cluster's {kind} CRD is too old for {field}. Upgrade it with `kubectl borg install`.");
        }
        Ok(())
    }

    /// A problem of the repository `name`, with commands that the user can paste.
    pub fn render(&self, name: &str, problem: &Problem) -> String {
        let text = problem.render(&|verb| self.command(verb, name));
        // Pasted as it is, a command inside a finding could reach a repository of the same name somewhere else.
        if problem.finding.contains("`kubectl borg ") && !self.pinned.as_given.is_empty() {
            return format!(
                "{text} Add `{}` after the name in each command.",
                quoted(&self.pinned.as_given).trim_start()
            );
        }
        text
    }

    /// A command of kubectl itself to paste. It always names the namespace.
    pub fn kubectl(&self, words: &str) -> String {
        format!("kubectl {words}{}", quoted(&self.pinned.for_kubectl()))
    }

    /// A `kubectl borg` command to paste, with the connection flags that the user gave.
    pub fn command(&self, verb: &str, name: &str) -> String {
        command_with(&self.pinned.as_given, verb, name)
    }
}

fn command_with(flags: &[String], verb: &str, name: &str) -> String {
    format!("kubectl borg {verb} {name}{}", quoted(flags))
}

/// Each word has a space before it.
fn quoted(words: &[String]) -> String {
    words.iter().fold(String::new(), |line, word| format!("{line} {}", shlex::try_quote(word).unwrap_or_default()))
}
