//! Reads segments, checks them on the way, and uploads them as packs in bounded memory.
//!
//! A large segment is cut into packs of its own. Small segments share a pack.

use std::{
    fs::File,
    io::{self, BufReader, Read},
    mem,
    path::Path,
    sync::mpsc::{self, Receiver, Sender},
    thread::{self, Scope},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

use super::{
    SegmentChanged, Writer,
    bucket::{Error, Receipt},
    names::PACKS,
};
use crate::{
    checkpoint::{Part, Segment, SegmentFile, Snapshot},
    format::{
        disk::{modified, unless_missing},
        entries,
    },
};

const PACK_BYTES: u64 = 16 << 20;
const SHARED_PACK_BYTES: u64 = 4 << 20;
const SMALL_SEGMENT_BYTES: u64 = 1 << 20;
/// This many packs are in memory at most, besides the shared one.
const UPLOADS: usize = 3;
/// How often a long copy saves the ledger and looks after its locks.
const SAVE_EVERY: Duration = Duration::from_secs(3);

/// A pack that is being filled.
#[derive(Default)]
struct Pack {
    number: u64,
    bytes: Vec<u8>,
}

type Upload = (u64, Result<Receipt, Error>);

struct Packer<'scope, 'env, 'writer> {
    writer: &'env mut Writer<'writer>,
    scope: &'scope Scope<'scope, 'env>,
    batch: &'env str,
    snapshot: &'env Snapshot,
    results: (Sender<Upload>, Receiver<Upload>),
    uploads: usize,
    shared: Pack,
    own: Pack,
    /// Segments that were read, and whose packs are not all stored yet.
    pending: Vec<Segment>,
    bytes_done: u64,
    bytes_total: u64,
    next_save: Instant,
}

impl Writer<'_> {
    /// Adds `files` to the ledger's segments, and returns the numbers of those that are damaged. If the
    /// snapshot knows of damage, each is checked before any of it is sent.
    pub(super) fn upload(
        &mut self,
        repository: &Path,
        files: &[SegmentFile],
        batch: &str,
        snapshot: &Snapshot,
    ) -> Result<Vec<u64>> {
        thread::scope(|scope| {
            let mut packer = Packer {
                writer: self,
                scope,
                batch,
                snapshot,
                results: mpsc::channel(),
                uploads: 0,
                shared: Pack::default(),
                own: Pack::default(),
                pending: Vec::new(),
                bytes_done: 0,
                bytes_total: files.iter().map(|file| file.bytes).sum(),
                next_save: Instant::now() + SAVE_EVERY,
            };
            let mut damaged = Vec::new();
            let mut outcome = files.iter().try_for_each(|file| {
                packer.add(repository, file).map(|is_intact| damaged.extend((!is_intact).then_some(file.number)))
            });
            // What was read before a segment changed is still of use to the next attempt.
            if outcome.as_ref().err().is_none_or(|error| error.is::<SegmentChanged>()) {
                outcome = packer.finish().and(outcome);
            }
            if packer.uploads > 0 {
                packer.writer.bucket.cancel();
            }
            outcome.map(|()| damaged)
        })
    }
}

impl Packer<'_, '_, '_> {
    /// Returns whether the segment is intact. If it is not, no checkpoint will refer to what was sent of it.
    fn add(&mut self, repository: &Path, file: &SegmentFile) -> Result<bool> {
        let path = file.path_in(repository);
        let unreadable = || format!("cannot read {}", path.display());
        let Some(input) = unless_missing(File::open(&path)).with_context(unreadable)? else { bail!(SegmentChanged) };
        let ensure_unchanged = || match input.metadata().with_context(unreadable)? {
            now if (now.len(), modified(&now)) == (file.bytes, file.modified) => Ok(()),
            _ => bail!(SegmentChanged),
        };
        ensure_unchanged()?;
        if self.snapshot.losses.is_damaged && !entries::are_intact(&path).unwrap_or(false) {
            return if path.exists() { Ok(false) } else { bail!(SegmentChanged) };
        }
        let mut reader = Reader {
            input: (&input).take(file.bytes),
            packer: self,
            file,
            hash: Sha256::new(),
            parts: Vec::new(),
            failure: None,
        };
        // A disk that cannot read a segment has damaged it, and the other segments must still be copied.
        let is_intact =
            entries::is_intact(BufReader::with_capacity(file.bytes.clamp(1, 256 << 10) as usize, &mut reader))
                .unwrap_or(false);
        let Reader { hash, parts, failure, .. } = reader;
        let own = mem::take(&mut self.own);
        failure.map_or(Ok(()), Err)?;
        ensure_unchanged()?;
        if is_intact {
            self.pending.push(Segment { file: *file, sha256: base16ct::lower::encode_string(&hash.finalize()), parts });
            self.send(own);
        }
        if self.shared.bytes.len() as u64 >= SHARED_PACK_BYTES {
            self.send_shared()?;
        }
        Ok(is_intact)
    }

    /// Appends `bytes` of a segment to a pack. `left` counts them and the rest of that segment.
    fn append(&mut self, file: &SegmentFile, left: u64, bytes: &[u8]) -> Result<Part> {
        let is_small = file.bytes < SMALL_SEGMENT_BYTES;
        if !is_small && self.own.bytes.len() as u64 == PACK_BYTES {
            let full = mem::take(&mut self.own);
            self.send(full);
        }
        if !is_small && self.own.bytes.is_empty() {
            self.wait_for_uploads(UPLOADS - 1)?;
            self.own.bytes.reserve_exact(left.min(PACK_BYTES) as usize);
        }
        let pack = if is_small { &mut self.shared } else { &mut self.own };
        if pack.bytes.is_empty() {
            pack.number = self.writer.ledger.next_number();
        }
        let part = Part { pack: pack.number, offset: pack.bytes.len() as u64, bytes: bytes.len() as u64 };
        pack.bytes.extend_from_slice(bytes);
        Ok(part)
    }

    fn send_shared(&mut self) -> Result<()> {
        self.wait_for_uploads(UPLOADS - 1)?;
        let shared = mem::take(&mut self.shared);
        self.send(shared);
        Ok(())
    }

    fn send(&mut self, Pack { number, bytes }: Pack) {
        if bytes.is_empty() {
            return;
        }
        let (bucket, results) = (self.writer.bucket, self.results.0.clone());
        let name = format!("{}/{PACKS}/{}-{number}", self.writer.ledger.volume, self.batch);
        let lock = self.writer.policy.new_lock(bucket.now());
        self.uploads += 1;
        self.scope.spawn(move || {
            let receipt = bucket.put(name, &bytes, lock);
            drop(bytes);
            let _ = results.send((number, receipt));
        });
    }

    fn finish(&mut self) -> Result<()> {
        self.send_shared()?;
        self.wait_for_uploads(0)?;
        self.record_stored_segments();
        Ok(())
    }

    fn wait_for_uploads(&mut self, at_most: usize) -> Result<()> {
        while self.uploads > at_most {
            if let Ok((number, receipt)) = self.results.1.recv_timeout(Duration::from_millis(500)) {
                self.uploads -= 1;
                self.bytes_done += self.writer.ledger.record(number, receipt?).bytes;
                self.record_stored_segments();
            }
            self.writer.host.progress(self.bytes_done, self.bytes_total)?;
            if Instant::now() >= self.next_save {
                let started = Instant::now();
                self.writer.host.save(self.writer.ledger)?;
                // A renewal that fails is tried again, and reported, before the checkpoint is made and in the next round.
                let _ = self.writer.renew_locks();
                // A large ledger is saved less often, so that saving never takes much of the time.
                self.next_save = Instant::now() + SAVE_EVERY.max(started.elapsed() * 20).min(Duration::from_mins(10));
            }
        }
        Ok(())
    }

    fn record_stored_segments(&mut self) {
        let ledger = &mut *self.writer.ledger;
        let is_stored =
            |segment: &mut Segment| segment.parts.iter().all(|part| ledger.objects.contains_key(&part.pack));
        let stored: Vec<Segment> = self.pending.extract_if(.., is_stored).collect();
        stored.into_iter().for_each(|segment| ledger.record_segment(segment, self.snapshot));
    }
}

/// Hashes and packs the very bytes whose CRCs are being checked.
struct Reader<'a, 'scope, 'env, 'writer> {
    input: io::Take<&'a File>,
    packer: &'a mut Packer<'scope, 'env, 'writer>,
    file: &'a SegmentFile,
    hash: Sha256,
    parts: Vec<Part>,
    /// An error that is not the segment's fault.
    failure: Option<anyhow::Error>,
}

impl Read for Reader<'_, '_, '_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.input.limit();
        // No read reaches across the end of a pack.
        let count = (&mut self.input).take(PACK_BYTES - (self.file.bytes - left) % PACK_BYTES).read(buffer)?;
        let Some(bytes @ [_, ..]) = buffer.get(..count) else { return Ok(0) };
        self.hash.update(bytes);
        match (self.packer.append(self.file, left, bytes), self.parts.last_mut()) {
            (Ok(part), Some(last)) if last.pack == part.pack => last.bytes += part.bytes,
            (Ok(part), _) => self.parts.push(part),
            (Err(failure), _) => {
                self.failure = Some(failure);
                return Err(io::Error::other("the copy has stopped"));
            }
        }
        Ok(count)
    }
}
