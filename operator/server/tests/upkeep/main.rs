//! Maintenance and the copier, with real borg on a temporary directory. None of this needs a cluster.
#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::unwrap_used)]

mod copier;
mod server;

use std::fs;

use borg_contract::{reason::Reason, upkeep::task::Task};
use borg_storage::format::{disk, salvage};
use server::{ACCEPT_LOSS, CHECK, RECORD, REPAIR, Server, flip_a_byte};

const COMPACT: Task = Task::Compact { threshold: 10, drop_undo: false, confirmed_at: None };

fn roll_back(transaction: u64) -> Task {
    Task::Rollback { transaction, of_deleted: false, confirmed_at: None }
}

#[test]
fn after_an_accepted_loss_only_a_check_of_the_archives_ends_the_trouble() {
    let server = Server::with(&["a", "b"]);
    let before = server.transactions().pop().unwrap();
    fs::remove_file(&server.data_segments()[0]).unwrap();
    server.remove_index();
    assert_eq!(server.trouble(), Some(Reason::SegmentsDamaged));
    assert_eq!(server.perform(RECORD).unwrap().trouble.unwrap().reason, Reason::ArchivesUnproven);
    assert_eq!(server.perform(ACCEPT_LOSS).unwrap().trouble.unwrap().reason, Reason::ArchivesUnproven);
    assert!(server.perform(CHECK).unwrap().trouble.is_some());
    assert_eq!(server.trouble(), Some(Reason::ArchivesUnproven));

    server.mount("etc/borg-server/safeguards.json", r#"{"version":1,"undoWindow":"7d"}"#);
    assert!(server.borg("check --archives-only --repair").unwrap().tells_of_damage());
    assert_eq!(server.perform(RECORD).unwrap().trouble, None);
    assert!(!server.back_up("a", "a").unwrap().tells_of_damage() && server.has_whole("a"));

    // The archives of that time were never repaired.
    server.perform(roll_back(before)).unwrap();
    assert_eq!(server.trouble(), Some(Reason::ArchivesUnproven));
}

#[test]
fn accepting_a_loss_gives_up_only_known_damage_and_sets_it_aside() {
    let server = Server::with(&["a", "b"]);
    let config = server.repository().join("config");
    fs::write(&config, fs::read_to_string(&config).unwrap().replace("append_only = 0", "append_only = 1")).unwrap();
    flip_a_byte(&server.data_segments()[0]);
    let damaged = server.fingerprint();
    assert_eq!(server.perform(ACCEPT_LOSS).unwrap_err().reason, Reason::SegmentsDamaged);
    assert_eq!(server.fingerprint(), damaged);
    assert_eq!(server.perform(ACCEPT_LOSS).unwrap().trouble.unwrap().reason, Reason::ArchivesUnproven);
    assert!(server.perform(Task::Inspect).unwrap().set_aside_bytes > 100_000 && server.has_whole("b"));
    assert!(fs::read_to_string(config).unwrap().contains("append_only = 1"));
}

#[test]
fn a_client_that_meets_damage_stops_every_compaction_until_it_is_repaired() {
    let server = Server::with(&["a", "b"]);
    server.mount("etc/borg-server/safeguards.json", r#"{"version":1,"verifyEvery":"Never"}"#);
    server.borg("delete ::a").unwrap();
    let copy = server.export();
    flip_a_byte(&server.data_segments()[1]);
    assert!(!server.has_whole("b"));
    assert!(server.borg("compact").unwrap().notices.contains("Nothing is compacted"));
    assert_eq!(server.data_segments().len(), 2);
    assert!(server.command(None).args(["chore", "verify"]).status().unwrap().success());
    assert!(server.perform(Task::Inspect).unwrap().damage.unwrap().contains("fails its checksum"));

    assert_eq!(server.perform(REPAIR).unwrap().trouble.unwrap().reason, Reason::SegmentsDamaged);
    let repaired = server.offer(Task::Repair { from_copy: true }, &copy).unwrap();
    assert_eq!((repaired.repaired_segments.len(), repaired.trouble), (1, None));
    assert!(!server.borg("compact").unwrap().tells_of_damage());
    assert!(server.data_segments().len() == 1 && server.has_whole("b"));
}

#[test]
fn a_rollback_over_a_bad_segment_changes_nothing_and_works_once_that_is_given_up() {
    let server = Server::with(&["a", "b"]);
    let before = server.transactions().pop().unwrap();
    server.borg("delete ::b").unwrap();
    flip_a_byte(&server.data_segments()[0]);
    let damaged = server.fingerprint();
    assert!(server.perform(roll_back(before)).unwrap_err().finding.contains("Nothing was changed"));
    assert_eq!((server.fingerprint(), server.archives()), (damaged, vec!["a".to_owned()]));

    server.perform(ACCEPT_LOSS).unwrap();
    assert!(server.perform(roll_back(before)).unwrap().changed && server.has_whole("b"));
    assert_eq!(server.trouble(), Some(Reason::ArchivesUnproven));
}

#[test]
fn a_rollback_crosses_a_compaction_and_undoes_damage_that_came_later() {
    let server = Server::with(&["a"]);
    server.mount("etc/borg-server/safeguards.json", r#"{"version":1,"undoWindow":"7d"}"#);
    let before = server.transactions().pop().unwrap();
    server.borg("delete ::a").unwrap();
    assert!(server.perform(COMPACT).unwrap().undo_bytes > 100_000 && server.data_segments().is_empty());
    server.back_up("b", "b").unwrap();
    flip_a_byte(&server.data_segments()[0]);
    server.perform(roll_back(before)).unwrap();
    assert_eq!((server.trouble(), server.has_whole("a")), (None, true));
}

#[test]
fn a_lost_commit_is_put_back_before_a_client_writes_and_by_a_repair() {
    let server = Server::with(&["a"]);
    fs::remove_file(server.last_segment()).unwrap();
    let backup = server.back_up("b", "b").unwrap();
    assert!(backup.notices.contains("has put it back") && !backup.tells_of_damage());
    assert_eq!(server.archives(), ["a", "b"]);

    for task in [REPAIR, Task::Check { put_back: true, accept_loss: false, archives_checked: false }] {
        fs::remove_file(server.last_segment())
            .and_then(|()| fs::remove_file(server.repository().join("config")))
            .unwrap();
        server.remove_index();
        let repaired = server.perform(task).unwrap();
        assert!(repaired.changed && repaired.trouble.is_none());
    }
    assert!(server.has_whole("b"));
}

#[test]
fn a_commit_that_cannot_come_back_leaves_the_earlier_archives_in_doubt_only_after_a_compaction() {
    let server = Server::with(&["a", "b"]);
    let lose_the_end =
        |segment| fs::remove_file(segment).and_then(|()| fs::remove_file(server.last_segment())).unwrap();
    lose_the_end(server.data_segments().pop().unwrap());
    assert_eq!(server.perform(REPAIR).unwrap().trouble.unwrap().reason, Reason::CommitLost);
    assert_eq!(server.perform(ACCEPT_LOSS).unwrap().trouble, None);
    assert!(server.has_whole("a"));

    server.perform(COMPACT).unwrap();
    lose_the_end(server.data_segments().pop().unwrap());
    assert_eq!(server.perform(ACCEPT_LOSS).unwrap().trouble.unwrap().reason, Reason::ArchivesUnproven);
}

#[test]
fn an_import_is_trusted_only_as_far_as_its_history_goes_and_what_borg_cannot_open_is_refused() {
    let copy = Server::with(&["a"]);
    let (directory, segment) = (copy.export(), copy.path("copy/data/0/2"));
    let import = || {
        let server = Server::empty();
        server.offer(Task::Import, &directory).map(|outcome| outcome.trouble.map(|trouble| trouble.reason))
    };
    assert_eq!(import(), Ok(None));
    flip_a_byte(&segment);
    assert_eq!(import(), Ok(Some(Reason::SegmentsDamaged)));
    flip_a_byte(&segment);
    fs::remove_dir_all(directory.join(".kubectl-borg")).unwrap();
    assert_eq!(import(), Ok(Some(Reason::ArchivesUnchecked)));
    salvage::mark(&directory).unwrap();
    assert_eq!(import(), Ok(Some(Reason::ArchivesUnproven)));

    let (config, path) = (fs::read_to_string(directory.join("config")).unwrap(), directory.join("config"));
    for (setting, changed, cause) in
        [("segments_per_dir", "segments", "segments_per_dir"), ("id = ", "id = x", "borg cannot open")]
    {
        fs::write(&path, config.replace(setting, changed)).unwrap();
        assert!(import().unwrap_err().finding.contains(cause), "{setting}");
    }
    fs::write(path, config).unwrap();
    disk::replace(&segment, &[b"ATTICSEG", &fs::read(&segment).unwrap()[8..]].concat()).unwrap();
    assert!(import().unwrap_err().finding.contains("format of Attic"));
}
