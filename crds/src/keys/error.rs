//! What can be wrong with a key. No message repeats the input, which may be a secret.

use super::{MAX_FILE_BYTES, MAX_RSA_BITS, MIN_RSA_BITS};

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

/// Why a text is not a usable public key.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("this is a private key. Keep it secret and give its public half, usually the file that ends in .pub.")]
    Private,
    #[error("the key is cut short or damaged. Copy the whole of it again, on one line.")]
    Damaged,
    #[error("this is a DSA key, which OpenSSH no longer accepts. Make a new one with `ssh-keygen -t ed25519`.")]
    Dsa,
    #[error("this is a certificate, not a plain key. Give the public key that it was issued for.")]
    Certificate,
    #[error(
        "this RSA key has {0} bits, not {MIN_RSA_BITS} to {MAX_RSA_BITS}. Make a new one with `ssh-keygen -t ed25519`."
    )]
    RsaSize(u32),
    #[error("the key's type is unknown. Use an ed25519, ECDSA, RSA or security key.")]
    UnknownType,
    #[error(
        "the key has options ({}) that would not be kept. Remove them if the key may have full access.", .0.join(", ")
    )]
    Options(Vec<&'static str>),
    #[error("something stands before the key's type, such as an option or a host name. Give the key alone.")]
    Prefixed,
    #[error("two keys share one line. Put each on a line of its own.")]
    Joined,
    #[error("this entry holds several keys. Give each an entry of its own.")]
    Several,
    #[error("this is a PEM public key. Convert it with `ssh-keygen -i -m PKCS8 -f FILE`.")]
    Pem,
    #[error("this is not an SSH public key. One starts with its type, as in `ssh-ed25519 AAAA…`.")]
    NotAKey,
    #[error("there is no key in it. Give a public key, such as ~/.ssh/id_ed25519.pub.")]
    Empty,
    #[error("it is larger than {} KiB, the limit for a key file. Give a file of public keys.", MAX_FILE_BYTES / 1024)]
    TooLarge,
}

/// A [`KeyError`], and the line that has it where there is more than one.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct KeyFileError {
    pub line: Option<usize>,
    pub cause: KeyError,
}

impl From<KeyError> for KeyFileError {
    fn from(cause: KeyError) -> Self {
        Self { line: None, cause }
    }
}

/// Names the options at the start of `line`. Their values are left out, since commands can hold secrets.
pub(super) fn before_key(line: &str) -> KeyError {
    let unquoted: String = line.replace("\\\"", "").split('"').step_by(2).collect();
    let field = unquoted.split_whitespace().next().unwrap_or_default();
    let names: Vec<&str> = field
        .split([',', '='])
        .filter_map(|name| OPTIONS.into_iter().find(|option| option.eq_ignore_ascii_case(name)))
        .collect();
    if names.is_empty() { KeyError::Prefixed } else { KeyError::Options(names) }
}
