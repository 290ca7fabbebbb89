//! No file on a volume makes a parser panic, or take more memory than a multiple of the file's size.
#![allow(clippy::indexing_slicing, clippy::unwrap_used)]

use std::{fs, path::Path, process::Command};

use borg_storage::format::{entries, hints::Hints, index::NeededSegments, listing, manifest, segments};
use fastrand::Rng;
use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

/// Besides their buffers, the parsers may take this much for each byte of input.
const BYTES_PER_BYTE: usize = 100;
const BUFFERS: usize = 1 << 20;
/// Lengths and counts that promise far more than there is, as borg's own files and MessagePack spell them.
const HUGE: [&[u8]; 6] = [
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\xdd\xff\xff\xff\xff",
    b"\xdf\xff\xff\xff\xff",
    b"\xc6\xff\xff\xff\xff",
    &[0x91; 5000],
];

fn mutate(mut bytes: Vec<u8>, random: &mut Rng) -> Vec<u8> {
    // Half of the changes hit the header.
    let end = if random.bool() { bytes.len().min(24) } else { bytes.len() };
    let position = random.usize(..end);
    match random.u8(..4) {
        0 => bytes[position] ^= random.u8(1..),
        1 => bytes.truncate(position),
        2 => drop(bytes.splice(position..position, HUGE[random.usize(..HUGE.len())].iter().copied())),
        _ => bytes[position..].iter_mut().for_each(|byte| *byte = random.u8(..)),
    }
    bytes
}

/// Returns whether the index, the hints and all segments pass for intact.
fn parse_all(repository: &Path, transaction: u64) -> [bool; 3] {
    let all = listing::all(repository).unwrap();
    manifest::find(repository, &segments::committed(repository).unwrap()).unwrap();
    let needs = NeededSegments::read(&repository.join(format!("index.{transaction}"))).unwrap();
    let is_met = needs.as_ref().is_none_or(|needs| needs.unmet(|number| listing::size_among(&all, number)).is_empty());
    let hints = Hints::read(repository, transaction)
        .map(|hints| (hints.needed_segments().count(), hints.bytes_to_rewrite(10, |_| Some(100))));
    let is_intact = |segment: &listing::SegmentFile| {
        entries::are_encrypted(&segment.path_in(repository)).is_ok()
            & entries::are_intact(&segment.path_in(repository)).unwrap()
    };
    [needs.is_some(), hints.is_some(), all.iter().all(is_intact) && is_met]
}

#[test]
fn damage_to_what_borg_has_written_is_found_in_bounded_memory() {
    let place = tempfile::tempdir().unwrap();
    let script = "borg init -e none source; seq 999 > file; borg create source::first file";
    let mut borg = Command::new("sh");
    assert!(
        borg.args(["-ec", script]).current_dir(&place).env("BORG_BASE_DIR", place.path()).status().unwrap().success()
    );
    let repository = place.path().join("source");
    let transaction = segments::index(&repository).unwrap().unwrap().number;
    assert_eq!(parse_all(&repository, transaction), [true; 3]);

    let largest =
        segments::segments(&repository).unwrap().into_iter().max_by_key(|found| found.metadata.len()).unwrap();
    let [index, hints, integrity] =
        ["index", "hints", "integrity"].map(|kind| repository.join(format!("{kind}.{transaction}")));
    let mut random = Rng::with_seed(1);
    // The second time there are no checksums, so the parsers see the damage itself.
    for has_checksums in [true, false] {
        for (kind, path) in [&index, &hints, &largest.path, &integrity].into_iter().enumerate() {
            let good = fs::read(path).unwrap();
            for _ in 0..250 {
                let damaged = mutate(good.clone(), &mut random);
                fs::write(path, &damaged).unwrap();
                ALLOCATOR.reset_peak_usage();
                let (before, intact) = (ALLOCATOR.current_usage(), parse_all(&repository, transaction));
                assert!(
                    ALLOCATOR.peak_usage() < before + BUFFERS + BYTES_PER_BYTE * damaged.len(),
                    "{}",
                    path.display()
                );
                assert!(!has_checksums || damaged == good || intact.get(kind) != Some(&true), "{}", path.display());
            }
            fs::write(path, good).unwrap();
        }
        fs::write(&integrity, "none").unwrap();
    }
}
