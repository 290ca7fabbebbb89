//! `check`: combines borg's check of the segments with the losses that only the server's history shows.

use std::path::Path;

use anyhow::{Context, Result, bail};
use borg_crds::contract::integrity::{DamageKind, Integrity};
use borg_storage::protocol::{
    channel::{Channel, Message, Notice},
    upkeep::Outcome,
};
use jiff::Timestamp;

use super::{expect_repository, progress};
use crate::volume::{
    borg,
    history::{self, History},
    layout,
};

const FINDING: &str = "borg has found damage in the repository's segments or index.";

#[derive(Default)]
pub struct Check {
    pub put_back: bool,
    pub accept_loss: bool,
}

impl Check {
    pub fn run(&self, repository: &Path, channel: &mut Channel) -> Result<Outcome> {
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
        let after = self.by_borg(repository, channel)?;
        if let Some(trouble) = layout::trouble(repository, &after.integrity).filter(|_| after.is_damaged()) {
            bail!("{}", trouble.message);
        }
        if let Some(trouble) = layout::trouble_for_notice(repository, &after.integrity) {
            warn(channel, &trouble.message)?;
        }
        Ok(Outcome { changed, repository_id: after.repository_id, ..Outcome::default() })
    }

    /// Runs `borg check` on the segments, records the result, and returns the updated history.
    pub fn by_borg(&self, repository: &Path, channel: &mut Channel) -> Result<History> {
        let status = progress::run(borg::command("check").arg("--repository-only").arg(repository), channel)?;
        let note = |history: &mut History| history.note(DamageKind::SegmentsDamaged, FINDING, Timestamp::now());
        match status.code() {
            Some(0) => self.record_no_errors(repository, channel),
            Some(1) => {
                let recorded = history::update(repository, |history| {
                    note(history);
                    Ok(())
                });
                if let Err(error) = recorded {
                    warn(channel, &format!("the server cannot record the damage: {error:#}"))?;
                }
                // Report only this damage, because no other loss can be accepted until borg's check passes.
                let mut alone = History::default();
                note(&mut alone);
                bail!("{}", layout::trouble(repository, &alone.integrity).context(FINDING)?.message)
            }
            _ => bail!(
                "borg did not finish its check ({status}). The server may have too little memory or disk space; see \
                 borg's output above."
            ),
        }
    }

    fn record_no_errors(&self, repository: &Path, channel: &mut Channel) -> Result<History> {
        let record_success =
            |history: &mut History| Ok((history.pass_check(self.accept_loss, Timestamp::now()), history.clone()));
        let (cleared, history) = match history::update(repository, record_success) {
            Err(error) if !self.accept_loss => {
                warn(channel, &format!("the server cannot record this check: {error:#}"))?;
                record_success(&mut history::current(repository)?)?
            }
            recorded => recorded?,
        };
        for damage in cleared.iter().filter(|damage| damage.kind == DamageKind::SegmentsDamaged) {
            let (time, connect) = (damage.found_at, layout::notice_command(repository, "connect"));
            let text = format!(
                "the damage that was found at {time} is gone. Unless you restored the damaged segment from a copy, \
                 archives may lack files. To check the archives, run `{connect} -- borg check`."
            );
            warn(channel, &text)?;
        }
        Ok(history)
    }
}

fn warn(channel: &mut Channel, text: &str) -> Result<()> {
    channel.send(&Message::Notice(Notice::Log(format!("warning: {text}"))))
}
