//! Carries out the rollback that is recorded in the history. Every step can be repeated, so a crash only delays it.
//! Whatever has gone missing meanwhile shows as damage afterwards.

use std::{fs, io};

use anyhow::{Context, Result};
use borg_storage::format::{
    disk::{self, unless_missing},
    nonce, segments,
};

use super::{History, record::Rollback};
use crate::volume::{Volume, configs, kept, set_aside};

pub(super) fn finish(volume: &Volume, history: &mut History) -> Result<()> {
    let Some(rollback) = history.rollback.clone().filter(|rollback| !rollback.is_finished) else { return Ok(()) };
    move_files(volume, &rollback).context("cannot finish the rollback")?;
    history.forget_undone_points();
    history.repokey.clone_from(&rollback.to.repokey);
    history.repokey_change = None;
    history.last_write = rollback.to.last_write;
    history.manifest.clear();
    history.rollback = Some(Rollback { is_finished: true, ..rollback });
    Ok(())
}

fn move_files(volume: &Volume, rollback: &Rollback) -> io::Result<()> {
    let (repository, aside) = (&volume.repository, set_aside::at(volume, rollback.time));
    if let Some(config) = unless_missing(fs::read(repository.join("config")))?
        && !aside.join("config").exists()
    {
        disk::replace(&aside.join("config"), &config)?;
    }
    let is_later = |file: &segments::Numbered| file.number > rollback.to.transaction;
    let mut later = segments::segments_where(repository, is_later)?;
    for prefix in ["hints.", "integrity.", "index."] {
        later.extend(segments::numbered(repository, prefix)?.into_iter().filter(is_later));
    }
    for file in later.iter().rev() {
        disk::move_file(&file.path, &aside.join(file.path.strip_prefix(repository).map_err(io::Error::other)?))?;
    }
    kept::give_back(volume, rollback.to.transaction, &aside)?;
    // An earlier value would let a client use a counter twice, and the present one may have been exhausted on purpose.
    nonce::renew(repository)?;
    let config = configs::find(volume, &rollback.to.repokey)?;
    config.map_or(Ok(()), |config| disk::replace(&repository.join("config"), config.text.as_bytes()))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    #[test]
    fn an_interrupted_rollback_gives_the_same_result_and_loses_no_file() {
        let (_directory, volume) = Volume::temporary(Timestamp::now);
        let repository = &volume.repository;
        for name in ["config", "index.3", "hints.3", "data/0/0", "data/0/1", "data/0/2", "data/0/3"] {
            disk::replace(&repository.join(name), name.as_bytes()).unwrap();
        }
        configs::keep(&volume, "good", "good").unwrap();
        let point = r#"{"transaction":1,"time":"2026-12-01T00:00:00Z","keys":[],"segments":2,"repokey":"good","appendOnly":false}"#;
        let json = format!(
            r#"{{"rollback":{{"time":"2026-12-02T00:00:00Z","to":{point},"hasUndoneCommits":true,"isFinished":false}}}}"#
        );
        let attempt = || finish(&volume, &mut serde_json::from_str(&json).unwrap());
        let aside = volume.own("set-aside/20261202T000000.000Z");

        disk::create_directory(&aside.join("data/0/2/in the way")).unwrap();
        attempt().unwrap_err();
        fs::remove_dir_all(aside.join("data/0/2")).unwrap();
        attempt().unwrap();
        attempt().unwrap();

        assert_eq!(segments::segments(repository).unwrap().len(), 2);
        assert_eq!(fs::read_to_string(repository.join("config")).unwrap(), "good");
        for name in ["config", "index.3", "hints.3", "data/0/2", "data/0/3"] {
            assert_eq!(fs::read_to_string(aside.join(name)).unwrap(), name);
        }
    }
}
