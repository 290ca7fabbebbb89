//! One round of the copier: renew the locks, put back what is damaged on the volume, check the bucket, delete what has
//! expired, copy what is new, and read a part of the copy back if that is due.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use borg_contract::{offsite::OffsiteSettings, values::period::after};
use borg_storage::{
    checkpoint::Snapshot,
    format::disk::unless_missing,
    offsite::{Host, Ledger, SegmentChanged, Writer, bucket, bucket::Bucket},
};
use jiff::Timestamp;
use tracing::{info, warn};

use super::{
    access, as_restored, as_restored::Sighting, link::Link, recorder::Recorder, repair::Repairs, terms::Terms,
};
use crate::{
    upkeep::offsite::messages::{Look, Orders, Request},
    volume::{Volume, offsite, offsite::OriginRecord},
};

/// This finds the commits of a session that is still running or was killed. It needs no request.
const LOOK_EVERY: Duration = Duration::from_mins(1);
/// A compaction can take long, and the end of its session starts a round anyway.
const WHILE_BUSY: Duration = Duration::from_secs(5);
const AUDIT_EVERY: Duration = Duration::from_hours(24);
/// A listing has 1,000 objects a page. Up to this many, the bucket is also checked before each checkpoint and expiry.
const FEW_OBJECTS: usize = 5000;
/// The copy is read back in parts of this length, and new backups are copied in between.
const READ_BACK_PART: Duration = Duration::from_secs(10);

/// What the copier remembers between rounds. None of it has to survive a restart.
#[derive(Default)]
pub struct Rounds {
    /// With its URL.
    ledger: Option<(String, Ledger)>,
    /// Dropped after a failure and when the settings change, so that the next round starts with a full check.
    session: Option<Session>,
    terms: Option<Terms>,
    sighting: Option<Sighting>,
}

struct Session {
    settings_digest: String,
    bucket: Bucket,
    next_audit: Timestamp,
    /// Why the last clean-up was refused. The next attempt waits for the daily audit.
    refusal: Option<String>,
    repairs: Repairs,
}

/// How a round has ended, with the time until the next one.
pub enum Ended {
    Finished(Duration),
    /// The repository has changed under the round, or was in the middle of a change.
    Overtaken(Duration),
}

impl Rounds {
    pub fn run(
        &mut self,
        volume: &Volume,
        link: &mut Link,
        settings: &OffsiteSettings,
        orders: &Orders,
    ) -> Result<Ended> {
        if !settings.spec.copies() {
            link.report.finished.clone_from(&link.settings_digest);
            return Ok(Ended::Finished(LOOK_EVERY));
        }
        let url = &settings.spec.url;
        let known = self.ledger.take().filter(|(known, _)| known == url);
        let (_, ledger) = self.ledger.insert(known.map_or_else(|| load(volume, url), Ok)?);
        let released: Vec<String> = settings.release.split(',').map(|id| id.trim().to_owned()).collect();
        ledger.release(&released);
        let origin = OriginRecord::read(volume)?;
        let terms = &*self.terms.insert(Terms::new(&settings.spec, origin.as_ref()));
        link.report.keep = Some(terms.keep.clone());
        if let Some(record) = origin
            && ledger.checkpoints.is_empty()
            && ledger.object_count() == 0
        {
            link.report.volume.clone_from(&ledger.volume);
            if as_restored::stands_in(volume, link, &settings.spec, &record, &mut self.sighting)? {
                return Ok(Ended::Finished(LOOK_EVERY));
            }
        }
        if std::mem::take(&mut link.report.is_as_restored) {
            link.report.proved.clear();
        }
        let mut recorder = Recorder::new(volume, link, url, terms.policy(ledger));
        recorder.summarise(ledger);

        let digest = recorder.link.settings_digest.clone();
        let mut session = match self.session.take().filter(|session| session.settings_digest == digest) {
            Some(session) => session,
            None => Session {
                settings_digest: digest,
                bucket: access::open(volume, &settings.spec)?,
                next_audit: Timestamp::MIN,
                refusal: None,
                repairs: Repairs::default(),
            },
        };
        let mut round = Round { volume, ledger, recorder, session: &mut session, orders, terms };
        // This comes first: the worse the state of the volume, the more the checkpoints have to stay locked.
        let renewed = round.writer().renew_locks();
        let worked = round.work();
        round.recorder.summarise(round.ledger);
        let ended = round.conclude(worked.and_then(|retry| renewed.map(|()| retry))?);
        self.session = Some(session);
        Ok(ended)
    }

    /// The time until locks have to be renewed, unless that is overdue. No pause after a failure may be longer.
    pub fn until_renewal(&self, volume: &Volume) -> Option<Duration> {
        let (_, ledger) = self.ledger.as_ref()?;
        let due = ledger.next_renewal(&self.terms.as_ref()?.policy(ledger))?;
        due.duration_since(volume.now()).try_into().ok()
    }
}

fn load(volume: &Volume, url: &str) -> Result<(String, Ledger)> {
    let path = offsite::ledger_file(volume, url);
    let stored = unless_missing(fs::read(&path)).with_context(|| format!("cannot read {}", path.display()))?;
    let ledger = stored.as_deref().and_then(Ledger::parse);
    if stored.is_some() && ledger.is_none() {
        warn!("the record of the off-site copy is damaged, so everything is copied again, to a new sub-prefix");
    }
    Ok((url.to_owned(), ledger.map_or_else(Ledger::new, Ok)?))
}

struct Round<'a> {
    volume: &'a Volume,
    ledger: &'a mut Ledger,
    recorder: Recorder<'a>,
    session: &'a mut Session,
    orders: &'a Orders,
    terms: &'a Terms,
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

    fn look(&mut self) -> Result<Look> {
        // At another endpoint, the prefix has to be claimed and a checkpoint has to be made, whatever the ledger says.
        let is_known = self.ledger.endpoint == self.session.bucket.endpoint();
        let known_stamp = if is_known { self.recorder.link.report.stamp.clone() } else { String::new() };
        let look = self.recorder.link.call(&Request::Look { known_stamp }, &[])?;
        if let Look::Changed(snapshot) = &look {
            self.ledger.fall_behind(snapshot, self.volume.now());
            self.recorder.save(self.ledger)?;
        }
        Ok(look)
    }

    /// Returns the time after which to try again, if the round has been overtaken.
    fn work(&mut self) -> Result<Option<Duration>> {
        // This comes before the snapshot, so that damage which can be undone makes no checkpoint incomplete.
        self.session.repairs.run(self.recorder.link, &self.session.bucket, self.ledger, self.orders.repair_asked_at)?;
        let (look, volume, link) = (self.look()?, self.volume, &self.recorder.link);
        let is_proved = link.report.proved == link.settings_digest;
        match &look {
            Look::Busy => return Ok(Some(WHILE_BUSY)),
            Look::Changed(snapshot) => self.writer().claim(&volume.repository, Some(snapshot))?,
            Look::Empty if !is_proved || self.ledger.newest().is_some() => {
                self.writer().claim(&volume.repository, None)?
            }
            Look::Empty | Look::Unchanged => {}
        }
        if !is_proved {
            let is_open = self.terms.leave_the_lock_open(self.ledger);
            let protection = if is_open { self.writer().choose_lock()? } else { self.writer().prove()? };
            self.recorder.policy = self.terms.policy(self.ledger);
            let link = &mut self.recorder.link;
            link.report.protection = Some(protection);
            link.report.proved.clone_from(&link.settings_digest);
            link.report()?;
        }
        let (is_changed, now) = (matches!(look, Look::Changed(_)), self.session.bucket.now());
        if now >= self.next_audit()
            || (is_changed && (self.ledger.object_count() <= FEW_OBJECTS || self.writer().has_lost_newest()?))
        {
            self.audit(now)?;
        }
        let is_finished = match look {
            Look::Changed(snapshot) => self.copy(*snapshot)?,
            // The audit may have found that the newest checkpoint lacks an object.
            Look::Unchanged => !self.recorder.link.report.stamp.is_empty(),
            _ => true,
        };
        Ok((!is_finished || self.read_back()?).then_some(Duration::ZERO))
    }

    fn next_read_back(&self) -> Timestamp {
        self.orders.verify_every.and_then(|every| self.ledger.next_read_back(every)).unwrap_or(Timestamp::MAX)
    }

    /// Returns whether it has found that the newest checkpoint needs an object that is damaged.
    fn read_back(&mut self) -> Result<bool> {
        if self.session.bucket.now() < self.next_read_back() {
            return Ok(false);
        }
        self.writer().read_back(READ_BACK_PART)?;
        Ok(self.ledger.stamp(self.recorder.policy.lock).is_none_or(str::is_empty))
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

    /// Returns whether it has made a checkpoint.
    fn copy(&mut self, snapshot: Snapshot) -> Result<bool> {
        let origin =
            OriginRecord::read(self.volume)?.filter(|record| record.repository_id == self.ledger.repository_id);
        if let Some(record) = origin
            && self.ledger.ancestors.is_empty()
        {
            self.ledger.ancestors = record.lineage;
        }
        let (volume, storage_bytes) = (self.volume, self.orders.storage_bytes);
        if self.session.repairs.report_first(self.recorder.link, self.ledger, &snapshot)? {
            return Ok(false);
        }
        let batch = match self.writer().copy_segments(&volume.repository, &snapshot) {
            Err(error) if error.is::<SegmentChanged>() => return Ok(false),
            copied => copied?,
        };
        if let Some(&segment) = batch.damaged.iter().find(|number| !self.session.repairs.failed.contains(number)) {
            warn!(segment, "a segment is damaged or missing, and is not copied");
            let files = snapshot.segments.iter().filter(|file| batch.damaged.contains(&file.number)).copied().collect();
            // The checkpoint waits for the next round, which tries a repair, and whose snapshot knows of the damage.
            return self.recorder.link.call(&Request::NoteDamage(files), &[]).map(|()| false);
        }
        // Another repository may have begun to use the prefix during a long first copy.
        self.writer().claim(&volume.repository, Some(&snapshot))?;
        let keep = Some(self.terms.keep.clone());
        self.writer().publish(snapshot, batch, (storage_bytes, keep))?;
        info!(checkpoint = self.ledger.newest().map(|newest| newest.id.as_str()), "made a checkpoint");
        Ok(true)
    }

    fn conclude(&mut self, retry: Option<Duration>) -> Ended {
        let (due, link) = (self.next_audit().min(self.next_read_back()), &mut self.recorder.link);
        let refusal = self.session.refusal.as_ref();
        link.report.notes.extend(
            refusal.map(|cause| format!("What has expired cannot be deleted, which is tried again each day. {cause}")),
        );
        let refusal = self.session.repairs.refusal.as_ref().map(|refusal| self.volume.render(refusal));
        link.report.notes.extend(refusal.map(|cause| format!("A damaged segment cannot be put back. {cause}")));
        if let Some(pause) = retry {
            return Ended::Overtaken(pause);
        }
        link.report.finished.clone_from(&link.settings_digest);
        let due = self.ledger.next_renewal(&self.recorder.policy).unwrap_or(due).min(due);
        let pause = Duration::try_from(due.duration_since(self.session.bucket.now())).unwrap_or_default();
        Ended::Finished(pause.min(LOOK_EVERY))
    }
}
