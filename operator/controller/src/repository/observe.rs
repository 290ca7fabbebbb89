//! Reads the objects that a reconcile needs: from the caches if there is nothing to do, otherwise from the API server.

use std::{net::IpAddr, time::Duration};

use borg_cluster::{
    client,
    client::{server_status, serving_pod},
    deletion::{Activity, Context},
    plan::{Object, RepositoryObjects},
};
use borg_contract::{
    names::RepositoryId,
    server::{HTTP_PORT, ServerStatus},
};
use borg_crds::{
    names::{MetadataExt, PASSPHRASE_COPY},
    repository::DEFINITION_NAME,
    schedule::StoredSchedule,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, Secret, ServiceAccount};
use kube::{Api, Client};
use tokio::{net::TcpStream, time::timeout};
use tracing::debug;

use crate::{
    context::{Definition, Operator},
    runtime::mount_failures::MountFailures,
};

const SERVER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub objects: RepositoryObjects,
    pub pods: Vec<Pod>,
    /// The schedules that back up to this repository. They always come from the cache.
    pub schedules: Vec<StoredSchedule>,
    /// Also from the cache, and without their data.
    pub passphrase_copies: Vec<Secret>,
    /// `None` if no server pod is ready, or if the operator cannot reach it.
    pub server: Option<ServerStatus>,
    pub mount_failures: MountFailures,
    /// The ServiceAccount that `spec.offsite` names, if it does not exist.
    pub missing_account: Option<String>,
    pub default_image: String,
    pub now: Timestamp,
    pub watching_since: Timestamp,
    pub definition_is_ending: bool,
}

impl Observed {
    pub fn cached(operator: &Operator, id: &RepositoryId) -> Self {
        Self {
            objects: operator.caches.objects(id),
            pods: operator.caches.pods(id),
            schedules: operator.caches.schedules_to(id),
            passphrase_copies: operator.caches.passphrase_copies(id),
            default_image: operator.options.server_image.clone(),
            now: Timestamp::now(),
            watching_since: operator.started,
            ..Self::default()
        }
    }

    /// Fails if any read fails, so that an error is never mistaken for a missing object.
    pub async fn live(operator: &Operator, id: &RepositoryId) -> kube::Result<Self> {
        let client = &operator.client;
        // Read the PVC and PVs, which hold the deletion records, before the resource. A write whose precondition on
        // them holds is then based on a resource that is at least as recent.
        let claim = client::child(client, id).await?;
        let protects = operator.options.volume_protection;
        let volumes = if protects { client::volumes(client, id, claim.as_ref()).await? } else { Vec::new() };
        let external = RepositoryId::new(&id.namespace, &id.external_service());
        // Listing pods by label makes the API server scan the whole namespace, so skip it for a new repository.
        let has_no_pod = claim.is_none() && volumes.is_empty() && operator.caches.pods(id).is_empty();
        let (resource, secret, service, external_service, deployment, pods) = tokio::try_join!(
            client::resource(client, id),
            client::child(client, id),
            client::child(client, id),
            client::child(client, &external),
            client::child(client, id),
            async { if has_no_pod { Ok(Vec::new()) } else { client::pods(client, id).await } },
        )?;
        // Read these last, so that if the resource is deleted along with its namespace or CRD, we see that cause too.
        let (namespaces, definitions) = (Api::all(client.clone()), Api::<Definition>::all(client.clone()));
        let (namespace, definition) =
            tokio::try_join!(namespaces.get_opt(&id.namespace), definitions.get(DEFINITION_NAME))?;
        let defined = definition.metadata.creation_timestamp.as_ref().map(|time| time.0);
        Ok(Self {
            objects: RepositoryObjects {
                id: id.clone(),
                namespace,
                resource,
                claim,
                volumes,
                secret,
                service,
                external_service,
                deployment,
            },
            pods,
            schedules: operator.caches.schedules_to(id),
            passphrase_copies: operator.caches.passphrase_copies(id),
            server: None,
            mount_failures: MountFailures::default(),
            missing_account: None,
            default_image: operator.options.server_image.clone(),
            now: Timestamp::now(),
            watching_since: operator.started.max(defined.unwrap_or_default()),
            definition_is_ending: definition.is_deleting(),
        })
    }

    /// Kubernetes creates no pod for a ServiceAccount that is missing, so naming one would stop the backups too.
    pub async fn look_for_account(&mut self, client: &Client) -> kube::Result<()> {
        let name = self
            .objects
            .resource
            .as_ref()
            .and_then(|resource| resource.spec().ok()?.offsite.clone()?.service_account_name);
        let Some(name) = name else { return Ok(()) };
        let account = client::named::<ServiceAccount>(client, &self.objects.id.namespace, &name).await?;
        self.missing_account = account.is_none().then_some(name);
        Ok(())
    }

    pub async fn ask_server(&mut self) {
        let found =
            serving_pod(&self.pods).and_then(|pod| Some((pod, pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?)));
        let Some((pod, address)) = found else { return };
        self.server =
            ask(pod, address).await.inspect_err(|error| debug!(%error, "cannot get the server's status")).ok();
    }

    pub fn absorb(&mut self, written: Object) {
        match written {
            Object::Pod(pod) => {
                self.pods.retain(|known| known.metadata.uid != pod.metadata.uid);
                self.pods.push(*pod);
            }
            Object::Secret(copy) if copy.label(PASSPHRASE_COPY).is_some() => {
                self.passphrase_copies.retain(|known| known.metadata.name != copy.metadata.name);
                self.passphrase_copies.push(Secret { metadata: copy.metadata, ..Secret::default() });
            }
            other => self.objects.absorb(other),
        }
    }

    pub fn context(&self) -> Context {
        Context {
            now: self.now,
            watching_since: self.watching_since,
            definition_is_ending: self.definition_is_ending,
            activity: self.activity(),
        }
    }

    pub fn activity(&self) -> Activity {
        if let Some(server) = &self.server {
            return Activity::Reported { sessions: server.sessions, last_write: server.last_write };
        }
        if serving_pod(&self.pods).is_some() || self.pods.iter().any(MetadataExt::is_deleting) {
            return Activity::Unknown;
        }
        let Some(deployment) = self.objects.own(&self.objects.deployment) else { return Activity::NoServer };
        let conditions = deployment.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let mut outages = conditions.filter(|condition| condition.type_ == "Available" && condition.status == "False");
        let since = outages.find_map(|outage| outage.last_transition_time.as_ref());
        since.map_or(Activity::Unknown, |since| Activity::DownSince(since.0))
    }
}

async fn ask(pod: &Pod, address: IpAddr) -> anyhow::Result<ServerStatus> {
    timeout(SERVER_TIMEOUT, async { Ok(server_status(TcpStream::connect((address, HTTP_PORT)).await?, pod).await?) })
        .await?
}
