//! What the user's ssh configuration says about a host. `ssh -G` answers, so `Match` and `Include` count as in ssh.

use std::{
    env, fs,
    path::{self, Path, PathBuf},
    process::{Command, Stdio},
};

use borg_contract::names::USER;

use super::files::expand_home;

/// The settings that ssh would use. Their names are in lower case.
#[derive(Default)]
pub struct Settings(Vec<(String, String)>);

impl Settings {
    /// Returns `None` if ssh is missing or refuses the configuration.
    pub fn ask(host: &str, arguments: &[&str]) -> Option<Self> {
        // ssh refuses RemoteCommand with a command, and ForkAfterAuthentication without one.
        [None, Some("borg")].into_iter().find_map(|command| {
            let mut ssh = Command::new("ssh");
            // Canonicalising the name would wait for DNS.
            ssh.args(["-G", "-o", "CanonicalizeHostname=no", "-l", USER]).args(arguments).arg(host).args(command);
            let output = ssh.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
            Some(Self::parse(&String::from_utf8_lossy(&output.stdout)))
        })
    }

    pub fn parse(listing: &str) -> Self {
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Self(pairs.map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned())).collect())
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }
}

#[derive(Default)]
pub struct SshConfig {
    pub settings: Settings,
    /// The files that `IdentityFile` names, or else ssh's default ones. They may not exist.
    pub identity_files: Vec<PathBuf>,
    /// The socket that `IdentityAgent` names.
    pub agent: Option<PathBuf>,
    /// Whether macOS's ssh is told to look up passphrases in the keychain.
    pub uses_keychain: bool,
}

impl SshConfig {
    /// A configuration that ssh refuses counts as an empty one, since our connections do not read it.
    pub fn for_host(host: &str) -> Self {
        // ssh takes the home directory from the password file, and shows it by expanding ControlPath.
        let Some(settings) = Settings::ask(host, &["-o", "ControlPath=~/"]) else { return Self::default() };
        let home = settings.get("ControlPath").map_or_else(|| expand_home("~"), PathBuf::from);
        let expand = |path| expand(path, &home, |path| expand_by_ssh(host, path));
        let agent = settings.get("IdentityAgent").and_then(|value| match value.strip_prefix('$') {
            _ if ["none", "SSH_AUTH_SOCK"].contains(&value) => None,
            Some(variable) if !variable.starts_with('{') => env::var_os(variable).map(PathBuf::from),
            // Newer versions of ssh have expanded it already.
            _ if Path::new(value).exists() => path::absolute(value).ok(),
            _ => expand(value),
        });
        let identity_files = settings.all("IdentityFile").filter_map(expand).collect();
        let uses_keychain = settings.get("UseKeychain").map_or_else(
            || fs::read_to_string(home.join(".ssh/config")).is_ok_and(|text| asks_for_keychain(&text)),
            is_yes,
        );
        Self { settings, identity_files, agent, uses_keychain }
    }
}

fn expand(path: &str, home: &Path, by_ssh: impl Fn(&str) -> Option<PathBuf>) -> Option<PathBuf> {
    let expanded = match path.strip_prefix("~/") {
        _ if path == "none" => return None,
        _ if path.contains('%') || path.contains("${") => by_ssh(path)?,
        Some(rest) => home.join(rest),
        None if path.starts_with('~') => by_ssh(path)?,
        None => path.into(),
    };
    path::absolute(expanded).ok()
}

/// `ssh -G` leaves the tokens in IdentityFile as they are, but expands the same ones in ControlPath.
fn expand_by_ssh(host: &str, path: &str) -> Option<PathBuf> {
    Settings::ask(host, &["-o", &format!("ControlPath={}", in_quotes(path))])?.get("ControlPath").map(PathBuf::from)
}

/// One argument of an ssh option.
pub fn in_quotes(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// For an ssh whose `-G` does not list UseKeychain.
fn asks_for_keychain(config: &str) -> bool {
    config.lines().any(|line| {
        let mut words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
        words.next().is_some_and(|name| name.eq_ignore_ascii_case("UseKeychain")) && words.next().is_some_and(is_yes)
    })
}

fn is_yes(value: &str) -> bool {
    ["yes", "true"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_with_tokens_needs_another_ssh() {
        let expand = |path| expand(path, Path::new("/home/me"), |_| Some("/asked".into()));
        assert_eq!(expand("~/keys/a b"), Some("/home/me/keys/a b".into()));
        assert_eq!(expand("/keys/a"), Some("/keys/a".into()));
        assert_eq!(expand("none"), None);
        for path in ["~/keys/%h", "${KEYS}/a", "~other/a"] {
            assert_eq!(expand(path), Some("/asked".into()), "{path}");
        }
    }

    #[test]
    fn the_keychain_is_used_only_on_request() {
        assert!(asks_for_keychain("Host *\n\tusekeychain = Yes\n"));
        assert!(!asks_for_keychain("IgnoreUnknown UseKeychain\n# UseKeychain yes\nUseKeychain no\n"));
    }
}
