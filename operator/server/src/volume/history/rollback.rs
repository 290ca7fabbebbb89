//! Carries out the rollback that is recorded in the history. Every step can be repeated, so a crash only delays it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use borg_storage::format::{
    disk::{self, unless_missing},
    nonce, segments,
};
use jiff::Timestamp;

use super::{History, config_copy, record::Rollback, time_as_name, undo};
use crate::volume::layout;

/// Fails unless the segments and the repokey of the target transaction still exist.
pub(super) fn expect_possible(repository: &Path, history: &History) -> Result<()> {
    let Some(Rollback { to, .. }) = history.rollback.as_ref().filter(|rollback| !rollback.is_finished) else {
        return Ok(());
    };
    ensure!(
        to.is_whole_in(&undo::segments_as_of(repository, to.transaction)?),
        "cannot roll back, because segments of transaction {} are missing",
        to.transaction
    );
    ensure!(
        config_copy(repository, &to.repokey).is_file(),
        "cannot roll back, because the server's copy of that transaction's repokey is missing"
    );
    Ok(())
}

pub(super) fn finish(repository: &Path, history: &mut History) -> Result<()> {
    expect_possible(repository, history)?;
    let Some(rollback) = history.rollback.clone().filter(|rollback| !rollback.is_finished) else { return Ok(()) };
    move_files(repository, &rollback).context("cannot finish the rollback")?;
    history.forget_undone_points();
    history.repokey.clone_from(&rollback.to.repokey);
    history.repokey_change = None;
    history.last_write = rollback.to.last_write;
    history.manifest.clear();
    history.shape = None;
    history.forget_damage_after(rollback.to.transaction);
    history.rollback = Some(Rollback { is_finished: true, ..rollback });
    Ok(())
}

fn move_files(repository: &Path, rollback: &Rollback) -> io::Result<()> {
    let aside = set_aside_at(repository, rollback.time);
    let config = fs::read(config_copy(repository, &rollback.to.repokey))?;
    if !aside.join("config").exists() {
        disk::replace(&aside.join("config"), &fs::read(repository.join("config"))?)?;
    }
    let is_later = |file: &segments::Numbered| file.number > rollback.to.transaction;
    let mut later = segments::segments_where(repository, is_later)?;
    for prefix in ["hints.", "integrity.", "index."] {
        later.extend(segments::numbered(repository, prefix)?.into_iter().filter(is_later));
    }
    for file in later.iter().rev() {
        disk::move_file(&file.path, &aside.join(file.path.strip_prefix(repository).map_err(io::Error::other)?))?;
    }
    undo::give_back(repository, rollback.to.transaction, &aside)?;
    // An earlier value would let a client use a counter twice, and the present one may have been exhausted on purpose.
    nonce::renew(repository)?;
    disk::replace(&repository.join("config"), &config)
}

pub fn set_aside_bytes(repository: &Path) -> io::Result<u64> {
    disk::bytes_below(&set_aside(repository))
}

pub fn discard_set_aside(repository: &Path) -> io::Result<()> {
    unless_missing(fs::remove_dir_all(set_aside(repository))).map(drop)
}

pub fn set_aside_at(repository: &Path, time: Timestamp) -> PathBuf {
    set_aside(repository).join(time_as_name(time))
}

fn set_aside(repository: &Path) -> PathBuf {
    layout::own(repository, "set-aside")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interrupted_rollback_gives_the_same_result_and_loses_no_file() {
        let volume = tempfile::tempdir().unwrap();
        let repository = volume.path().join("photos");
        for name in ["config", "index.3", "hints.3", "data/0/0", "data/0/1", "data/0/2", "data/0/3"] {
            disk::replace(&repository.join(name), name.as_bytes()).unwrap();
        }
        disk::replace(&config_copy(&repository, "good"), b"good").unwrap();
        let time = disk::modified(&repository.join("data/0/1").metadata().unwrap()).strftime("%FT%TZ");
        let point = format!(
            r#"{{"transaction":1,"time":"{time}","keys":[],"segments":2,"repokey":"good","appendOnly":false}}"#
        );
        let json = format!(
            r#"{{"rollback":{{"time":"2026-12-02T00:00:00Z","to":{point},"hasUndoneCommits":true,"isFinished":false}}}}"#
        );
        let attempt = || finish(&repository, &mut serde_json::from_str(&json).unwrap());
        let aside = set_aside(&repository).join("20261202T000000.000Z");

        fs::rename(repository.join("data/0/0"), volume.path().join("compacted")).unwrap();
        assert!(attempt().is_err() && !aside.exists());
        fs::rename(volume.path().join("compacted"), repository.join("data/0/0")).unwrap();
        disk::create_directory(&aside.join("data/0/2/in the way")).unwrap();
        attempt().unwrap_err();
        fs::remove_dir_all(aside.join("data/0/2")).unwrap();
        attempt().unwrap();
        attempt().unwrap();

        assert_eq!(segments::segments(&repository).unwrap().len(), 2);
        assert_eq!(fs::read_to_string(repository.join("config")).unwrap(), "good");
        for name in ["config", "index.3", "hints.3", "data/0/2", "data/0/3"] {
            assert_eq!(fs::read_to_string(aside.join(name)).unwrap(), name);
        }
    }
}
