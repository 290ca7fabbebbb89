mod formats;

use std::{
    env,
    path::{self, PathBuf},
};

use anyhow::{Context, Result, bail};
use borg_crds::{
    api::repository::{Endpoint, condition},
    client,
    names::RepositoryId,
    plan::RepositoryObjects,
};
use clap::{Args, ValueEnum};

use crate::{
    cluster::{Cluster, ConnectionFlags},
    local::{
        files::expand_home,
        identity::{Identity, choose_identity},
        tools,
    },
    server::{
        serving,
        ssh::{self, SshOption},
    },
    terminal::output,
};

#[derive(Args)]
#[command(after_help = "Every configuration that this command prints pins the server's host key, which requires \
OpenSSH 8.5 or later.

Examples:
  eval \"$(kubectl borg client-config photos)\"
  kubectl borg client-config photos --for ssh >> ~/.ssh/config
  kubectl borg client-config photos --for borgmatic > borgmatic.yaml")]
pub struct ClientConfig {
    /// The repository's name
    name: String,
    /// The client to print a configuration for
    #[arg(long = "for", value_name = "CLIENT", default_value = "env")]
    client: Client,
    /// How the client reaches the server [default: external if the repository is exposed, otherwise tunnel]
    #[arg(long, value_name = "WAY")]
    via: Option<Route>,
    /// The path of the private key on the client [default: the authorized key in ~/.ssh on this machine]
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Client {
    Env,
    Ssh,
    Borgmatic,
    Vorta,
    Pod,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Route {
    Tunnel,
    External,
    Service,
}

impl ClientConfig {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let objects = cluster.find(&id).await?;
        let host_key = serving::pinned_key(&objects);
        let host_key = host_key.with_context(|| {
            format!(
                "the repository {} has no host key yet. To see why, run `{}`.",
                id.name,
                cluster.command("status", &id.name)
            )
        })?;
        if objects.live_resource().is_none() {
            output::warning(&format!(
                "the repository {} is deleted. To bring it back, run `{}`.",
                id.name,
                cluster.command("undelete", &id.name)
            ));
        }
        let mut options = ssh::pinned_options(&id, &host_key);
        if self.client == Client::Pod {
            return output::verbatim(&formats::pod(&id, &server_image(&cluster, &id).await?, options)?);
        }
        options.extend(self.route(&cluster, &objects)?);
        options.extend(self.identity(&cluster, &objects)?);
        output::verbatim(&match self.client {
            Client::Ssh => formats::ssh(&id, &options),
            Client::Vorta => formats::vorta(&id, &options),
            Client::Borgmatic => {
                let version = tools::version_of("borgmatic", "--version").await.unwrap_or_default();
                formats::borgmatic(&id, &options, &expand_home("~"), &version)?
            }
            Client::Env | Client::Pod => formats::env(&id, &options)?,
        })
    }

    fn route(&self, cluster: &Cluster, objects: &RepositoryObjects) -> Result<Vec<SshOption>> {
        let name = &objects.id.name;
        let is_exposed = objects.declared().is_some_and(|saved| saved.spec.exposure().is_some());
        match self.via.unwrap_or(if is_exposed { Route::External } else { Route::Tunnel }) {
            Route::Service => Ok(Vec::new()),
            Route::Tunnel => Ok(vec![lasting_tunnel(cluster, &objects.id)?]),
            Route::External if !is_exposed => bail!(
                "{name} is not exposed outside the cluster. Set spec.service in its BorgBackupRepository, or pass \
                 --via tunnel."
            ),
            Route::External => {
                let status =
                    objects.resource.as_ref().and_then(|resource| resource.status()).cloned().unwrap_or_default();
                let cause =
                    status.condition(condition::EXPOSED).map(|exposed| exposed.message.clone()).unwrap_or_default();
                let is_plain = |host: &str| host.chars().all(|c| c.is_ascii_alphanumeric() || "-.:".contains(c));
                let Some(Endpoint { host, port }) = status.external.filter(|endpoint| is_plain(&endpoint.host)) else {
                    bail!("{name} has no external address. {cause} Until it has one, use --via tunnel.");
                };
                Ok(vec![("HostName", host), ("Port", port.to_string())])
            }
        }
    }

    /// Returns no options if there is no key file to name. ssh then tries its default keys and those in the agent.
    fn identity(&self, cluster: &Cluster, objects: &RepositoryObjects) -> Result<Vec<SshOption>> {
        let authorized = objects.declared_keys();
        let add_key = cluster.command("add-key", &objects.id.name);
        match (&self.identity, choose_identity(None, &authorized, &add_key)) {
            (Some(given), _) if given.starts_with("~") => ssh::identity_options(&Identity::File(given.clone())),
            (Some(given), _) => ssh::identity_options(&Identity::File(path::absolute(given)?)),
            (None, Ok(Identity::Agent(_))) => Ok(Vec::new()),
            (None, Ok(file)) => {
                output::note(
                    "This configuration uses your private key on this machine. For another machine, pass the path of \
                     its key with -i.",
                );
                ssh::identity_options(&file)
            }
            (None, Err(_)) => {
                output::note(&format!("The client needs an authorized key. Add one with `{add_key} FILE.pub`."));
                Ok(Vec::new())
            }
        }
    }
}

/// A tunnel command that depends on neither PATH nor KUBECONFIG, so that it works from cron and after an upgrade.
fn lasting_tunnel(cluster: &Cluster, id: &RepositoryId) -> Result<SshOption> {
    let program = which::which("kubectl-borg").map_or_else(|_| env::current_exe(), path::absolute)?;
    let mut start = Vec::new();
    if let Some(paths) = cluster.absolute_kubeconfigs()? {
        start.extend(["env".to_owned(), format!("KUBECONFIG={}", paths.to_string_lossy())]);
    }
    ssh::tunnel_option(cluster, id, &start, &program)
}

/// The example pod uses the server's image, because it contains borg and ssh and the cluster can pull it.
async fn server_image(cluster: &Cluster, id: &RepositoryId) -> Result<String> {
    let pods = cluster.call(client::pods(&cluster.client, id)).await?;
    let image = pods.into_iter().find_map(|pod| pod.spec?.containers.into_iter().next()?.image);
    image.with_context(|| {
        format!(
            "the repository {} has no server pod yet. To see why, run `{}`.",
            id.name,
            cluster.command("status", &id.name)
        )
    })
}
