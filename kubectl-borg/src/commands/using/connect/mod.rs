mod listen;

use std::{
    env,
    ffi::OsString,
    io::{self, IsTerminal},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use borg_contract::{names::RepositoryId, server::BORG_2_REFUSAL, values::period::parse_timeout};
use clap::Args;

use crate::{
    cluster::{Cluster, ConnectionFlags, Transport},
    local::{identity::choose_identity, ssh_config::SshConfig, tools},
    server::{
        serving::{Serving, until_serving},
        ssh, tunnel,
        tunnel::SUGGESTS_PROXY,
    },
    terminal::output,
};

const BORG_SUBCOMMANDS: &str = "benchmark break-lock check compact config create debug delete diff export-tar extract \
    help import-tar info init key list mount prune recreate rename umount upgrade version with-lock";
const BORG_2_SUBCOMMANDS: &str = "rcreate rinfo rlist repo-create repo-delete repo-info repo-list repo-space transfer";

#[derive(Args)]
#[command(after_help = "Your command runs with BORG_REPO and BORG_RSH set, and `connect` exits with its exit code.

Examples:
  kubectl borg connect photos -- borg create --stats ::monday ~/Pictures
  kubectl borg connect photos -- list
  kubectl borg connect photos --port 2222")]
pub struct Connect {
    /// The repository's name
    name: String,
    /// The private key to use [default: the authorized key in ~/.ssh, your ssh configuration or the agent]
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    /// Listen on this local port instead of running a command, for graphical clients; 0 picks a free port
    #[arg(long, conflicts_with_all = ["command", "identity"])]
    port: Option<u16>,
    /// How long to wait for a server that is starting
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_timeout)]
    timeout: Duration,
    /// The command to run: borg, a borg subcommand, or any other program [default: a shell]
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Connect {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        if let Some(port) = self.port {
            let Serving { host_key, .. } = until_reachable(&cluster, &id, self.timeout).await?;
            return listen::run(&cluster, &id, &host_key, port, self.timeout).await;
        }
        let (program, arguments) = resolve(&self.command)?;
        let (Serving { objects, host_key, pod }, ()) =
            tokio::try_join!(until_reachable(&cluster, &id, self.timeout), tools::ensure_runnable(&program))?;
        let authorized = objects.declared_keys();
        let (config, add_key) = (SshConfig::for_host(&id.host()), cluster.command("add-key", &id.name));
        let identity = choose_identity(self.identity.as_deref(), &authorized, &add_key, &config)?;
        let options =
            ssh::tunnelled_options(&cluster, &id, &host_key, &identity, &config, pod.metadata.name.as_deref())?;

        let mut command = Command::new(&program);
        command.args(arguments).env("BORG_REPO", id.url()).env("BORG_RSH", ssh::command_line(&options)?);
        // The paths must be absolute, because the command may change directory before it runs kubectl.
        command.envs(cluster.pinned.absolute_kubeconfigs()?.map(|paths| ("KUBECONFIG", paths)));
        command.env_remove(SUGGESTS_PROXY).envs(io::stderr().is_terminal().then_some((SUGGESTS_PROXY, "1")));
        if self.command.is_empty() {
            output::note(&format!(
                "In this shell, borg commands use the repository {}. Type `exit` to leave.",
                id.url()
            ));
        }
        // With exec, the command gets the terminal and the signals, and its exit code becomes ours.
        Err(command.exec()).with_context(|| format!("cannot run {}", program.display()))
    }
}

async fn until_reachable(cluster: &Cluster, id: &RepositoryId, timeout: Duration) -> Result<Serving> {
    // The permission check runs in parallel and adds no delay, whereas a trial connection takes several round trips.
    let transport = Transport::of(cluster);
    let (serving, is_allowed) =
        tokio::join!(until_serving(cluster, id, timeout), cluster.may("get", transport.permissions().1));
    let serving = serving?;
    if transport == Transport::Proxy || !is_allowed.unwrap_or(false) {
        tunnel::ensure_reachable(cluster, id).await?;
    }
    Ok(serving)
}

/// Splits `command` into a program and its arguments. A leading borg subcommand or flag implies `borg`.
fn resolve(command: &[OsString]) -> Result<(OsString, &[OsString])> {
    let Some((first, rest)) = command.split_first() else {
        return Ok((env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or_else(|| "sh".into()), command));
    };
    let is_among = |names: &str| names.split_whitespace().any(|name| first == name);
    if is_among(BORG_2_SUBCOMMANDS) {
        bail!("{BORG_2_REFUSAL}");
    }
    let means_borg = is_among(BORG_SUBCOMMANDS) || first.as_encoded_bytes().starts_with(b"-");
    Ok(if means_borg { ("borg".into(), command) } else { (first.clone(), rest) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(command: &str) -> String {
        let words: Vec<OsString> = command.split(' ').map(OsString::from).collect();
        let (program, arguments) = resolve(&words).unwrap();
        format!("{} | {}", program.display(), arguments.join(" ".as_ref()).display())
    }

    #[test]
    fn a_subcommand_or_a_flag_means_borg() {
        assert_eq!(resolved("list --short"), "borg | list --short");
        assert_eq!(resolved("mount ::a /mnt"), "borg | mount ::a /mnt");
        assert_eq!(resolved("--info list"), "borg | --info list");
        assert_eq!(resolved("borg list"), "borg | list");
        assert_eq!(resolved("./list a"), "./list | a");
        assert!(resolve(&["repo-create".into()]).is_err());
    }
}
