//! Keeps two servers from using one volume where `flock` does not reach across nodes, as on NFS with `nolock`.
//!
//! The lease is one empty file, so it works on a full volume. Its name says who holds it, and it changes hands by
//! being renamed, which only one server can do. The holder keeps touching it, and stops its sessions whenever it has
//! not been able to. No clocks of two machines are compared.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant, SystemTime},
};

use borg_storage::format::disk::{self, checksum, unless_missing};
use rustix::{
    fs::{Timespec, Timestamps, UTIME_NOW, futimens},
    process::{Pid, Signal, getpid, kill_process_group},
};
use tokio::time::sleep;
use tracing::{error, info, warn};

/// The format's version is in the name, because the file has no content.
const PREFIX: &str = ".borg-server.lease-v1.";
const FREE: &str = "free";
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// A holder that has not renewed the lease for this long stops its sessions until it can.
const VALID_FOR: Duration = Duration::from_secs(8);
/// A lease that stays untouched for this long is taken over. The new holder then waits as long again before it uses the
/// volume, by which time the old holder has stopped.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(200);

pub struct Lease {
    path: PathBuf,
}

impl Lease {
    /// Waits until no other server holds the lease on the volume `root`. The caller has an `flock` on `lock`.
    pub async fn acquire(root: &Path, lock: &File) -> io::Result<Self> {
        let own = root.join(format!("{PREFIX}{}", holder_name(lock)?));
        let mut watch = Watch::default();
        loop {
            let found = leases(root)?;
            let is_free = |path: &PathBuf| *path == own || *path == file(root, FREE);
            let is_taken_over = !found.iter().all(|(path, _)| is_free(path));
            if !is_taken_over || watch.is_abandoned(&found, Instant::now()) {
                if take(root, &own, &found)? {
                    let lease = Self { path: own };
                    lease.keep();
                    if is_taken_over {
                        warn!("the previous server pod did not release the volume; waiting until it must have stopped");
                        sleep(ABANDONED_AFTER).await;
                    }
                    return Ok(lease);
                }
            } else if watch.is_first_look() {
                info!("waiting for a server pod on another node to release the volume");
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// Lets the next server start at once. Call this only when no session is left.
    pub fn release(self) -> io::Result<()> {
        fs::rename(&self.path, self.path.with_file_name(format!("{PREFIX}{FREE}")))
    }

    /// One thread renews the lease, and can hang on the volume. The other acts when no renewal arrives in time.
    fn keep(&self) {
        let (path, (report, renewals)) = (self.path.clone(), mpsc::channel());
        thread::spawn(move || {
            loop {
                let started = Instant::now();
                if report.send(touch(&path).map(|()| started + VALID_FOR)).is_err() {
                    return;
                }
                thread::sleep(RENEW_EVERY);
            }
        });
        thread::spawn(move || guard(&renewals));
    }
}

fn guard(renewals: &mpsc::Receiver<io::Result<Instant>>) {
    let (mut valid_until, mut is_stopped) = (Instant::now() + VALID_FOR, false);
    loop {
        let left = if is_stopped { VALID_FOR } else { valid_until.saturating_duration_since(Instant::now()) };
        match renewals.recv_timeout(left) {
            Ok(Ok(until)) => valid_until = until,
            Ok(Err(cause)) if is_lost(&cause) => {
                signal_all_others(Signal::KILL);
                error!("the lease on the volume is gone, so another server pod may be using it; this one stops");
                process::exit(1);
            }
            // Nothing can be written to a volume that has become read-only, but its archives can still be restored.
            Ok(Err(cause)) if cause.kind() == io::ErrorKind::ReadOnlyFilesystem => {
                valid_until = Instant::now() + VALID_FOR;
            }
            Ok(Err(cause)) => warn!(%cause, "cannot renew the lease on the volume"),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if Instant::now() >= valid_until {
            // This repeats, so that it also reaches a task that `pods/exec` has started since.
            signal_all_others(Signal::STOP);
            warn!("the volume does not respond, so sessions are stopped until it does");
            is_stopped = true;
        } else if is_stopped {
            signal_all_others(Signal::CONT);
            info!("the volume responds again");
            is_stopped = false;
        }
    }
}

fn is_lost(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle)
}

/// Only process 1 of a container knows that every other process is its own.
fn signal_all_others(signal: Signal) {
    if getpid().is_init() {
        // This fails if there is no other process.
        let _ = kill_process_group(Pid::INIT, signal);
    }
}

/// Identifies the very file that this kernel has locked for us. An earlier holder with the same name had the same
/// lock, so it has ended, and a server that crashed need not wait for its own lease.
fn holder_name(lock: &File) -> io::Result<String> {
    let (boot, file) = (fs::read_to_string("/proc/sys/kernel/random/boot_id")?, lock.metadata()?);
    Ok(format!("{:.16}", checksum(format!("{boot} {} {}", file.dev(), file.ino()).as_bytes())))
}

fn file(root: &Path, holder: &str) -> PathBuf {
    root.join(format!("{PREFIX}{holder}"))
}

type Leases = Vec<(PathBuf, SystemTime)>;

/// There is one lease, except on a new volume, or after two servers have created it at once.
fn leases(root: &Path) -> io::Result<Leases> {
    let mut found = Vec::new();
    for entry in disk::entries(root)? {
        // Opening the file makes an NFS client ask its server, where `stat` would answer from a cache.
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && let Some(opened) = unless_missing(File::open(entry.path()))?
        {
            found.push((entry.path(), opened.metadata()?.modified()?));
        }
    }
    found.sort();
    Ok(found)
}

/// Returns false if another server was faster.
fn take(root: &Path, own: &Path, found: &Leases) -> io::Result<bool> {
    if found.is_empty() {
        File::create(own)?;
    }
    for (path, _) in found {
        if unless_missing(fs::rename(path, own))?.is_none() {
            return Ok(false);
        }
    }
    let is_alone = leases(root)?.iter().map(|(path, _)| path).eq([own]);
    if !is_alone {
        unless_missing(fs::remove_file(own))?;
    }
    Ok(is_alone)
}

/// Setting the time to "now" needs no ownership of the file, which a network share may not grant.
fn touch(path: &Path) -> io::Result<()> {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    Ok(futimens(File::open(path)?, &Timestamps { last_access: now, last_modification: now })?)
}

/// Measures for how long the lease has stayed the same.
#[derive(Default)]
struct Watch {
    unchanged: Option<(Leases, Instant)>,
    looks: u64,
}

impl Watch {
    fn is_abandoned(&mut self, found: &Leases, now: Instant) -> bool {
        self.looks += 1;
        self.unchanged.take_if(|(seen, _)| seen != found);
        let (_, since) = self.unchanged.get_or_insert_with(|| (found.clone(), now));
        now.duration_since(*since) >= ABANDONED_AFTER
    }

    fn is_first_look(&self) -> bool {
        self.looks == 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lease_that_stays_untouched_is_abandoned() {
        let (mut watch, start) = (Watch::default(), Instant::now());
        let mut look = |second: u64, touched: u64| {
            let lease = (PathBuf::from("other"), SystemTime::UNIX_EPOCH + Duration::from_secs(touched));
            watch.is_abandoned(&vec![lease], start + Duration::from_secs(second))
        };
        // The holder's clock may be far off, and may even go back.
        assert_eq!([look(0, 500), look(9, 500), look(12, 100), look(21, 100)], [false; 4]);
        assert!(look(22, 100));
    }

    #[test]
    fn of_two_servers_that_saw_the_same_lease_only_one_gets_it() {
        let volume = tempfile::tempdir().unwrap();
        let root = volume.path();
        for (first, second) in [("a", "b"), ("c", "d")] {
            let seen = leases(root).unwrap();
            let taken = [first, second].map(|holder| take(root, &file(root, holder), &seen).unwrap());
            assert_eq!(taken, [true, false]);
            assert_eq!(
                leases(root).unwrap().into_iter().map(|(path, _)| path).collect::<Vec<_>>(),
                [file(root, first)]
            );
        }
        assert!(is_lost(&touch(&file(root, "a")).unwrap_err()));
    }
}
