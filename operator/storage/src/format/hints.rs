//! `hints.N`, borg's bookkeeping for a transaction, in MessagePack.

use std::{fs::File, io::BufReader, path::Path};

use rmpv::Value;

pub struct Hints(Value);

impl Hints {
    pub fn read(repository: &Path, transaction: u64) -> Option<Self> {
        let file = File::open(repository.join(format!("hints.{transaction}"))).ok()?;
        rmpv::decode::read_value(&mut BufReader::new(file)).ok().map(Self)
    }

    /// The usage that borg compares with its quota. It can drift from the actual size of the segments.
    pub fn quota_use(&self) -> Option<u64> {
        field(&self.0, "storage_quota_use")?.as_u64()
    }

    /// The numbers of the segments that hold objects.
    pub fn needed_segments(&self) -> impl Iterator<Item = u64> {
        let counts = field(&self.0, "segments").and_then(Value::as_map).into_iter().flatten();
        counts.filter(|(_, count)| count.as_u64() > Some(0)).filter_map(|(number, _)| number.as_u64())
    }
}

/// Looks `name` up in a MessagePack map. Borg writes names as text or as bytes, by version.
pub fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    map.as_map()?.iter().find(|(key, _)| key.as_slice() == Some(name.as_bytes())).map(|(_, value)| value)
}
