//! Tests a bucket with a small object, and finds out what its locks are worth.

use std::time::Duration;

use anyhow::{Result, bail};
use borg_contract::offsite::Protection;

use super::{
    Writer,
    bucket::{Error, ErrorKind, Lock, LockMode, Receipt, Version},
    names::PROBES,
    retention::{Policy, after},
};

const PROBE: &[u8] = b"kubectl borg wrote this to test the bucket, and deletes it again.\n";
const PROBE_LOCK: Duration = Duration::from_secs(20);

impl Writer<'_> {
    /// Like [`Self::prove`], for a new copy whose settings name no lock. It gets a Governance lock if the bucket and the
    /// credentials allow one of its full length.
    pub fn choose_lock(&mut self) -> Result<Protection> {
        let locking = Policy { lock: Some(LockMode::Governance), ..self.policy };
        let is_final = |error: &anyhow::Error| {
            error.downcast_ref().is_none_or(|error: &Error| error.kind == ErrorKind::Unavailable)
        };
        let protection = match self.probe(|now| locking.new_lock(now)) {
            Err(error) if !is_final(&error) => self.probe(|_| None)?,
            outcome => outcome?,
        };
        self.ledger.chosen_lock = LockMode::of(protection.lock);
        self.policy.lock = self.ledger.chosen_lock;
        self.host.save(self.ledger).map(|()| protection)
    }

    /// Writes, reads and lists an object. With a lock, it also extends that lock and sees a deletion refused.
    pub fn prove(&mut self) -> Result<Protection> {
        let mode = self.policy.lock;
        self.probe(|now| mode.map(|mode| Lock { mode, until: after(now, PROBE_LOCK) }))
    }

    fn probe(&mut self, lock_at: impl Fn(jiff::Timestamp) -> Option<Lock>) -> Result<Protection> {
        let bucket = self.bucket;
        // A listing comes first, because it shows the bucket's clock.
        let folder = format!("{}/{PROBES}/", self.ledger.volume);
        bucket.list(&folder)?;
        let name = format!("{folder}{}", self.begin_batch()?);
        let receipt = bucket.put(name, PROBE, lock_at(bucket.now()))?;
        let Receipt { name, version_id, etag, .. } = &receipt;
        let is_probe =
            |found: &Version| (&found.name, &found.id) == (name, version_id) && found.has_etag(etag.as_deref());
        if !bucket.list(&folder)?.iter().any(is_probe) || bucket.get(name, version_id, PROBE.len() as u64)? != PROBE {
            bail!(Error::new(ErrorKind::Unsuitable, "The bucket does not give back an object that it has accepted."));
        }
        let longer = lock_at(after(bucket.now(), Duration::from_secs(2)));
        let lock = longer.map(|lock| bucket.lock(name, version_id, lock)).transpose()?;
        let is_deleted = |outcome: Result<(), Error>| match outcome {
            Err(error) if error.is_refusal() => Ok(false),
            outcome => outcome.map(|()| true),
        };
        let mut is_gone = is_deleted(bucket.delete(name, version_id))?;
        if is_gone && lock.is_some() {
            bail!(Error::new(
                ErrorKind::CannotLock,
                "The bucket accepts a lock but does not enforce it: a locked object could be deleted."
            ));
        }
        let mode = lock.map(|lock| lock.mode);
        if mode == Some(LockMode::Governance) {
            is_gone = is_deleted(bucket.delete_despite_lock(name, version_id))?;
        }
        if !is_gone {
            let number = self.ledger.next_number();
            self.ledger.record(number, Receipt { lock, ..receipt });
            self.host.save(self.ledger)?;
        }
        Ok(Protection { lock: LockMode::as_setting(mode), liftable: mode.map(|_| is_gone) })
    }
}
