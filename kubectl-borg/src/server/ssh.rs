//! Builds ssh's options. Values must survive three parsers: borg's word splitting, ssh's options and a shell.

use std::{env, path::Path};

use anyhow::{Context, Result};
use borg_crds::{names::RepositoryId, values::keys::Key};

use crate::{
    cluster::Cluster,
    local::{cache, identity::Identity},
};

/// An option's name, and its value as `ssh_config` wants it.
pub type SshOption = (&'static str, String);

const EVERYWHERE: [(&str, &str); 7] = [
    // CPUs accelerate this cipher, unlike ssh's default one.
    ("Ciphers", "^aes128-gcm@openssh.com"),
    ("StrictHostKeyChecking", "yes"),
    ("GlobalKnownHostsFile", "/dev/null"),
    ("UpdateHostKeys", "no"),
    ("CheckHostIP", "no"),
    // The port-forward sends no pings of its own, and proxies cut idle connections.
    ("ServerAliveInterval", "15"),
    ("ServerAliveCountMax", "8"),
];

/// These override the user's `~/.ssh/config`, which still decides the rest, such as how passphrases are stored.
const FOR_CONNECT: [(&str, &str); 7] = [
    ("CanonicalizeHostname", "no"),
    // The same URL can name repositories in two clusters.
    ("ControlPath", "none"),
    ("PreferredAuthentications", "publickey"),
    ("ForwardAgent", "no"),
    ("ClearAllForwardings", "yes"),
    ("RequestTTY", "no"),
    ("RemoteCommand", "none"),
];

/// Options that tunnel through this program, accept only `host_key`, and offer only `identity`.
pub fn tunnelled_options(
    cluster: &Cluster,
    id: &RepositoryId,
    host_key: &Key,
    identity: &Identity,
    likely_pod: Option<&str>,
) -> Result<Vec<SshOption>> {
    let program = env::current_exe().context("cannot find the plugin's own path")?;
    let known_hosts = cache::store(&format!("{} {}\n", id.host(), host_key.bare()))?;
    let mut options = owned(&[EVERYWHERE.as_slice(), &FOR_CONNECT].concat());
    options.extend([("HostKeyAlias", id.host()), ("UserKnownHostsFile", quoted(&known_hosts)?)]);
    let (name, mut tunnel) = tunnel_option(cluster, id, &[], &program)?;
    let is_plain = |pod: &&str| pod.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    tunnel.extend(likely_pod.filter(is_plain).map(|pod| format!(" --pod={pod}")));
    options.push((name, tunnel));
    options.extend(identity_options(identity)?);
    Ok(options)
}

/// Options that accept only `host_key`, and need no file for it.
pub fn pinned_options(id: &RepositoryId, host_key: &Key) -> Vec<SshOption> {
    let mut options = vec![
        ("HostKeyAlias", id.host()),
        ("KnownHostsCommand", format!("/usr/bin/env echo {} {}", id.host(), host_key.bare())),
        ("UserKnownHostsFile", "/dev/null".to_owned()),
    ];
    options.extend(owned(&EVERYWHERE));
    options
}

/// The `ProxyCommand` that runs the plugin at `program`. The words in `start` are put in front of it.
pub fn tunnel_option(cluster: &Cluster, id: &RepositoryId, start: &[String], program: &Path) -> Result<SshOption> {
    let words =
        [start, &[text(program)?.to_owned(), "tunnel".to_owned(), id.name.clone()], &cluster.pinned.arguments()];
    Ok(("ProxyCommand", shlex::try_join(words.into_iter().flatten().map(String::as_str))?.replace('%', "%%")))
}

pub fn identity_options(identity: &Identity) -> Result<Vec<SshOption>> {
    let mut options = vec![("IdentitiesOnly", "yes".to_owned())];
    match identity {
        Identity::File(path) => options.push(("IdentityFile", quoted(path)?)),
        Identity::Agent(key) => {
            options.push(("IdentityFile", quoted(&cache::store(&format!("{}\n", key.bare()))?)?));
            options.push(("IdentityAgent", "SSH_AUTH_SOCK".to_owned()));
        }
    }
    Ok(options)
}

pub fn arguments(options: &[SshOption]) -> Vec<String> {
    options.iter().flat_map(|(name, value)| ["-o".to_owned(), format!("{name}={value}")]).collect()
}

/// The value for `BORG_RSH`.
pub fn command_line(options: &[SshOption]) -> Result<String> {
    // Only the value is quoted, not all of `name=value`, which is easier for people to read.
    let word = |(name, value): &SshOption| Ok(format!(" -o {name}={}", shlex::try_quote(value)?));
    Ok(format!("ssh{}", options.iter().map(word).collect::<Result<String>>()?))
}

fn owned(options: &[(&'static str, &str)]) -> Vec<SshOption> {
    options.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()
}

fn quoted(path: &Path) -> Result<String> {
    Ok(format!("\"{}\"", text(path)?.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%")))
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not valid UTF-8. Rename it.", path.display()))
}
