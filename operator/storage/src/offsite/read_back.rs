//! Downloads the newest checkpoint from time to time, because no listing shows that an object's bytes have changed.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    Ledger, Writer,
    bucket::ErrorKind,
    names::{self, PROBES},
    retention::after,
};
use crate::{
    checkpoint::{Checkpoint, Part, Segment},
    format::disk::checksum,
};

/// A server that detects the damage itself answers as it would in an outage, so only repeated failures count.
const ATTEMPTS: u8 = 3;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReadBack {
    /// When the first checkpoint was made.
    pub(super) since: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// The segment to go on with, while one is under way.
    next_segment: Option<u64>,
    /// The object that could not be downloaded, and how often in a row.
    failures: (u64, u8),
}

impl Ledger {
    pub fn next_read_back(&self, every: Duration) -> Option<Timestamp> {
        // Without a checkpoint there is nothing to read back.
        self.newest()?;
        let last = self.read_back.finished_at.or(self.read_back.since)?;
        Some(if self.read_back.next_segment.is_some() { last } else { after(last, every) })
    }

    /// The object is stored again under another name, and stays until the checkpoints that need it have expired.
    fn note_damaged(&mut self, objects: impl IntoIterator<Item = u64>) {
        for number in objects {
            self.objects
                .get_mut(&number)
                .into_iter()
                .for_each(|found| (found.is_damaged, found.is_missing) = (true, true));
        }
        self.give_up_missing();
    }
}

impl Writer<'_> {
    /// Goes on where the last call has stopped, and returns after about `length`, so that new backups need not wait.
    pub fn read_back(&mut self, length: Duration) -> Result<()> {
        let (end, first) = (Instant::now() + length, self.ledger.read_back.next_segment.unwrap_or_default());
        let bytes_from =
            |first: u64| self.ledger.segments.range(first..).map(|(_, found)| found.file.bytes).sum::<u64>();
        let (total, mut last_pack, mut next) = (bytes_from(0), None, first);
        let mut done = total - bytes_from(first);
        while let Some((_, segment)) = self.ledger.segments.range(next..).next() {
            let segment = segment.clone();
            self.ledger.read_back.next_segment = Some(segment.file.number);
            if Instant::now() >= end {
                return self.host.save(self.ledger);
            }
            if !self.matches(&segment, &mut last_pack, (done, total))? {
                self.ledger.note_damaged(segment.parts.iter().map(|part| part.pack));
            }
            (done, next) = (done + segment.file.bytes, segment.file.number + 1);
        }
        let damaged = self.damaged_description()?;
        self.ledger.note_damaged(damaged);
        (self.ledger.read_back.next_segment, self.ledger.read_back.finished_at) = (None, Some(self.bucket.now()));
        self.host.save(self.ledger)
    }

    /// `last_pack` saves downloading a pack again for each of the small segments that share it.
    fn matches(
        &mut self,
        segment: &Segment,
        last_pack: &mut Option<(u64, Vec<u8>)>,
        progress: (u64, u64),
    ) -> Result<bool> {
        let mut hash = Sha256::new();
        for &Part { pack, offset, bytes } in &segment.parts {
            self.host.progress(progress.0, progress.1)?;
            let known = last_pack.take().filter(|(number, _)| *number == pack).map(|(_, body)| body);
            let (_, body) = last_pack.insert((pack, known.map_or_else(|| self.read(pack), Ok)?));
            hash.update(body.get(offset as usize..(offset + bytes) as usize).unwrap_or_default());
        }
        Ok(base16ct::lower::encode_string(&hash.finalize()) == segment.sha256)
    }

    /// The newest checkpoint's own object or that of its contents, if one of them is damaged.
    fn damaged_description(&mut self) -> Result<Option<u64>> {
        let number_of = |ledger: &Ledger, name: &str| {
            ledger.objects.iter().rfind(|(_, recorded)| recorded.object.name == name).map(|(number, _)| *number)
        };
        let Some(newest) = self.ledger.newest().cloned() else { return Ok(None) };
        let name = names::of_checkpoint(&newest.position.volume, &newest.id);
        let Some(own) = number_of(self.ledger, &name) else { return Ok(None) };
        let body = Some(self.read(own)?).filter(|body| Checkpoint::id_of(body) == newest.id);
        let Some(checkpoint) = body.and_then(|body| serde_json::from_slice::<Checkpoint>(&body).ok()) else {
            return Ok(Some(own));
        };
        let Some(contents) = number_of(self.ledger, &checkpoint.contents.name) else { return Ok(None) };
        Ok((checksum(&self.read(contents)?) != checkpoint.contents_sha256).then_some(contents))
    }

    /// An object that cannot be had reads as empty, which matches no hash.
    fn read(&mut self, number: u64) -> Result<Vec<u8>> {
        let Some(recorded) = self.ledger.objects.get(&number) else { return Ok(Vec::new()) };
        let (outcome, failures) = (recorded.object.download(self.bucket), &mut self.ledger.read_back.failures);
        match outcome {
            // No listing shows the archive tiers of Intelligent-Tiering.
            Err(error) if error.kind == ErrorKind::ObjectArchived => Ok(Vec::new()),
            Err(error) if error.kind == ErrorKind::Unavailable => {
                // If a listing fails too, it is an outage.
                self.bucket.list(&format!("{}/{PROBES}/", self.ledger.volume))?;
                *failures = (number, if failures.0 == number { failures.1.saturating_add(1) } else { 1 });
                if failures.1 < ATTEMPTS { Err(error.into()) } else { Ok(Vec::new()) }
            }
            outcome => {
                if failures.0 == number {
                    failures.1 = 0;
                }
                Ok(outcome?.unwrap_or_default())
            }
        }
    }
}
