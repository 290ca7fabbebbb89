//! Creates one archive, and verifies that it is complete or reports why it is not.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::{BackupRequest, ChangeDetection, JobReport, description::Description, reading::Sizes},
    names::allow_root_command,
    values::{size::Size, text::truncate},
};
use rustix::process::getuid;
use serde::Deserialize;
use serde_json::json;

use crate::{
    archives::{loss, loss::Losses, name::Archive, retention::Content, session::fresh_marker},
    borg::{
        client::{self, Client, literal, location},
        failure::PermanentError,
        item,
        item::MARKER,
        log::{Log, Tally},
    },
    container::{runtime_dir, tell},
    selection::Selection,
    source::sqlite,
};

/// Limits the example file in a message, to leave room for the commands that follow it.
const MAX_EXAMPLE_BYTES: usize = 200;

#[derive(Deserialize)]
struct Created {
    archive: Measured,
}

#[derive(Deserialize)]
struct Info {
    archives: Vec<Measured>,
}

#[derive(Deserialize)]
struct Measured {
    #[serde(default)]
    name: String,
    #[serde(default)]
    comment: String,
    stats: Stats,
}

#[derive(Deserialize)]
struct Stats {
    original_size: i64,
    compressed_size: i64,
    deduplicated_size: i64,
    nfiles: u64,
}

impl Stats {
    fn content(&self, has_marker: bool) -> Content {
        Content { files: self.nfiles.saturating_sub(has_marker.into()), bytes: self.original_size.unsigned_abs() }
    }
}

pub struct Creation<'a> {
    pub request: &'a BackupRequest,
    pub client: &'a Client,
    pub root: &'a Path,
    pub selection: &'a Selection,
    pub draft: &'a Archive,
    /// The SQLite databases that are archived from their copies, which have the same paths below `scratch`.
    pub copied: &'a [&'a Path],
    pub scratch: &'a Path,
}

impl Creation<'_> {
    /// Fails unless the archive has every file, apart from those deleted during the backup. A failure can still leave
    /// an archive behind.
    pub fn run(&self, report: &mut JobReport) -> Result<(Log, Content)> {
        self.ensure_valid_patterns()?;
        let (log, stats) = self.create()?;
        let content = stats.content(self.has_marker());
        let [read, added] =
            [stats.original_size, stats.deduplicated_size].map(|bytes| Size(bytes.unsigned_abs()).approximate());
        tell(&format!("Archived {read}, of which {added} are new in the repository"));
        report.archive = Some(self.draft.name.clone());
        report.files = content.files.try_into().ok();
        report.original_bytes = Some(stats.original_size);
        report.compressed_bytes = Some(stats.compressed_size);
        report.deduplicated_bytes = Some(stats.deduplicated_size);

        if log.failed_files.count > 0 {
            bail!(PermanentError(self.describe_unreadable(&log.failed_files)));
        }
        if log.is_repository_damaged || (log.has_unchecked_archives && !self.has_every_chunk()?) {
            bail!(self.client.subject.tainted_archive());
        }
        if let Some(doubt) = log.doubt_about_archive() {
            let again = self.request.schedule().command("run", "");
            bail!("The archive may lack files, because {}. Try again with {again}.", truncate(&doubt, 500));
        }
        self.ensure_every_path()?;
        Ok((log, content))
    }

    fn has_marker(&self) -> bool {
        !self.request.is_dump && !item::is_marker_name_taken(self.root)
    }

    /// Borg stores no chunk that another archive names, even if the repository has lost it.
    fn has_every_chunk(&self) -> Result<bool> {
        let mut check = loss::check_command(self.client);
        let is_whole = loss::check(self.client, check.arg(location(&self.draft.name)), &mut Losses::new())?;
        if !is_whole {
            self.client.report_loss();
        }
        Ok(is_whole)
    }

    /// Borg answers a malformed regular expression with a traceback that does not name it.
    fn ensure_valid_patterns(&self) -> Result<()> {
        for pattern in self.request.excludes.iter().filter(|pattern| pattern.starts_with("re:")) {
            let mut trial = self.client.command("create");
            trial.args([&format!("--exclude={pattern}"), "--help"]);
            if trial.output()?.status.code().is_some_and(|code| code != 0) {
                let correct = self.request.schedule().command("set", " --exclude PATTERN");
                bail!(PermanentError(format!(
                    "The exclude {pattern} is not a valid regular expression. Correct it with {correct}."
                )));
            }
        }
        Ok(())
    }

    fn create(&self) -> Result<(Log, Stats)> {
        let mut borg = self.client.command("create");
        borg.current_dir(self.root).arg("--numeric-ids");
        borg.arg(format!("--comment={}", literal(&self.draft.comment()?)));
        borg.args(self.request.compression.iter().map(|method| format!("--compression={method}")));
        borg.arg(format!("--pattern=+pf:{}", runtime_dir().join(MARKER).display()));
        let of_databases =
            || self.copied.iter().flat_map(|database| sqlite::ALL.map(|suffix| sqlite::beside(database, suffix)));
        // Borg stores a path without what comes before `/./`.
        let copies = Vec::from_iter(
            of_databases()
                .map(|path| (self.scratch.join(&path), self.scratch.join(".").join(path)))
                .filter(|(copy, _)| copy.exists()),
        );
        borg.args(of_databases().map(|original| item::pattern("-pf", &original)));
        borg.args(copies.iter().map(|(copy, _)| item::pattern("+pf", copy)));
        borg.args(&self.selection.patterns).arg(location(&self.draft.name)).args(&self.selection.starts);
        borg.args(copies.iter().map(|(_, start)| start)).args(self.has_marker().then(fresh_marker).transpose()?);
        borg.args(self.request.is_dump.then_some("--files-cache=disabled"));
        if !self.request.is_dump && self.request.change_detection == ChangeDetection::Mtime {
            // A file has another inode in every clone.
            borg.arg(if self.request.is_clone { "--files-cache=mtime,size" } else { "--files-cache=mtime,size,inode" });
        }
        let (log, created) = client::run_for_json::<Created>(&mut borg)?;
        let log = self.client.unless_failed(log)?;
        Ok((log, created.context("Borg did not report the archive that it created")?.archive.stats))
    }

    /// Borg does not warn when an exclude matches a whole path of `spec.source.paths`, so the archive is checked.
    fn ensure_every_path(&self) -> Result<()> {
        let paths = &self.selection.paths;
        if paths.is_empty() || (self.request.excludes.is_empty() && !self.request.exclude_caches) {
            return Ok(());
        }
        let mut list = self.client.command("list");
        list.args(["--format={bpath}{NUL}", &location(&self.draft.name)]);
        let (log, listed) =
            client::run(list.args(paths.iter().map(|path| format!("pf:{}", path.display()))), io::read_to_string)?;
        self.client.unless_warned(log)?;
        let found: Vec<PathBuf> = listed?.split('\0').map(PathBuf::from).collect();
        if let Some(path) = paths.iter().find(|path| !found.contains(path)) {
            bail!(PermanentError(format!(
                "The path {} is not in the archive, because spec.source.excludes matches it, or because it is in a \
                 cache that spec.source.excludeCaches leaves out. Remove either the path or the exclude with `kubectl edit borgschedule {} -n {}`.",
                path.display(),
                self.request.schedule().name,
                self.request.schedule().namespace
            )));
        }
        Ok(())
    }

    /// The advice is to run as root, because any other user would in turn be unable to read this user's private files.
    fn describe_unreadable(&self, files: &Tally) -> String {
        let (schedule, uid) = (self.request.schedule(), getuid().as_raw());
        let owner = fs::symlink_metadata(self.root.join(&files.first_path))
            .map(|file| format!(" (owner {}:{}, mode {:04o})", file.uid(), file.gid(), file.mode() & 0o7777));
        let advice = if uid == 0 {
            "Even root was refused, so check the source's storage".to_owned()
        } else {
            format!(
                "Only root can read the private files of every user. To back up as root, first run {} if the \
                 namespace enforces Pod Security restricted, and then run {}",
                allow_root_command(&schedule.namespace),
                schedule.patch_command(&json!({"pod": {"securityContext": {"runAsUser": 0}}}))
            )
        };
        format!(
            "{} could not be read as user {uid}, for example {}{}. No archive was removed. {advice}. To leave such \
             files out instead, run {}, and repeat any excludes that the schedule has.",
            files.files(),
            truncate(&files.first, MAX_EXAMPLE_BYTES),
            owner.unwrap_or_default(),
            schedule.command("set", " --exclude PATTERN")
        )
    }
}

/// Counts the files and bytes of an archive. This reads its list of files, but not their content.
pub fn measure(has_marker: bool, client: &Client, archive: &str) -> Result<Content> {
    let Info { archives } = client.ask(client.command("info").arg(location(archive)))?;
    let measured = archives.first().context("Borg did not report the archive's size")?;
    Ok(measured.stats.content(has_marker))
}

/// The sizes of the archives whose names begin with `prefix`. Borg first reads the lists of files of all archives.
pub fn sizes(client: &Client, prefix: &str) -> Result<Vec<(String, Sizes)>> {
    let Info { archives } = client.ask(client.command("info").arg(format!("--glob-archives={}*", literal(prefix))))?;
    let describe = |Measured { name, comment, stats }: Measured| {
        let has_marker = Description::parse(&comment).is_some_and(|description| description.claim.is_some());
        let Content { files, bytes } = stats.content(has_marker);
        let [compressed_bytes, deduplicated_bytes] =
            [stats.compressed_size, stats.deduplicated_size].map(i64::unsigned_abs);
        (name, Sizes { files, original_bytes: bytes, compressed_bytes, deduplicated_bytes })
    };
    Ok(archives.into_iter().map(describe).collect())
}
