//! The repository's `config`, which also holds the repokey.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use super::disk::unless_missing;

/// A normal config is under 1 KiB, but a client can make it any size by storing a forged repokey.
const MAX_BYTES: u64 = 16 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub text: String,
}

impl Config {
    /// `None` unless `repository` has a `config` and a `data` directory.
    pub fn read(repository: &Path) -> io::Result<Option<Self>> {
        let path = repository.join("config");
        let Some(file) = unless_missing(File::open(&path))? else { return Ok(None) };
        if !file.metadata()?.is_file() || !repository.join("data").is_dir() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        file.take(MAX_BYTES).read_to_end(&mut bytes)?;
        Ok(Some(Self { text: String::from_utf8_lossy(&bytes).into_owned() }))
    }

    /// The value of `name`, including its indented continuation lines. Empty if the setting is missing.
    pub fn get(&self, name: &str) -> String {
        let is_continuation = |line: &&str| line.starts_with([' ', '\t']);
        // A forged repokey can inject another section, so read only `[repository]`.
        let section = self.text.lines().skip_while(|line| line.trim_end() != "[repository]").skip(1);
        let mut lines = section.take_while(|line| !line.starts_with('['));
        let first = lines.find_map(|line| line.split_once('=').filter(|(key, _)| key.trim_end() == name));
        first.map(|(_, value)| value).into_iter().chain(lines.take_while(is_continuation)).map(str::trim).collect()
    }

    /// The path below the repository at which borg looks for that segment.
    pub fn segment_name(&self, number: u64) -> Option<String> {
        Some(format!("data/{}/{number}", number.checked_div(self.get("segments_per_dir").parse().ok()?)?))
    }

    /// Whether borg itself treats every client as append-only, and so compacts nothing.
    pub fn is_append_only(&self) -> bool {
        ["1", "yes", "true", "on"].contains(&self.get("append_only").to_lowercase().as_str())
    }
}

/// Whether `borg init` has run there.
pub fn exists(repository: &Path) -> bool {
    repository.join("config").is_file() && repository.join("data").is_dir()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repokey_cannot_pose_as_a_setting() {
        let config =
            Config { text: "[DEFAULT]\nid = 00\n[repository]\r\nkey = AAAA\n\tid = forged\nid = 12ab\n".to_owned() };
        assert_eq!([config.get("id"), config.get("key"), config.get("absent")], ["12ab", "AAAAid = forged", ""]);
    }
}
