//! Watches the machine's processes, to measure those that run in pods.

use std::{
    collections::HashMap,
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use crate::measure::peak_memory;

/// Is in the command line of a backup's or a restore's own process.
pub const JOB: &str = "borg-server job";
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// A process that is older has called `exec`, so its command line no longer changes.
const YOUTH: Duration = Duration::from_secs(1);

pub struct Seen {
    /// With blanks between the words.
    pub command: String,
    pub peak_mib: f64,
    first: Instant,
    last: Instant,
}

pub struct Watched(pub Vec<Seen>);

impl Watched {
    /// Runs `work`, and records the processes that have one of `signs` in their command line meanwhile.
    pub fn during<T>(signs: &[&str], work: impl FnOnce() -> T) -> Self {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let watcher = scope.spawn(|| watch(signs, &is_over));
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            is_over.store(true, Ordering::Relaxed);
            outcome.map(|_| Self(watcher.join().unwrap())).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn with(&self, sign: &str) -> impl Iterator<Item = &Seen> {
        self.0.iter().filter(move |seen| seen.command.contains(sign))
    }

    /// For how long at least one of them ran.
    pub fn seconds(&self, sign: &str) -> f64 {
        let mut spans = Vec::from_iter(self.with(sign).map(|seen| (seen.first, seen.last)));
        spans.sort();
        let mut counted_until = None;
        let add = |(first, last): (Instant, Instant)| {
            let start = counted_until.map_or(first, |until: Instant| until.max(first));
            counted_until = Some(last.max(start));
            last.saturating_duration_since(start).as_secs_f64()
        };
        spans.into_iter().map(add).sum()
    }

    /// The highest sum of the peaks of processes that ran at the same time, in MiB.
    pub fn peak_together(&self) -> f64 {
        let at = |time| {
            self.0.iter().filter(|seen| (seen.first..=seen.last).contains(&time)).map(|seen| seen.peak_mib).sum()
        };
        self.0.iter().map(|seen| at(seen.last)).fold(0.0, f64::max)
    }

    /// The most memory that any one of them has had, in MiB.
    pub fn peak(&self, sign: &str) -> f64 {
        self.with(sign).map(|seen| seen.peak_mib).fold(0.0, f64::max)
    }
}

fn watch(signs: &[&str], is_over: &AtomicBool) -> Vec<Seen> {
    let mut all = HashMap::<String, Seen>::new();
    let is_wanted = |seen: &Seen| signs.iter().any(|sign| seen.command.contains(sign));
    while !is_over.load(Ordering::Relaxed) {
        let names = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        for pid in names.filter(|name| name.starts_with(|first: char| first.is_ascii_digit())) {
            let now = Instant::now();
            let seen =
                all.entry(pid.clone()).or_insert(Seen { command: String::new(), peak_mib: 0.0, first: now, last: now });
            let line = (now - seen.first < YOUTH).then(|| fs::read(format!("/proc/{pid}/cmdline")).ok()).flatten();
            if let Some(line) = line.filter(|line| !line.is_empty()) {
                seen.command = String::from_utf8_lossy(&line).replace('\0', " ");
            }
            if let Some(peak_mib) = is_wanted(seen).then(|| peak_memory(&pid)).flatten() {
                (seen.peak_mib, seen.last) = (peak_mib, now);
            }
        }
        thread::sleep(LOOK_EVERY);
    }
    all.into_values().filter(is_wanted).collect()
}
