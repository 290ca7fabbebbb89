//! Builds a repository from a checkpoint: from the files of an export, or from packs, which may arrive in any order and
//! on several threads.
//!
//! Each segment is checked against its hash. The config is written last, so borg cannot open a half-built repository.
//! An interrupted assembly resumes with the segments that are whole.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use sha2::{Digest, Sha256};

use super::{Contents, Part, Segment, SegmentFile};
use crate::format::{
    disk::{self, unless_missing},
    entries::BUFFER_BYTES,
    nonce, salvage, segments,
};

const README: &str = "This is a Borg Backup repository.\n";

pub struct Assembly {
    directory: PathBuf,
    contents: Contents,
    /// One for each segment of `contents`.
    states: Vec<Mutex<State>>,
    /// Where the bytes of each pack go.
    wanted: BTreeMap<u64, Vec<Placement>>,
}

#[derive(Default)]
struct State {
    /// The hash of the first `hashed_bytes`.
    hash: Sha256,
    hashed_bytes: u64,
    /// The offsets and lengths of the parts that were written before an earlier one.
    early: BTreeMap<u64, u64>,
    is_whole: bool,
}

struct Placement {
    /// A position in the list of segments.
    segment: usize,
    offset_in_segment: u64,
    part: Part,
}

impl Assembly {
    /// `directory` must be empty, or hold only what an earlier assembly left.
    pub fn begin(directory: &Path, contents: Contents) -> io::Result<Self> {
        disk::create_directory(&directory.join("data"))?;
        remove_all_but(directory, &contents.segments)?;
        let (mut states, mut wanted) = (Vec::new(), BTreeMap::<u64, Vec<Placement>>::new());
        for (position, segment) in contents.segments.iter().enumerate() {
            let path = segment.file.path_in(directory);
            let is_whole = unless_missing(seal(&path, segment))?.unwrap_or(false);
            states.push(Mutex::new(State { is_whole, ..State::default() }));
            if is_whole {
                continue;
            }
            unless_missing(fs::remove_file(&path))?;
            disk::create_directory(path.parent().unwrap_or(directory))?;
            let mut offset_in_segment = 0;
            for &part in &segment.parts {
                wanted.entry(part.pack).or_default().push(Placement { segment: position, offset_in_segment, part });
                offset_in_segment += part.bytes;
            }
        }
        Ok(Self { directory: directory.to_owned(), contents, states, wanted })
    }

    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    pub fn wanted_packs(&self) -> Vec<u64> {
        self.wanted.keys().copied().collect()
    }

    /// A pack that is cut short leaves its segments incomplete, which [`Self::damaged`] reports.
    pub fn place(&self, pack: u64, bytes: &[u8]) -> io::Result<()> {
        for Placement { segment, offset_in_segment, part } in self.wanted.get(&pack).into_iter().flatten() {
            let piece = bytes.get(part.offset as usize..(part.offset + part.bytes) as usize);
            let (Some(piece), Some(state), Some(segment)) =
                (piece, self.states.get(*segment), self.contents.segments.get(*segment))
            else {
                continue;
            };
            let path = segment.file.path_in(&self.directory);
            let file = File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path)?;
            file.write_all_at(piece, *offset_in_segment)?;
            let Some(hashed_bytes) = locked(state).take_in(&file, *offset_in_segment, piece)? else { continue };
            if hashed_bytes == segment.file.bytes {
                let hash = std::mem::take(&mut locked(state).hash);
                locked(state).is_whole = accept(&file, hash, segment)?;
            }
            disk::write_behind(&file, hashed_bytes);
        }
        Ok(())
    }

    /// Takes each segment from the file that `source_of` names, as a hard link where that is possible.
    pub fn adopt(&self, source_of: impl Fn(&SegmentFile) -> Option<PathBuf>) -> io::Result<()> {
        for (segment, state) in self.contents.segments.iter().zip(&self.states) {
            let (Some(source), path) = (source_of(&segment.file), segment.file.path_in(&self.directory)) else {
                continue;
            };
            disk::link_or_copy(&source, &path)?;
            locked(state).is_whole = seal(&path, segment)?;
        }
        Ok(())
    }

    /// The segments that are not there, or that do not match their hashes.
    pub fn unmatched(&self) -> impl Iterator<Item = &Segment> {
        let all = self.contents.segments.iter().zip(&self.states);
        all.filter(|(_, state)| !locked(state).is_whole).map(|(segment, _)| segment)
    }

    /// Once every pack was placed: `None` if all segments match their hashes, and otherwise a sentence that says which
    /// do not.
    pub fn damaged(&self) -> Option<String> {
        let mut damaged = self.unmatched();
        let first = damaged.next()?;
        let packs = first.parts.iter().filter_map(|part| self.contents.packs.get(&part.pack));
        let names: Vec<&str> = packs.map(|pack| pack.name.as_str()).collect();
        let place = match names.as_slice() {
            [first, .., last] => format!("one of the objects from {first} to {last}"),
            only => format!("the object {}", only.concat()),
        };
        let others = Some(damaged.count())
            .filter(|count| *count > 0)
            .map(|count| format!(" {count} more segments are affected."));
        Some(format!(
            "The segment {} does not match its checksum, because {place} in the bucket is damaged or missing.{}",
            first.file.number,
            others.unwrap_or_default()
        ))
    }

    /// Makes the directory a repository. Borg builds the index when it first opens it.
    pub fn finish(&self) -> io::Result<()> {
        for directory in segments::numbered(&self.directory.join("data"), "")? {
            disk::sync_directory(&directory.path)?;
        }
        disk::sync_directory(&self.directory.join("data"))?;
        if self.unmatched().next().is_some() {
            salvage::mark(&self.directory)?;
        }
        disk::replace(&self.directory.join("README"), README.as_bytes())?;
        nonce::write_above(&self.directory, self.contents.nonce.as_deref())?;
        disk::replace(&self.directory.join("config"), self.contents.config.as_bytes())
    }
}

/// An earlier assembly may have been of another checkpoint, and may have got as far as its config and its index.
fn remove_all_but(directory: &Path, wanted: &[Segment]) -> io::Result<()> {
    unless_missing(fs::remove_file(directory.join("config")))?;
    let wanted: BTreeSet<PathBuf> = wanted.iter().map(|segment| segment.file.path_in(directory)).collect();
    let mut files = segments::segments(directory)?;
    for prefix in ["hints.", "integrity.", "index."] {
        files.extend(segments::numbered(directory, prefix)?);
    }
    files.iter().filter(|file| !wanted.contains(&file.path)).try_for_each(|file| fs::remove_file(&file.path))
}

impl State {
    /// Hashes `piece`, which is at `offset` in `file`, as soon as everything before it has arrived. Returns how much is
    /// hashed then.
    fn take_in(&mut self, mut file: &File, offset: u64, piece: &[u8]) -> io::Result<Option<u64>> {
        if offset != self.hashed_bytes {
            self.early.insert(offset, piece.len() as u64);
            return Ok(None);
        }
        self.hash.update(piece);
        self.hashed_bytes += piece.len() as u64;
        while let Some(length) = self.early.remove(&self.hashed_bytes) {
            file.seek(SeekFrom::Start(self.hashed_bytes))?;
            add_to(&mut self.hash, file.take(length))?;
            self.hashed_bytes += length;
        }
        Ok(Some(self.hashed_bytes))
    }
}

fn locked(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn seal(path: &Path, segment: &Segment) -> io::Result<bool> {
    let (file, mut hash) = (File::options().read(true).write(true).open(path)?, Sha256::new());
    add_to(&mut hash, &file)?;
    accept(&file, hash, segment)
}

/// Returns whether the file's hash is the right one. If so, the file gets its time back and is written to the disk.
fn accept(file: &File, hash: Sha256, segment: &Segment) -> io::Result<bool> {
    if base16ct::lower::encode_string(&hash.finalize()) != segment.sha256 {
        return Ok(false);
    }
    // The server's history knows a commit by its time. Some network file systems cannot set it.
    let _ = file.set_modified(segment.file.modified.into());
    disk::sync_file(file).map(|()| true)
}

fn add_to(hash: &mut Sha256, input: impl Read) -> io::Result<()> {
    let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
    while let piece @ [_, ..] = input.fill_buf()? {
        hash.update(piece);
        let count = piece.len();
        input.consume(count);
    }
    Ok(())
}
