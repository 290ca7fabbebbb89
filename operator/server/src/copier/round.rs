//! One round of the copier: renew the locks, check the bucket, delete what has expired, and copy what is new.

use std::{fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use borg_crds::{
    contract::offsite::{CheckpointSummary, OffsiteSettings},
    values::period::after,
};
use borg_storage::{
    copy::{
        bucket::{self, Bucket},
        checkpoint::Snapshot,
        offsite::{Host, Kept, Ledger, Policy, SegmentChanged, Writer},
    },
    format::disk::{checksum, unless_missing},
};
use jiff::Timestamp;
use tracing::{info, warn};

use super::{access, link::Link};
use crate::{
    upkeep::offsite::messages::{Look, Request},
    volume::offsite::{self, OriginRecord},
};

/// This finds the commits of a session that is still running or was killed. It needs no request.
const LOOK_EVERY: Duration = Duration::from_mins(1);
const AUDIT_EVERY: Duration = Duration::from_hours(24);
/// A listing has 1,000 objects a page. Up to this many, the bucket is also checked before each checkpoint and expiry.
const FEW_OBJECTS: usize = 5000;

/// What the copier remembers between rounds. None of it has to survive a restart.
#[derive(Default)]
pub struct Rounds {
    /// With its URL.
    ledger: Option<(String, Ledger)>,
    /// Dropped after a failure and when the settings change, so that the next round starts with a full check.
    session: Option<Session>,
}

struct Session {
    settings_digest: String,
    bucket: Bucket,
    next_audit: Timestamp,
    /// Why the last clean-up was refused. The next attempt waits for the daily audit.
    refusal: Option<String>,
}

impl Rounds {
    /// Returns the time until the next round is due.
    pub fn run(
        &mut self,
        repository: &Path,
        link: &mut Link,
        settings: &OffsiteSettings,
        storage_bytes: Option<u64>,
    ) -> Result<Duration> {
        let (url, policy) = (&settings.spec.url, access::policy(&settings.spec));
        let known = self.ledger.take().filter(|(known, _)| known == url);
        let (_, ledger) = self.ledger.insert(known.map_or_else(|| load(repository, url), Ok)?);
        let released: Vec<String> = settings.release.split(',').map(|id| id.trim().to_owned()).collect();
        ledger.release(&released);
        let mut recorder = Recorder { link, url, policy, saved: String::new() };
        recorder.summarise(ledger);

        let known_stamp = recorder.link.report.stamp.clone();
        let look: Look = recorder.link.call(&Request::Look { known_stamp }, &[])?;
        if let Look::Changed(snapshot) = &look {
            ledger.fall_behind(snapshot, Timestamp::now());
            recorder.save(ledger)?;
        }
        let digest = recorder.link.settings_digest.clone();
        let mut session = match self.session.take().filter(|session| session.settings_digest == digest) {
            Some(session) => session,
            None => Session {
                settings_digest: digest,
                bucket: access::open(&settings.spec)?,
                next_audit: Timestamp::MIN,
                refusal: None,
            },
        };
        let mut round = Round { repository, ledger, recorder, session: &mut session, storage_bytes };
        // Whatever else fails, the checkpoints that exist must stay locked.
        let renewed = round.writer().renew_locks();
        let is_finished = round.work(look);
        round.recorder.summarise(round.ledger);
        let pause = round.conclude(is_finished.and_then(|is_finished| renewed.map(|()| is_finished))?);
        self.session = Some(session);
        Ok(pause)
    }
}

fn load(repository: &Path, url: &str) -> Result<(String, Ledger)> {
    let path = offsite::ledger_file(repository, url);
    let stored = unless_missing(fs::read(&path)).with_context(|| format!("cannot read {}", path.display()))?;
    let ledger = stored.as_deref().and_then(Ledger::parse);
    if stored.is_some() && ledger.is_none() {
        warn!("the record of the off-site copy is damaged, so everything is copied again, to a new sub-prefix");
    }
    Ok((url.to_owned(), ledger.map_or_else(Ledger::new, Ok)?))
}

struct Round<'a> {
    repository: &'a Path,
    ledger: &'a mut Ledger,
    recorder: Recorder<'a>,
    session: &'a mut Session,
    storage_bytes: Option<u64>,
}

impl Round<'_> {
    fn writer(&mut self) -> Writer<'_> {
        Writer {
            bucket: &self.session.bucket,
            policy: self.recorder.policy,
            ledger: self.ledger,
            host: &mut self.recorder,
        }
    }

    /// Returns false if another round is needed at once.
    fn work(&mut self, look: Look) -> Result<bool> {
        let (repository, link) = (self.repository, &self.recorder.link);
        let is_proved = link.report.proved == link.settings_digest;
        match &look {
            Look::Busy => return Ok(false),
            Look::Changed(snapshot) => self.writer().claim(repository, Some(snapshot))?,
            Look::Empty if !is_proved || self.ledger.newest().is_some() => self.writer().claim(repository, None)?,
            Look::Empty | Look::Unchanged => {}
        }
        if !is_proved {
            self.writer().prove()?;
            let link = &mut self.recorder.link;
            link.report.proved.clone_from(&link.settings_digest);
            link.report()?;
        }
        let is_changed = matches!(look, Look::Changed(_));
        let now = self.session.bucket.now();
        if now >= self.next_audit() || (is_changed && self.ledger.object_count() <= FEW_OBJECTS) {
            self.audit(now)?;
        }
        match look {
            Look::Changed(snapshot) => self.copy(*snapshot),
            // The audit may have found that the newest checkpoint lacks an object.
            Look::Unchanged => Ok(!self.recorder.link.report.stamp.is_empty()),
            _ => Ok(true),
        }
    }

    fn next_audit(&self) -> Timestamp {
        let is_prompt = self.ledger.object_count() <= FEW_OBJECTS && self.session.refusal.is_none();
        let clean_up = is_prompt.then(|| self.ledger.next_clean_up(&self.recorder.policy)).flatten();
        clean_up.unwrap_or(Timestamp::MAX).min(self.session.next_audit)
    }

    fn audit(&mut self, now: Timestamp) -> Result<()> {
        let listing = self.writer().audit()?;
        self.session.next_audit = after(now, AUDIT_EVERY);
        self.session.refusal = match self.writer().clean_up(&listing) {
            Err(error) if error.downcast_ref().is_some_and(bucket::Error::is_refusal) => Some(error.to_string()),
            outcome => outcome.map(|()| None)?,
        };
        Ok(())
    }

    fn copy(&mut self, snapshot: Snapshot) -> Result<bool> {
        let origin =
            OriginRecord::read(self.repository)?.filter(|record| record.repository_id == self.ledger.repository_id);
        if let Some(record) = origin.filter(|_| self.ledger.ancestors.is_empty()) {
            self.ledger.ancestors = record.lineage;
        }
        let (repository, storage_bytes) = (self.repository, self.storage_bytes);
        let (batch, damaged) = match self.writer().copy_segments(repository, &snapshot) {
            Err(error) if error.is::<SegmentChanged>() => return Ok(false),
            copied => copied?,
        };
        if let Some(&segment) = damaged.first().filter(|_| !snapshot.losses.is_damaged) {
            warn!(segment, "a segment is damaged or missing, and is not copied");
            // The checkpoint waits for the next round, whose snapshot has the damage in its history.
            return self.recorder.link.call(&Request::NoteDamage { segment }, &[]).map(|()| false);
        }
        self.writer().publish(snapshot, &batch, damaged.is_empty(), storage_bytes)?;
        info!(checkpoint = self.ledger.newest().map(|newest| newest.id.as_str()), "made a checkpoint");
        Ok(true)
    }

    /// Returns the time until the next round.
    fn conclude(&mut self, is_finished: bool) -> Duration {
        let (due, link) = (self.next_audit(), &mut self.recorder.link);
        let refusal = self.session.refusal.as_ref();
        link.report.notes.extend(
            refusal.map(|cause| format!("What has expired cannot be deleted, which is tried again each day. {cause}")),
        );
        if !is_finished {
            return Duration::ZERO;
        }
        link.report.finished.clone_from(&link.settings_digest);
        let due = self.ledger.next_renewal(&self.recorder.policy).unwrap_or(due).min(due);
        Duration::try_from(due.duration_since(self.session.bucket.now())).unwrap_or_default().min(LOOK_EVERY)
    }
}

/// Has the server save the ledger, and keeps the report in step with it.
struct Recorder<'a> {
    link: &'a mut Link,
    url: &'a str,
    policy: Policy,
    /// The checksum of the ledger that was saved last.
    saved: String,
}

impl Recorder<'_> {
    fn summarise(&mut self, ledger: &Ledger) {
        let (report, newest) = (&mut self.link.report, ledger.newest());
        let summary =
            |kept: &Kept| CheckpointSummary { id: kept.id.clone(), time: kept.time, complete: kept.is_complete };
        report.volume.clone_from(&ledger.volume);
        report.checkpoints = ledger.stored().count() as u64;
        report.stored_bytes = ledger.stored_bytes();
        report.newest = newest.map(summary);
        report.held = ledger.stored().filter(|kept| kept.is_held).map(|kept| kept.id.clone()).collect();
        report.stamp = ledger.stamp(self.policy.lock).unwrap_or_default().to_owned();
        report.behind_since = ledger.behind_since;
        report.has_short_locks = ledger.has_short_locks(&self.policy, Timestamp::now());
        let broken = ledger.stored().filter(|kept| kept.stamp.is_empty()).count();
        let broken = (broken > 0).then(|| format!("Objects have vanished from the bucket, so {broken} of the earlier checkpoints cannot be restored whole."));
        let left = ledger.left_volume().map(|volume| {
            format!("Someone else has written checkpoints under the volume {volume}, so this volume has moved to a new sub-prefix.")
        });
        report.notes = broken.into_iter().chain(left).collect();
    }
}

impl Host for Recorder<'_> {
    fn save(&mut self, ledger: &Ledger) -> Result<()> {
        let json = serde_json::to_vec(ledger)?;
        let sum = checksum(&json);
        if sum != self.saved {
            self.link.call::<()>(&Request::SaveLedger { url: self.url.to_owned() }, &json)?;
            self.saved = sum;
            self.summarise(ledger);
        }
        Ok(())
    }

    fn progress(&mut self, bytes_done: u64, bytes_total: u64) -> Result<()> {
        self.link.progress(bytes_done, bytes_total)
    }
}
