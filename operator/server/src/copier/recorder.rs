//! Has the server save the ledger, and keeps the copier's report in step with it.

use anyhow::Result;
use borg_contract::offsite::CheckpointSummary;
use borg_storage::{
    format::disk::checksum,
    offsite::{Host, Kept, Ledger, Policy},
};

use super::link::Link;
use crate::{upkeep::offsite::messages::Request, volume::Volume};

pub struct Recorder<'a> {
    volume: &'a Volume,
    pub link: &'a mut Link,
    url: &'a str,
    pub policy: Policy,
    /// The checksum of the ledger that was saved last.
    saved: String,
}

impl<'a> Recorder<'a> {
    pub fn new(volume: &'a Volume, link: &'a mut Link, url: &'a str, policy: Policy) -> Self {
        Self { volume, link, url, policy, saved: String::new() }
    }

    pub fn summarise(&mut self, ledger: &Ledger) {
        let (report, newest) = (&mut self.link.report, ledger.newest());
        let summary =
            |kept: &Kept| CheckpointSummary { id: kept.id.clone(), time: kept.time, complete: kept.is_complete };
        report.volume.clone_from(&ledger.volume);
        report.checkpoints = ledger.stored().count() as u64;
        report.stored_bytes = ledger.stored_bytes();
        report.newest = newest.map(summary);
        report.held = ledger.stored().filter(|kept| kept.is_held).map(|kept| kept.id.clone()).collect();
        report.stamp = ledger.stamp(self.policy.lock).unwrap_or_default().to_owned();
        report.read_back_at = ledger.read_back.finished_at;
        report.locked_until = ledger.locked_until();
        report.behind_since = ledger.behind_since;
        report.has_short_locks = ledger.has_short_locks(&self.policy, self.volume.now());
        let unreleased = ledger.intrusion.clone().filter(|intrusion| !intrusion.is_released);
        report.intrusion = unreleased.map(|intrusion| (intrusion.id, intrusion.finding));
        let mut broken = ledger.stored().filter(|kept| kept.stamp.is_empty());
        report.notes = Vec::from_iter(broken.next_back().map(|last| {
            let earlier =
                Some(broken.count()).filter(|count| *count > 0).map(|count| format!(" and {count} earlier ones"));
            format!(
                "Objects have vanished from the bucket or changed, so the checkpoint {}{} cannot be restored whole.",
                last.id,
                earlier.unwrap_or_default()
            )
        }));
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
