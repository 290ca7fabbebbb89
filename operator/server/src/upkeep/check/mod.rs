//! `check`: combines borg's check of the segments with the losses that only the server's history shows.

mod salvage;

use anyhow::{Result, bail};
use borg_contract::{
    integrity::{ACCEPT_LOSS, DamageKind, Integrity, REPAIR_FROM_EXPORT},
    problem::Problem,
    reason::Reason,
    upkeep::{channel::Notice, outcome::Outcome},
};
use borg_storage::format::{disk, listing, segments};

use super::{audience::Audience, ensure_repository, progress};
use crate::{
    history::{self, As, History},
    integrity::{Observation, Sign},
    volume::{Volume, borg, set_aside},
};

/// What the owner says, beside asking for a check.
#[derive(Clone, Copy, Default)]
pub struct Check {
    pub accept_loss: bool,
    pub archives_checked: bool,
}

impl Check {
    /// No client may be connected.
    pub fn run(self, volume: &Volume, audience: &mut Audience<'_>) -> Result<Outcome> {
        let (repository, before) = (&volume.repository, history::refresh(volume)?);
        if self.accept_loss && before.integrity.is_gone() {
            set_aside::remains(volume)?;
        }
        let has_nothing = !repository.join("data").exists() && !repository.join("config").exists();
        if self.accept_loss && has_nothing && before.report() != Integrity::default() {
            history::change(volume, |history| {
                history.reset();
                Ok(())
            })?;
            return Ok(Outcome { changed: true, ..Outcome::default() });
        }
        ensure_repository(volume)?;
        let lacks_commit = before.integrity.lost_commit().is_some() && listing::committed(repository)?.is_empty();
        // Only damage that the owner can have seen is given up. Anything else makes this check fail first.
        let after = if self.accept_loss && (lacks_commit || before.report().has(DamageKind::SegmentsDamaged)) {
            salvage::clear_the_way(volume)?;
            if lacks_commit || !passes(volume, audience)? {
                salvage::run(volume, audience)?;
            }
            self.record(volume, audience)?
        } else {
            ensure_nothing_to_put_back(&before, lacks_commit)?;
            self.by_borg(volume, audience)?
        };

        let (report, repository_id) = (after.report(), after.repository_id);
        match report.trouble().or_else(|| report.doubt()) {
            Some(trouble) if after.integrity.has_damaged_files() => bail!(trouble),
            Some(trouble) => audience.notify(Notice::Warning(trouble))?,
            None => {}
        }
        let trouble = if after.integrity.is_damaged() { report.trouble() } else { None };
        Ok(Outcome { repository_id, trouble, ..Outcome::default() })
    }

    /// Runs `borg check` on the segments, records the result, and returns the updated history.
    pub fn by_borg(self, volume: &Volume, audience: &mut Audience<'_>) -> Result<History> {
        if passes(volume, audience)? {
            return self.record(volume, audience);
        }
        let history = record_or_warn(volume, &[Observation::CheckFailed], audience)?;
        let trouble = history.report().trouble().unwrap_or_default();
        Err(anyhow::Error::new(trouble).context("borg has found damage"))
    }

    fn record(self, volume: &Volume, audience: &mut Audience<'_>) -> Result<History> {
        if !self.accept_loss && !self.archives_checked {
            return record_or_warn(volume, &[Observation::CheckPassed], audience);
        }
        history::change(volume, |history| {
            let given_up = self.accept_loss.then_some(Observation::CommitGivenUp);
            let proven = self.archives_checked.then_some(Observation::ArchivesProven);
            // The owner's word does not cover a loss that only this check confirms.
            for observation in [given_up, proven, Some(Observation::CheckPassed)].iter().flatten() {
                history.observe(observation, volume.now());
            }
            history.lost_at.take_if(|_| self.accept_loss);
            Ok(history.clone())
        })
    }
}

/// Fails where borg's check would pass, although the repository lacks something that a copy can still give back.
fn ensure_nothing_to_put_back(history: &History, lacks_commit: bool) -> Result<()> {
    let (reason, finding) = match history.integrity.hidden_from_check() {
        Some(number) => (
            Reason::SegmentsDamaged,
            format!("the segment {number} is missing, which borg's check cannot see because the index was lost too."),
        ),
        None if lacks_commit => (Reason::CommitLost, "the repository has no commit left.".to_owned()),
        None => return Ok(()),
    };
    bail!(
        Problem::new(reason, finding)
            .remedy("To put back what is missing from an export", &[REPAIR_FROM_EXPORT])
            .remedy("To go on without its data", &[ACCEPT_LOSS])
    )
}

/// What a check has found must be told, also on a full disk.
fn record_or_warn(volume: &Volume, result: &[Observation<'_>], audience: &mut Audience<'_>) -> Result<History> {
    history::observe(volume, result).or_else(|error| {
        audience.warn(&format!("the server cannot record this check: {error:#}"))?;
        let mut history = history::read(volume, As::Now)?;
        result.iter().for_each(|observation| history.observe(observation, volume.now()));
        Ok(history)
    })
}

/// Whether borg finds no errors. It first builds the index again, if that is known to be wrong.
fn passes(volume: &Volume, audience: &mut Audience<'_>) -> Result<bool> {
    let (repository, known) = (&volume.repository, history::read(volume, As::Stored)?.integrity);
    let wants_new_index = known.has_wrong_index() && known.damaged_segments().is_empty();
    let outdated = if wants_new_index { segments::index(repository)? } else { None };
    let moved =
        outdated.map(|index| (set_aside::at(volume, volume.now()).join(format!("index.{}", index.number)), index.path));
    moved.iter().try_for_each(|(aside, place)| disk::move_file(place, aside))?;
    let status = progress::run(borg::command(volume, "check").arg("--repository-only").arg(repository), audience);
    // Borg builds no index past a damaged segment, and without one it opens no archive at all.
    if segments::index(repository)?.is_none() {
        moved.iter().try_for_each(|(aside, place)| disk::move_file(aside, place))?;
    }
    let status = status?;
    match status.code() {
        Some(code @ (0 | 1)) => return Ok(code == 0),
        // A segment that cannot be read ends it in this way too.
        Some(2) => drop(history::observe(volume, &[Observation::Met(Sign::BadSegment)])),
        _ => {}
    }
    bail!(
        "borg did not finish its check ({status}). The server may have too little memory or disk space; see borg's \
         output above."
    )
}
