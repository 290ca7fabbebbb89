//! Reads a segment entry by entry, as `borg check` does. That needs no key.

use std::{
    fs::File,
    io,
    io::{BufRead, BufReader},
    path::Path,
};

use borg_contract::upkeep::outcome::Fault;
use sha2::{Digest, Sha256};

use super::{
    index::{Placed, read_array},
    segments::MAGIC,
    tee::Tee,
};

pub const BUFFER_BYTES: usize = 256 << 10;
/// A checksum, a length and a tag.
const HEADER_BYTES: u32 = 9;
const ID_BYTES: u32 = 32;
const MAX_ENTRY_BYTES: u32 = 20 << 20;
const PUT: u8 = 0;
const DELETE: u8 = 1;
/// An object's first byte names its kind of key. The other kinds are those of the modes `none` and `authenticated`.
const ENCRYPTING_KEY_TYPES: [u8; 5] = [0, 1, 3, 4, 5];

/// Whether the segment ends with a complete entry, and every entry matches its CRC.
pub fn are_intact(segment: &Path) -> io::Result<bool> {
    is_intact(BufReader::with_capacity(BUFFER_BYTES, File::open(segment)?))
}

/// The SHA-256 by which a checkpoint knows the segment. `None` unless its entries are intact.
pub fn hash_if_intact(segment: &Path) -> io::Result<Option<String>> {
    let (mut hash, file) = (Sha256::new(), File::open(segment)?);
    let input = buffered(&file, |bytes| hash.update(bytes))?;
    Ok(is_intact(input)?.then(|| base16ct::lower::encode_string(&hash.finalize())))
}

/// Shows `observe` the bytes of each read. Most segments are tiny, so the buffer is no larger than the file.
pub fn buffered<F: FnMut(&[u8])>(segment: &File, observe: F) -> io::Result<BufReader<Tee<&File, F>>> {
    let capacity = segment.metadata()?.len().clamp(1, BUFFER_BYTES as u64) as usize;
    Ok(BufReader::with_capacity(capacity, Tee(segment, observe)))
}

/// Whether the objects in the segment are encrypted, going by the first. `None` if it holds no object.
pub fn are_encrypted(segment: &Path) -> io::Result<Option<bool>> {
    let mut input = BufReader::new(File::open(segment)?);
    input.seek_relative(MAGIC.len() as i64)?;
    // The entry of an object and the entry of a deletion both begin with a header and the object's id.
    while let Some([_, _, _, _, _, _, _, _, tag, ..]) = read_array::<{ HEADER_BYTES as usize + 32 }>(&mut input)? {
        if tag == PUT {
            return Ok(read_array(&mut input)?.map(|[key_type]| ENCRYPTING_KEY_TYPES.contains(&key_type)));
        }
    }
    Ok(None)
}

/// For each object and each deletion in the segment, whether it is a deletion. This reads no object, and ends at a fault.
pub fn deletions(segment: &Path) -> io::Result<impl Iterator<Item = bool> + use<>> {
    let mut input = BufReader::new(File::open(segment)?);
    input.seek_relative(MAGIC.len() as i64)?;
    Ok(std::iter::from_fn(move || {
        let [_, _, _, _, length @ .., tag] = read_array::<{ HEADER_BYTES as usize }>(&mut input).ok()??;
        input.seek_relative(u32::from_le_bytes(length).checked_sub(HEADER_BYTES)?.into()).ok()?;
        [PUT, DELETE].contains(&tag).then_some(tag == DELETE)
    }))
}

pub(crate) fn is_intact(input: impl BufRead) -> io::Result<bool> {
    Ok(examine(input, |_| ())?.is_none())
}

/// Returns the first fault. Until then, it calls `visit` with each object that the segment stores.
pub fn examine(mut input: impl BufRead, mut visit: impl FnMut(Placed)) -> io::Result<Option<Fault>> {
    match read_array(&mut input)? {
        Some(MAGIC) => {}
        Some(_) => return Ok(Some(Fault::Corrupted)),
        None => return Ok(Some(Fault::Truncated)),
    }
    let mut offset = MAGIC.len() as u64;
    while !input.fill_buf()?.is_empty() {
        let Some([c0, c1, c2, c3, covered @ ..]) = read_array::<{ HEADER_BYTES as usize }>(&mut input)? else {
            return Ok(Some(Fault::Truncated));
        };
        let [length @ .., tag] = covered;
        let (length, id_bytes) = (u32::from_le_bytes(length), if tag == PUT { ID_BYTES } else { 0 });
        if length > MAX_ENTRY_BYTES {
            return Ok(Some(Fault::Corrupted));
        }
        let Some(rest) = length.checked_sub(HEADER_BYTES + id_bytes) else {
            return Ok(Some(Fault::Corrupted));
        };
        let (mut crc, mut id) = (crc32fast::Hasher::new(), None);
        crc.update(&covered);
        if tag == PUT {
            let Some(read) = read_array::<{ ID_BYTES as usize }>(&mut input)? else {
                return Ok(Some(Fault::Truncated));
            };
            crc.update(&read);
            id = Some(read);
        }
        if !add_to(&mut crc, &mut input, rest as usize)? {
            return Ok(Some(Fault::Truncated));
        }
        if crc.finalize() != u32::from_le_bytes([c0, c1, c2, c3]) {
            return Ok(Some(Fault::Corrupted));
        }
        id.into_iter().for_each(|id| visit(Placed { offset, id }));
        offset += u64::from(length);
    }
    Ok(None)
}

/// Returns false if the input has fewer bytes than `left`.
fn add_to(crc: &mut crc32fast::Hasher, input: &mut impl BufRead, mut left: usize) -> io::Result<bool> {
    while left > 0 {
        let buffer = input.fill_buf()?;
        let part = buffer.get(..left).unwrap_or(buffer);
        let count = part.len();
        if count == 0 {
            return Ok(false);
        }
        crc.update(part);
        input.consume(count);
        left -= count;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::segments::COMMIT;

    #[test]
    fn any_flipped_bit_and_any_cut_within_an_entry_is_found() {
        let covered = [&50_u32.to_le_bytes()[..], &[0], &[7; 41]].concat();
        let segment = [&MAGIC[..], &crc32fast::hash(&covered).to_le_bytes(), &covered, &COMMIT].concat();
        let whole: Vec<usize> = (0..=segment.len()).filter(|end| is_intact(&segment[..*end]).unwrap()).collect();
        assert_eq!(whole, [8, 58, 67]);
        for bit in 0..segment.len() * 8 {
            let mut damaged = segment.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(!is_intact(damaged.as_slice()).unwrap(), "{bit}");
        }
    }
}
