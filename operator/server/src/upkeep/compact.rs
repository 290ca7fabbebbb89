//! Compacts the repository. With an undo window, it first keeps what borg is about to remove.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use borg_contract::{
    safeguards::Obstacle,
    upkeep::{channel::Channel, outcome::Outcome},
};
use borg_storage::format::{config::Config, hints::Hints, listing, segments};
use jiff::Timestamp;

use super::{audience::Audience, check::Check, progress};
use crate::{
    history,
    history::{mistakes, undo},
    integrity::{Observation, Sign},
    volume::{
        Volume, borg, kept, leftovers,
        records::{DelayedCompaction, LastCompaction, Record},
        space::Space,
        undo_data,
        undo_data::UndoData,
        usage::Usage,
    },
};

/// Borg's own default.
pub const USUAL_THRESHOLD: u8 = 10;

pub struct Compaction {
    pub threshold: u8,
    pub drop_undo: bool,
}

impl Compaction {
    pub fn on_request(&self, volume: &Volume, channel: &mut Channel) -> Result<Outcome> {
        match self.run(volume, &mut Audience::Plugin(channel))? {
            Ok(outcome) => Ok(outcome),
            Err(obstacle) => bail!(obstacle.problem()),
        }
    }

    /// No client may be connected. With an obstacle, nothing has been compacted.
    pub fn run(&self, volume: &Volume, audience: &mut Audience<'_>) -> Result<Result<Outcome, Obstacle>> {
        let settings = volume.safeguards()?;
        let window = settings.window();
        let used = || Usage::of(volume).map(|usage| usage.total_bytes() + usage.undo_bytes);
        let _lock = undo_data::lock(volume)?;
        kept::settle(volume)?;
        let before = used()?;
        if self.drop_undo {
            UndoData::of(volume)?.erase_until(Timestamp::MAX).context("cannot erase what the undo window has kept")?;
        } else if let Some(window) = window
            && let Some(obstacle) = self.prepare_undo(volume, window, audience)?
        {
            return Ok(Err(obstacle));
        } else if settings.has_default_window()
            && let Some(obstacle) = mistakes::keep_before_compaction(volume, self.threshold)?
        {
            audience.warn(&obstacle.consequence())?;
        }
        let compacted = self.by_borg(volume, audience);
        kept::settle(volume).context("cannot record what the undo window keeps")?;
        compacted?;
        if window.is_some() {
            let transaction = segments::index(&volume.repository)?.map(|index| index.number);
            LastCompaction { time: volume.now(), transaction }.write(volume)?;
            DelayedCompaction::remove(volume)?;
        }
        let undo = UndoData::of(volume)?;
        Ok(Ok(Outcome {
            changed: true,
            bytes: before.saturating_sub(used()?),
            undo_bytes: undo.bytes()?,
            undo_until: undo.expiries().max(),
            ..Outcome::default()
        }))
    }

    fn prepare_undo(&self, volume: &Volume, window: Duration, audience: &mut Audience<'_>) -> Result<Option<Obstacle>> {
        if let Some(obstacle) = mistakes::lack_of_hard_links(volume)? {
            return Ok(Some(obstacle));
        }
        let needed_bytes = self.bytes_to_rewrite(volume, audience)?;
        let Space { usage, budget, .. } = Space::measure(volume)?;
        let free_bytes = budget.room_to_rewrite(&usage);
        if needed_bytes > free_bytes {
            return Ok(Some(Obstacle::TooLittleRoom { needed_bytes, free_bytes }));
        }
        history::change(volume, |history| Ok(undo::keep(volume, history, window, false)?))
            .context("cannot keep the segments for the undo window")?;
        Ok(None)
    }

    fn bytes_to_rewrite(&self, volume: &Volume, audience: &mut Audience<'_>) -> Result<u64> {
        let (hints, all) = (current_hints(volume, audience)?, listing::all(&volume.repository)?);
        Ok(hints.bytes_to_rewrite(self.threshold, |number| listing::size_among(&all, number)))
    }

    fn by_borg(&self, volume: &Volume, audience: &mut Audience<'_>) -> Result<()> {
        let config =
            Config::read(&volume.repository)?.context("the repository's config or data directory is missing")?;
        borg::fit(volume, &config, Space::measure(volume)?.budget.segment_bytes);
        let mut borg = borg::command(volume, "compact");
        borg.arg(format!("--threshold={}", self.threshold)).arg(&volume.repository);
        let status = leftovers::without_append_only(volume, || progress::run(&mut borg, audience))?;
        if status.code() == Some(2) {
            // The cause may be a damaged segment. If this cannot be recorded, the cause is a full disk.
            let _ = history::observe(volume, &[Observation::Met(Sign::BadSegment)]);
        }
        match (status.success(), audience) {
            (true, _) => Ok(()),
            (_, Audience::Plugin(_)) => {
                bail!("borg could not compact the repository. See borg's output above for the reason.")
            }
            (_, Audience::Log) => bail!("borg has failed, and the server's log has the reason"),
        }
    }
}

/// Borg writes them after a commit, so they can be missing after a crash. It writes them again with a new index.
fn current_hints(volume: &Volume, audience: &mut Audience<'_>) -> Result<Hints> {
    let read =
        || listing::committed(&volume.repository).map(|mut all| Hints::read(&volume.repository, all.pop()?.number));
    if let Some(hints) = read()? {
        return Ok(hints);
    }
    history::change(volume, |history| {
        ensure!(!history.integrity.has_damaged_files(), "the repository is damaged, and borg's hints are missing");
        history.observe(&Observation::IndexOutdated, volume.now());
        Ok(())
    })?;
    Check::default().by_borg(volume, audience)?;
    read()?.context("borg has not written its hints")
}
