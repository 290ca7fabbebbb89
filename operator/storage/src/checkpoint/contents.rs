//! The list of what a checkpoint consists of, and where its bytes are.

use std::{
    collections::BTreeMap,
    io::{self, BufReader, BufWriter, Read},
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde::{Deserialize, Serialize};

use super::{FORMAT_VERSION, SegmentFile};
use crate::format::{
    config::Config,
    disk::{checksum, is_checksum},
};

/// Enough for a million segments.
const MAX_UNPACKED_BYTES: u64 = 512 << 20;
/// A reader holds a whole pack in memory.
const MAX_PACK_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    pub version: u32,
    pub config: String,
    pub nonce: Option<String>,
    /// The text of the server's `history.json`.
    pub history: String,
    /// The server's copy of the config for each repokey that the repository has had, by file name.
    pub configs: BTreeMap<String, String>,
    pub packs: BTreeMap<u64, Object>,
    pub segments: Vec<Segment>,
}

/// One version of an object in the bucket.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Object {
    pub name: String,
    pub version_id: String,
    pub bytes: u64,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Segment {
    pub file: SegmentFile,
    pub sha256: String,
    /// The segment is these, one after the other.
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Part {
    pub pack: u64,
    pub offset: u64,
    pub bytes: u64,
}

impl Contents {
    pub fn to_stored(&self) -> io::Result<Vec<u8>> {
        let mut output = BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
        serde_json::to_writer(&mut output, self)?;
        output.into_inner()?.finish()
    }

    pub fn from_stored(stored: &[u8]) -> Result<Self> {
        let contents: Self = serde_json::from_reader(BufReader::new(GzDecoder::new(stored).take(MAX_UNPACKED_BYTES)))?;
        contents.validate().map(|()| contents)
    }

    /// Anyone with the bucket's credentials can have written this, so nothing in it is taken on trust.
    fn validate(&self) -> Result<()> {
        ensure!(self.version == FORMAT_VERSION, "it has the format version {}", self.version);
        ensure!(self.configs.keys().all(|name| is_checksum(name)), "a config has an invalid name");
        ensure!(self.packs.values().all(|pack| pack.bytes <= MAX_PACK_BYTES), "a pack is too large");
        ensure!(self.segments.is_sorted_by(|a, b| a.file.number < b.file.number), "its segments are out of order");
        for Segment { file, parts, .. } in &self.segments {
            for part in parts {
                let pack = self.packs.get(&part.pack).context("a pack is not listed")?;
                ensure!(part.offset.saturating_add(part.bytes) <= pack.bytes, "a part ends after its pack");
            }
            let bytes: u64 = parts.iter().map(|part| part.bytes).sum();
            ensure!(bytes == file.bytes && bytes > 0, "the parts of segment {} do not add up", file.number);
        }
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.file.bytes).sum()
    }

    /// A hash of the segments and the repokey. It is the same for a restored repository until a client writes to it.
    pub fn digest(&self) -> String {
        let key = Config { text: self.config.clone() }.get("key");
        let lines = self.segments.iter().map(|segment| format!("{} {}\n", segment.file.number, segment.sha256));
        checksum(lines.chain([key]).collect::<String>().as_bytes())
    }
}
