//! One run of a schedule: back up, hold what may be the last good copy, and only then apply retention.
//! The archive is created with the suffix `.partial`, and is renamed only once it is known to be complete. A run that
//! is killed therefore never leaves an incomplete archive that looks like a backup.

use std::{fs::DirEntry, io, path::Path};

use anyhow::{Result, bail};
use borg_contract::{
    job::{BackupRequest, DATA_DIR, DUMP_DIR, HoldCause, JobReport},
    names::ScheduleId,
    values::size::Size,
};
use borg_storage::format::disk;
use jiff::Timestamp;

use super::{
    capture::{Capture, Captured},
    create::measure,
};
use crate::{
    archives::{
        name::{Archive, Kind},
        retention::Content,
        session::{KEPT_NOTE, Purpose, Session},
    },
    borg::{
        failure::{LocalFailure, PermanentError},
        log::Log,
    },
    cache::Cache,
    container::tell,
    objects, selection,
    selection::Selection,
    target,
};

/// Caches the name, file count and size of the last complete archive, which saves reading its list of files.
const CONTENT_NOTE: &str = "last-content";
/// Format version 1 gave an archive its final name at once, and noted it here until it was known to be complete.
const UNVERIFIED_NOTE: &str = "unverified";

pub fn run(request: &BackupRequest, report: &mut JobReport) -> Result<()> {
    let root = Path::new(if request.is_dump { DUMP_DIR } else { DATA_DIR });
    let objects = request.objects.as_ref().map(|asked| objects::save(&request.schedule(), asked, root)).transpose()?;
    let request = &BackupRequest { objects, ..request.clone() };
    if request.is_dump && dumped_bytes(root).is_ok_and(|bytes| bytes == 0) {
        bail!(PermanentError(format!(
            "The dump succeeded but wrote nothing. Change the dump's command so that it writes its files into \
             {DUMP_DIR}."
        )));
    }
    if request.is_clone && !target::holds_data() {
        bail!(PermanentError(describe_empty_clone(request)));
    }
    let selection = Selection::new(root, &request.paths, &request.excludes, request.exclude_caches)?;
    let mut cache = Cache::open(request);
    let outcome = match back_up(request, root, &selection, &cache, report) {
        Err(error) if error.is::<LocalFailure>() && cache.is_on_its_volume() => {
            cache.give_up(&error.to_string());
            back_up(request, root, &selection, &cache, report)
        }
        outcome => outcome,
    };
    if let Some(kept) = &report.kept {
        cache.set_note(KEPT_NOTE, Some(&serde_json::to_string(kept)?));
    }
    let mut notes = outcome?;
    notes.extend(cache.trouble);
    let left_out = request.objects.iter().map(|objects| objects.left_out.join(", ")).filter(|kinds| !kinds.is_empty());
    notes.extend(left_out.map(|kinds| {
        format!("These kinds are left out, because the schedule's ServiceAccount may not list them: {kinds}.")
    }));
    report.message = notes.join(" ");
    Ok(())
}

/// A new volume can have a `lost+found` that only root may read.
fn dumped_bytes(root: &Path) -> io::Result<u64> {
    let size = |entry: DirEntry| match entry.metadata()? {
        found if found.is_dir() => disk::bytes_below(&entry.path()),
        found => Ok(found.len()),
    };
    disk::entries(root)?.into_iter().filter(|entry| entry.file_name() != "lost+found").map(size).sum()
}

/// Returns notes for the user, which become the run's message.
fn back_up(
    request: &BackupRequest,
    root: &Path,
    selection: &Selection,
    cache: &Cache,
    report: &mut JobReport,
) -> Result<Vec<String>> {
    let mut session = Session::open(request, cache, Purpose::Backup, report)?;
    let unverified = cache.note(UNVERIFIED_NOTE);
    if let Some(archive) = session.series.archives.iter().find(|archive| unverified.as_ref() == Some(&archive.name)) {
        session.rename(&archive.clone(), Kind::Partial)?;
    }
    cache.set_note(UNVERIFIED_NOTE, None);

    let Captured { draft, log, content, live_database, missed } =
        Capture { request, root, selection }.run(&mut session, report)?;
    if let Some(missed) = missed.as_ref()
        && !request.accepts_changes
    {
        let set = |method| request.schedule().command("set", &format!(" --method {method}"));
        bail!(
            "{missed} No archive was removed. To back up a clone, run {}. To accept such archives, run {}.",
            set("clone"),
            set("live")
        );
    }
    let live_database = if request.accepts_changes { None } else { live_database };
    if content.files == 0 {
        report.archive = Some(session.rename(&draft, Kind::Empty)?.name);
        // After a disaster a PVC can come back empty. Empty archives must not displace the real backups.
        if session.series.archives.iter().any(Archive::is_backup) {
            bail!(PermanentError(describe_emptied_source(request)));
        }
        return Ok(vec![
            "The source has no files, so this archive does not count as a backup. If you expected files, check the \
             schedule's spec.source."
                .to_owned(),
        ]);
    }
    let idle = log.matched_excludes.as_ref().and_then(|matched| selection::describe_idle(&request.excludes, matched));
    let mut notes = Vec::new();
    for previous in session.series.latest_backups() {
        notes.extend(hold_if_needed(request, &mut session, cache, &previous, content, report)?);
    }

    let archive = session.rename(&draft, if live_database.is_some() { Kind::Live } else { Kind::Whole })?;
    if session.is_repository_damaged {
        session.rename(&archive, Kind::Partial)?;
        bail!(session.client.subject.tainted_archive());
    }
    cache.set_note(CONTENT_NOTE, Some(&serde_json::to_string(&(&archive.name, content))?));
    session.series.report_backup(&archive, report);

    if let Some(missed) = missed {
        return Ok(
            [notes, vec![format!("{missed} No archive was removed, because the earlier ones have them.")]].concat()
        );
    }
    match apply_retention(&mut session, &log, report) {
        // A retry would only create another archive, so the error is permanent unless the cache caused it.
        Err(error) if !(error.is::<LocalFailure>() && cache.is_on_its_volume()) => {
            bail!(PermanentError(format!("The backup is complete, but retention failed. {error:#}")))
        }
        outcome => notes.extend(outcome?),
    }
    session.note_comments(cache)?;
    if let Some(trouble) = live_database {
        notes.iter().for_each(|note| tell(note));
        bail!(PermanentError(trouble));
    }
    notes.extend(remarks(&session, &log).into_iter().chain(idle));
    Ok(notes)
}

fn describe_empty_clone(request: &BackupRequest) -> String {
    format!(
        "The clone of the PVC is empty, so nothing was backed up and no archive was removed. Either the PVC has no \
         files, or its StorageClass cannot clone and has provided an empty volume instead, as k3s's local-path does. \
         To read the PVC itself, run {}.",
        request.schedule().command("set", " --method live")
    )
}

fn describe_emptied_source(request: &BackupRequest) -> String {
    let schedule = request.schedule();
    let (ScheduleId { name, namespace, .. }, restore) = (&schedule, schedule.restore_command(""));
    format!(
        "The source has no files, although earlier backups had some, so this run does not count as a backup. The \
         earlier archives are kept: runs remove none while the source is empty. If data was lost, restore the newest \
         complete archive with {restore}. Otherwise check spec.source with \
         `kubectl edit borgschedule {name} -n {namespace}`."
    )
}

/// Holds the previous archive if the new one is much smaller or of another source, and returns a note for the user.
fn hold_if_needed(
    request: &BackupRequest,
    session: &mut Session<'_>,
    cache: &Cache,
    previous: &Archive,
    now: Content,
    report: &mut JobReport,
) -> Result<Option<String>> {
    let noted = cache.note(CONTENT_NOTE).and_then(|json| serde_json::from_str::<(String, Content)>(&json).ok());
    let before = match noted {
        Some((name, content)) if name == previous.name => content,
        _ => measure(!request.is_dump, &session.client, &previous.name)?,
    };
    let Some(hold) = session.series.hold_for(previous, before, now, Timestamp::now()) else { return Ok(None) };
    let [before, now] = [before, now].map(|Content { files, bytes }| {
        format!("{files} {} ({})", if files == 1 { "file" } else { "files" }, Size(bytes).approximate())
    });
    let change = match hold.hold_cause {
        HoldCause::SourceShrank => format!("The source has shrunk from {before} to {now}."),
        HoldCause::SourceChanged => format!("The source is another one than before. It had {before}, and has {now}."),
    };
    let (schedule, held, until) = (request.schedule(), &previous.name, hold.held_until().unwrap_or_default());
    session.store_hold(hold, report)?;
    Ok(Some(format!(
        "{change} In case data was lost, the previous archive {held} is held until {until}, and retention does not \
         remove it before then. If it has files that you need, run {}. If the \
         change was intended, you can release the hold with {}.",
        schedule.restore_command(&format!(" --archive {held}")),
        schedule.command("prune", " --end-holds")
    )))
}

/// Returns a note if the compaction that it has asked for may not have happened.
fn apply_retention(session: &mut Session<'_>, log: &Log, report: &mut JobReport) -> Result<Option<String>> {
    let expired = session.series.expired(session.series.policy());
    session.remove(&expired, report)?;
    if expired.is_empty() || log.is_compaction_withheld { Ok(None) } else { session.compact() }
}

fn remarks(Session { series, client, .. }: &Session<'_>, log: &Log) -> Vec<String> {
    let tallies = [
        ("changed while being read", &log.changed_files),
        ("disappeared before being read", &log.vanished_files),
        ("had extended attributes that could not be read", &log.failed_extended_attributes),
    ];
    let counted = tallies.into_iter().filter(|(_, tally)| tally.count > 0);
    let mut notes: Vec<String> =
        counted.map(|(what, tally)| format!("{} {what}, for example {}.", tally.files(), tally.first)).collect();
    let misdated = series.archives.iter().rfind(|archive| archive.is_from_the_future(series.now));
    notes.extend(misdated.map(|archive| {
        format!(
            "The archive {} is dated in the future, so retention ignores it. Check the nodes' clocks.",
            archive.name
        )
    }));
    let vanished = series.memory.vanished.len();
    notes.extend((vanished > 0).then(|| format!("Something else has deleted {vanished} of this schedule's archives.")));
    let awaits_owner = log.is_compaction_withheld && !log.has_undo_window;
    notes.extend(awaits_owner.then(|| client.subject.compaction_withheld()));
    notes
}
