//! Recognises databases by their files, and tells whether one has been written to.

use std::{
    ffi::OsStr,
    fs,
    fs::{DirEntry, File},
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, CWD, OFlags, StatxFlags, statx};

use super::{sqlite, survey::walk};

#[derive(Debug, PartialEq)]
pub struct Engine {
    pub name: &'static str,
    sign: Sign,
    /// A command that writes a dump into `/dump`, given the address and the login in its environment.
    pub dump_command: &'static str,
}

#[derive(Debug, PartialEq)]
enum Sign {
    /// The database is one file of whole blocks, which has these bytes at this offset.
    Magic(usize, &'static [u8]),
    /// It is a directory with these files. The last is that many levels below it.
    Files(&'static [&'static str], usize),
}

const fn engine(name: &'static str, sign: Sign, dump_command: &'static str) -> Engine {
    Engine { name, sign, dump_command }
}

const ANY: &str = "COMMAND";
const SQLITE: &str = "SQLite";
const ENGINES: [Engine; 13] = [
    engine(SQLITE, Sign::Magic(0, sqlite::MAGIC), ANY),
    engine("Bolt or etcd", Sign::Magic(16, &[0xed, 0xda, 0x0c, 0xed]), ANY),
    engine("LMDB", Sign::Magic(16, &[0xde, 0xc0, 0xef, 0xbe]), ANY),
    engine("DuckDB", Sign::Magic(8, b"DUCK"), ANY),
    engine("H2", Sign::Magic(0, b"H:2,"), ANY),
    engine("PostgreSQL", Sign::Files(&["pg_control"], 2), "pg_dumpall -f /dump/all.sql"),
    engine(
        "MySQL or MariaDB",
        Sign::Files(&["ibdata1"], 1),
        "mysqldump --all-databases --single-transaction -r /dump/all.sql",
    ),
    engine("MongoDB", Sign::Files(&["WiredTiger.wt"], 1), ANY),
    engine("LevelDB or RocksDB", Sign::Files(&["LOCK", "CURRENT"], 1), ANY),
    engine("Badger", Sign::Files(&["MANIFEST", "KEYREGISTRY"], 1), ANY),
    engine("Elasticsearch or OpenSearch", Sign::Files(&["_state", "node.lock"], 1), ANY),
    engine("SQL Server", Sign::Files(&["master.mdf"], 1), ANY),
    engine("Prometheus", Sign::Files(&["wal", "queries.active"], 1), ANY),
];
const BLOCK_BYTES: u64 = 512;

#[derive(Clone, Debug)]
pub struct Database {
    pub engine: &'static Engine,
    /// The file that it was recognised by, from the source's root.
    pub file: PathBuf,
    fingerprint: u64,
}

impl Database {
    /// `path` is that of `entry`, from `root`.
    pub fn at(root: &Path, path: &Path, entry: &DirEntry) -> Option<Self> {
        entry.file_type().ok().filter(fs::FileType::is_file)?;
        let head = head_of(entry).unwrap_or_default();
        let fits = |engine: &&Engine| match engine.sign {
            Sign::Magic(offset, magic) => head.get(offset..).is_some_and(|rest| rest.starts_with(magic)),
            Sign::Files(names, _) => {
                path.file_name() == names.last().map(OsStr::new)
                    && names.iter().all(|name| entry.path().with_file_name(name).exists())
            }
        };
        let mut database = Self { engine: ENGINES.iter().find(fits)?, file: path.to_owned(), fingerprint: 0 };
        database.fingerprint = database.fingerprint(root);
        Some(database)
    }

    pub fn is_sqlite(&self) -> bool {
        self.engine.name == SQLITE
    }

    /// Its file or its directory.
    pub fn place(&self) -> &Path {
        match self.engine.sign {
            Sign::Magic(..) => &self.file,
            Sign::Files(_, depth) => self.file.ancestors().nth(depth).unwrap_or(Path::new("")),
        }
    }

    pub fn has_changed(&self, root: &Path) -> bool {
        self.fingerprint != self.fingerprint(root)
    }

    fn fingerprint(&self, root: &Path) -> u64 {
        let mut sum = 0_u64;
        let mut add = |path: &Path| {
            let mut hasher = DefaultHasher::new();
            (path, Stamp::of(&root.join(path))).hash(&mut hasher);
            sum = sum.wrapping_add(hasher.finish());
        };
        match self.engine.sign {
            Sign::Magic(..) => sqlite::CONTENT.iter().for_each(|suffix| add(&sqlite::beside(&self.file, suffix))),
            Sign::Files(..) => walk(root, self.place(), |path, _| add(path)),
        }
        sum
    }
}

/// Few other files consist of whole blocks, so few have to be opened.
fn head_of(entry: &DirEntry) -> Option<[u8; 20]> {
    entry.metadata().ok().filter(|found| found.len() > 0 && found.len().is_multiple_of(BLOCK_BYTES))?;
    let mut head = [0; 20];
    open(&entry.path()).and_then(|file| file.read_exact_at(&mut head, 0)).ok().map(|()| head)
}

/// The application may have put anything in the file's place.
pub(super) fn open(path: &Path) -> std::io::Result<File> {
    File::options().read(true).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed()).open(path)
}

/// Changes when a file is written to or replaced.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(super) struct Stamp(u64, u64, i64, u32);

impl Stamp {
    /// A network file system has to ask its server, and must not answer from its cache.
    pub fn of(path: &Path) -> Option<Self> {
        let found =
            statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_FORCE_SYNC, StatxFlags::BASIC_STATS).ok()?;
        Some(Self(found.stx_ino, found.stx_size, found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec))
    }
}
