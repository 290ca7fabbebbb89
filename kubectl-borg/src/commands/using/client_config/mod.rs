mod formats;
mod host_block;
mod key;

use std::{
    env,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use borg_cluster::{client, plan::RepositoryObjects};
use borg_contract::names::RepositoryId;
use borg_crds::repository::{Endpoint, condition};
use clap::{Args, ValueEnum};

use self::formats::Borgmatic;
use crate::{
    cluster::{Cluster, ConnectionFlags},
    local::{files::expand_home, ssh_config::SshConfig, tools},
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
        let config = SshConfig::for_host(&id.host());
        let (authorized, add_key) = (objects.declared_keys(), cluster.command("add-key", &id.name));
        options.extend(key::options(self.identity.as_deref(), &authorized, &add_key, &config)?);
        // A key file that is not here is on another machine, which this machine's settings do not fit.
        let is_for_here = self.identity.as_ref().is_none_or(|path| expand_home(path).exists());
        if matches!(self.client, Client::Ssh | Client::Vorta) {
            let options = host_block::guarded(&id, options, &config.settings);
            let block = if self.client == Client::Ssh { formats::ssh } else { formats::vorta }(&id, &options);
            if is_for_here {
                host_block::warn_if_overruled(&id, &options, &block, &self.command(&cluster)?);
                if let Some(given) = &self.identity {
                    key::warn_of_rivals(&id, given, &authorized, &config);
                }
            }
            return output::verbatim(&block);
        }
        if is_for_here {
            ssh::keep_from(&config, &mut options)?;
        }
        output::verbatim(&if self.client == Client::Borgmatic {
            let version = tools::version_of("borgmatic", "--version").await.unwrap_or_default();
            let borg = if is_for_here { borg_outside_usual_path() } else { None };
            formats::borgmatic(&id, &options, &Borgmatic { version, home: expand_home("~"), borg })?
        } else {
            formats::env(&id, &options)?
        })
    }

    /// This command again, to paste.
    fn command(&self, cluster: &Cluster) -> Result<String> {
        let mut command = cluster.command("client-config", &self.name);
        let flags =
            [("--for", self.client.to_possible_value()), ("--via", self.via.and_then(|via| via.to_possible_value()))];
        command.extend(flags.into_iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", value?.get_name()))));
        if let Some(path) = &self.identity {
            command.push_str(&format!(" --identity={}", shlex::try_quote(&path.to_string_lossy())?));
        }
        Ok(command)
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
}

/// The plugin's path on PATH is used where there is one, because it stays the same after an upgrade.
fn lasting_tunnel(cluster: &Cluster, id: &RepositoryId) -> Result<SshOption> {
    let program = which::which("kubectl-borg").map_or_else(|_| env::current_exe(), path::absolute)?;
    for name in &cluster.environment.withheld {
        output::warning(&format!(
            "{name} holds a password, so this configuration leaves it out. Set {name} wherever borg runs, or set \
             proxy-url in the kubeconfig."
        ));
    }
    ssh::tunnel_option(cluster, id, &program)
}

/// The path of borg, if cron's PATH would not find it.
fn borg_outside_usual_path() -> Option<PathBuf> {
    let borg = path::absolute(which::which("borg").ok()?).ok()?;
    ["/usr/bin/borg", "/bin/borg"].iter().all(|usual| borg != Path::new(usual)).then_some(borg)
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
