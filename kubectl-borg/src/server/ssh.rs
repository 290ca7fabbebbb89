//! Builds ssh's options. Values must survive three parsers: borg's word splitting, ssh's options and a shell.

use std::{env, path::Path};

use anyhow::{Context, Result, bail};
use borg_contract::{names::RepositoryId, values::keys::Key};

use crate::{
    cluster::Cluster,
    local::{
        cache,
        identity::Identity,
        ssh_config::{SshConfig, in_quotes},
    },
};

/// An option's name, and its value as `ssh_config` wants it.
pub type SshOption = (&'static str, String);

const EVERYWHERE: [(&str, &str); 7] = [
    // CPUs accelerate this cipher, unlike ssh's default one. A leading `^` would need OpenSSH 8.1.
    ("Ciphers", "aes128-gcm@openssh.com,aes128-ctr"),
    ("StrictHostKeyChecking", "yes"),
    ("GlobalKnownHostsFile", "/dev/null"),
    ("UpdateHostKeys", "no"),
    ("CheckHostIP", "no"),
    // The port-forward sends no pings of its own, and proxies cut idle connections.
    ("ServerAliveInterval", "15"),
    ("ServerAliveCountMax", "8"),
];

/// ssh adds up every IdentityFile and offers the agent's first, so no option can overrule the user's configuration.
const NO_CONFIGURATION: [&str; 2] = ["-F", "/dev/null"];

/// The user's settings that say how a key is unlocked, each with the value that ssh has without it.
const KEPT: [(&str, &str); 4] =
    [("AddKeysToAgent", "false"), ("BatchMode", "no"), ("PKCS11Provider", "none"), ("SecurityKeyProvider", "internal")];

/// Options that tunnel through this program, accept only `host_key`, and offer only `identity`.
pub fn tunnelled_options(
    cluster: &Cluster,
    id: &RepositoryId,
    host_key: &Key,
    identity: &Identity,
    config: &SshConfig,
    likely_pod: Option<&str>,
) -> Result<Vec<SshOption>> {
    let program = env::current_exe().context("cannot find the plugin's own path")?;
    let known_hosts = cache::store(&format!("{} {}\n", id.host(), host_key.bare()))?;
    let mut options = owned(&EVERYWHERE);
    options.extend([("HostKeyAlias", id.host()), ("UserKnownHostsFile", quoted(&known_hosts)?)]);
    let (name, mut tunnel) = tunnel_option(cluster, id, &program)?;
    let is_plain = |pod: &&str| pod.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    tunnel.extend(likely_pod.filter(is_plain).map(|pod| format!(" --pod={pod}")));
    options.push((name, tunnel));
    options.extend(identity_options(identity)?);
    keep_from(config, &mut options)?;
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

/// The `ProxyCommand` that runs the plugin at `program`. It depends on nothing in the environment that starts ssh.
pub fn tunnel_option(cluster: &Cluster, id: &RepositoryId, program: &Path) -> Result<SshOption> {
    let mut words = start(&cluster.environment.variables, text(program)?);
    words.extend(["tunnel".to_owned(), id.name.clone()]);
    words.extend(cluster.pinned.arguments());
    Ok(("ProxyCommand", one_line(&shlex::try_join(words.iter().map(String::as_str))?)?.replace('%', "%%")))
}

fn start(variables: &[(&str, String)], program: &str) -> Vec<String> {
    let mut words = Vec::new();
    if !variables.is_empty() {
        words.push("/usr/bin/env".to_owned());
        words.extend(variables.iter().map(|(name, value)| format!("{name}={value}")));
        // env would take such a path for one more variable.
        if program.contains('=') {
            words.extend(["/bin/sh", "-c", r#"exec "$0" "$@""#].map(str::to_owned));
        }
    }
    words.push(program.to_owned());
    words
}

pub fn identity_options(identity: &Identity) -> Result<Vec<SshOption>> {
    let mut options = vec![("IdentitiesOnly", "yes".to_owned())];
    match identity {
        Identity::File(path) => options.push(("IdentityFile", quoted(path)?)),
        Identity::Agent { key, socket } => {
            options.push(("IdentityFile", quoted(&cache::store(&format!("{}\n", key.bare()))?)?));
            options.push(("IdentityAgent", quoted(socket)?));
        }
    }
    Ok(options)
}

/// Adds the few settings of the user's that a command line needs, since it reads no configuration.
pub fn keep_from(config: &SshConfig, options: &mut Vec<SshOption>) -> Result<()> {
    if options.iter().all(|(name, _)| *name != "IdentityAgent") {
        let refused = config.settings.get("IdentityAgent").filter(|value| *value == "none").map(str::to_owned);
        let agent = config.agent.as_deref().map(quoted).transpose()?.or(refused);
        options.extend(agent.map(|agent| ("IdentityAgent", agent)));
    }
    for (name, usual) in KEPT {
        let value = config.settings.get(name).filter(|value| *value != usual);
        let is_path = name.ends_with("Provider");
        options.extend(value.map(|value| (name, if is_path { in_quotes(value) } else { value.to_owned() })));
    }
    if config.uses_keychain {
        // Only Apple's ssh knows this option.
        options.extend(owned(&[("IgnoreUnknown", "UseKeychain"), ("UseKeychain", "yes")]));
    }
    Ok(())
}

pub fn arguments(options: &[SshOption]) -> Vec<String> {
    let options = options.iter().flat_map(|(name, value)| ["-o".to_owned(), format!("{name}={value}")]);
    NO_CONFIGURATION.map(str::to_owned).into_iter().chain(options).collect()
}

/// The value for `BORG_RSH`.
pub fn command_line(options: &[SshOption]) -> Result<String> {
    // Only the value is quoted, not all of `name=value`, which is easier for people to read.
    let word = |(name, value): &SshOption| Ok(format!(" -o {name}={}", shlex::try_quote(value)?));
    Ok(format!("ssh {}{}", NO_CONFIGURATION.join(" "), options.iter().map(word).collect::<Result<String>>()?))
}

pub fn owned(options: &[(&'static str, &str)]) -> Vec<SshOption> {
    options.iter().map(|(name, value)| (*name, (*value).to_owned())).collect()
}

fn quoted(path: &Path) -> Result<String> {
    Ok(in_quotes(one_line(text(path)?)?).replace('%', "%%"))
}

/// In an ssh configuration, a line break would start another option.
fn one_line(value: &str) -> Result<&str> {
    if value.contains(['\n', '\r']) {
        bail!("ssh cannot be given {value:?}, because it has a line break. Rename the file or context that has it.");
    }
    Ok(value)
}

fn text(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not valid UTF-8. Rename it.", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::local::ssh_config::Settings;

    #[test]
    fn the_ciphers_are_a_plain_list_that_old_versions_of_ssh_can_read() {
        let (_, ciphers) = EVERYWHERE.into_iter().find(|(name, _)| *name == "Ciphers").unwrap();
        assert!(ciphers.starts_with("aes128-gcm@openssh.com"), "{ciphers}");
    }

    #[test]
    fn only_the_settings_that_unlock_a_key_are_kept() {
        let listing = "batchmode no\naddkeystoagent confirm 300\nproxyjump bastion\nidentityfile /full\n\
            securitykeyprovider internal\npkcs11provider /a b/card.so\n";
        let (settings, agent) = (Settings::parse(listing), Some("/100%/agent".into()));
        let mut options = Vec::new();
        keep_from(&SshConfig { settings, agent, uses_keychain: true, ..SshConfig::default() }, &mut options).unwrap();
        let expected = [
            ("IdentityAgent", "\"/100%%/agent\""),
            ("AddKeysToAgent", "confirm 300"),
            ("PKCS11Provider", "\"/a b/card.so\""),
            ("IgnoreUnknown", "UseKeychain"),
            ("UseKeychain", "yes"),
        ];
        assert_eq!(options, owned(&expected));
    }

    #[test]
    fn a_path_stays_a_path() {
        assert!(quoted(Path::new("/key\nProxyCommand other")).is_err());
        let home = [("HOME", "/me".to_owned())];
        assert_eq!(start(&home, "/bin/plugin"), ["/usr/bin/env", "HOME=/me", "/bin/plugin"]);
        assert_eq!(start(&home, "/a=b/plugin")[2], "/bin/sh");
    }
}
