//! One run of a schedule: back up, hold what may be the last good copy, and only then apply retention.
//!
//! The archive is made under a partial name, and gets its real one last. A run that is killed at any point therefore
//! leaves nothing that could pass for a backup.

use std::path::Path;

use anyhow::{Result, bail};
use borg_crds::{
    contract::job::{BackupRequest, DATA_DIR, DUMP_DIR, JobReport},
    values::size::Size,
};
use borg_storage::format::disk;
use jiff::Timestamp;

use super::{
    create::{Creation, measure},
    selection::Selection,
};
use crate::{
    archives::{
        name::{Archive, Kind},
        retention::Content,
        series::{IfEmpty, Series},
    },
    borg::{
        failure::{LocalFailure, PermanentError},
        log::Log,
    },
    cache::Cache,
    container::tell,
};

/// The name and the content of the last whole archive, which saves reading its list of files.
const CONTENT_NOTE: &str = "last-content";
/// Format version 1 gave an archive its real name at once, and noted it here until it was known to be whole.
const UNVERIFIED_NOTE: &str = "unverified";

pub fn run(request: &BackupRequest, report: &mut JobReport) -> Result<()> {
    let root = Path::new(if request.is_dump { DUMP_DIR } else { DATA_DIR });
    if request.is_dump && disk::bytes_below(root).is_ok_and(|bytes| bytes == 0) {
        bail!(PermanentError(format!(
            "The dump succeeded but wrote nothing. Have it write its files into {DUMP_DIR}."
        )));
    }
    let selection = Selection::new(root, &request.paths, &request.excludes)?;
    let mut cache = Cache::open(request);
    let mut notes = match back_up(request, root, &selection, &cache, report) {
        Err(error) if error.is::<LocalFailure>() && cache.is_on_its_volume() => {
            cache.give_up(&error.to_string());
            back_up(request, root, &selection, &cache, report)?
        }
        outcome => outcome?,
    };
    notes.extend(cache.trouble);
    report.message = notes.join(" ");
    Ok(())
}

/// Returns what the user should know.
fn back_up(
    request: &BackupRequest,
    root: &Path,
    selection: &Selection,
    cache: &Cache,
    report: &mut JobReport,
) -> Result<Vec<String>> {
    let mut series = Series::open(request, cache, IfEmpty::Initialise, report)?;
    let unverified = cache.note(UNVERIFIED_NOTE).and_then(|name| Archive::parse(&name));
    if let Some(archive) = unverified.filter(|archive| series.archives.contains(archive)) {
        series.rename(&archive, Kind::Partial)?;
    }
    cache.set_note(UNVERIFIED_NOTE, None);

    let draft = unused_name(request, &series)?;
    tell(&format!("Backing up to {}", draft.of_kind(Kind::Whole).name));
    let (log, content) =
        Creation { request, client: &series.client, root, selection, archive: &draft.name }.run(report)?;
    if content.files == 0 {
        report.archive = Some(series.rename(&draft, Kind::Empty)?.name);
        // After a disaster a PVC can come back empty, and its archives must not push the real ones out.
        if series.archives.iter().any(|archive| archive.kind == Kind::Whole) {
            bail!(PermanentError(
                "The source has no files, unlike in earlier runs. Restore it, or check spec.source.".into()
            ));
        }
        return Ok(vec!["The source has no files, so this archive does not count as a backup.".to_owned()]);
    }
    let mut notes = Vec::from_iter(hold_if_shrunk(request, &mut series, cache, content, report)?);
    let archive = series.rename(&draft, Kind::Whole)?;
    cache.set_note(CONTENT_NOTE, Some(&serde_json::to_string(&(&archive.name, content))?));
    report.archive = Some(archive.name);

    match apply_retention(&mut series, &log, report) {
        // A retry would only make another archive, unless it is the cache that has failed.
        Err(error) if !(error.is::<LocalFailure>() && cache.is_on_its_volume()) => {
            bail!(PermanentError(format!("The backup is made, but retention failed. {error:#}")))
        }
        outcome => outcome?,
    }
    notes.extend(remarks(&series, &log));
    Ok(notes)
}

/// It sorts last, even if the clock of the node that made the archive before was a little ahead.
fn unused_name(request: &BackupRequest, series: &Series<'_>) -> Result<Archive> {
    let last = series.archives.iter().rfind(|archive| !archive.is_from_the_future(series.now));
    let second = series.now.as_second().max(last.map_or(0, |last| last.time.as_second() + 1));
    Ok(Archive::new(&request.series, Timestamp::from_second(second)?, Kind::Partial))
}

/// Returns the note that says so.
fn hold_if_shrunk(
    request: &BackupRequest,
    series: &mut Series<'_>,
    cache: &Cache,
    now: Content,
    report: &mut JobReport,
) -> Result<Option<String>> {
    let Some(previous) = series.newest_whole().cloned() else { return Ok(None) };
    let noted = cache.note(CONTENT_NOTE).and_then(|json| serde_json::from_str::<(String, Content)>(&json).ok());
    let before = match noted {
        Some((name, content)) if name == previous.name => content,
        _ => measure(request, &series.client, &previous.name)?,
    };
    if !now.has_shrunk_from(before) {
        return Ok(None);
    }
    let until = series.hold(&previous, report)?;
    let [before, now] =
        [before, now].map(|Content { files, bytes }| format!("{files} ({})", Size(bytes).approximate()));
    let note = format!(
        "The source's files have shrunk from {before} to {now}, so the archive {} is held until {until}. \
         If that is expected, {} lets it go earlier.",
        previous.name,
        request.schedule().command("prune", " --held")
    );
    Ok(Some(note))
}

fn apply_retention(series: &mut Series<'_>, log: &Log, report: &mut JobReport) -> Result<()> {
    let expired = series.expired(false);
    series.remove(&expired, report)?;
    if !expired.is_empty() && !log.is_compaction_withheld {
        series.compact()?;
    }
    Ok(())
}

fn remarks(series: &Series<'_>, log: &Log) -> Vec<String> {
    let tallies = [
        ("Files that changed while they were read", &log.changed_files),
        ("Files that were deleted before they could be read", &log.vanished_files),
        ("Extended attributes that could not be read", &log.failed_extended_attributes),
    ];
    let counted = tallies.into_iter().filter(|(_, tally)| tally.count > 0);
    let mut notes: Vec<String> =
        counted.map(|(what, tally)| format!("{what}: {}, such as {}.", tally.count, tally.first)).collect();
    let misdated = series.archives.iter().rfind(|archive| archive.is_from_the_future(series.now));
    notes.extend(misdated.map(|archive| {
        format!(
            "The archive {} is dated in the future, so retention leaves it alone. Check the nodes' clocks.",
            archive.name
        )
    }));
    notes.extend(log.is_compaction_withheld.then(|| series.client.subject.compaction_withheld()));
    notes
}
