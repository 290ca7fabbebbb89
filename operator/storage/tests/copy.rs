//! Copies between two directories over pipes that break or corrupt data. The end-to-end tests use real borg.
#![allow(clippy::indexing_slicing, clippy::unwrap_used)]

use std::{
    collections::BTreeMap,
    fs,
    io::{self, PipeWriter, Write},
    path::Path,
    thread,
};

use anyhow::Result;
use borg_contract::upkeep::{channel::Channel, inventory::Inventory};
use borg_storage::{
    export::{ExportDirectory, Exported, Totals, send},
    format::{inventory, segments::COMMIT},
};
use tempfile::TempDir;

/// A source repository, and a directory for its export.
struct Pair(TempDir);

#[derive(Clone, Copy)]
enum Fault {
    None,
    CutAfter(usize),
    FlipSevens,
}

struct Faulty(PipeWriter, Fault);

impl Write for Faulty {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.1 {
            Fault::CutAfter(0) => Err(io::ErrorKind::BrokenPipe.into()),
            Fault::CutAfter(left) => self.0.write(&bytes[..bytes.len().min(*left)]).inspect(|count| *left -= count),
            Fault::FlipSevens if bytes.ends_with(&[7; 300]) => self.0.write(&vec![8; bytes.len()]),
            _ => self.0.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A segment with one object of 300 bytes, whose entry passes its CRC.
fn segment(filling: u8) -> Vec<u8> {
    let entry = [&341_u32.to_le_bytes()[..], &[0], &[filling; 332]].concat();
    [b"BORG_SEG".as_slice(), &crc32fast::hash(&entry).to_le_bytes(), &entry].concat()
}

fn whole(exported: Exported) -> Totals {
    assert!(!exported.inventory.is_incomplete(), "{exported:?}");
    exported.sent
}

impl Pair {
    fn new() -> Self {
        let pair = Self(tempfile::tempdir().unwrap());
        pair.write("source/config", b"[repository]\nversion = 1\nid = 01\n");
        pair.commit(0, 7);
        pair
    }

    fn write(&self, name: &str, content: &[u8]) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.0.path().join(name)).unwrap();
    }

    fn commit(&self, number: u64, filling: u8) {
        self.write(&format!("source/data/0/{number}"), &segment(filling));
        self.write(&format!("source/data/0/{}", number + 1), &[b"BORG_SEG".as_slice(), &COMMIT].concat());
    }

    fn export(&self, fault: Fault) -> Result<Totals> {
        self.export_with(fault, |_| {})
    }

    fn export_with(&self, fault: Fault, mut after_looking: impl FnMut(&mut Inventory) + Send) -> Result<Totals> {
        let ((down_in, down_out), (up_in, up_out)) = (io::pipe()?, io::pipe()?);
        let source = self.0.path().join("source");
        thread::scope(|scope| {
            scope.spawn(|| {
                let look = |_: &mut Channel| {
                    let mut inventory = inventory::read(&source)?;
                    after_looking(&mut inventory);
                    Ok(inventory)
                };
                send(&mut Channel::new(up_in, Faulty(down_out, fault), |_| Ok(())), &source, look)
            });
            let mut channel = Channel::new(down_in, up_out, |_| Ok(()));
            ExportDirectory::at(&self.0.path().join("mirror"))?.export(&mut channel, None).map(whole)
        })
    }

    fn files(&self, side: &str) -> BTreeMap<String, Vec<u8>> {
        let read = |directory: &Path| fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
        let root = self.0.path().join(side);
        let paths = read(&root).chain(read(&root.join("data/0"))).filter(|path| path.is_file());
        paths.map(|path| (path.file_name().unwrap().display().to_string(), fs::read(path).unwrap())).collect()
    }

    fn refusal(&self) -> String {
        let before = self.files("mirror");
        let message = self.export(Fault::None).unwrap_err().to_string();
        assert_eq!(self.files("mirror"), before);
        message
    }
}

#[test]
fn only_what_has_changed_is_sent_and_deleted_files_are_removed() {
    let pair = Pair::new();
    pair.commit(2, 1);
    assert_eq!(pair.export(Fault::None).unwrap().files, 5);
    assert_eq!(pair.export(Fault::None).unwrap().files, 1);

    // A rollback and a new backup give the same names and sizes; a compaction removes a segment.
    thread::sleep(std::time::Duration::from_millis(20));
    pair.commit(2, 2);
    pair.remove("source/data/0/0");
    assert_eq!(pair.export(Fault::None).unwrap().files, 3);
    assert_eq!(pair.files("mirror"), pair.files("source"));
}

#[test]
fn an_interrupted_export_leaves_the_earlier_state_and_resumes() {
    let pair = Pair::new();
    for round in 0..2 {
        let earlier = pair.files("mirror");
        pair.commit(2 + 2 * round, 1);
        let totals = (0..).step_by(13).find_map(|limit| {
            assert_eq!(pair.files("mirror"), earlier);
            pair.export(Fault::CutAfter(limit)).ok()
        });
        assert!(totals.unwrap().files <= 2, "the rest came in the runs that were cut");
        assert_eq!(pair.files("mirror"), pair.files("source"));
    }
}

#[test]
fn an_interrupted_switch_looks_like_no_repository_and_is_finished() {
    let pair = Pair::new();
    pair.export(Fault::None).unwrap();
    pair.commit(2, 1);
    pair.write("source/nonce", b"1");
    pair.write("mirror/nonce/in the way", b"");
    pair.export(Fault::None).unwrap_err();
    assert!(!pair.files("mirror").contains_key("config"));

    fs::remove_dir_all(pair.0.path().join("mirror/nonce")).unwrap();
    ExportDirectory::at(&pair.0.path().join("mirror")).unwrap();
    assert_eq!(pair.files("mirror"), pair.files("source"));
}

#[test]
fn damage_in_transit_is_noticed() {
    let pair = Pair::new();
    assert!(pair.export(Fault::FlipSevens).unwrap_err().to_string().contains("data/0/0 was damaged"));
    assert!(pair.files("mirror").is_empty());
}

#[test]
fn a_compaction_during_the_copy_leads_to_a_new_offer_and_uncommitted_segments_stay_behind() {
    let pair = Pair::new();
    let mut is_first = true;
    let compact = |_: &mut Inventory| {
        if std::mem::take(&mut is_first) {
            pair.commit(2, 1);
            pair.remove("source/data/0/0");
            pair.write("source/data/0/4", b"uncommitted");
        }
    };
    pair.export_with(Fault::None, compact).unwrap();
    assert_eq!(pair.files("mirror").into_keys().collect::<Vec<_>>(), ["1", "2", "3", "config"]);
}

#[test]
fn nothing_of_the_users_is_overwritten() {
    let pair = Pair::new();
    pair.write("mirror/notes", b"mine");
    assert!(pair.refusal().contains("files that are not part of an export"));
    pair.remove("mirror/notes");
    pair.export(Fault::None).unwrap();

    pair.write("mirror/data/0/2", b"a backup made into the copy");
    assert!(pair.refusal().contains("borg has written"));
    pair.remove("mirror/data/0/2");
    pair.write("source/config", b"[repository]\nversion = 1\nid = 02\n");
    assert!(pair.refusal().contains("another repository"));
}

#[test]
fn an_offer_cannot_name_a_file_outside() {
    let pair = Pair::new();
    for name in ["../escape", "/escape", "data/../../escape", "data/0/../../../1", "index./../x", ".kubectl-borg/lock"]
    {
        let error = pair.export_with(Fault::None, |offer| offer.files[1].name = name.to_owned()).unwrap_err();
        assert!(error.to_string().contains("not those of a borg repository"), "{name}: {error}");
    }
}

#[test]
fn what_only_the_copy_still_has_is_kept() {
    let pair = Pair::new();
    pair.commit(2, 1);
    pair.export(Fault::None).unwrap();
    let aside = |position: usize| {
        let mut names: Vec<_> = fs::read_dir(pair.0.path().join("mirror/.kubectl-borg/set-aside"))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .collect();
        names.sort();
        pair.files(names[position].to_str().unwrap())
    };

    // MessagePack for {"segments": {0: 1}}.
    pair.write("source/hints.3", b"\x81\xa8segments\x81\x00\x01");
    fs::rename(pair.0.path().join("source/data/0/0"), pair.0.path().join("lost")).unwrap();
    assert!(pair.refusal().contains("lost its segment 0"));
    fs::rename(pair.0.path().join("lost"), pair.0.path().join("source/data/0/0")).unwrap();

    let earlier = pair.files("mirror");
    pair.write("source/config", b"[repository]\nversion = 1\nid = 01\nkey = ransom\n");
    pair.export(Fault::None).unwrap();
    assert_eq!(aside(0)["config"], earlier["config"]);

    pair.remove("source/hints.3");
    pair.remove("source/data/0/2");
    pair.remove("source/data/0/3");
    pair.export(Fault::None).unwrap();
    assert_eq!((&aside(1)["2"], pair.files("mirror")), (&earlier["2"], pair.files("source")));
}
