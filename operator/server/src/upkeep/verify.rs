//! Reads every segment and checks its CRCs, without borg's lock.
//!
//! A committed segment never changes, but a compaction or a rollback can remove it at any time. So a fault counts only
//! if the file that was read is still in its place afterwards. Missing segments are found by the history's own scan.

use std::{
    fs::{self, File},
    io::{self, BufReader},
    os::unix::fs::MetadataExt,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use borg_crds::contract::safeguards::describe_damaged_undo;
use borg_storage::{
    format::{
        disk::{modified, unless_missing},
        entries::{self, BUFFER_BYTES, Fault},
        index::NeededSegments,
        segments::{self, Numbered},
        tee::Tee,
    },
    protocol::{
        channel::{Channel, Message, Notice},
        upkeep::{DamagedSegment, Outcome},
    },
};
use jiff::Timestamp;
use rustix::fs::{Advice, fadvise};
use tracing::{info, warn};

use crate::volume::{
    borg::{self, Lock},
    history::{self, History, undo::Removed},
    layout, secret, sessions,
    timers::{Record, VerifyFailure, VerifyProgress},
};

const REPORT_EVERY: Duration = Duration::from_millis(500);
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// The background verify rests after this much work: for four times as long, or 29 times while a client is connected.
const STINT: Duration = Duration::from_millis(10);
const REST_ALONE: u32 = 4;
const REST_BESIDE_CLIENTS: u32 = 29;
const LONGEST_REST: Duration = Duration::from_secs(10);

/// `verify`: reads everything at full speed.
pub fn on_request(repository: &Path, channel: &mut Channel) -> Result<Outcome> {
    let (mut pass, mut reported) = (Pass::begin(repository, None)?, Instant::now());
    let mut report = |progress: &VerifyProgress| {
        if reported.elapsed() >= REPORT_EVERY {
            let (task, done, total) = ("Verifying".to_owned(), progress.done_bytes, progress.total_bytes);
            channel.send(&Message::Notice(Notice::Progress { task, done, total, in_bytes: true }))?;
            reported = Instant::now();
        }
        Ok(true)
    };
    pass.read_all(&mut || (), &mut report)?;
    let history = match pass.finish() {
        Ok(history) => history,
        // What was found must be told, also on a full disk.
        Err(error) => {
            let text = format!("warning: the server cannot record this verify: {error:#}");
            channel.send(&Message::Notice(Notice::Log(text)))?;
            let mut history = history::current(repository)?;
            history.note_segments(pass.unrecorded.clone(), Timestamp::now());
            VerifyFailure { cause: format!("{}: {error:#}", pass.describe_unrecorded()) }.write(repository)?;
            history
        }
    };
    Ok(Outcome { segments: pass.segments, bytes: pass.progress.done_bytes, ..describe(repository, &history) })
}

/// What is wrong with the repository, for the plugin.
pub fn describe(repository: &Path, history: &History) -> Outcome {
    let damaged = history.damaged_segments().into_iter().map(|(segment, fault)| DamagedSegment { segment, fault });
    let of_index = history.needs_new_index.then(|| {
        format!(
            "The repository's index is damaged or missing. The server makes a new one once no client is connected. To \
             wait for that, run `{}`.",
            layout::plugin_command(repository, "repair")
        )
    });
    let trouble = layout::trouble(repository, &history.integrity).map(|trouble| trouble.message).or(of_index);
    let has_damaged_undo = Removed::all(repository).is_ok_and(|all| all.iter().any(Removed::is_damaged));
    let trouble =
        trouble.or(has_damaged_undo.then(|| describe_damaged_undo(&|verb| layout::plugin_command(repository, verb))));
    Outcome { damaged_segments: damaged.collect(), trouble, ..Outcome::default() }
}

/// Reads slowly, and goes on where an earlier process has stopped.
pub fn in_the_background(repository: &Path) -> Result<()> {
    rustix::process::nice(19)?;
    let history = history::stored(repository)?;
    let mut pass = Pass::begin(repository, VerifyProgress::current(repository, &history)?)?;
    info!(from_segment = pass.progress.next_segment, "verifying");
    let (mut rested, mut saved) = (Instant::now(), None::<Instant>);
    // While there is damage, schedules fail, so finding all of it is urgent.
    let rest_alone = if history.is_damaged() { 0 } else { REST_ALONE };
    let mut rest = || {
        if rested.elapsed() >= STINT {
            let has_clients = sessions::running().is_ok_and(|running| !running.is_empty());
            thread::sleep(
                (rested.elapsed() * if has_clients { REST_BESIDE_CLIENTS } else { rest_alone }).min(LONGEST_REST),
            );
            rested = Instant::now();
        }
    };
    let mut save = |progress: &VerifyProgress| {
        if saved.is_some_and(|saved| saved.elapsed() < SAVE_EVERY) {
            return Ok(true);
        }
        saved = Some(Instant::now());
        // Without this record, a restart only costs time.
        let _ = progress.write(repository);
        let is_overtaken = history::stored(repository)?.last_read_at() > Some(progress.started_at);
        Ok(!is_overtaken && secret::safeguards()?.verify_interval().is_some())
    };
    if pass.read_all(&mut rest, &mut save)? {
        let history = pass.finish().with_context(|| pass.describe_unrecorded())?;
        info!(segments = pass.segments, is_damaged = history.is_damaged(), "the verify has ended");
    }
    Ok(VerifyProgress::remove(repository)?)
}

struct Pass<'a> {
    repository: &'a Path,
    progress: VerifyProgress,
    segments: u64,
    /// The segments that were known to be damaged at the start, and those of them that have turned out to be intact.
    suspects: Vec<u64>,
    cleared: Vec<u64>,
    unrecorded: Vec<(u64, Fault)>,
}

impl<'a> Pass<'a> {
    fn begin(repository: &'a Path, earlier: Option<VerifyProgress>) -> Result<Self> {
        let history = history::update_and_compare(repository, |_| Ok(())).or_else(|_| history::current(repository))?;
        let fresh = VerifyProgress { started_at: Timestamp::now(), next_segment: 0, done_bytes: 0, total_bytes: 0 };
        let (progress, suspects) = (earlier.unwrap_or(fresh), history.damaged_segments().into_keys().collect());
        Ok(Self { repository, progress, segments: 0, suspects, cleared: Vec::new(), unrecorded: Vec::new() })
    }

    /// Calls `rest` after each read, and `report` after each segment. Returns false as soon as `report` does.
    fn read_all(
        &mut self,
        rest: &mut dyn FnMut(),
        report: &mut dyn FnMut(&VerifyProgress) -> Result<bool>,
    ) -> Result<bool> {
        // A compaction moves what has not been read yet to new segments.
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            let mut left = segments::committed(self.repository).context("cannot list the segments")?;
            left.retain(|segment| segment.number >= self.progress.next_segment);
            self.progress.total_bytes =
                self.progress.done_bytes + left.iter().map(|found| found.metadata.len()).sum::<u64>();
            for segment in &left {
                has_moved |= !self.read(segment, rest)?;
                self.progress.next_segment = segment.number + 1;
                self.progress.done_bytes += segment.metadata.len();
                if !report(&self.progress)? {
                    return Ok(false);
                }
            }
        }
        self.read_kept(rest).map(|()| true)
    }

    /// Reads what the undo window keeps from earlier compactions.
    fn read_kept(&self, rest: &mut dyn FnMut()) -> Result<()> {
        for removed in Removed::all(self.repository)?.into_iter().filter(Removed::is_settled) {
            if !removed.is_whole(|path| examine(path, rest).is_none())? {
                // A rollback or `compact --drop-undo` may be taking its files away.
                let gate = sessions::gate()?;
                gate.lock_shared()?;
                removed.note_damage()?;
            }
        }
        Ok(())
    }

    /// Returns false if the segment is gone.
    fn read(&mut self, segment: &Numbered, rest: &mut dyn FnMut()) -> Result<bool> {
        let version = |path: &Path| fs::metadata(path).ok().map(|found| (found.ino(), found.len(), modified(&found)));
        let before = version(&segment.path);
        // A network file system can fail once and then recover.
        let fault = match examine(&segment.path, rest) {
            Some(Fault::Unreadable) => examine(&segment.path, rest),
            fault => fault,
        };
        let (number, started_at) = (segment.number, self.progress.started_at);
        match fault {
            Some(Fault::Missing) => return Ok(false),
            None => self.cleared.extend(self.suspects.binary_search(&number).ok().map(|_| number)),
            Some(fault) => {
                let is_real =
                    |history: &History| Some(number) <= history.last_commit() && version(&segment.path) == before;
                let note = |history: &mut History| {
                    if is_real(history) {
                        warn!(segment = number, %fault, "a segment is damaged");
                        history.note_verified_segment(number, fault, started_at, Timestamp::now());
                    }
                    Ok(())
                };
                if history::update(self.repository, note).is_err() && is_real(&history::current(self.repository)?) {
                    self.unrecorded.push((number, fault));
                }
            }
        }
        self.segments += 1;
        Ok(true)
    }

    fn describe_unrecorded(&self) -> String {
        let damage =
            self.unrecorded.first().map(|(number, fault)| format!(", which is that the segment {number} {fault}"));
        format!("it cannot record the result{}", damage.unwrap_or_default())
    }

    fn finish(&self) -> Result<History> {
        let (repository, started_at) = (self.repository, self.progress.started_at);
        let has_damaged_index = match segments::index(repository)? {
            Some(index) => !NeededSegments::read(&index.path).is_ok_and(|needs| needs.is_some()) && index.path.exists(),
            // A listing can miss the index in the instant in which borg replaces it.
            None => segments::index(repository)?.is_none() && borg::lock(repository)? != Lock::Held,
        };
        let before = history::stored(repository)?.damaged_segments();
        history::update_and_compare(repository, |history| {
            history.note_intact(&self.cleared);
            history.note_segments(self.unrecorded.clone(), Timestamp::now());
            history.needs_new_index |= has_damaged_index && history.last_commit().is_some();
            Ok(())
        })?;
        let history = history::update(repository, |history| {
            // A segment that ends between two entries passes its CRCs, and the index names it again. That is no news.
            let now = Timestamp::now();
            let has_news = history.damaged_segments().keys().any(|number| !before.contains_key(number));
            history.finish_verify(if has_news || self.cleared.is_empty() { started_at } else { now }, now);
            Ok(history.clone())
        })?;
        VerifyFailure::remove(repository)?;
        Ok(history)
    }
}

/// Calls `rest` after each read.
pub fn examine(path: &Path, rest: &mut dyn FnMut()) -> Option<Fault> {
    let mut read = || -> io::Result<Option<Fault>> {
        let Some(file) = unless_missing(File::open(path))? else { return Ok(Some(Fault::Missing)) };
        // The cache could hide what the disk has, and other programs have better uses for it.
        let uncache = || fadvise(&file, 0, None, Advice::DontNeed).ok();
        uncache();
        let capacity = file.metadata()?.len().clamp(1, BUFFER_BYTES as u64) as usize;
        let fault = entries::examine(BufReader::with_capacity(capacity, Tee(&file, |_| rest())), |_| ());
        uncache();
        fault
    };
    read().unwrap_or(Some(Fault::Unreadable))
}
