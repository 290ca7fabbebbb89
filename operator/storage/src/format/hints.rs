//! `hints.N`, borg's bookkeeping for a transaction, in MessagePack.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

use rmpv::Value;

use super::{integrity::Checksum, tee::Tee};

/// Far more than borg's files nest, and little enough for any stack.
pub(super) const MAX_DEPTH: usize = 32;
const DELETION_BYTES: u64 = 41;

#[derive(Default)]
pub struct Hints {
    quota_use: Option<u64>,
    /// These two are by segment.
    objects: Vec<(u64, u64)>,
    garbage_bytes: Vec<(u64, u64)>,
    deletions: u64,
}

impl Hints {
    /// `None` if the file is missing or damaged.
    pub fn read(repository: &Path, transaction: u64) -> Option<Self> {
        let path = repository.join(format!("hints.{transaction}"));
        let mut checksum = Checksum::of(&path);
        let mut input = BufReader::new(Tee(File::open(&path).ok()?, |bytes| checksum.update(bytes)));
        let hints = Self::parse(&mut input)?;
        io::copy(&mut input, &mut io::sink()).ok()?;
        drop(input);
        checksum.matches().then_some(hints)
    }

    /// The file has an entry for each object that was deleted since the last compaction, so it is not read whole.
    fn parse(input: &mut impl Read) -> Option<Self> {
        let mut hints = Self::default();
        let numbers = |(number, value): (Value, Value)| Some((number.as_u64()?, value.as_u64().unwrap_or_default()));
        for _ in 0..rmp::decode::read_map_len(input).ok()? {
            match read_value(input)?.as_slice().unwrap_or_default() {
                b"storage_quota_use" => hints.quota_use = read_value(input)?.as_u64(),
                b"segments" => for_each_pair(input, |pair| hints.objects.extend(numbers(pair)))?,
                b"compact" => for_each_pair(input, |pair| hints.garbage_bytes.extend(numbers(pair)))?,
                b"shadow_index" => for_each_pair(input, |_| hints.deletions += 1)?,
                _ => drop(read_value(input)?),
            }
        }
        Some(hints)
    }

    /// The usage that borg compares with its quota. It can drift from the actual size of the segments.
    pub fn quota_use(&self) -> Option<u64> {
        self.quota_use
    }

    pub fn garbage_bytes(&self) -> u64 {
        self.garbage_bytes.iter().map(|(_, bytes)| *bytes).fold(0, u64::saturating_add)
    }

    /// The numbers of the segments that hold objects.
    pub fn needed_segments(&self) -> impl Iterator<Item = u64> {
        self.objects.iter().filter(|(_, objects)| *objects > 0).map(|(number, _)| *number)
    }

    /// The numbers of all segments. After an interrupted compaction, some of those without objects are gone.
    pub fn known_segments(&self) -> impl Iterator<Item = u64> {
        self.objects.iter().map(|(number, _)| *number)
    }

    /// The most that a compaction writes: what is left of each segment with more than `threshold` percent of garbage,
    /// and the deletions that it has to carry over.
    pub fn bytes_to_rewrite(&self, threshold: u8, size_of: impl Fn(u64) -> Option<u64>) -> u64 {
        let rest = |&(number, garbage): &(u64, u64)| {
            let size = size_of(number).filter(|size| garbage.saturating_mul(100) > size * u64::from(threshold))?;
            Some(size.saturating_sub(garbage))
        };
        self.garbage_bytes.iter().filter_map(rest).fold(self.deletions * DELETION_BYTES, u64::saturating_add)
    }
}

fn read_value(input: &mut impl Read) -> Option<Value> {
    rmpv::decode::read_value_with_max_depth(input, MAX_DEPTH).ok()
}

fn for_each_pair(input: &mut impl Read, mut visit: impl FnMut((Value, Value))) -> Option<()> {
    (0..rmp::decode::read_map_len(input).ok()?)
        .try_for_each(|_| read_value(input).zip(read_value(input)).map(&mut visit))
}

/// Looks `name` up in a MessagePack map. Borg writes names as text or as bytes, by version.
pub fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    map.as_map()?.iter().find(|(key, _)| key.as_slice() == Some(name.as_bytes())).map(|(_, value)| value)
}
