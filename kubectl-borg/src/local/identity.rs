//! Finds the user's keys in the agents, in `~/.ssh`, and wherever the ssh configuration names one.

use std::{
    cmp::Reverse,
    env,
    fs::{self, File},
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use borg_contract::values::keys::{Grant, Key, KeyList, holds_private_key, parse_file};
use jiff::Timestamp;
use ssh_key::PrivateKey;

use super::{
    files::{expand_home, read_bounded},
    ssh_config::SshConfig,
};

#[derive(Clone, Debug)]
pub struct LocalKey {
    pub key: Key,
    pub identity: Identity,
    pub needs_passphrase: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    Agent { key: Key, socket: PathBuf },
    File(PathBuf),
}

impl LocalKey {
    pub fn describe(&self) -> String {
        let place = match &self.identity {
            Identity::Agent { .. } => "agent".into(),
            Identity::File(path) => path.file_name().unwrap_or_default().to_string_lossy(),
        };
        format!("{place}: {} {}", self.key.algorithm(), self.key.describe())
    }
}

/// The keys that the user can sign with, without duplicates. Keys that need no passphrase come first.
pub fn local_identities(config: &SshConfig) -> Vec<LocalKey> {
    let mut found: Vec<LocalKey> = agent_keys(config).chain(file_keys(config)).collect();
    found.sort_by_key(|local| local.needs_passphrase);
    let mut distinct: Vec<LocalKey> = Vec::new();
    for local in found {
        if !distinct.iter().any(|known| known.key.is_same(&local.key)) {
            distinct.push(local);
        }
    }
    distinct
}

/// Picks a local key that is in `authorized`. If there are several, it picks the one with the widest access.
/// ssh offers only this key, so that an agent with many keys cannot use up the server's login attempts.
pub fn choose_identity(
    given: Option<&Path>,
    authorized: &KeyList,
    add_key: &str,
    config: &SshConfig,
) -> Result<Identity> {
    let now = Timestamp::now();
    let ensure_unexpired = |grant: &Grant| match grant.expires {
        Some(time) if grant.is_expired(now) => bail!(
            "the key {} expired at {time}. To renew it, run `{add_key} FILE.pub --expires 90d`.",
            grant.key.describe()
        ),
        _ => Ok(()),
    };
    let Some(given) = given else {
        let locals = local_identities(config);
        let fitting = locals.iter().filter_map(|local| Some((local, authorized.grant(&local.key)?)));
        let best = fitting.min_by_key(|(_, grant)| (grant.is_expired(now), Reverse(grant.access)));
        let (local, grant) = best.with_context(|| match locals.len() {
            0 => format!("there is no ssh key in ~/.ssh or the agent. Run `ssh-keygen`, then `{add_key} FILE.pub`."),
            count => format!(
                "none of your {count} keys in ~/.ssh and the agent is authorized for this repository. Run \
                 `{add_key} FILE.pub`, or pass an authorized key with -i."
            ),
        })?;
        return ensure_unexpired(grant).map(|()| local.identity.clone());
    };
    let path = path::absolute(expand_home(given))?;
    let bytes = File::open(&path).and_then(read_bounded).with_context(|| format!("cannot read {}", path.display()))?;
    let public = first_key(&bytes);
    if let Some(key) = public.clone().or_else(|| Some(private_key(&path)?.key)) {
        ensure_unexpired(authorized.grant(&key).with_context(|| {
            format!(
                "the key {} is not authorized for this repository. Run `{add_key} FILE.pub`, or pass another key with \
                 -i.",
                path.display()
            )
        })?)?;
    }
    // Given a public key, use the private key next to it, or else the agent's. ssh may also find it on a smart card.
    let Some(public) = public else { return Ok(Identity::File(path)) };
    let beside = private_key(&path.with_extension("")).filter(|beside| beside.key.is_same(&public));
    let holder = beside.or_else(|| agent_keys(config).find(|held| held.key.is_same(&public)));
    Ok(holder.map_or(Identity::File(path), |holder| holder.identity))
}

/// The private keys in `~/.ssh`, and those that the ssh configuration names.
pub fn file_keys(config: &SshConfig) -> impl Iterator<Item = LocalKey> {
    let entries = fs::read_dir(expand_home("~/.ssh")).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    let named: Vec<PathBuf> = config.identity_files.iter().filter(|path| !paths.contains(path)).cloned().collect();
    paths.into_iter().chain(named).filter(|path| path.is_file()).filter_map(|path| private_key(&path))
}

/// The public key of a file that holds either half of a key pair.
pub fn key_in(path: &Path) -> Option<Key> {
    let public = || first_key(&File::open(path).and_then(read_bounded).ok()?);
    path.is_file().then(|| private_key(path).map(|local| local.key).or_else(public))?
}

fn agent_keys(config: &SshConfig) -> impl Iterator<Item = LocalKey> {
    let inherited = env::var_os("SSH_AUTH_SOCK").and_then(|socket| path::absolute(socket).ok());
    let mut sockets: Vec<PathBuf> = config.agent.clone().into_iter().chain(inherited).collect();
    sockets.dedup();
    sockets.into_iter().flat_map(|socket| {
        let listing = quietly(Command::new("ssh-add").arg("-L").env("SSH_AUTH_SOCK", &socket)).unwrap_or_default();
        let keys: Vec<Key> = listing.split(|byte| *byte == b'\n').filter_map(first_key).collect();
        keys.into_iter().map(move |key| LocalKey {
            identity: Identity::Agent { key: key.clone(), socket: socket.clone() },
            key,
            needs_passphrase: false,
        })
    })
}

fn private_key(path: &Path) -> Option<LocalKey> {
    let bytes = File::open(path).and_then(read_bounded).ok()?;
    let text = str::from_utf8(&bytes).ok().filter(|text| holds_private_key(text))?;
    let parsed = PrivateKey::from_openssh(text).ok();
    let own = parsed.as_ref().and_then(|private| first_key(private.public_key().to_openssh().ok()?.as_bytes()));
    // An encrypted key's comment can only be read from its .pub file, but that file may belong to another key.
    let beside = fs::read(path.with_added_extension("pub")).ok().and_then(|bytes| first_key(&bytes));
    let beside = beside.filter(|beside| own.as_ref().is_none_or(|own| own.is_same(beside)));
    let derived = || first_key(&quietly(Command::new("ssh-keygen").args(["-y", "-P", "", "-f"]).arg(path))?);
    Some(LocalKey {
        key: beside.or(own).or_else(derived)?,
        identity: Identity::File(path.to_owned()),
        needs_passphrase: parsed.map_or_else(|| text.contains("ENCRYPTED"), |private| private.is_encrypted()),
    })
}

fn first_key(bytes: &[u8]) -> Option<Key> {
    parse_file(bytes).ok()?.into_iter().next()
}

fn quietly(command: &mut Command) -> Option<Vec<u8>> {
    Some(command.stdin(Stdio::null()).output().ok()?.stdout)
}
