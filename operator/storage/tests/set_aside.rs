//! Tests how an export sets aside and recovers earlier states, with repositories that real borg has written.
#![allow(clippy::indexing_slicing, clippy::unwrap_used)]

use std::{
    fs, io,
    os::unix::fs::FileExt,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use borg_contract::{
    problem::Problem,
    upkeep::{
        channel::Channel,
        inventory::{Inventory, KnownLosses},
    },
};
use borg_storage::{
    checkpoint::Hold,
    export::{ExportDirectory, Exported, send},
    format::{inventory, segments},
};
use jiff::Timestamp;
use tempfile::TempDir;

const LONG: Duration = Duration::from_hours(1);

/// The repository `source`, and its export `copy`.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        place.sh("borg init -e none source; seq 50000 > first; borg create -C none source::first first");
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.0.path()).env("BORG_BASE_DIR", self.path("home"));
        let shell = shell.env("BORG_UNKNOWN_UNENCRYPTED_REPO_ACCESS_IS_OK", "yes");
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// `last_loss` is the time of the last loss that the server reports.
    fn export(&self, keep: Duration, last_loss: i64) -> Result<Exported> {
        let ((down_in, down_out), (up_in, up_out)) = (io::pipe()?, io::pipe()?);
        let watch = Some(KnownLosses { whole_since: Timestamp::from_second(last_loss)?, is_damaged: false });
        let source = self.path("source");
        let look = |_: &mut Channel| Ok(Inventory { watch: watch.clone(), ..inventory::read(&source)? });
        thread::scope(|scope| {
            scope.spawn(|| send(&mut Channel::new(up_in, down_out, |_| Ok(())), &source, look));
            let copy = ExportDirectory::at(&self.path("copy"))?;
            copy.export(&mut Channel::new(down_in, up_out, |_| Ok(())), Some(keep))
        })
    }

    fn copy(&self) -> ExportDirectory {
        ExportDirectory::open(&self.path("copy")).unwrap()
    }

    fn states(&self) -> Vec<String> {
        self.copy().set_aside().unwrap().into_iter().map(|state| state.name).collect()
    }

    fn largest_segment(&self) -> segments::Numbered {
        segments::segments(&self.path("source")).unwrap().into_iter().max_by_key(|found| found.metadata.len()).unwrap()
    }

    #[track_caller]
    fn ensure_first_in(&self, repository: &str) {
        self.sh(&format!("BORG_BASE_DIR=$(mktemp -dp .) borg extract --stdout {repository}::first | cmp - first"));
    }
}

#[test]
fn a_damaged_segment_never_replaces_a_good_one_and_never_passes_for_one() {
    let place = Place::new();
    let segment = place.largest_segment();
    let good = fs::read(&segment.path).unwrap();
    let first_entry_end = 8 + u64::from(u32::from_le_bytes(good[12..16].try_into().unwrap()));
    type Damage<'a> = &'a dyn Fn(&fs::File) -> io::Result<()>;
    let damages: [Damage<'_>; 4] = [
        &|file| file.write_all_at(b"damage", 5000),
        &|file| file.set_len(5000),
        &|file| file.set_len(first_entry_end),
        &|_| fs::remove_file(&segment.path),
    ];
    for damage in damages {
        fs::write(&segment.path, &good).unwrap();
        place.sh("rm -rf copy");
        place.export(LONG, 0).unwrap();
        let file = fs::File::options().write(true).open(&segment.path).unwrap();
        damage(&file).and_then(|()| file.set_modified(SystemTime::now() + LONG)).unwrap();
        let refusal = Problem::of(&place.export(LONG, 0).unwrap_err()).render(&str::to_owned);
        assert!(refusal.ends_with("is left as it is. To see what to do, run `repair`."), "{refusal}");
        assert!(fs::read(place.path(&format!("copy/data/0/{}", segment.number))).unwrap() == good);

        place.sh("rm -r copy");
        assert_eq!(place.export(LONG, 0).unwrap().inventory.damaged_segments, [segment.number]);
        assert!(!place.export(LONG, 0).is_ok_and(|again| !again.inventory.is_incomplete()));
        fs::write(&segment.path, &good).unwrap();
        assert!(!place.export(LONG, 0).unwrap().inventory.is_incomplete());
    }
    place.ensure_first_in("copy");
}

#[test]
fn what_a_compaction_removes_is_kept_from_then_on_and_then_expires() {
    let place = Place::new();
    // The segment's age must not count towards the time for which it is kept.
    fs::File::open(place.largest_segment().path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(place.export(LONG, 0).unwrap().set_aside.is_none());
    place.sh("mkdir -p copy/.kubectl-borg/set-aside/20200101T000000.000Z/data/0");
    place.sh("borg delete source::first; borg compact source");
    let state = place.export(Duration::from_secs(5), 0).unwrap().set_aside.unwrap();
    assert_eq!(state.hold(), None);
    place.export(LONG, 0).unwrap();
    place.copy().recover(&state.name, &place.path("earlier")).unwrap();
    place.ensure_first_in("earlier");
    assert!(place.copy().recover(&state.name, &place.path("earlier")).unwrap_err().to_string().contains("in use"));

    thread::sleep(state.until().unwrap().duration_since(Timestamp::now()).try_into().unwrap_or_default());
    place.export(LONG, 0).unwrap();
    assert_eq!(place.states(), ["20200101T000000.000Z"], "a state without a record never expires");
}

#[test]
fn after_a_loss_the_complete_earlier_state_is_held_including_segments_that_would_expire() {
    let place = Place::new();
    let of_first = place.largest_segment();
    place.sh("seq 200000 > second; borg create -C none source::second second");
    place.export(LONG, 0).unwrap();
    fs::remove_file(place.largest_segment().path).unwrap();
    place.sh("BORG_CHECK_I_KNOW_WHAT_I_AM_DOING=YES borg check --repair source");
    let held = place.export(Duration::ZERO, 1).unwrap().set_aside.unwrap();
    assert_eq!((held.hold(), held.until()), (Some(Hold::DataLost), None));

    place.sh("borg delete source::first; borg compact source");
    assert!(!of_first.path.exists());
    place.export(Duration::ZERO, 1).unwrap();
    assert_eq!(place.states(), [held.name.as_str()]);
    place.copy().recover(&held.name, &place.path("earlier")).unwrap();
    place.ensure_first_in("earlier");
    place.sh("BORG_BASE_DIR=other borg extract --stdout earlier::second | cmp - second");

    assert!(place.copy().release(&[held.name]).unwrap() > 1_000_000);
    assert!(place.states().is_empty());
}

#[test]
fn a_segment_that_went_bad_while_it_was_set_aside_fails_the_recovery() {
    let place = Place::new();
    place.export(LONG, 0).unwrap();
    let number = place.largest_segment().number;
    place.sh("borg delete source::first; borg compact --threshold 0 source");
    let state = place.export(LONG, 0).unwrap().set_aside.unwrap();
    place.copy().recover(&format!("{}/", state.name), &place.path("good")).unwrap();
    let file = fs::File::options().write(true).open(state.path.join(format!("data/0/{number}"))).unwrap();
    file.write_all_at(b"damage", 5000).unwrap();
    let error = place.copy().recover(&state.name, &place.path("bad")).unwrap_err().to_string();
    assert!(error.contains(&format!("data/0/{number}")), "{error}");
}

#[test]
fn an_export_without_hashes_gets_them_and_a_segment_that_went_bad_in_it_is_replaced() {
    let place = Place::new();
    let hashes = place.export(LONG, 0).unwrap().inventory.hashes;
    let record = place.path("copy/.kubectl-borg/current.json");
    let released =
        Inventory { hashes: Default::default(), ..serde_json::from_slice(&fs::read(&record).unwrap()).unwrap() };
    fs::write(&record, serde_json::to_vec(&released).unwrap()).unwrap();
    let number = place.largest_segment().number;
    place.sh(&format!("printf damage | dd of=copy/data/0/{number} bs=1 seek=5000 conv=notrunc"));

    assert!(place.export(LONG, 0).unwrap_err().to_string().contains("To replace it, run this command again."));
    assert_eq!(place.export(LONG, 0).unwrap().inventory.hashes, hashes);
    place.sh(&format!("echo '{}  copy/data/0/{number}' | sha256sum --check", hashes[&number]));
}

#[test]
fn a_recovery_takes_no_other_segment_for_the_recorded_one() {
    let place = Place::new();
    place.export(LONG, 0).unwrap();
    place.sh("borg delete source::first; borg compact --threshold 0 source");
    let state = place.export(LONG, 0).unwrap().set_aside.unwrap();
    // The same entries in another order pass every CRC.
    let path =
        segments::segments(&state.path).unwrap().into_iter().max_by_key(|found| found.metadata.len()).unwrap().path;
    let mut bytes = fs::read(&path).unwrap();
    let first_entry = u32::from_le_bytes(bytes[12..16].try_into().unwrap());
    bytes[8..].rotate_left(first_entry as usize);
    fs::write(&path, bytes).unwrap();
    assert!(borg_storage::format::entries::are_intact(&path).unwrap());
    assert!(place.copy().recover(&state.name, &place.path("other")).unwrap_err().to_string().contains("is incomplete"));
}
