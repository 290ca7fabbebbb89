//! Turns a snapshot of the repository into a checkpoint in the bucket.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use borg_contract::values::period::Period;

use super::{
    Catalog, Kept, Ledger, Policy,
    bucket::Bucket,
    names::{self, CONTENTS},
};
use crate::{
    checkpoint::{Checkpoint, Contents, FORMAT_VERSION, Object, Position, Snapshot},
    format::disk::checksum,
};

/// What the writer needs from the program that it runs in.
pub trait Host {
    /// Returns once the ledger is safely on the volume.
    fn save(&mut self, ledger: &Ledger) -> Result<()>;
    /// An error stops the copy.
    fn progress(&mut self, bytes_done: u64, bytes_total: u64) -> Result<()>;
}

pub struct Writer<'a> {
    pub bucket: &'a Bucket,
    pub policy: Policy,
    pub ledger: &'a mut Ledger,
    pub host: &'a mut dyn Host,
}

/// The segments of one snapshot, once they are uploaded.
pub struct Batch {
    id: String,
    /// Those that are damaged or missing, and so were not uploaded.
    pub damaged: Vec<u64>,
}

/// A compaction or a rollback has overtaken the copy. What was uploaded stays of use for a new snapshot.
#[derive(Debug, thiserror::Error)]
#[error("a segment has changed during the copy")]
pub struct SegmentChanged;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("The prefix has checkpoints of another borg repository, so nothing is copied there.")]
    OtherRepository,
    #[error("The prefix has checkpoints, but this repository is empty, so nothing is copied there.")]
    EmptyRepository,
    #[error("The repository is not encrypted, so it is not copied: anyone with access to the bucket could read it.")]
    Unencrypted,
}

impl Writer<'_> {
    /// Fails unless the prefix is unused or holds this same repository. `snapshot` is `None` for an empty repository.
    /// Only a checkpoint at this endpoint settles that, so until there is one, each call looks again.
    pub fn claim(&mut self, repository: &Path, snapshot: Option<&Snapshot>) -> Result<()> {
        let id = snapshot.map(|snapshot| snapshot.setting("id"));
        let is_same = id.as_ref() == Some(&self.ledger.repository_id);
        if is_same && self.ledger.newest().is_some() && self.ledger.endpoint == self.bucket.endpoint() {
            return Ok(());
        }
        if !is_same && snapshot.map(|snapshot| snapshot.is_encrypted(repository)).transpose()? == Some(false) {
            bail!(Refusal::Unencrypted);
        }
        let is_free = (is_same || self.ledger.checkpoints.is_empty()) && {
            let found = Catalog::read(self.bucket)?.checkpoints;
            found.is_empty() || found.iter().any(|listed| Some(&listed.checkpoint.repository_id) == id.as_ref())
        };
        let Some(id) = id else { return if is_free { Ok(()) } else { bail!(Refusal::EmptyRepository) } };
        ensure!(is_free, Refusal::OtherRepository);
        if !is_same {
            self.ledger.segments.clear();
        }
        (self.ledger.repository_id, self.ledger.endpoint) = (id, self.bucket.endpoint().to_owned());
        Ok(())
    }

    /// Uploads what the bucket lacks.
    pub fn copy_segments(&mut self, repository: &Path, snapshot: &Snapshot) -> Result<Batch> {
        let files = self.ledger.plan(snapshot, self.policy.lock);
        let id = self.begin_batch()?;
        let damaged = self.upload(repository, &files, &id, snapshot);
        self.host.save(self.ledger)?;
        Ok(Batch { id, damaged: [damaged?, snapshot.lacking.clone()].concat() })
    }

    /// Makes the checkpoint. Its own object comes last, when all that it needs is stored, locked and in the ledger.
    pub fn publish(
        &mut self,
        mut snapshot: Snapshot,
        Batch { id: batch, damaged }: Batch,
        (storage_bytes, keep): (Option<u64>, Option<Period>),
    ) -> Result<()> {
        // The lock of an earlier checkpoint that cannot be renewed must not keep this one out.
        if let Err(error) = self.renew_locks()
            && self.ledger.would_lack_locks(&self.policy, self.bucket.now())
        {
            return Err(error);
        }
        let (stamp, transaction, losses) = (snapshot.stamp(), snapshot.transaction, snapshot.losses.clone());
        snapshot.lacking = damaged;
        self.ledger.hold_before(&snapshot);
        let (rolled_back_at, complete) = (snapshot.rolled_back_at, !snapshot.is_damaged());
        let contents = self.contents_of(snapshot)?;
        let (stored, volume) = (contents.to_stored()?, self.ledger.volume.clone());
        let (contents_number, object) = self.put(format!("{volume}/{CONTENTS}/{batch}.json.gz"), &stored)?;
        let sequence = self.ledger.checkpoints.last().map_or(1, |last| last.position.sequence + 1);
        let checkpoint = Checkpoint {
            version: FORMAT_VERSION,
            repository_id: self.ledger.repository_id.clone(),
            position: Position { volume: volume.clone(), sequence, digest: contents.digest() },
            ancestors: self.ledger.ancestors.clone(),
            transaction,
            complete,
            bytes: contents.bytes(),
            storage_bytes,
            keep,
            lock: Some(super::bucket::LockMode::as_setting(self.policy.lock)),
            contents: object,
            contents_sha256: checksum(&stored),
        };
        let body = serde_json::to_vec_pretty(&checkpoint)?;
        let id = Checkpoint::id_of(&body);
        let kept = Kept {
            id: id.clone(),
            position: checkpoint.position,
            time: self.bucket.now(),
            is_stored: false,
            is_complete: checkpoint.complete,
            is_held: false,
            stamp,
            transaction,
            whole_since: losses.whole_since,
            rolled_back_at,
        };
        self.ledger.add(kept, contents.packs.into_keys().chain([contents_number]));
        self.host.save(self.ledger)?;
        let (number, _) = self.put(names::of_checkpoint(&volume, &id), &body)?;
        self.ledger.confirm(number, self.bucket.now());
        self.host.save(self.ledger)
    }

    fn contents_of(&self, Snapshot { config, nonce, history, configs, .. }: Snapshot) -> Result<Contents> {
        let stored = self.ledger.contents(|_| true).context("the ledger lists a segment without its pack")?;
        Ok(Contents { config, nonce, history, configs, ..stored })
    }

    fn put(&mut self, name: String, body: &[u8]) -> Result<(u64, Object)> {
        let receipt = self.bucket.put(name, body, self.policy.new_lock(self.bucket.now()))?;
        let number = self.ledger.next_number();
        Ok((number, self.ledger.record(number, receipt)))
    }
}
