//! The writer's work besides copying: renewing locks, auditing, and deleting what has expired.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use jiff::Timestamp;

use super::{
    SMALL_REQUESTS, Writer,
    bucket::{Error, ErrorKind, NO_VERSION, Version},
    names,
    names::{CHECKPOINTS, Name},
    retention::after,
};
use crate::parallel;

/// An upload can still arrive this long after its sender has died.
const LATE_ARRIVAL: Duration = Duration::from_mins(2);

impl Writer<'_> {
    /// Returns the ID that the names of the batch's objects begin with.
    pub(super) fn begin_batch(&mut self) -> Result<String> {
        let batch = names::random_id()?;
        self.ledger.batches.insert(batch.clone(), after(self.bucket.now(), LATE_ARRIVAL));
        self.host.save(self.ledger).map(|()| batch)
    }

    pub fn renew_locks(&mut self) -> Result<()> {
        let renewals = self.ledger.renewals(&self.policy, self.bucket.now());
        if renewals.is_empty() {
            return Ok(());
        }
        let (bucket, objects) = (self.bucket, &self.ledger.objects);
        let renewals =
            renewals.into_iter().filter_map(|(number, lock)| Some((number, &objects.get(&number)?.object, lock)));
        let (renewed, mut outcome) = parallel::collect(SMALL_REQUESTS, renewals, |(number, object, lock)| {
            match bucket.lock(&object.name, &object.version_id, lock) {
                // One object must not keep the others from being renewed.
                Err(error) if error.kind != ErrorKind::Unavailable => Ok((number, Err(error))),
                lock => lock.map(|lock| (number, Ok(lock))),
            }
        });
        for (number, lock) in renewed {
            let Some(recorded) = self.ledger.objects.get_mut(&number) else { continue };
            match lock {
                Ok(lock) => recorded.lock = Some(lock),
                Err(error) if error.kind == ErrorKind::ObjectMissing && !recorded.is_in(&self.ledger.volume) => {
                    recorded.is_missing = true;
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        self.host.save(self.ledger)?;
        Ok(outcome?)
    }

    /// Whether the newest checkpoint's own object has vanished. That takes one request, however large the copy is.
    pub fn has_lost_newest(&self) -> Result<bool> {
        let name = self.ledger.newest().map(|newest| names::of_checkpoint(&newest.position.volume, &newest.id));
        let mut objects = self.ledger.objects.values().map(|recorded| &recorded.object);
        let Some(object) = objects.rfind(|object| Some(&object.name) == name.as_ref()) else { return Ok(false) };
        match object.download(self.bucket) {
            Err(error) if error.kind == ErrorKind::ObjectArchived => Ok(true),
            body => Ok(body?.is_none()),
        }
    }

    /// Checks that what the ledger lists is in the bucket. Returns the listing, for [`Self::clean_up`].
    pub fn audit(&mut self) -> Result<Vec<Version>> {
        let own = format!("{}/", self.ledger.volume);
        let (listing, others): (Vec<_>, Vec<_>) =
            self.bucket.list("")?.into_iter().partition(|version| version.name.starts_with(&own));
        self.ledger.audit(&listing, &self.bucket.archive_classes(&listing)?)?;
        self.look_for_rivals(&others)?;
        self.host.save(self.ledger).map(|()| listing)
    }

    /// Deletes expired checkpoints, then the objects that only they needed, and then what interrupted batches left.
    /// `listing` must be from an audit since the last upload.
    pub fn clean_up(&mut self, listing: &[Version]) -> Result<()> {
        let now = self.bucket.now();
        let outcome =
            self.delete_expired(listing, now).and(self.delete_strays(listing, now)).and(self.undo_intrusion(listing));
        self.host.save(self.ledger)?;
        Ok(outcome?)
    }

    fn delete_expired(&mut self, listing: &[Version], now: Timestamp) -> Result<(), Error> {
        let expired = self.ledger.expiries(&self.policy).into_iter().filter(|(_, time)| *time <= now);
        let expired =
            expired.map(|(kept, _)| (kept.position.sequence, names::of_checkpoint(&kept.position.volume, &kept.id)));
        let (gone, of_checkpoints) = self.delete_all_versions(listing, expired.collect());
        self.ledger.checkpoints.retain(|kept| !gone.contains(&kept.position.sequence));

        let garbage = self.ledger.garbage().into_iter().filter(|(_, time)| *time <= now);
        let garbage =
            garbage.filter_map(|(number, _)| Some((number, self.ledger.objects.get(&number)?.object.name.clone())));
        let (gone, of_objects) = self.delete_all_versions(listing, garbage.collect());
        self.ledger.objects.retain(|number, _| !gone.contains(number));
        of_checkpoints.and(of_objects)
    }

    /// Returns the numbers of the names that are gone. A name in a sub-prefix that this volume has left counts as gone.
    fn delete_all_versions(
        &self,
        listing: &[Version],
        names: Vec<(u64, String)>,
    ) -> (BTreeSet<u64>, Result<(), Error>) {
        let mut own: Vec<&Version> =
            listing.iter().filter(|version| version.name.starts_with(&self.ledger.volume)).collect();
        own.sort_by_key(|version| &version.name);
        let bucket = self.bucket;
        let (results, outcome) = parallel::collect(SMALL_REQUESTS, names, |(number, name)| {
            let from = own.iter().skip(own.partition_point(|version| version.name < name));
            match from
                .take_while(|version| version.name == name)
                .try_for_each(|version| bucket.delete(&name, &version.id))
            {
                // One object must not keep the others from being deleted.
                Err(refusal) if refusal.is_refusal() => Ok(Err(refusal)),
                outcome => outcome.map(|()| Ok(number)),
            }
        });
        let refusal = results.iter().try_for_each(|result| result.clone().map(drop));
        (results.into_iter().flatten().collect(), outcome.and(refusal))
    }

    fn undo_intrusion(&mut self, listing: &[Version]) -> Result<(), Error> {
        if self.ledger.intrusion.as_ref().is_some_and(|intrusion| intrusion.is_released) {
            let (bucket, foreign) = (self.bucket, self.ledger.foreign_versions(listing));
            parallel::try_each(SMALL_REQUESTS, foreign, |version| bucket.delete(&version.name, &version.id))?;
            self.ledger.intrusion = None;
        }
        Ok(())
    }

    /// A stray is an upload that the ledger never heard the result of. If it is locked, it waits for a later audit.
    fn delete_strays(&mut self, listing: &[Version], now: Timestamp) -> Result<(), Error> {
        let recorded =
            self.ledger.objects.values().map(|recorded| (&recorded.object.name, &recorded.object.version_id));
        let foreign = self.ledger.foreign_versions(listing).into_iter().map(|version| (&version.name, &version.id));
        let accounted_for: BTreeSet<_> = recorded.chain(foreign).collect();
        let names = BTreeSet::from_iter(accounted_for.iter().map(|(name, _)| *name));
        let strays = listing
            .iter()
            .filter(|version| !accounted_for.contains(&(&version.name, &version.id)))
            // Without a version, the name may stand for an object that was recorded with one.
            .filter(|version| version.id != NO_VERSION || !names.contains(&version.name))
            .filter_map(|version| {
                let name = Name::parse(&version.name).filter(|name| name.folder != CHECKPOINTS)?;
                self.ledger.batches.contains_key(name.id).then_some((name.id, version))
            });
        let bucket = self.bucket;
        let (locked, outcome) = parallel::collect(SMALL_REQUESTS, strays, |(batch, version)| {
            match bucket.delete(&version.name, &version.id) {
                Err(refusal) if refusal.is_refusal() => Ok(Some(batch)),
                outcome => outcome.map(|()| None),
            }
        });
        outcome?;
        self.ledger.batches.retain(|batch, settled_at| *settled_at > now || locked.contains(&Some(batch)));
        Ok(())
    }
}
