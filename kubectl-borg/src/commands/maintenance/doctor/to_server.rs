//! The checks of the connection from this machine to borg on the server.

use std::{
    path::Path,
    process::{Output, Stdio},
};

use anyhow::{Context, Result, bail};
use borg_cluster::plan::RepositoryObjects;
use borg_contract::{
    names::{RepositoryId, USER},
    server::{ServerStatus, VERSION_REQUEST},
    values::{keys::Key, size::Size},
};
use tokio::process::Command;

use super::CheckResult;
use crate::{
    cluster::{Cluster, Transport},
    local::{
        identity::{Identity, choose_identity},
        ssh_config::SshConfig,
    },
    server::{serving, ssh, tunnel},
};

/// The exit code when ssh itself fails, as opposed to the remote command.
const SSH_FAILURE: i32 = 255;

pub async fn tunnel(cluster: &Cluster, id: &RepositoryId) -> Result<(CheckResult, ServerStatus)> {
    let chosen = Transport::of(cluster);
    let other = if chosen == Transport::Proxy { Transport::PortForward } else { Transport::Proxy };
    let (main, spare) = tokio::join!(tunnel::probe(cluster, id, chosen), tunnel::probe(cluster, id, other));
    let server = async { main.map(|()| tunnel::server_status(cluster, id))?.await }.await;
    let finding = match (&server, spare) {
        (Ok(_), Ok(())) => format!("{chosen} and {other} work"),
        (Ok(_), Err(error)) => format!("{chosen} works, and {other} does not: {error:#}"),
        (Err(error), Ok(())) => {
            bail!(
                "the transport {chosen} does not work: {error:#} The other transport works; pass \
                `--transport {other}`."
            )
        }
        (Err(error), Err(_)) => bail!(
            "neither transport works: {error:#} A proxy in front of the API server may be rejecting connection \
             upgrades. Test that with `kubectl port-forward -n {} svc/{} :22`, or expose the repository with \
             spec.service.",
            id.namespace,
            id.name
        ),
    };
    Ok((CheckResult::Ok(finding), server?))
}

pub fn host_key(objects: &RepositoryObjects, server: &ServerStatus) -> Result<(CheckResult, Key)> {
    let pinned = serving::pinned_key(objects);
    let RepositoryId { name, namespace } = &objects.id;
    match pinned.filter(|pinned| pinned.bare() == server.host_key) {
        Some(key) => Ok((CheckResult::Ok(key.fingerprint().to_owned()), key)),
        None if objects.is_paused() => {
            bail!(
                "the server's host key is not the one that clients expect, and the operator does not fix that while \
                the repository is paused. To resume, run \
                `kubectl annotate borgrepo,pvc {name} -n {namespace} borg.kopf.dev/paused-`."
            )
        }
        None => {
            bail!(
                "the server's host key is not the one that clients expect. Run \
                `kubectl rollout restart deployment {name} -n {namespace}`."
            )
        }
    }
}

/// Logs in as `connect` would and asks for borg's version. Returns ssh's output for the next check.
pub async fn identity(
    cluster: &Cluster,
    objects: &RepositoryObjects,
    host_key: &Key,
    given: Option<&Path>,
) -> Result<(CheckResult, Output)> {
    let id = &objects.id;
    let authorized = objects.declared_keys();
    let config = SshConfig::for_host(&id.host());
    let identity = choose_identity(given, &authorized, &cluster.command("add-key", &id.name), &config)?;
    let mut ssh = Command::new("ssh");
    ssh.args(ssh::arguments(&ssh::tunnelled_options(cluster, id, host_key, &identity, &config, None)?));
    ssh.arg(format!("{USER}@{}", id.host())).arg(VERSION_REQUEST).stdin(Stdio::null());
    let answer = ssh.output().await.context("cannot run ssh")?;
    if answer.status.code() == Some(SSH_FAILURE) {
        let advice = match &identity {
            Identity::File(path) if complaint(&answer).contains("UNPROTECTED") => {
                format!("Run `chmod 600 {}`.", shlex::try_quote(&path.to_string_lossy())?)
            }
            _ => format!(
                "Unlock the key with `ssh-add`, or list the authorized keys with `{}`.",
                cluster.command("keys", &id.name)
            ),
        };
        bail!("ssh cannot log in: {} {advice}", complaint(&answer).lines().last().unwrap_or_default());
    }
    let place = match &identity {
        Identity::File(path) => path.display().to_string(),
        Identity::Agent { key, .. } => format!("{} in the agent", key.describe()),
    };
    Ok((CheckResult::Ok(format!("logged in with {place}")), answer))
}

pub fn borg(cluster: &Cluster, id: &RepositoryId, server: &ServerStatus, answer: &Output) -> Result<CheckResult> {
    let RepositoryId { name, namespace } = id;
    if !answer.status.success() {
        bail!(
            "borg does not run on the server: {} See `kubectl logs deployment/{name} -n {namespace}`.",
            complaint(answer)
        );
    }
    if let Some(trouble) = server.care.gate().ok().and_then(|care| care.integrity.trouble()) {
        bail!(cluster.render(name, &trouble));
    }
    if !server.initialized {
        let [connect, import, rollback] = ["connect", "import", "rollback"].map(|verb| cluster.command(verb, name));
        bail!(
            "the borg repository is not initialized yet. Run `{connect} -- borg init --encryption=repokey`, or \
            upload an existing one with `{import} DIR`. If a client has deleted it, `{rollback}` brings it back."
        );
    }
    Ok(CheckResult::Ok(format!("{} serves the repository", String::from_utf8_lossy(&answer.stdout).trim())))
}

pub fn space(cluster: &Cluster, id: &RepositoryId, server: &ServerStatus) -> Result<CheckResult> {
    if let Some(lack) = server.lack_of_space() {
        bail!(cluster.render(&id.name, &lack));
    }
    Ok(CheckResult::Ok(format!("{} left", Size(server.quota_bytes.saturating_sub(server.used_bytes)).approximate())))
}

pub fn locks(cluster: &Cluster, id: &RepositoryId, server: &ServerStatus) -> Result<CheckResult> {
    if server.stale_lock {
        bail!(
            "the repository is locked by a borg process that is not running on the server. Run `{}`.",
            cluster.command("unlock", &id.name)
        );
    }
    Ok(CheckResult::Ok(format!("no stale locks; running sessions: {}", server.sessions)))
}

fn complaint(answer: &Output) -> String {
    String::from_utf8_lossy(&answer.stderr).trim().to_owned()
}
