//! Gives up the damaged parts of the segments, so that borg can work with the rest again. That needs no passphrase, and
//! so no client has to be given more than append-only access for it.

use anyhow::{Context, Result, ensure};
use borg_contract::upkeep::outcome::Fault;
use borg_storage::format::{config::Config, disk, listing, segments::MAGIC};

use crate::{
    history,
    integrity::Observation,
    upkeep::{audience::Audience, progress, verify},
    volume::{Volume, borg, leftovers, set_aside},
};

/// Sets a copy of every damaged segment aside. One that borg cannot read at all is replaced by an empty segment, with
/// which the transactions after it can still be rolled back to.
pub fn clear_the_way(volume: &Volume) -> Result<()> {
    let (history, aside) = (verify::segments(volume)?, set_aside::at(volume, volume.now()));
    let (repository, config) =
        (&volume.repository, Config::read(&volume.repository)?.context("the config is missing")?);
    let last_commit = listing::committed(repository)?.pop().map(|commit| commit.number);
    for (number, fault) in history.integrity.damaged_segments() {
        let name = config.segment_name(number).context("the repository's config has no segments_per_dir")?;
        let (path, kept) = (repository.join(&name), aside.join(&name));
        match (path.try_exists()?, fault) {
            (true, Fault::Unreadable) => disk::move_file(&path, &kept)?,
            (true, _) => disk::link_or_copy(&path, &kept)?,
            (false, _) => {}
        }
        if Some(number) < last_commit && !path.try_exists()? {
            disk::replace(&path, &MAGIC)?;
        }
    }
    Ok(())
}

pub fn run(volume: &Volume, audience: &mut Audience<'_>) -> Result<()> {
    // This comes first, because the files look whole afterwards.
    history::observe(volume, &[Observation::Salvaging])?;
    let mut borg = borg::command(volume, "check");
    borg.args(["--repository-only", "--repair"]).arg(&volume.repository);
    borg.env("BORG_CHECK_I_KNOW_WHAT_I_AM_DOING", "YES");
    let status = leftovers::without_append_only(volume, || progress::run(&mut borg, audience))?;
    ensure!(
        status.success(),
        "borg could not cut the damaged data out of the segments ({status}). The server may have too little memory or \
         disk space; see borg's output above."
    );
    Ok(())
}
