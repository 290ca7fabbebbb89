//! What the copier asks of the server. A request is a line of JSON and then its payload, and a reply is a line of JSON.
//!
//! Both containers have the same image, so these messages can change from one release to the next.

use std::{
    io::{BufRead, Read, Write},
    time::Duration,
};

use anyhow::Result;
use borg_contract::offsite::{CopierReport, OffsiteSettings, Origin};
use borg_storage::checkpoint::{SegmentFile, Snapshot};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::volume::offsite::OriginRecord;

#[derive(Deserialize, Serialize)]
pub enum Request {
    /// The reply is [`Orders`].
    Report(Box<CopierReport>),
    /// The reply is a [`Look`].
    Look {
        known_stamp: String,
    },
    /// The reply is the stamp of the repository, unless it has changed since it was restored.
    StampAsRestored,
    /// The payload is the ledger.
    SaveLedger {
        url: String,
    },
    NoteDamage(Vec<SegmentFile>),
    /// Has every segment of the off-site copy, for the server to compare the sizes.
    NoteShortened(Vec<SegmentFile>),
    /// The reply lists the numbers of the segments that are known to be damaged.
    ListDamage,
    /// Like `BeginRestore`, for a checkpoint's contents with only segments that are damaged on the volume.
    BeginRepair,
    /// Has every segment of the off-site copy. The reply lists those that were put back.
    FinishRepair(Vec<SegmentFile>),
    StartEmpty(Origin),
    /// The payload is the checkpoint's contents. The reply lists the packs that the server lacks.
    BeginRestore,
    /// The payload is the pack.
    PlacePack(u64),
    FinishRestore(OriginRecord),
}

#[derive(Clone, Deserialize, PartialEq, Serialize)]
pub struct Orders {
    pub settings: Option<OffsiteSettings>,
    pub settings_digest: String,
    pub storage_bytes: Option<u64>,
    pub verify_every: Option<Duration>,
    pub repair_asked_at: Option<jiff::Timestamp>,
    pub awaits_restore: bool,
    /// When the history last changed, which it does at the end of each session that has committed.
    pub last_activity: Option<jiff::Timestamp>,
}

#[derive(Deserialize, Serialize)]
pub enum Look {
    Empty,
    /// Borg is in the middle of a commit or a compaction.
    Busy,
    Unchanged,
    Changed(Box<Snapshot>),
}

pub fn send(output: &mut impl Write, message: &impl Serialize, payload: &[u8]) -> Result<()> {
    let mut line = serde_json::to_vec(&(message, payload.len()))?;
    line.push(b'\n');
    output.write_all(&line)?;
    output.write_all(payload)?;
    Ok(output.flush()?)
}

/// `None` once the other side has gone.
pub fn receive<T: DeserializeOwned>(input: &mut impl BufRead) -> Result<Option<(T, Vec<u8>)>> {
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    if line.pop() != Some(b'\n') {
        return Ok(None);
    }
    let (message, length): (T, usize) = serde_json::from_slice(&line)?;
    let mut payload = Vec::with_capacity(length);
    Ok((input.take(length as u64).read_to_end(&mut payload)? == length).then_some((message, payload)))
}
