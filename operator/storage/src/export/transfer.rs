//! The sending and receiving sides of a copy.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
};

use anyhow::{Context, Result, bail};
use borg_contract::upkeep::{
    channel::{Channel, Message, Notice, OUT_OF_STEP},
    inventory::{Entry, Inventory},
};
use sha2::{Digest, Sha256};

use super::Staging;
use crate::format::{disk, disk::unless_missing, inventory};

const CHUNK_BYTES: usize = 256 << 10;
const BATCH_BYTES: u64 = 16 << 20;
const MAX_OFFERS: usize = 10;

/// The files and bytes that were transferred.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub files: usize,
    pub bytes: u64,
}

/// Sends files until an offer completes without any file changing. `look` builds each offer.
pub fn send(
    channel: &mut Channel,
    repository: &Path,
    mut look: impl FnMut(&mut Channel) -> Result<Inventory>,
) -> Result<Totals> {
    let mut totals = Totals::default();
    'offers: for _ in 0..MAX_OFFERS {
        let offer = Message::Offer(look(channel)?);
        channel.send(&offer)?;
        let Message::Offer(inventory) = offer else { bail!(OUT_OF_STEP) };
        let Message::Want(positions) = channel.receive()? else { bail!(OUT_OF_STEP) };
        let wanted: Option<Vec<&Entry>> = positions.iter().map(|position| inventory.files.get(*position)).collect();
        let wanted = wanted.context(OUT_OF_STEP)?;
        let mut progress = Progress::new("Sending", &wanted);
        for file in wanted {
            let path = repository.join(&file.name);
            let checksum = send_file(channel, &path, file, &mut progress)?;
            let Some(checksum) = checksum else {
                channel.send(&Message::Changed)?;
                continue 'offers;
            };
            channel.send_later(&Message::Checksum(checksum))?;
            totals.count(file);
        }
        return channel.flush().map(|()| totals);
    }
    bail!(
        "the repository keeps changing during the copy. Run the command again when the repository is less busy. The \
         files that were already copied are kept."
    )
}

/// Returns the checksum, or `None` if the file is not the one that was offered.
fn send_file(channel: &mut Channel, path: &Path, entry: &Entry, progress: &mut Progress) -> Result<Option<String>> {
    let unreadable = || format!("cannot read {}", path.display());
    let Some(file) = unless_missing(File::open(path)).with_context(unreadable)? else { return Ok(None) };
    channel.send_later(&Message::File)?;
    let (mut hash, mut chunk) = (Sha256::new(), Vec::with_capacity(chunk_lengths(entry).next().unwrap_or_default()));
    for length in chunk_lengths(entry) {
        chunk.clear();
        (&file).take(length as u64).read_to_end(&mut chunk).with_context(unreadable)?;
        // The receiver expects the offered size, even if the file has shrunk.
        chunk.resize(length, 0);
        hash.update(&chunk);
        channel.write(&chunk)?;
        progress.advance(channel, length)?;
    }
    Ok((inventory::entry(entry.name.clone(), &file.metadata()?) == *entry)
        .then(|| base16ct::lower::encode_string(&hash.finalize())))
}

pub fn receive_offer(channel: &mut Channel) -> Result<Inventory> {
    let Message::Offer(inventory) = channel.receive()? else { bail!(OUT_OF_STEP) };
    inventory::validate(&inventory).map(|()| inventory)
}

/// Stages the files of `offer` that `lacking` picks, and returns the offer that completed. `lacking` can reject an
/// offer by returning an error.
pub fn receive(
    channel: &mut Channel,
    mut offer: Inventory,
    staging: &Staging,
    mut lacking: impl FnMut(&Inventory) -> Result<Vec<usize>>,
) -> Result<(Inventory, Totals)> {
    let mut totals = Totals::default();
    'offers: loop {
        staging.prepare_for(&offer).with_context(|| format!("cannot write {}", staging.0.display()))?;
        let mut positions = lacking(&offer)?;
        let staged = staging.contents()?;
        positions.retain(|position| offer.files.get(*position).is_some_and(|file| !staged.contains(file)));
        let wanted: Vec<&Entry> = positions.iter().filter_map(|position| offer.files.get(*position)).collect();
        channel.send(&Message::Want(positions))?;
        let mut progress = Progress::new("Receiving", &wanted);
        for batch in batches(&wanted) {
            if !receive_batch(channel, staging, batch, &mut progress, &mut totals)? {
                offer = receive_offer(channel)?;
                continue 'offers;
            }
        }
        return Ok((offer, totals));
    }
}

/// Small files are written to the disk together. A crash costs at most one batch.
fn batches<'a>(files: &'a [&'a Entry]) -> Vec<&'a [&'a Entry]> {
    let mut bytes = 0_u64;
    let belong_together = |last: &&Entry, next: &&Entry| {
        bytes = bytes.saturating_add(last.bytes);
        let fits = bytes.saturating_add(next.bytes) <= BATCH_BYTES;
        bytes *= u64::from(fits);
        fits
    };
    files.chunk_by(belong_together).collect()
}

/// Returns false if a file has changed on the other side. The files before a failure are kept.
fn receive_batch(
    channel: &mut Channel,
    staging: &Staging,
    batch: &[&Entry],
    progress: &mut Progress,
    totals: &mut Totals,
) -> Result<bool> {
    let unwritable = || format!("cannot write {}", staging.0.display());
    staging.begin_batch(batch).with_context(unwritable)?;
    for (position, file) in batch.iter().enumerate() {
        let outcome = receive_file(channel, staging, file, progress);
        if !matches!(outcome, Ok(true)) {
            let removed = unless_missing(fs::remove_file(staging.path(file)));
            let ended = removed.and_then(|_| staging.end_batch(batch.split_at(position).0)).with_context(unwritable);
            return outcome.and(ended).map(|()| false);
        }
        totals.count(file);
    }
    staging.end_batch(batch).with_context(unwritable).map(|()| true)
}

/// Returns false if the file has changed on the other side.
fn receive_file(channel: &mut Channel, staging: &Staging, entry: &Entry, progress: &mut Progress) -> Result<bool> {
    match channel.receive()? {
        Message::File => {}
        Message::Changed => return Ok(false),
        _ => bail!(OUT_OF_STEP),
    }
    let unwritable = || format!("cannot write {} in {}", entry.name, staging.0.display());
    let mut file = disk::create_file(&staging.path(entry)).with_context(unwritable)?;
    let (mut hash, mut chunk) = (Sha256::new(), Vec::new());
    for length in chunk_lengths(entry) {
        chunk.resize(length, 0);
        channel.read(&mut chunk)?;
        hash.update(&chunk);
        file.write_all(&chunk).with_context(unwritable)?;
        progress.advance(channel, length)?;
    }
    match channel.receive()? {
        Message::Checksum(checksum) if checksum == base16ct::lower::encode_string(&hash.finalize()) => {}
        Message::Changed => return Ok(false),
        _ => bail!(
            "{} was damaged in transit. Run the command again. The files that were already copied are kept.",
            entry.name
        ),
    }
    // The time only shows when the last backup was made, so ignore a file system that cannot set it.
    let _ = file.set_modified(entry.modified.into());
    Ok(true)
}

fn chunk_lengths(file: &Entry) -> impl Iterator<Item = usize> {
    (0..file.bytes).step_by(CHUNK_BYTES).map(|start| (file.bytes - start).min(CHUNK_BYTES as u64) as usize)
}

impl Totals {
    fn count(&mut self, file: &Entry) {
        self.files += 1;
        self.bytes += file.bytes;
    }
}

struct Progress {
    task: &'static str,
    done: u64,
    total: u64,
}

impl Progress {
    fn new(task: &'static str, files: &[&Entry]) -> Self {
        Self { task, done: 0, total: files.iter().fold(0, |sum, file| sum.saturating_add(file.bytes)) }
    }

    fn advance(&mut self, channel: &mut Channel, bytes: usize) -> Result<()> {
        self.done += bytes as u64;
        channel.show(Notice::Progress {
            task: self.task.to_owned(),
            done: self.done,
            total: self.total,
            in_bytes: true,
        })
    }
}
