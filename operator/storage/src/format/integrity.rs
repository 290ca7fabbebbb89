//! `integrity.N`, which has borg's checksums of `index.N` and `hints.N`.

use std::{fs::File, io::BufReader, path::Path};

use xxhash_rust::xxh64::Xxh64;

use super::hints::{MAX_DEPTH, field};

/// Borg hashes the file's name, its bytes, and the name and the end of each of its parts.
pub(super) struct Checksum {
    hash: Xxh64,
    position: u64,
    expected: Option<String>,
}

impl Checksum {
    pub fn of(path: &Path) -> Self {
        let mut checksum = Self { hash: Xxh64::new(0), position: 0, expected: expected(path) };
        checksum.add_name(&path.file_name().unwrap_or_default().to_string_lossy());
        checksum
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.hash.update(bytes);
        self.position += bytes.len() as u64;
    }

    pub fn end_part(&mut self, name: &str) {
        self.add_name(name);
        self.hash.update(self.position.to_string().as_bytes());
    }

    /// Like borg, this accepts a file for which there is no checksum.
    pub fn matches(mut self) -> bool {
        self.end_part("final");
        self.expected.is_none_or(|expected| expected == format!("{:016x}", self.hash.digest()))
    }

    fn add_name(&mut self, name: &str) {
        self.hash.update(format!("{:10}{name}", name.len()).as_bytes());
    }
}

fn expected(path: &Path) -> Option<String> {
    let (kind, transaction) = path.file_name()?.to_str()?.split_once('.')?;
    let file = File::open(path.with_file_name(format!("integrity.{transaction}"))).ok()?;
    let all = rmpv::decode::read_value_with_max_depth(&mut BufReader::new(file), MAX_DEPTH).ok()?;
    let own: serde_json::Value = serde_json::from_slice(field(&all, kind)?.as_slice()?).ok()?;
    own.get("algorithm").filter(|algorithm| *algorithm == "XXH64")?;
    Some(own.pointer("/digests/final")?.as_str()?.to_owned())
}
