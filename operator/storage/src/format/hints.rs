//! `hints.N`, borg's bookkeeping for a transaction, in MessagePack.

use std::{fs, path::Path};

use rmpv::Value;

use super::integrity::Checksum;

/// Far more than borg's files nest, and little enough for any stack.
pub(super) const MAX_DEPTH: usize = 32;
const DELETION_BYTES: u64 = 41;

pub struct Hints(Value);

impl Hints {
    /// `None` if the file is missing or damaged.
    pub fn read(repository: &Path, transaction: u64) -> Option<Self> {
        let path = repository.join(format!("hints.{transaction}"));
        let (bytes, mut checksum) = (fs::read(&path).ok()?, Checksum::of(&path));
        checksum.update(&bytes);
        let value = rmpv::decode::read_value_with_max_depth(&mut bytes.as_slice(), MAX_DEPTH).ok();
        value.filter(|_| checksum.matches()).map(Self)
    }

    /// The usage that borg compares with its quota. It can drift from the actual size of the segments.
    pub fn quota_use(&self) -> Option<u64> {
        field(&self.0, "storage_quota_use")?.as_u64()
    }

    /// The numbers of the segments that hold objects.
    pub fn needed_segments(&self) -> impl Iterator<Item = u64> {
        self.by_segment("segments").filter(|(_, objects)| *objects > 0).map(|(number, _)| number)
    }

    /// The numbers of all segments. After an interrupted compaction, some of those without objects are gone.
    pub fn known_segments(&self) -> impl Iterator<Item = u64> {
        self.by_segment("segments").map(|(number, _)| number)
    }

    /// The most that a compaction writes: what is left of each segment with more than `threshold` percent of garbage,
    /// and the deletions that it has to carry over.
    pub fn bytes_to_rewrite(&self, threshold: u8, size_of: impl Fn(u64) -> Option<u64>) -> u64 {
        let rest = |(number, garbage): (u64, u64)| {
            let size = size_of(number).filter(|size| garbage.saturating_mul(100) > size * u64::from(threshold))?;
            Some(size.saturating_sub(garbage))
        };
        let deletions = field(&self.0, "shadow_index").and_then(Value::as_map).map_or(0, Vec::len) as u64;
        self.by_segment("compact").filter_map(rest).fold(deletions * DELETION_BYTES, u64::saturating_add)
    }

    fn by_segment(&self, name: &str) -> impl Iterator<Item = (u64, u64)> {
        let pairs = field(&self.0, name).and_then(Value::as_map).into_iter().flatten();
        pairs.filter_map(|(number, value)| Some((number.as_u64()?, value.as_u64().unwrap_or_default())))
    }
}

/// Looks `name` up in a MessagePack map. Borg writes names as text or as bytes, by version.
pub fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    map.as_map()?.iter().find(|(key, _)| key.as_slice() == Some(name.as_bytes())).map(|(_, value)| value)
}
