//! Downloads the segments that are damaged on the volume, and hands them to the server.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::Result;
use borg_contract::problem::Problem;
use borg_storage::{
    checkpoint::Snapshot,
    offsite::{Ledger, bucket::Bucket},
};
use jiff::Timestamp;
use tracing::{info, warn};

use super::link::Link;
use crate::upkeep::offsite::messages::Request;

/// A disk that damages the same segment again and again would otherwise fill with the copies that are set aside.
const MAX_REPAIRS: u8 = 3;
/// The volume needs room for this much at once, or for one segment.
const BATCH_BYTES: u64 = 16 << 20;
/// When to try again. A refusal comes before the download, so repeating it costs nothing.
const AFTER_FAILURE: Duration = Duration::from_hours(24);
const AFTER_REFUSAL: Duration = Duration::from_mins(1);

/// What has been tried lately.
#[derive(Default)]
pub struct Repairs {
    since: Option<Instant>,
    counts: BTreeMap<u64, u8>,
    pub failed: BTreeSet<u64>,
    /// The stamp of the last snapshot whose sizes the server has compared with the copy's.
    compared: String,
    /// Why the server could not take the last download.
    pub refusal: Option<Problem>,
}

impl Repairs {
    pub fn run(
        &mut self,
        link: &mut Link,
        bucket: &Bucket,
        ledger: &Ledger,
        asked_at: Option<Timestamp>,
    ) -> Result<()> {
        let pause = if self.refusal.is_some() { AFTER_REFUSAL } else { AFTER_FAILURE };
        if asked_at != link.report.repair_asked_at || self.since.is_none_or(|since| since.elapsed() > pause) {
            *self = Self { since: Some(Instant::now()), ..Self::default() };
        }
        let damaged: BTreeSet<u64> = link.call(&Request::ListDamage, &[])?;
        self.failed.retain(|number| damaged.contains(number));
        self.refusal.take_if(|_| damaged.is_empty());
        let untried: BTreeSet<u64> = damaged.difference(&self.failed).copied().collect();
        let mut files = if untried.is_empty() { Vec::new() } else { ledger.files() };
        files.retain(|file| untried.contains(&file.number) && self.counts.get(&file.number) < Some(&MAX_REPAIRS));

        let (mut repaired, mut batch, mut bytes) = (Vec::new(), BTreeSet::new(), 0);
        for (position, file) in files.iter().enumerate() {
            batch.insert(file.number);
            bytes += file.bytes;
            if bytes >= BATCH_BYTES || position + 1 == files.len() {
                match download(link, bucket, ledger, &std::mem::take(&mut batch)) {
                    // New backups are copied all the same.
                    Err(error) if error.is::<Problem>() => self.refusal = Some(Problem::of(&error)),
                    outcome => repaired.extend(outcome?),
                }
                bytes = 0;
            }
        }
        for segment in untried {
            if repaired.contains(&segment) {
                info!(segment, "put a segment back from the off-site copy");
                *self.counts.entry(segment).or_default() += 1;
            } else {
                warn!(segment, "a segment is damaged, and cannot be put back from the off-site copy");
                self.failed.insert(segment);
            }
        }
        (link.report.unrepaired, link.report.repair_asked_at) = (self.failed.iter().copied().collect(), asked_at);
        Ok(())
    }

    /// Copying `snapshot` would make the ledger forget the good segments. Returns true if it has told the server of damage
    /// instead, which the next round tries to repair.
    pub fn report_first(&mut self, link: &mut Link, ledger: &Ledger, snapshot: &Snapshot) -> Result<bool> {
        if snapshot.lacking.iter().any(|number| !self.failed.contains(number)) {
            return link.call(&Request::NoteDamage(Vec::new()), &[]).map(|()| true);
        }
        if !snapshot.losses.is_damaged || self.compared == snapshot.stamp() {
            return Ok(false);
        }
        self.compared = snapshot.stamp();
        link.call(&Request::NoteShortened(ledger.files()), &[]).map(|()| true)
    }
}

/// Returns the segments that the server has put back.
fn download(link: &mut Link, bucket: &Bucket, ledger: &Ledger, numbers: &BTreeSet<u64>) -> Result<Vec<u64>> {
    let Some(contents) = ledger.contents(|number| numbers.contains(&number)) else { return Ok(Vec::new()) };
    let wanted: Vec<u64> = link.call(&Request::BeginRepair, &serde_json::to_vec(&contents)?)?;
    let packs: Vec<_> = wanted.iter().filter_map(|number| contents.packs.get_key_value(number)).collect();
    let (mut done, total) = (0, packs.iter().map(|(_, pack)| pack.bytes).sum());
    for (number, pack) in packs {
        if let Some(bytes) = pack.download(bucket)? {
            link.call::<()>(&Request::PlacePack(*number), &bytes)?;
        }
        done += pack.bytes;
        link.progress(done, total)?;
    }
    link.call(&Request::FinishRepair(ledger.files()), &[])
}
