//! Paths inside an archive. They are bytes, and have one form as text that is safe to print and can be typed back.

use std::{
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::text::is_hidden;

/// A relative path without `..`, which therefore cannot lead out of the directory that it is joined to. The empty path
/// is the archive's root.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct ArchivePath(PathBuf);

#[derive(Debug, thiserror::Error)]
#[error("the path {0} has `..` in it. Write a path from the root of the archive, as `kubectl borg ls` prints it")]
pub struct LeadsOut(String);

impl ArchivePath {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, LeadsOut> {
        let parts = Path::new(OsStr::from_bytes(bytes)).components();
        if parts.clone().any(|part| part == Component::ParentDir) {
            return Err(LeadsOut(escape(bytes)));
        }
        Ok(Self(parts.filter(|part| matches!(part, Component::Normal(_))).collect()))
    }

    /// Reads a path as [`escape`] prints it, or as the file system has it.
    pub fn from_typed(typed: &OsStr) -> Result<Self, LeadsOut> {
        Self::from_bytes(&unescape(typed.as_bytes()))
    }

    pub fn as_path(&self) -> &Path {
        &self.0
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_os_str().as_bytes()
    }

    pub fn is_root(&self) -> bool {
        self.as_bytes().is_empty()
    }

    /// The directories above this path, from the top down, without the root.
    pub fn parents(&self) -> Vec<Self> {
        let above = self.0.ancestors().skip(1).map(|parent| Self(parent.to_owned())).filter(|parent| !parent.is_root());
        above.collect::<Vec<_>>().into_iter().rev().collect()
    }

    /// Whether this is one of `scope`, or lies below one. An empty scope is the whole archive.
    pub fn is_within(&self, scope: &[Self]) -> bool {
        scope.is_empty() || scope.iter().any(|top| self.0.starts_with(&top.0))
    }
}

impl fmt::Display for ArchivePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() { f.write_str(".") } else { f.write_str(&escape(self.as_bytes())) }
    }
}

impl From<ArchivePath> for String {
    fn from(path: ArchivePath) -> Self {
        path.to_string()
    }
}

impl TryFrom<String> for ArchivePath {
    type Error = LeadsOut;

    fn try_from(text: String) -> Result<Self, LeadsOut> {
        Self::from_typed(text.as_ref())
    }
}

/// Writes a backslash as `\\`, and each byte that is not printable UTF-8 as in `B\xfccher`.
pub fn escape(bytes: &[u8]) -> String {
    let in_hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>();
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\\' => text.push_str("\\\\"),
                _ if is_hidden(character) => text.push_str(&in_hex(character.to_string().as_bytes())),
                _ => text.push(character),
            }
        }
        text.push_str(&in_hex(chunk.invalid()));
    }
    text
}

/// The reverse of [`escape`]. Any other backslash stands for itself.
pub fn unescape(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match text {
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', b'x', high, low, rest @ ..]
                if let Ok(&[byte]) = base16ct::mixed::decode([*high, *low], &mut [0]) =>
            {
                (byte, rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_comes_back_from_its_printed_form() {
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..2000 {
            let pieces: [&[u8]; 9] =
                [b"\\", b"x", b"41", b"\n", b"\xfc", b" ", "ü".as_bytes(), "\u{202e}".as_bytes(), b"\x1b"];
            let name: Vec<u8> = (0..random.usize(..8)).flat_map(|_| random.choice(pieces).unwrap()).copied().collect();
            let printed = escape(&name);
            assert!(!printed.contains(is_hidden), "{printed}");
            assert_eq!(unescape(printed.as_bytes()), name);
        }
        assert_eq!(escape(b"B\xfccher/a  b"), "B\\xfccher/a  b");
    }

    #[test]
    fn a_path_is_relative_however_it_is_written_and_never_leads_out() {
        let read = |text: &str| ArchivePath::from_typed(text.as_ref()).ok().map(String::from);
        for text in ["a/b", "/a/b/", "./a//b/."] {
            assert_eq!(read(text).unwrap(), "a/b");
        }
        assert_eq!([read("/"), read("a/../b"), read("\\x2e\\x2e/a")], [Some(".".to_owned()), None, None]);
    }
}
