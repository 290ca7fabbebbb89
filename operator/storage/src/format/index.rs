//! `index.N`, borg's hash table from each object to its segment and offset.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Read},
    path::Path,
};

use super::{disk::unless_missing, integrity::Checksum, tee::Tee};

const MAGIC: [u8; 8] = *b"BORG_IDX";
pub(crate) const HEADER_BYTES: u64 = 18;
pub(crate) const EMPTY_BUCKET: u32 = u32::MAX;
pub(crate) const DELETED_BUCKET: u32 = u32::MAX - 1;

/// An object, and where its entry begins in a segment.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Placed {
    pub offset: u64,
    pub id: [u8; 32],
}

/// Calls `visit` with each object and the number of its segment. Returns false if the file is missing or damaged, in
/// which case nothing that `visit` has seen can be trusted.
pub fn for_each_object(index: &Path, mut visit: impl FnMut(u64, Placed)) -> io::Result<bool> {
    let mut checksum = Checksum::of(index);
    let Some(mut file) = unless_missing(File::open(index))? else { return Ok(false) };
    let header = read_array::<{ HEADER_BYTES as usize }>(&mut file)?;
    let Some(header) = header.filter(|header| header.starts_with(&MAGIC)) else { return Ok(false) };
    checksum.update(&header);
    checksum.end_part("HashHeader");
    let mut input = BufReader::with_capacity(256 << 10, Tee(file, |bytes| checksum.update(bytes)));
    while let Some([id @ .., s0, s1, s2, s3, o0, o1, o2, o3]) = read_array::<40>(&mut input)? {
        let (segment, offset) = (u32::from_le_bytes([s0, s1, s2, s3]), u32::from_le_bytes([o0, o1, o2, o3]));
        if ![EMPTY_BUCKET, DELETED_BUCKET].contains(&segment) {
            visit(segment.into(), Placed { offset: offset.into(), id });
        }
    }
    drop(input);
    Ok(checksum.matches())
}

/// For each segment that holds objects, the offset of its last object.
#[derive(Debug, Default)]
pub struct NeededSegments(BTreeMap<u64, u64>);

impl NeededSegments {
    /// `None` if the file is missing or damaged. Borg then rebuilds the index from the segments.
    pub fn read(index: &Path) -> io::Result<Option<Self>> {
        let mut needs = Self::default();
        let is_intact = for_each_object(index, |number, object| {
            let last = needs.0.entry(number).or_default();
            *last = object.offset.max(*last);
        })?;
        Ok(is_intact.then_some(needs))
    }

    /// The segments that are missing, or that end before their last object begins.
    pub fn unmet(&self, size_of: impl Fn(u64) -> Option<u64>) -> Vec<u64> {
        let is_unmet = |(number, offset): &(&u64, &u64)| size_of(**number).is_none_or(|size| size <= **offset);
        self.0.iter().filter(is_unmet).map(|(number, _)| *number).collect()
    }
}

/// `None` at the end of the input.
pub(crate) fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<Option<[u8; N]>> {
    let mut bytes = [0; N];
    match input.read_exact(&mut bytes) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        result => result.map(|()| Some(bytes)),
    }
}
