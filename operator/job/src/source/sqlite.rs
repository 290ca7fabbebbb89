//! Copies the files of a SQLite database that is in use, so that the copy holds a prefix of the committed transactions.
//!
//! A copy is judged by what has changed while it was made. A read transaction only makes a good one likely, and is the
//! second resort, because with a rollback journal it makes the application wait.

use std::{
    fs::{self, File, Permissions},
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use borg_contract::values::size::Size;
use borg_storage::format::disk::{self, unless_missing};
use rusqlite::{Connection, OpenFlags, config::DbConfig};
use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr, statfs, statvfs};

use super::database::{Stamp, open};

pub const MAGIC: &[u8] = b"SQLite format 3\0";
const WAL: &str = "-wal";
const JOURNAL: &str = "-journal";
const INDEX: &str = "-shm";
/// The suffixes of the files that have a database's content, in the order in which they must be copied.
pub const CONTENT: [&str; 3] = ["", WAL, JOURNAL];
pub const LOGS: [&str; 2] = [WAL, JOURNAL];
pub const ALL: [&str; 4] = ["", WAL, JOURNAL, INDEX];

/// Half of the busy timeout that applications usually have.
const MAX_BLOCKING: Duration = Duration::from_millis(2500);
const MAX_WAL_GROWTH: u64 = 256 << 20;
/// For how long another copy may be begun.
const PATIENCE: Duration = Duration::from_secs(10);
/// A file's time does not show a second write that comes this soon after the first.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// ext4, XFS, Btrfs, tmpfs, ZFS, F2FS, bcachefs and overlayfs.
const LOCAL_FILE_SYSTEMS: [u32; 8] =
    [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x2fc1_2fc1, 0xf2f5_2010, 0xca45_1a4e, 0x794c_7630];
const STEP_BYTES: u64 = 1 << 20;

pub fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// How long ago the database was last written to. `None` if a clock is wrong.
pub fn idle_for(database: &Path) -> Option<Duration> {
    let times =
        CONTENT.iter().filter_map(|suffix| fs::symlink_metadata(beside(database, suffix)).ok()?.modified().ok());
    times.max()?.elapsed().ok()
}

/// Copies `path` from below `root` to below `scratch`. The error ends the sentence "It could not be copied, because".
pub fn copy(root: &Path, path: &Path, scratch: &Path) -> Result<()> {
    let (database, to) = (&root.join(path), &scratch.join(path));
    disk::create_directory(to.parent().unwrap_or(to))?;
    let (bytes, room) =
        (CONTENT.iter().map(|suffix| length(&beside(database, suffix))).sum::<u64>(), statvfs(scratch)?);
    let (free, copied) = (room.f_bavail.saturating_mul(room.f_frsize), disk::bytes_below(scratch)?);
    ensure!(
        copied + bytes <= free.saturating_add(copied) / 2,
        "with its {}, the copies would take over half of the free space on the node's disk",
        Size(bytes).approximate()
    );
    let copied = try_until_sound(&Copy { database, to });
    if copied.is_err() {
        ALL.iter().try_for_each(|suffix| unless_missing(fs::remove_file(beside(to, suffix))).map(drop))?;
    }
    copied
}

fn try_until_sound(copy: &Copy<'_>) -> Result<()> {
    let started = Instant::now();
    if copy.attempt(&open(copy.database)?, None)? {
        return Ok(());
    }
    ensure!(
        LOCAL_FILE_SYSTEMS.contains(&(statfs(copy.database)?.f_type as u32)),
        "it is on a shared file system, where SQLite's locks may not reach another node"
    );
    let mut cause = "it kept changing under a read transaction".to_owned();
    while started.elapsed() < PATIENCE {
        // Closing any file of the database would end the reader's locks, so this one outlives it.
        let file = open(copy.database)?;
        match Reader::begin(copy.database) {
            // The log can begin anew once after a reader has come, but not twice.
            Ok(reader)
                if copy.attempt(&file, Some(&reader))? || (reader.has_wal && copy.attempt(&file, Some(&reader))?) =>
            {
                drop(reader);
                return empty_the_log(copy.to);
            }
            Ok(_) => {}
            Err(error) => cause = format!("SQLite let no reader in: {error}"),
        }
        // The application gets its turn. It may also have closed the database, which a reader could not open then.
        thread::sleep(Duration::from_millis(200));
        if copy.attempt(&file, None)? {
            return Ok(());
        }
    }
    bail!(cause)
}

/// Makes the copy's main file whole by itself, for whoever restores only that. The empty log replaces a newer one in a restore.
fn empty_the_log(copy: &Path) -> Result<()> {
    if length(&beside(copy, WAL)) > 0 {
        let connection = Connection::open_with_flags(copy, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    }
    Ok(())
}

/// A log or a journal beside the database `path` below `root`, which SQLite would apply to whatever file has that name.
pub fn log_beside(root: &Path, path: &Path) -> Option<PathBuf> {
    let mut head = [0; MAGIC.len()];
    open(&root.join(path)).and_then(|file| file.read_exact_at(&mut head, 0)).ok().filter(|()| head == MAGIC)?;
    LOGS.map(|suffix| beside(path, suffix)).into_iter().find(|log| length(&root.join(log)) > 0)
}

/// A read transaction.
struct Reader {
    _connection: Connection,
    since: Instant,
    has_wal: bool,
    wal_bytes: u64,
}

impl Reader {
    fn begin(database: &Path) -> rusqlite::Result<Self> {
        let mut connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // A busy writer leaves only short gaps, which SQLite's own pauses would miss.
        connection.busy_handler(Some(|tries| {
            thread::sleep(Duration::from_micros(200));
            tries < 10_000
        }))?;
        connection.execute_batch("BEGIN")?;
        connection.query_row("PRAGMA schema_version", [], |_| Ok(()))?;
        let wal = beside(database, WAL);
        Ok(Self { _connection: connection, since: Instant::now(), has_wal: wal.exists(), wal_bytes: length(&wal) })
    }

    /// The application comes first.
    fn ensure_no_harm(&self, database: &Path) -> Result<()> {
        if self.has_wal {
            let growth = length(&beside(database, WAL)).saturating_sub(self.wal_bytes);
            ensure!(growth <= MAX_WAL_GROWTH, "its log would grow by over {} meanwhile", Size(MAX_WAL_GROWTH));
        } else {
            ensure!(self.since.elapsed() <= MAX_BLOCKING, "that would block the application for over {MAX_BLOCKING:?}");
        }
        Ok(())
    }
}

struct Copy<'a> {
    database: &'a Path,
    to: &'a Path,
}

impl Copy<'_> {
    /// Returns whether the copy is sound.
    fn attempt(&self, file: &File, reader: Option<&Reader>) -> Result<bool> {
        let stamps = || CONTENT.map(|suffix| Stamp::of(&beside(self.database, suffix)));
        let (header, before) = (self.wal_header(), stamps());
        if idle_for(self.database).is_none_or(|idle| idle < CLOCK_TICK) {
            thread::sleep(CLOCK_TICK);
        }
        let go_on = || reader.map_or(Ok(()), |reader| reader.ensure_no_harm(self.database));
        copy_file(file, self.to, go_on)?;
        self.copy_beside(WAL, go_on)?;
        self.copy_beside(JOURNAL, go_on)?;
        let after = stamps();
        if before == after {
            // Closing the index ends a reader's locks, so it comes last.
            return self.copy_beside(INDEX, || Ok(())).map(|()| true);
        }
        // SQLite makes the index again. Under a reader, a journal belongs to a transaction that has written nothing yet.
        [JOURNAL, INDEX]
            .iter()
            .try_for_each(|suffix| unless_missing(fs::remove_file(beside(self.to, suffix))).map(drop))?;
        // Every page that has changed in the database is also in the log, unless that has begun anew.
        let is_whole = header == self.wal_header() && (header.is_some() || before.first() == after.first());
        Ok(reader.is_some() && is_whole)
    }

    fn copy_beside(&self, suffix: &str, go_on: impl Fn() -> Result<()>) -> Result<()> {
        match unless_missing(open(&beside(self.database, suffix)))? {
            Some(file) => copy_file(&file, &beside(self.to, suffix), go_on),
            None => Ok(unless_missing(fs::remove_file(beside(self.to, suffix))).map(drop)?),
        }
    }

    /// It has a number that changes whenever the log begins anew.
    fn wal_header(&self) -> Option<[u8; 32]> {
        let mut header = [0; 32];
        open(&beside(self.database, WAL)).and_then(|wal| wal.read_exact_at(&mut header, 0)).ok().map(|()| header)
    }
}

/// The copy has all that borg would store of the original.
fn copy_file(mut original: &File, to: &Path, go_on: impl Fn() -> Result<()>) -> Result<()> {
    let found = original.metadata()?;
    unless_missing(fs::remove_file(to))?;
    let mut copy = disk::create_file(to)?;
    fchown(&copy, Some(found.uid()), Some(found.gid())).ok().with_context(|| {
        format!("it belongs to {}:{}, and the schedule's --run-as names another user", found.uid(), found.gid())
    })?;
    io::Seek::rewind(&mut original)?;
    let mut left = found.len();
    while let copied @ 1.. = io::copy(&mut original.take(left.min(STEP_BYTES)), &mut copy)? {
        left -= copied;
        go_on()?;
    }
    copy_attributes(original, &copy).context("its extended attributes cannot be kept")?;
    copy.set_permissions(Permissions::from_mode(found.mode()))?;
    Ok(copy.set_modified(found.modified()?)?)
}

fn copy_attributes(original: &File, copy: &File) -> io::Result<()> {
    let (mut names, mut value) = (vec![0; 64 << 10], vec![0; 64 << 10]);
    let length = flistxattr(original, &mut names[..]).unwrap_or_default();
    let is_its_own = |name: &&[u8]| name.starts_with(b"user.") || name.starts_with(b"system.posix_acl_");
    for name in names.split_at(length).0.split(|byte| *byte == 0).filter(is_its_own) {
        let length = fgetxattr(original, name, &mut value[..])?;
        fsetxattr(copy, name, value.split_at(length).0, XattrFlags::empty())?;
    }
    Ok(())
}

fn length(path: &Path) -> u64 {
    fs::symlink_metadata(path).map_or(0, |found| found.len())
}
