//! The file `nonce`, through which clients reserve encryption counters. Two messages that are encrypted with the same
//! counter reveal each other, so a repository that continues from an earlier state must not count on from there.

use std::{fs, io, path::Path};

use super::disk::{self, unless_missing};

const FILE: &str = "nonce";
/// Room for the 256 TiB that the original may have encrypted since the state was saved.
const GAP: u64 = 1 << 44;
/// No honest client gets this far. Any client can store such a value, after which backups fail.
const EXHAUSTED: u64 = u64::MAX - (1 << 56);
/// Where to count on from if the real value is unknown.
const FALLBACK: u64 = 1 << 62;

/// `None` if nothing has been encrypted for the repository.
pub fn read(repository: &Path) -> io::Result<Option<String>> {
    Ok(unless_missing(fs::read(repository.join(FILE)))?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Moves the repository's counter to a fresh range.
pub fn renew(repository: &Path) -> io::Result<()> {
    read(repository)?.map_or(Ok(()), |used| write_above(repository, Some(&used)))
}

/// Starts the repository's counter at a random place above `used`.
pub fn write_above(repository: &Path, used: Option<&str>) -> io::Result<()> {
    let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
    disk::replace(&repository.join(FILE), format!("{:016x}", above(used, random)).as_bytes())
}

/// Each move takes at most a sixteenth of what is left, so copies of copies never run out.
fn above(used: Option<&str>, random: u64) -> u64 {
    let used = used.and_then(|text| u64::from_str_radix(text.trim(), 16).ok()).filter(|used| *used < EXHAUSTED);
    let start = used.unwrap_or(FALLBACK) + GAP;
    start + random % ((u64::MAX - start) / 16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hundred_generations_each_start_above_the_last() {
        let (mut random, mut used) = (fastrand::Rng::with_seed(1), 0x200_0000);
        for _ in 0..100 {
            let next = above(Some(&format!("{used:016x}")), random.u64(..));
            assert!(next >= used + GAP && next < EXHAUSTED);
            used = next;
        }
    }

    #[test]
    fn an_exhausted_or_unreadable_counter_becomes_usable() {
        for used in [Some("ffffffffffffffff"), Some("nonsense"), Some(""), None] {
            assert!((FALLBACK..1 << 63).contains(&above(used, u64::MAX)), "{used:?}");
        }
    }
}
