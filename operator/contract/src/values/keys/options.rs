//! Parses the lines of a borg server's `authorized_keys`. Errors never repeat option values, which can hold secrets.

use jiff::{Timestamp, civil::DateTime, tz::Offset};

use super::{Access, Grant, Key, KeyError};

/// The options of `authorized_keys`, as sshd(8) lists them.
const OPTIONS: [&str; 22] = [
    "agent-forwarding",
    "cert-authority",
    "command",
    "environment",
    "expiry-time",
    "from",
    "no-agent-forwarding",
    "no-port-forwarding",
    "no-pty",
    "no-touch-required",
    "no-user-rc",
    "no-X11-forwarding",
    "permitlisten",
    "permitopen",
    "port-forwarding",
    "principals",
    "pty",
    "restrict",
    "tunnel",
    "user-rc",
    "verify-required",
    "X11-forwarding",
];

/// These options have no effect on our server, where no key gets a terminal, forwarding or an rc file.
const IGNORED: &str = "agent-forwarding no-agent-forwarding no-port-forwarding no-pty no-user-rc no-X11-forwarding \
    permitlisten permitopen port-forwarding pty restrict tunnel user-rc X11-forwarding";
const LOG_FLAGS: [&str; 8] =
    ["--critical", "--debug", "--error", "--info", "--show-rc", "--verbose", "--warning", "-v"];

/// The access that one line of `authorized_keys` grants.
#[derive(Clone, Debug, PartialEq)]
pub struct AuthorizedLine {
    pub grant: Grant,
    /// The line restricted the key to paths on its old server.
    pub was_confined: bool,
}

impl From<Key> for AuthorizedLine {
    fn from(key: Key) -> Self {
        Self { grant: Grant::full(key), was_confined: false }
    }
}

impl AuthorizedLine {
    /// Fails on any restriction that a [`Grant`] cannot express.
    pub fn parse(line: &str) -> Result<Self, KeyError> {
        let Some((options, rest)) = split(line) else { return Key::from_line(line).map(Self::from) };
        let mut parsed = Self::from(Key::from_line(rest)?);
        let mut unkept = Vec::new();
        for (name, value) in options {
            match name {
                "command" => unkept.extend(parsed.read_command(&value)),
                "expiry-time" => {
                    let time = expiry_time(&value).ok_or(KeyError::Expiry)?;
                    parsed.grant.expires = Some(parsed.grant.expires.map_or(time, |earlier| earlier.min(time)));
                }
                _ if IGNORED.split_whitespace().any(|ignored| ignored == name) => {}
                _ => unkept.push(name),
            }
        }
        if unkept.is_empty() { Ok(parsed) } else { Err(KeyError::Unkept(unkept)) }
    }

    /// Applies the flags of a forced `borg serve` command, and returns the part that cannot be carried over, if any.
    fn read_command(&mut self, command: &str) -> Option<&'static str> {
        const UNKNOWN: Option<&str> = Some("a command other than plain `borg serve`");
        let words = shlex::split(&command.replace(';', " ; ").replace("&&", " ; ")).unwrap_or_default();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let words = match words.as_slice() {
            ["cd", _, ";", rest @ ..] | ["borg-server", "session", "--key", _, "--", rest @ ..] | rest => rest,
        };
        let mut words = words.iter().copied().skip_while(|word| *word == "exec" || word.contains('='));
        let is_borg = |program: &str| {
            let version = program.rsplit('/').next().and_then(|name| name.strip_prefix("borg"));
            version.is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || ".-_".contains(c)))
        };
        if !words.next().is_some_and(is_borg) {
            return UNKNOWN;
        }
        let mut serves = false;
        while let Some(word) = words.next() {
            let (flag, value) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            match flag {
                "serve" => serves = true,
                "--append-only" => self.grant.access = Access::AppendOnly,
                "--storage-quota" => return Some("--storage-quota"),
                "--restrict-to-path" | "--restrict-to-repository" | "--umask" | "--lock-wait" => {
                    self.was_confined |= flag.starts_with("--restrict");
                    value.or_else(|| words.next());
                }
                _ if LOG_FLAGS.contains(&flag) => {}
                _ => return UNKNOWN,
            }
        }
        if serves { None } else { UNKNOWN }
    }
}

/// The error for a line that has text before the key, where only a plain key is allowed.
pub(super) fn before_key(line: &str) -> KeyError {
    split(line).map_or(KeyError::Prefixed, |(options, _)| KeyError::Options(options.iter().map(|(n, _)| *n).collect()))
}

pub(super) fn without_options(line: &str) -> &str {
    split(line).map_or(line, |(_, rest)| rest)
}

/// The options with their values, and the rest of the line. `None` unless the line starts with valid sshd options.
fn split(line: &str) -> Option<(Vec<(&'static str, String)>, &str)> {
    let (mut options, mut rest) = (Vec::new(), line);
    loop {
        let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-')?);
        let name = OPTIONS.into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
        let (value, after) = match after.strip_prefix("=\"") {
            Some(quoted) => {
                // The placeholder has the same length, so the position is also valid in the original.
                let (value, after) = quoted.split_at(quoted.replace("\\\"", "__").find('"')?);
                (value.replace("\\\"", "\""), after.strip_prefix('"')?)
            }
            None => (String::new(), after),
        };
        options.push((name, value));
        match after.strip_prefix(',') {
            Some(more) => rest = more,
            None => return after.strip_prefix(char::is_whitespace).map(|key| (options, key)),
        }
    }
}

/// sshd reads a time without `Z` in its own time zone. That zone is unknown here, so UTC is assumed.
fn expiry_time(value: &str) -> Option<Timestamp> {
    let digits = value.strip_suffix(['Z', 'z']).unwrap_or(value);
    let whole = [8, 12, 14].contains(&digits.len()).then(|| format!("{digits:0<14}"))?;
    Offset::UTC.to_timestamp(DateTime::strptime("%Y%m%d%H%M%S", whole).ok()?).ok()
}
