//! SSH public keys. A [`Key`] holds parsed key data, so a user's raw text never reaches `authorized_keys`.

mod error;
mod file;
mod grant;
mod list;
mod options;

use std::fmt;

pub use error::{KeyError, KeyFileError};
pub use file::{MAX_FILE_BYTES, holds_private_key, parse_any_keys, parse_authorized_keys, parse_file};
pub use grant::{Access, Grant};
pub(crate) use list::digest;
pub use list::{KeyList, MAX_KEYS, MAX_LIST_BYTES, RejectedKey};
pub use options::AuthorizedLine;
use ssh_key::{
    HashAlg, PublicKey,
    encoding::base64::{Base64, Encoding},
    public::KeyData,
};

use super::text::{printable, truncate};

const ALGORITHMS: [&str; 7] = [
    "ssh-ed25519",
    "ecdsa-sha2-nistp256",
    "ecdsa-sha2-nistp384",
    "ecdsa-sha2-nistp521",
    "ssh-rsa",
    "sk-ssh-ed25519@openssh.com",
    "sk-ecdsa-sha2-nistp256@openssh.com",
];
const MIN_RSA_BITS: u32 = 2048;
const MAX_RSA_BITS: u32 = 16_384;
const MAX_COMMENT_BYTES: usize = 256;

/// A public key that sshd accepts, with a comment that is safe to print.
#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    algorithm: &'static str,
    base64: String,
    fingerprint: String,
    comment: String,
}

impl Key {
    /// Reads one line in OpenSSH's format.
    fn from_line(line: &str) -> Result<Self, KeyError> {
        let words: Vec<&str> = line.split_whitespace().collect();
        match words.as_slice() {
            [name, data, comment @ ..] if names_algorithm(name) => {
                let key = Self::from_data(supported(name)?, data, &comment.join(" "))?;
                // `cat a.pub b.pub` without a final newline hides the second key in the first one's comment.
                if comment.iter().any(|word| decode(word).is_some()) { Err(KeyError::Joined) } else { Ok(key) }
            }
            [name] if names_algorithm(name) => supported(name).and(Err(KeyError::Damaged)),
            [_, rest @ ..] if rest.iter().any(|word| names_algorithm(word)) => Err(options::before_key(line)),
            _ => Err(KeyError::NotAKey),
        }
    }

    /// Reads key data that comes without the name of its type.
    fn from_unnamed(data: &str, comment: &str) -> Result<Self, KeyError> {
        let key = decode(data).ok_or(KeyError::Damaged)?;
        Self::from_data(supported(key.algorithm().as_str())?, data, comment)
    }

    fn from_data(algorithm: &'static str, data: &str, comment: &str) -> Result<Self, KeyError> {
        let key = decode(data).filter(|key| key.algorithm().as_str() == algorithm).ok_or(KeyError::Damaged)?;
        if let KeyData::Rsa(rsa) = key.key_data()
            && !(MIN_RSA_BITS..=MAX_RSA_BITS).contains(&rsa.key_size())
        {
            return Err(KeyError::RsaSize(rsa.key_size()));
        }
        Ok(Self {
            algorithm,
            base64: Base64::encode_string(&key.to_bytes().map_err(|_| KeyError::Damaged)?),
            fingerprint: key.fingerprint(HashAlg::Sha256).to_string(),
            comment: truncate(&printable(comment), MAX_COMMENT_BYTES),
        })
    }

    pub fn algorithm(&self) -> &str {
        self.algorithm
    }

    /// As `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn comment(&self) -> &str {
        &self.comment
    }

    /// The fingerprint and the comment, for display.
    pub fn describe(&self) -> String {
        format!("{} {}", self.fingerprint, self.comment).trim_end().to_owned()
    }

    /// The type and the data, without the comment.
    pub fn bare(&self) -> String {
        format!("{} {}", self.algorithm, self.base64)
    }

    /// Whether this is the same key, whatever the comments say.
    pub fn is_same(&self, other: &Self) -> bool {
        self.base64 == other.base64
    }
}

/// Writes the key as a line of a `.pub` file.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.bare(), self.comment).trim_end())
    }
}

/// Whether `text` is meant as a key rather than as the name of a file.
pub fn looks_like_key(text: &str) -> bool {
    let words: Vec<&str> = text.split_whitespace().collect();
    text.contains('\n') || words.windows(2).any(|pair| matches!(pair, [name, _] if names_algorithm(name)))
}

fn names_algorithm(word: &str) -> bool {
    ["ssh-", "ecdsa-sha2-", "sk-ssh-", "sk-ecdsa-"].iter().any(|prefix| word.starts_with(prefix))
}

fn supported(name: &str) -> Result<&'static str, KeyError> {
    match ALGORITHMS.iter().find(|known| **known == name) {
        Some(known) => Ok(known),
        None if name.contains("-cert-") => Err(KeyError::Certificate),
        None if name == "ssh-dss" => Err(KeyError::Dsa),
        None => Err(KeyError::UnknownType),
    }
}

fn decode(data: &str) -> Option<PublicKey> {
    PublicKey::from_bytes(&Base64::decode_vec(data).ok()?).ok()
}
