//! A restored repository is in the bucket already, so nothing is written there until it has a commit of its own.

use std::time::{Duration, Instant};

use anyhow::Result;
use borg_contract::offsite::{CopierReport, OffsiteSpec, Protection};
use borg_storage::offsite::{Catalog, bucket::LockMode};
use jiff::Timestamp;

use super::{access, link::Link};
use crate::{
    upkeep::offsite::messages::Request,
    volume::{Volume, offsite::OriginRecord},
};

const LOOK_EVERY: Duration = Duration::from_hours(1);

/// The last look at the checkpoint that the repository was restored from.
pub struct Sighting {
    time: Instant,
    settings_digest: String,
    /// `None` once any of it has left the bucket.
    protection: Option<Protection>,
    locked_until: Option<Timestamp>,
}

/// Whether that checkpoint still stands in for a copy of the repository's own. If so, the report says that.
pub fn stands_in(
    volume: &Volume,
    link: &mut Link,
    spec: &OffsiteSpec,
    record: &OriginRecord,
    last: &mut Option<Sighting>,
) -> Result<bool> {
    if !record.is_of_bucket(spec) {
        return Ok(false);
    }
    let Some(checkpoint) = record.origin.checkpoint.as_ref() else {
        return Ok(false);
    };
    let Some(stamp) = link.call(&Request::StampAsRestored, &[])? else { return Ok(false) };
    last.take_if(|last| last.time.elapsed() > LOOK_EVERY || last.settings_digest != link.settings_digest);
    if last.is_none() {
        let bucket = access::open(volume, spec)?;
        let catalog = Catalog::read(&bucket)?;
        let listed = catalog.checkpoints.iter().find(|listed| listed.id == checkpoint.id);
        let is_whole = listed.map(|listed| catalog.has_all_of(&bucket, listed)).transpose()? == Some(true);
        let lock = match listed {
            Some(listed) if is_whole => Some(catalog.lock_of(&bucket, listed)?),
            _ => None,
        };
        let mode = lock.map(|lock| lock.filter(|lock| lock.until > bucket.now()).map(|lock| lock.mode));
        let protection = mode.map(|mode| Protection { lock: LockMode::as_setting(mode), liftable: None });
        *last = Some(Sighting {
            time: Instant::now(),
            settings_digest: link.settings_digest.clone(),
            protection,
            locked_until: lock.flatten().map(|lock| lock.until),
        });
    }
    let Some(protection) = last.as_ref().and_then(|last| last.protection) else { return Ok(false) };
    let note = "Nothing is written to the bucket until the restored repository has a commit of its own.".to_owned();
    link.report = CopierReport {
        proved: link.settings_digest.clone(),
        finished: link.settings_digest.clone(),
        newest: Some(checkpoint.clone()),
        protection: Some(protection),
        locked_until: last.as_ref().and_then(|last| last.locked_until),
        is_as_restored: true,
        notes: vec![note],
        stamp,
        ..std::mem::take(&mut link.report)
    };
    Ok(true)
}
