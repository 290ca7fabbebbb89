//! Reads from the Kubernetes API with the pod's token.

use std::{env, fs, io::BufReader, path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use borg_contract::job::{TOKEN_DIR, objects::GroupKind};
use borg_network::Authorities;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use ureq::Agent;

/// One request then names every kind. Kubernetes before 1.30 has only the beta.
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                         application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";
const ATTEMPTS_WHEN_BUSY: u64 = 5;

pub struct Api {
    agent: Agent,
    server: String,
    namespace: String,
}

/// A namespaced kind that can be listed and created, in its preferred version.
pub struct Resource {
    pub kind: GroupKind,
    pub api_version: String,
    plural: String,
}

pub enum Reply<T> {
    Found(T),
    Forbidden,
    /// The kind has been removed since it was discovered.
    Gone,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Page {
    pub items: Vec<Value>,
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    name: String,
    pub r#continue: String,
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Metadata,
    /// The preferred one is first.
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    resources: Vec<Discovered>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Discovered {
    resource: String,
    response_kind: Value,
    scope: String,
    verbs: Vec<String>,
}

impl Api {
    pub fn of_pod(namespace: &str) -> Result<Self> {
        let variable = |name| env::var(name).with_context(|| format!("The pod has no variable {name}"));
        let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
        let server =
            if host.contains(':') { format!("https://[{host}]:{port}") } else { format!("https://{host}:{port}") };
        let authority =
            fs::read(Path::new(TOKEN_DIR).join("ca.crt")).context("The cluster's certificate is not mounted")?;
        let authority = Authorities::in_pem(&authority).context("The cluster's certificate is not in PEM format")?;
        let agent = borg_network::agent(Some(authority), None);
        Ok(Self { agent, server, namespace: namespace.to_owned() })
    }

    pub fn resources(&self) -> Result<Vec<Resource>> {
        let mut found: Vec<Resource> = Vec::new();
        for path in ["/api", "/apis"] {
            let Reply::Found(Groups { items }) = self.get(path, DISCOVERY, &[])? else {
                bail!("The API server does not tell the schedule's ServiceAccount which kinds there are.");
            };
            for Group { metadata: Metadata { name: group, .. }, versions } in items {
                for Version { version, resources } in versions {
                    let api_version = format!("{group}/{version}").trim_start_matches('/').to_owned();
                    for one in resources.into_iter().filter(Discovered::can_come_back) {
                        let kind = GroupKind::new(&group, &GroupKind::of(&one.response_kind).kind);
                        if found.iter().all(|known| known.kind != kind) {
                            found.push(Resource { kind, api_version: api_version.clone(), plural: one.resource });
                        }
                    }
                }
            }
        }
        Ok(found)
    }

    /// `after` is empty for the first page.
    pub fn list(&self, resource: &Resource, limit: usize, after: &str) -> Result<Reply<Page>> {
        let root = if resource.kind.group.is_empty() { "api" } else { "apis" };
        let path = format!("/{root}/{}/namespaces/{}/{}", resource.api_version, self.namespace, resource.plural);
        self.get(&path, "application/json", &[("limit", &limit.to_string()), ("continue", after)])
            .with_context(|| format!("The objects of the kind {} could not be listed", resource.kind))
    }

    fn get<T: DeserializeOwned>(&self, path: &str, accept: &str, query: &[(&str, &str)]) -> Result<Reply<T>> {
        for attempt in 1..=ATTEMPTS_WHEN_BUSY {
            // The kubelet replaces the token while the pod runs.
            let token = fs::read_to_string(Path::new(TOKEN_DIR).join("token")).context("The pod has no token")?;
            let request = self.agent.get(format!("{}{path}", self.server)).query_pairs(query.iter().copied());
            let reply =
                request.header("Accept", accept).header("Authorization", format!("Bearer {}", token.trim())).call();
            let reply = reply.with_context(|| {
                format!("The API server at {} cannot be reached. A NetworkPolicy must let the schedule's pods connect to it", self.server)
            })?;
            let (code, body) = (reply.status().as_u16(), BufReader::new(reply.into_body().into_reader()));
            match code {
                // The parser's own message could quote a Secret.
                200 => {
                    return serde_json::from_reader(body)
                        .map(Reply::Found)
                        .ok()
                        .context("The API server's answer is incomplete");
                }
                403 => return Ok(Reply::Forbidden),
                404 => return Ok(Reply::Gone),
                429 => std::thread::sleep(Duration::from_secs(attempt)),
                _ => {
                    let status: Value = serde_json::from_reader(body).unwrap_or_default();
                    bail!(
                        "The API server answered with the status {code}: {}",
                        borg_contract::job::objects::text_at(&status, "/message")
                    );
                }
            }
        }
        bail!("The API server is too busy to answer.")
    }
}

impl Discovered {
    fn can_come_back(&self) -> bool {
        self.scope == "Namespaced" && ["list", "create"].iter().all(|verb| self.verbs.iter().any(|own| own == verb))
    }
}
