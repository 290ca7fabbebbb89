//! Compacts the repository. With an undo window, it first keeps what borg is about to remove.

use std::{io::ErrorKind, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use borg_contract::{
    integrity::CHECK,
    problem::Problem,
    reason::Reason,
    safeguards::Obstacle,
    upkeep::{channel::Channel, outcome::Outcome},
};
use borg_storage::format::{config::Config, disk, hints::Hints, listing, segments};
use jiff::Timestamp;

use super::{audience::Audience, check::Check, progress};
use crate::volume::{
    borg,
    history::{self, undo},
    layout,
    leftovers::{self, APPEND_ONLY_LIFTED},
    secret,
    space::Space,
    timers::{Hindrance, LastCompaction, Record},
    usage::Usage,
};

/// Borg's own default.
pub const USUAL_THRESHOLD: u8 = 10;

pub struct Compaction {
    pub threshold: u8,
    pub drop_undo: bool,
}

impl Compaction {
    pub fn on_request(&self, repository: &Path, channel: &mut Channel) -> Result<Outcome> {
        match self.run(repository, &mut Audience::Plugin(channel))? {
            Ok(outcome) => Ok(outcome),
            Err(obstacle) => bail!(obstacle.problem()),
        }
    }

    /// No client may be connected. With an obstacle, nothing has been compacted.
    pub fn run(&self, repository: &Path, audience: &mut Audience<'_>) -> Result<Result<Outcome, Obstacle>> {
        let window = secret::safeguards()?.window();
        let used = || Usage::of(repository).map(|usage| usage.total_bytes() + usage.undo_bytes);
        undo::settle(repository)?;
        let before = used()?;
        if self.drop_undo {
            undo::erase_while(repository, |_| true).context("cannot erase what the undo window has kept")?;
        } else if let Some(window) = window
            && let Some(obstacle) = self.prepare_undo(repository, window, audience)?
        {
            return Ok(Err(obstacle));
        }
        let compacted = self.by_borg(repository, audience);
        undo::settle(repository).context("cannot record what the undo window keeps")?;
        compacted?;
        if window.is_some() {
            let transaction = segments::index(repository)?.map(|index| index.number);
            LastCompaction { time: Timestamp::now(), transaction }.write(repository)?;
            Hindrance::remove(repository)?;
        }
        Ok(Ok(Outcome {
            changed: true,
            bytes: before.saturating_sub(used()?),
            undo_bytes: undo::bytes(repository)?,
            undo_until: undo::until(repository, window)?,
            ..Outcome::default()
        }))
    }

    fn prepare_undo(
        &self,
        repository: &Path,
        window: Duration,
        audience: &mut Audience<'_>,
    ) -> Result<Option<Obstacle>> {
        if let Some(obstacle) = lack_of_hard_links(repository)? {
            return Ok(Some(obstacle));
        }
        let needed_bytes = self.bytes_to_rewrite(repository, audience)?;
        let Space { usage, budget, .. } = Space::measure(repository)?;
        let free_bytes = budget.room_to_rewrite(&usage);
        if needed_bytes > free_bytes {
            return Ok(Some(Obstacle::TooLittleRoom { needed_bytes, free_bytes }));
        }
        history::update(repository, |history| Ok(undo::keep(repository, history, window)?))
            .context("cannot keep the segments for the undo window")?;
        Ok(None)
    }

    fn bytes_to_rewrite(&self, repository: &Path, audience: &mut Audience<'_>) -> Result<u64> {
        let (hints, all) = (current_hints(repository, audience)?, listing::all(repository)?);
        Ok(hints.bytes_to_rewrite(self.threshold, |number| listing::size_among(&all, number)))
    }

    fn by_borg(&self, repository: &Path, audience: &mut Audience<'_>) -> Result<()> {
        let config = Config::read(repository)?.context("the repository's config or data directory is missing")?;
        borg::fit(repository, &config, Space::measure(repository)?.budget.segment_bytes);
        if config.is_append_only() {
            // Borg would otherwise do nothing, and call that success.
            disk::replace(&layout::own(repository, APPEND_ONLY_LIFTED), b"")?;
            if !borg::configure(repository, "append_only", "0") {
                let finding = "cannot turn off the repository's append_only setting for the compaction.";
                bail!(Problem::new(Reason::CompactionFailed, finding).remedy("", &[CHECK]));
            }
        }
        let mut borg = borg::command("compact");
        let has_run = progress::run(borg.arg(format!("--threshold={}", self.threshold)).arg(repository), audience);
        leftovers::clean_up(repository)?;
        match (has_run?.success(), audience) {
            (true, _) => Ok(()),
            (_, Audience::Plugin(_)) => {
                bail!("borg could not compact the repository. See borg's output above for the reason.")
            }
            (_, Audience::Log) => bail!("borg has failed, and the server's log has the reason"),
        }
    }
}

/// Borg writes them after a commit, so they can be missing after a crash. It writes them again with a new index.
fn current_hints(repository: &Path, audience: &mut Audience<'_>) -> Result<Hints> {
    let read = || listing::committed(repository).map(|mut all| Hints::read(repository, all.pop()?.number));
    if let Some(hints) = read()? {
        return Ok(hints);
    }
    history::update(repository, |history| {
        ensure!(!history.is_damaged(), "the repository is damaged, and borg's hints are missing");
        history.needs_new_index = true;
        Ok(())
    })?;
    Check::default().by_borg(repository, audience)?;
    read()?.context("borg has not written its hints")
}

pub fn lack_of_hard_links(repository: &Path) -> Result<Option<Obstacle>> {
    match undo::try_hard_link(repository) {
        Err(error) if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            Ok(Some(Obstacle::NoHardLinks { cause: error.to_string() }))
        }
        outcome => outcome.map(|()| None).context("cannot write to the volume"),
    }
}
