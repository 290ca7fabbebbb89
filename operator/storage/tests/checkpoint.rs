//! A checkpoint comes from a bucket that an attacker may have written to.

use std::fs;

use borg_storage::{
    checkpoint::{Assembly, Contents, Object, Part, Segment, SegmentFile},
    format::disk::checksum,
};

const PACKS: [&[u8]; 2] = [b"one two-", b"continued"];

fn contents() -> Contents {
    let segment = |number, bytes: &[u8], parts: &[(u64, u64, u64)]| Segment {
        file: SegmentFile { directory: 0, number, bytes: bytes.len() as u64, modified: jiff::Timestamp::UNIX_EPOCH },
        sha256: checksum(bytes),
        parts: parts.iter().map(|&(pack, offset, bytes)| Part { pack, offset, bytes }).collect(),
    };
    let pack = |(number, bytes): (u64, &[u8])| {
        (number, Object { name: format!("pack-{number}"), bytes: bytes.len() as u64, ..Object::default() })
    };
    Contents {
        version: 1,
        config: "the config".to_owned(),
        packs: (0..).zip(PACKS).map(pack).collect(),
        segments: vec![segment(1, b"one", &[(0, 0, 3)]), segment(2, b"two-continued", &[(0, 4, 4), (1, 0, 9)])],
        ..Contents::default()
    }
}

#[test]
fn an_assembly_resumes_with_the_segments_that_are_whole_and_keeps_no_others() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    let first = Assembly::begin(directory.path(), contents()).unwrap();
    first.place(1, b"continueD").unwrap();
    first.place(0, PACKS[0]).unwrap();
    assert!(first.damaged().unwrap().starts_with("The segment 2 does not match"));
    fs::write(path("data/0/7"), "of another checkpoint").unwrap();

    let mut only_first = contents();
    only_first.segments.pop();
    assert!(Assembly::begin(directory.path(), only_first).unwrap().wanted_packs().is_empty());
    let second = Assembly::begin(directory.path(), contents()).unwrap();
    second.wanted_packs().into_iter().rev().for_each(|pack| second.place(pack, PACKS[pack as usize]).unwrap());
    assert!(second.damaged().is_none() && !path("config").exists() && !path("data/0/7").exists());
    second.finish().unwrap();
    let read = |name| fs::read_to_string(path(name)).unwrap();
    assert_eq!(["data/0/1", "data/0/2", "config"].map(read), ["one", "two-continued", "the config"]);
}

#[test]
fn contents_that_do_not_add_up_or_name_a_path_are_refused() {
    let faults: [fn(&mut Contents); 7] = [
        |contents| contents.version = 2,
        |contents| drop(contents.configs.insert("../../config".to_owned(), String::new())),
        |contents| drop(contents.packs.remove(&1)),
        |contents| contents.packs.get_mut(&0).unwrap().bytes = u64::MAX,
        |contents| contents.segments[0].parts[0].offset = u64::MAX,
        |contents| contents.segments[0].file.bytes += 1,
        |contents| contents.segments[1].file.number = 1,
    ];
    let stored = contents().to_stored().unwrap();
    assert_eq!(Contents::from_stored(&stored).unwrap(), contents());
    assert!((0..stored.len()).all(|end| Contents::from_stored(&stored[..end]).is_err()));
    for (position, fault) in faults.iter().enumerate() {
        let mut faulty = contents();
        fault(&mut faulty);
        assert!(Contents::from_stored(&faulty.to_stored().unwrap()).is_err(), "{position}");
    }
}
