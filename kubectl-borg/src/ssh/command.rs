//! Builds `BORG_RSH`. Its words pass borg's splitting, ssh's options and a shell, and must come out as they went in.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_crds::{keys::Key, repository::RepositoryId, text::sha256};

use super::Identity;
use crate::{cluster::Cluster, key_input::expand_home};

/// These overrule the user's `~/.ssh/config`, which still decides the rest, such as how passphrases are kept.
const FIXED_OPTIONS: [&str; 14] = [
    "StrictHostKeyChecking=yes",
    "GlobalKnownHostsFile=/dev/null",
    "UpdateHostKeys=no",
    "CheckHostIP=no",
    "CanonicalizeHostname=no",
    // The same URL can name repositories in two clusters.
    "ControlPath=none",
    "IdentitiesOnly=yes",
    "PreferredAuthentications=publickey",
    "ForwardAgent=no",
    "ClearAllForwardings=yes",
    "RequestTTY=no",
    "RemoteCommand=none",
    // The port-forward sends no pings of its own, and proxies cut idle connections.
    "ServerAliveInterval=15",
    "ServerAliveCountMax=8",
];

/// An ssh command that tunnels through this program, accepts only `host_key`, and offers only `identity`.
pub fn remote_shell(cluster: &Cluster, id: &RepositoryId, host_key: &Key, identity: &Identity) -> Result<String> {
    let program = env::current_exe().context("cannot find the plugin's own path")?;
    let mut tunnel = vec![text(&program)?.to_owned(), "tunnel".to_owned(), id.name.clone()];
    tunnel.extend(cluster.pinned.arguments());
    let known_hosts = cached_file(&format!("{} {}\n", id.host(), host_key.bare()))?;

    let mut options = Vec::from(FIXED_OPTIONS.map(str::to_owned));
    options.push(format!("ProxyCommand={}", shlex::try_join(tunnel.iter().map(String::as_str))?.replace('%', "%%")));
    options.push(format!("HostKeyAlias={}", id.host()));
    options.push(path_option("UserKnownHostsFile", &known_hosts)?);
    match identity {
        Identity::File(path) => options.push(path_option("IdentityFile", path)?),
        Identity::Agent(key) => {
            options.push(path_option("IdentityFile", &cached_file(&format!("{}\n", key.bare()))?)?);
            options.push("IdentityAgent=SSH_AUTH_SOCK".to_owned());
        }
    }
    Ok(shlex::try_join(["ssh"].into_iter().chain(options.iter().flat_map(|option| ["-o", option])))?)
}

fn path_option(name: &str, path: &Path) -> Result<String> {
    Ok(format!("{name}=\"{}\"", text(path)?.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%")))
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("{} is not valid UTF-8. Rename it.", path.display()))
}

/// The plugin becomes the user's command and cannot clean up after it, so ssh's files are kept, named by content.
/// They hold public keys only.
fn cached_file(content: &str) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let directory = cache.unwrap_or_else(|| expand_home("~/.cache")).join("kubectl-borg");
    let store = |directory: &Path| -> Result<PathBuf> {
        let path = directory.join(sha256(content).split_at(32).0);
        if fs::read_to_string(&path).ok().as_deref() != Some(content) {
            fs::create_dir_all(directory)?;
            let mut draft = tempfile::NamedTempFile::new_in(directory)?;
            draft.write_all(content.as_bytes())?;
            draft.persist(&path)?;
        }
        Ok(path)
    };
    let in_cache = directory.is_absolute().then(|| store(&directory).ok()).flatten();
    let in_temp = || store(&tempfile::tempdir()?.keep());
    in_cache.map_or_else(in_temp, Ok).context("cannot write ssh's files; point XDG_CACHE_HOME at a writable directory")
}
