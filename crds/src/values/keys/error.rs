//! What can be wrong with a key. No message repeats the input, which may be a secret.

use super::{MAX_FILE_BYTES, MAX_RSA_BITS, MIN_RSA_BITS};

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
        "the key has options ({}), which do not belong here. Give the line to `kubectl borg add-key`.", .0.join(", ")
    )]
    Options(Vec<&'static str>),
    #[error("the key has options ({}) that cannot be kept. Remove them if the key may do without.", .0.join(", "))]
    Unkept(Vec<&'static str>),
    #[error("its expiry cannot be read. Write one such as 2027-06-01T00:00:00Z, or 20270601 in expiry-time.")]
    Expiry,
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
