//! Reads a segment entry by entry, as `borg check` does. That needs no key.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use super::{index::read_array, segments::MAGIC};

/// A checksum, a length and a tag.
const HEADER_BYTES: u32 = 9;
const PUT: u8 = 0;
/// An object's first byte names its kind of key. The other kinds are those of the modes `none` and `authenticated`.
const ENCRYPTING_KEY_TYPES: [u8; 5] = [0, 1, 3, 4, 5];

/// Whether the segment ends with a complete entry, and every entry matches its CRC.
pub fn are_intact(segment: &Path) -> io::Result<bool> {
    is_intact(BufReader::with_capacity(256 << 10, File::open(segment)?))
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

pub(crate) fn is_intact(mut input: impl BufRead) -> io::Result<bool> {
    if read_array(&mut input)? != Some(MAGIC) {
        return Ok(false);
    }
    while !input.fill_buf()?.is_empty() {
        let Some([c0, c1, c2, c3, covered @ ..]) = read_array::<{ HEADER_BYTES as usize }>(&mut input)? else {
            return Ok(false);
        };
        let [length @ .., _tag] = covered;
        let Some(mut left) = u32::from_le_bytes(length).checked_sub(HEADER_BYTES) else { return Ok(false) };
        let mut crc = crc32fast::Hasher::new();
        crc.update(&covered);
        while left > 0 {
            let buffer = input.fill_buf()?;
            let part = buffer.get(..left as usize).unwrap_or(buffer);
            let count = part.len();
            if count == 0 {
                return Ok(false);
            }
            crc.update(part);
            input.consume(count);
            left -= count as u32;
        }
        if crc.finalize() != u32::from_le_bytes([c0, c1, c2, c3]) {
            return Ok(false);
        }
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
