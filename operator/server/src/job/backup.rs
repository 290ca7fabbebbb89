//! One run of a schedule: make sure of the repository, back up, and then apply retention.

use std::{
    fs,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use borg_crds::{
    schedule::order::{ACCESS_DIR, Backup, DATA_DIR, DUMP_DIR, REPOSITORY_ID_FILE, Report, User},
    server::COMPACTION_WITHHELD,
    size::Size,
};
use borg_storage::disk::{self, unless_missing};
use jiff::Timestamp;
use rustix::process::{getgid, getgroups, getuid};
use serde::Deserialize;

use super::{
    Hopeless,
    archives::{Archive, Listing, PARTIAL},
    cache::Cache,
    client::{self, Client, EXISTS, Ending, MISSING, UNENCRYPTED},
    retention,
};
use crate::{layout, notes::tell};

/// An empty file in every archive of a claim. Borg 1.4.0 reads the newest file again in each run, so this is the newest.
pub const MARKER: &str = ".kubectl-borg";
const PIN_NOTE: &str = "repository-id";
/// Names an archive for as long as it is not known to be whole.
const UNVERIFIED_NOTE: &str = "unverified";
const MAX_REPORTED_REMOVALS: usize = 20;

#[derive(Deserialize)]
struct Created {
    archive: Measured,
}

#[derive(Deserialize)]
struct Measured {
    stats: Stats,
}

#[derive(Deserialize)]
struct Stats {
    original_size: i64,
    compressed_size: i64,
    deduplicated_size: i64,
    nfiles: i64,
}

pub fn run(order: &Backup, report: &mut Report) -> Result<()> {
    let root = Path::new(if order.is_dump { DUMP_DIR } else { DATA_DIR });
    let paths = source_paths(order, root)?;
    let cache = Cache::open(order)?;
    let client = Client::new(&order.url, &cache.base)?;
    let mut archives = open_repository(order, &client, &cache, report)?.scheduled();
    if let Some(doubtful) =
        cache.note(UNVERIFIED_NOTE)?.and_then(|name| archives.iter_mut().find(|old| old.name == name))
    {
        mark_partial(&client, doubtful)?;
    }

    let mut archive = Archive::new(&order.series, Timestamp::now());
    while archives.iter().any(|old| old.name.starts_with(&archive.name)) {
        archive = Archive::new(&order.series, archive.time + Duration::from_secs(1));
    }
    tell(&format!("Backing up to {}", archive.name));
    cache.set_note(UNVERIFIED_NOTE, Some(&archive.name))?;
    let ending = create(order, &client, &archive, root, &paths, report)?;
    if ending.failed_files.count > 0 {
        mark_partial(&client, &mut archive)?;
        report.archive = Some(archive.name);
        bail!(Hopeless(format!(
            "Files that could not be read as user {}: {}, such as {}. Set spec.pod.securityContext.runAsUser to their \
             owner, or add them to spec.source.excludes.",
            getuid().as_raw(),
            ending.failed_files.count,
            ending.failed_files.first
        )));
    }
    // After a disaster a claim can come back empty, and its archives must not push the real ones out.
    if report.files == Some(0) {
        mark_partial(&client, &mut archive)?;
        report.archive = Some(archive.name);
        if archives.iter().any(|old| old.series == order.series && old.is_whole) {
            bail!(Hopeless(
                "The source has no files, unlike in earlier runs. Restore it, or check spec.source.".to_owned()
            ));
        }
        "The source has no files, so this archive does not count as a backup.".clone_into(&mut report.message);
        return Ok(());
    }
    cache.set_note(UNVERIFIED_NOTE, None)?;
    report.archive = Some(archive.name.clone());

    let changed = &ending.changed_files;
    let mut notes = Vec::new();
    if changed.count > 0 {
        notes.push(format!("Files that changed while they were read: {}, such as {}.", changed.count, changed.first));
    }
    let expired = retention::expired(&archives, &archive, order.keep, &order.retention);
    // A retry would only make another archive.
    remove(&client, &expired, ending.is_compaction_withheld, report)
        .map_err(|error| Hopeless(format!("The backup is made, but retention failed. {error:#}")))?;
    notes.extend(ending.is_compaction_withheld.then(|| COMPACTION_WITHHELD.to_owned()));
    report.message = notes.join(" ");
    Ok(())
}

fn source_paths(order: &Backup, root: &Path) -> Result<Vec<PathBuf>> {
    if order.is_dump && disk::bytes_below(root).is_ok_and(|bytes| bytes == 0) {
        bail!(Hopeless(format!("The dump succeeded but wrote nothing. Have it write its files into {DUMP_DIR}.")));
    }
    let mut paths = Vec::new();
    for given in &order.paths {
        let path: PathBuf = Path::new(".").join(given.trim_start_matches('/'));
        let is_inside = !path.components().any(|part| part == Component::ParentDir);
        if !is_inside || unless_missing(fs::symlink_metadata(root.join(&path))).is_ok_and(|found| found.is_none()) {
            bail!(Hopeless(format!("The source has no {given}. Give spec.source.paths relative to its root.")));
        }
        paths.push(path.components().collect());
    }
    Ok(if paths.is_empty() { vec![".".into()] } else { paths })
}

/// Lists the repository once it is known to be the right one, and initialises one that has never been seen.
fn open_repository(order: &Backup, client: &Client, cache: &Cache, report: &mut Report) -> Result<Listing> {
    let from_operator = unless_missing(fs::read_to_string(Path::new(ACCESS_DIR).join(REPOSITORY_ID_FILE)))?;
    // The cache has it too, for runs while the operator is down.
    let pin = from_operator.filter(|id| !id.is_empty()).or(cache.note(PIN_NOTE)?);
    let list = || client::run_for_json::<Listing>(client.command("list").arg("--consider-checkpoints"));
    let (mut ending, mut listing) = list()?;
    if ending.code == MISSING && pin.is_none() {
        tell("Initialising the empty repository");
        let init = client::run_quietly(client.command("init").args(["--encryption=repokey", "--error"]))?;
        // Another schedule can have come first.
        if init.code != EXISTS {
            init.unless_failed()?;
        }
        (ending, listing) = list()?;
    }
    let found = listing.as_ref().map(|listing| &listing.repository.id);
    if pin.as_ref().is_some_and(|pin| found.map_or(ending.code == MISSING, |found| found != pin)) {
        bail!(Hopeless(
            "The repository is not the one that earlier runs wrote to, whose archives are not in it. \
             To use it anyway, delete the schedule and create it again."
                .to_owned()
        ));
    }
    ending.unless_failed()?;
    let listing = listing.context("borg listed nothing")?;
    if !listing.encryption.mode.starts_with("repokey") {
        bail!(Hopeless(UNENCRYPTED.to_owned()));
    }
    cache.set_note(PIN_NOTE, Some(&listing.repository.id))?;
    report.repository = Some(format!("{} {}", order.url, listing.repository.id));
    Ok(listing)
}

fn create(
    order: &Backup,
    client: &Client,
    archive: &Archive,
    root: &Path,
    paths: &[PathBuf],
    report: &mut Report,
) -> Result<Ending> {
    let groups = getgroups()?.iter().map(|group| group.as_raw().into()).collect();
    let reader = User { uid: getuid().as_raw().into(), gid: getgid().as_raw().into(), groups };
    // Borg takes braces in a comment for placeholders.
    let comment = serde_json::to_string(&reader)?.replace('{', "{{").replace('}', "}}");
    let mut borg = client.command("create");
    borg.current_dir(root).args(["--numeric-ids", "--exclude=pp:lost+found", &format!("--comment={comment}")]);
    // A pattern such as `.*` would otherwise match the root, and so leave out everything.
    borg.args([
        "--pattern=+pf:.".to_owned(),
        format!("--pattern=+pf:{}", layout::runtime_dir().join(MARKER).display()),
    ]);
    borg.args(order.excludes.iter().map(|pattern| format!("--exclude={}", pattern.trim_start_matches("./"))));
    borg.arg(format!("::{}", archive.name)).args(paths);
    if order.is_dump {
        borg.arg("--files-cache=disabled");
    } else {
        disk::replace(&layout::runtime_dir().join(MARKER), b"")?;
        // Borg stores what follows the dot.
        borg.arg(format!("{}/./{MARKER}", layout::runtime_dir().display()));
    }
    let (ending, created) = client::run_for_json::<Created>(&mut borg)?;
    let ending = ending.unless_failed()?;
    let stats = created.context("borg reported no archive")?.archive.stats;
    let [read, added] =
        [stats.original_size, stats.deduplicated_size].map(|bytes| Size(bytes.unsigned_abs()).approximate());
    tell(&format!("Archived {read}, of which {added} are new in the repository"));
    report.files = Some(stats.nfiles - i64::from(!order.is_dump));
    report.original_bytes = Some(stats.original_size);
    report.compressed_bytes = Some(stats.compressed_size);
    report.deduplicated_bytes = Some(stats.deduplicated_size);
    Ok(ending)
}

/// Such an archive is better than none, but neither retention nor a restore may take it for a backup.
fn mark_partial(client: &Client, archive: &mut Archive) -> Result<()> {
    let name = format!("{}{PARTIAL}", archive.name);
    client::run_quietly(client.command("rename").arg(format!("::{}", archive.name)).arg(&name))?.unless_failed()?;
    (archive.name, archive.is_whole) = (name, false);
    Ok(())
}

fn remove(client: &Client, expired: &[&Archive], is_compaction_withheld: bool, report: &mut Report) -> Result<()> {
    if expired.is_empty() {
        return Ok(());
    }
    for batch in expired.chunks(1000) {
        let names = batch.iter().map(|archive| &archive.name);
        client::run_quietly(client.command("delete").arg("::").args(names.clone()))?.unless_failed()?;
        names.for_each(|name| tell(&format!("Removed {name}")));
    }
    let latest = expired.iter().skip(expired.len().saturating_sub(MAX_REPORTED_REMOVALS));
    report.removed = latest.map(|archive| archive.name.clone()).collect();
    if !is_compaction_withheld {
        client::run_quietly(&mut client.command("compact"))?.unless_failed()?;
    }
    Ok(())
}
