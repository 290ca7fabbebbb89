//! Guards a `Host` block against the rest of `~/.ssh/config`. ssh takes the first value that it finds for an option, so
//! the block overrules the lines below it, and can only warn of those above it.

use std::{fs, io::Write};

use borg_contract::names::RepositoryId;

use crate::{
    local::{files::expand_home, ssh_config::Settings},
    server::ssh::{self, SshOption},
    terminal::output,
};

/// ssh's defaults for the options that could break or redirect the connection.
const GUARDS: [(&str, &str); 14] = [
    // This also keeps a later ProxyJump from counting.
    ("ProxyCommand", "none"),
    ("ProxyUseFdpass", "no"),
    ("CanonicalizeHostname", "no"),
    // A shared connection may have logged in with another key, or to another cluster.
    ("ControlPath", "none"),
    ("HostKeyAlgorithms", "+ssh-ed25519"),
    ("PreferredAuthentications", "publickey"),
    ("PubkeyAuthentication", "yes"),
    ("PubkeyAcceptedAlgorithms", "+ssh-ed25519"),
    ("IdentitiesOnly", "no"),
    ("ForwardAgent", "no"),
    ("ClearAllForwardings", "yes"),
    ("PermitLocalCommand", "no"),
    ("RequestTTY", "no"),
    ("RemoteCommand", "none"),
];

/// OpenSSH before 8.7 would refuse the whole file for these, so they are printed only for a user who sets them.
const NEWER_GUARDS: [(&str, &str); 3] =
    [("SessionType", "default"), ("StdinNull", "no"), ("ForkAfterAuthentication", "no")];

/// Backups are safe whatever value these have. IdentityFile is not overruled, but added to.
const HARMLESS: [&str; 7] = [
    "Ciphers",
    "CheckHostIP",
    "ForwardAgent",
    "IdentityFile",
    "ServerAliveCountMax",
    "ServerAliveInterval",
    "UpdateHostKeys",
];

pub fn guarded(id: &RepositoryId, mut options: Vec<SshOption>, present: &Settings) -> Vec<SshOption> {
    let has = |options: &[SshOption], name: &str| options.iter().any(|(known, _)| *known == name);
    let mut guards = ssh::owned(&GUARDS);
    if !has(&options, "ProxyCommand") {
        guards.extend([("HostName", id.host()), ("Port", "22".to_owned())]);
    }
    let is_changed = |(name, usual): &SshOption| present.get(name).is_some_and(|value| value != usual);
    guards.extend(ssh::owned(&NEWER_GUARDS).into_iter().filter(is_changed));
    guards.retain(|(name, _)| !has(&options, name));
    options.extend(guards);
    options
}

/// Asks ssh what `block` would come to at the end of `~/.ssh/config`. `command` prints the block again.
pub fn warn_if_overruled(id: &RepositoryId, options: &[SshOption], block: &str, command: &str) {
    let Some(alone) = settings_of(id, block.as_bytes()) else {
        return output::warning(
            "the ssh on this machine cannot read this block, and would refuse all of ~/.ssh/config. Install OpenSSH \
             8.5 or later, or use `kubectl borg connect`.",
        );
    };
    let Ok(present) = fs::read(expand_home("~/.ssh/config")) else { return };
    let Some(appended) = settings_of(id, &[&present, block.as_bytes()].concat()) else {
        let host = id.host();
        return output::warning(&format!(
            "ssh refuses what ~/.ssh/config says for {host}, so this block would not work in it. To see why, run \
             `ssh -G {host}`."
        ));
    };
    let names = overruled(options, &alone, &appended);
    if !names.is_empty() {
        output::warning(&format!(
            "~/.ssh/config already sets {} for {}, and ssh takes the first value that it finds. To put this block at \
             the top, run `new=$({command} 2>/dev/null) && old=$(cat ~/.ssh/config) && printf '%s\\n' \"$new\" \
             \"$old\" > ~/.ssh/config`.",
            names.join(", "),
            id.host()
        ));
    }
}

fn settings_of(id: &RepositoryId, config: &[u8]) -> Option<Settings> {
    let mut file = tempfile::NamedTempFile::new().ok()?;
    file.write_all(config).ok()?;
    Settings::ask(&id.host(), &["-F", file.path().to_str()?])
}

/// The options whose value in `appended` would do harm.
fn overruled(options: &[SshOption], alone: &Settings, appended: &Settings) -> Vec<&'static str> {
    let lists = |name, needed: &str| appended.get(name).is_none_or(|list| list.split(',').any(|item| item == needed));
    let is_harmful = |name: &&'static str| match *name {
        "HostKeyAlgorithms" | "PubkeyAcceptedAlgorithms" => !lists(name, "ssh-ed25519"),
        "PreferredAuthentications" => !lists(name, "publickey"),
        "RequestTTY" => appended.get(name) == Some("force"),
        _ => !HARMLESS.contains(name) && alone.get(name) != appended.get(name),
    };
    // A ProxyJump above the block takes the place of its ProxyCommand.
    let proxy = |name| if name == "ProxyCommand" && appended.get("ProxyJump").is_some() { "ProxyJump" } else { name };
    options.iter().map(|(name, _)| proxy(*name)).filter(is_harmful).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(own: &[(&'static str, &str)], present: &str) -> Vec<SshOption> {
        guarded(&RepositoryId::new("home", "photos"), ssh::owned(own), &Settings::parse(present))
    }

    #[test]
    fn a_guard_never_replaces_an_option_and_a_newer_one_needs_a_cause() {
        let value = |options: &[SshOption], name| {
            options.iter().filter(|(known, _)| *known == name).map(|(_, value)| value.as_str()).collect::<String>()
        };
        let tunnel = block(&[("ProxyCommand", "tunnel")], "stdinnull yes\nsessiontype default");
        assert_eq!(["ProxyCommand", "StdinNull", "SessionType"].map(|name| value(&tunnel, name)), ["tunnel", "no", ""]);
        let direct = block(&[("Port", "2222")], "");
        assert_eq!(
            ["ProxyCommand", "Port", "HostName"].map(|name| value(&direct, name)),
            ["none", "2222", "photos.home.svc"]
        );
    }

    #[test]
    fn only_settings_that_do_harm_are_named() {
        let options = block(&[("StrictHostKeyChecking", "yes"), ("ServerAliveInterval", "15")], "");
        let alone = Settings::parse("stricthostkeychecking true\nserveraliveinterval 15\nforwardagent no");
        let named = |appended| overruled(&options, &alone, &Settings::parse(appended));
        let usual = "stricthostkeychecking true\nserveraliveinterval 60\nforwardagent yes\n\
            hostkeyalgorithms ssh-rsa,ssh-ed25519\npreferredauthentications password,publickey";
        assert!(named(usual).is_empty());
        let harmful = "stricthostkeychecking false\nproxyjump bastion\nhostkeyalgorithms ssh-rsa";
        assert_eq!(named(harmful), ["StrictHostKeyChecking", "ProxyJump", "HostKeyAlgorithms"]);
    }
}
