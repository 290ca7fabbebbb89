//! `check`: combines borg's check of the segments with the losses that only the server's history shows.

use std::path::Path;

use anyhow::{Context, Result, bail};
use borg_contract::{
    integrity::{ACCEPT_LOSS, BORG_REPAIR, DamageKind, Integrity, LIST_AFFECTED, REPAIR_FROM_EXPORT},
    problem::Problem,
    reason::Reason,
    upkeep::{channel::Notice, outcome::Outcome},
};
use borg_storage::format::{disk, listing, segments};
use jiff::Timestamp;

use super::{audience::Audience, expect_repository, progress};
use crate::volume::{borg, history, history::History};

const FINDING: &str = "borg has found damage in the repository's segments or index.";

#[derive(Default)]
pub struct Check {
    pub put_back: bool,
    pub accept_loss: bool,
}

impl Check {
    pub fn run(&self, repository: &Path, audience: &mut Audience<'_>) -> Result<Outcome> {
        let before = history::current(repository)?;
        if self.accept_loss && before.integrity.has(DamageKind::RepositoryMissing) {
            history::set_remains_aside(repository)?;
        }
        let has_nothing = !repository.join("data").exists() && !repository.join("config").exists();
        if self.accept_loss && has_nothing && before.integrity != Integrity::default() {
            history::forget(repository)?;
            return Ok(Outcome { changed: true, ..Outcome::default() });
        }
        let changed = self.put_back && history::put_back(repository, &before)?;
        expect_repository(repository)?;
        let all = listing::all(repository)?;
        let missing =
            before.hidden_from_check().into_iter().find(|number| listing::size_among(&all, *number).is_none());
        if let Some(number) = missing.filter(|_| !self.accept_loss) {
            let finding = format!(
                "the segment {number} is missing, which borg's check cannot see because the index was lost too."
            );
            bail!(
                Problem::new(Reason::SegmentsDamaged, finding)
                    .remedy("To put it back from an export", &[REPAIR_FROM_EXPORT])
                    .remedy("To go on without its data", &[ACCEPT_LOSS])
            );
        }
        // Borg's check would pass, although no client can use the repository.
        if listing::committed(repository)?.is_empty() && before.integrity.has(DamageKind::CommitLost) {
            bail!(
                Problem::new(Reason::CommitLost, "the repository has no commit left.")
                    .remedy("To put back what is missing from an export", &[REPAIR_FROM_EXPORT])
                    .remedy("To save what can be saved", &[BORG_REPAIR])
            );
        }
        let after = self.by_borg(repository, audience)?;
        match after.integrity.trouble() {
            Some(trouble) if after.is_damaged() => bail!(trouble),
            Some(trouble) => audience.notify(Notice::Warning(trouble))?,
            None => {}
        }
        Ok(Outcome { changed, repository_id: after.repository_id, ..Outcome::default() })
    }

    /// Runs `borg check` on the segments, records the result, and returns the updated history.
    pub fn by_borg(&self, repository: &Path, audience: &mut Audience<'_>) -> Result<History> {
        let before = history::stored(repository)?;
        if before.needs_new_index && before.damaged_segments().is_empty() {
            set_index_aside(repository)?;
        }
        let status = progress::run(borg::command("check").arg("--repository-only").arg(repository), audience)?;
        let note = |history: &mut History| history.note_failed_check(FINDING, Timestamp::now());
        match status.code() {
            Some(0) => self.record_no_errors(repository, audience),
            Some(1) => {
                let recorded = history::update(repository, |history| {
                    note(history);
                    Ok(())
                });
                if let Err(error) = recorded {
                    audience.warn(&format!("the server cannot record the damage: {error:#}"))?;
                }
                // Report only this damage, because no other loss can be accepted until borg's check passes.
                let mut alone = History::default();
                note(&mut alone);
                bail!(alone.integrity.trouble().context(FINDING)?)
            }
            _ => bail!(
                "borg did not finish its check ({status}). The server may have too little memory or disk space; see \
                 borg's output above."
            ),
        }
    }

    fn record_no_errors(&self, repository: &Path, audience: &mut Audience<'_>) -> Result<History> {
        let record_success = |history: &mut History| {
            let is_repaired = history.is_repaired();
            let cleared = history.pass_check(self.accept_loss, Timestamp::now());
            Ok((if is_repaired { Vec::new() } else { cleared }, history.clone()))
        };
        let (cleared, history) = match history::update(repository, record_success) {
            Err(error) if !self.accept_loss => {
                audience.warn(&format!("the server cannot record this check: {error:#}"))?;
                record_success(&mut history::current(repository)?)?
            }
            recorded => recorded?,
        };
        for damage in cleared.iter().filter(|damage| damage.kind == DamageKind::SegmentsDamaged) {
            let finding = format!(
                "the damage that was found at {} is gone. Unless you restored the damaged segment from a copy, archives \
                 may lack files.",
                damage.found_at
            );
            let doubt = Problem::new(Reason::SegmentsDamaged, finding)
                .remedy("To list the archives that cannot be extracted", &[LIST_AFFECTED]);
            audience.notify(Notice::Warning(doubt))?;
        }
        Ok(history)
    }
}

/// Borg then builds a new one from the segments.
fn set_index_aside(repository: &Path) -> Result<()> {
    let aside = history::set_aside_at(repository, Timestamp::now());
    for index in segments::numbered(repository, "index.")? {
        disk::move_file(&index.path, &aside.join(format!("index.{}", index.number)))?;
    }
    Ok(())
}
