//! What can be wrong with a key. No message repeats the input, which may be a secret.

use super::{MAX_FILE_BYTES, MAX_RSA_BITS, MIN_RSA_BITS};

/// Why a string is not a usable public key.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("this is a private key. Keep it secret and use the public key, usually the file that ends in .pub.")]
    Private,
    #[error("the key is incomplete or damaged. Copy the whole key again, on one line.")]
    Damaged,
    #[error("this is a DSA key, which OpenSSH no longer accepts. Make a new one with `ssh-keygen -t ed25519`.")]
    Dsa,
    #[error("this is a certificate, not a plain key. Use the public key that it was issued for.")]
    Certificate,
    #[error(
        "this RSA key has {0} bits, but must have {MIN_RSA_BITS} to {MAX_RSA_BITS}. \
         Make a new one with `ssh-keygen -t ed25519`."
    )]
    RsaSize(u32),
    #[error("the key's type is unknown. Use an ed25519, ECDSA, RSA or security key.")]
    UnknownType,
    #[error(
        "the key has options ({}), which are not allowed here. Add the line with `kubectl borg add-key` instead.",
        .0.join(", ")
    )]
    Options(Vec<&'static str>),
    #[error("the key has options ({}) that are not supported. Remove them if you do not need them.", .0.join(", "))]
    Unkept(Vec<&'static str>),
    #[error("the key's expiry cannot be read. Use a time such as 2027-06-01T00:00:00Z, or 20270601 in expiry-time.")]
    Expiry,
    #[error("there is text before the key's type, such as an option or a host name. Remove that text.")]
    Prefixed,
    #[error("two keys are on the same line. Put each key on its own line.")]
    Joined,
    #[error("this entry holds several keys. Put each key in its own entry.")]
    Several,
    #[error("this is a PEM public key. Convert it with `ssh-keygen -i -m PKCS8 -f FILE`.")]
    Pem,
    #[error("this is not an SSH public key. A public key starts with its type, as in `ssh-ed25519 AAAA…`.")]
    NotAKey,
    #[error(
        "the file contains NUL bytes, so it is not text, or is UTF-16 without a byte-order mark, as PowerShell's >> appends it. \
         Save it as UTF-8."
    )]
    NotText,
    #[error("no key was found. Use a public key, such as ~/.ssh/id_ed25519.pub.")]
    Empty,
    #[error("the key file is larger than the limit of {} KiB. Use a file of public keys.", MAX_FILE_BYTES / 1024)]
    TooLarge,
}

/// A [`KeyError`], with its line number if the file has more than one line.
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
