//! Finds the archive that a restore asks for, and reports what the restore needs to know about it.

use std::{
    collections::BTreeMap,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    sync::Arc,
    thread,
};

use anyhow::{Result, anyhow, bail};
use borg_contract::{
    job::{
        ArchiveChoice, DATA_DIR, JobReport,
        description::{Description, User},
        reading::FileType,
    },
    values::archive_path::ArchivePath,
};

use crate::{
    archives::{choice, links::OutwardLinks, name::Archive},
    borg::{client::Client, failure::PermanentError},
    container,
    container::{has_room_for_two, runtime_dir},
    source::sqlite,
    target,
};

pub fn run(url: &str, wanted: &ArchiveChoice, report: &mut JobReport) -> Result<()> {
    report.target_holds_data = target::holds_data();
    ensure_logs_with_their_databases(&wanted.paths)?;
    let client = Client::new(url, None, &runtime_dir())?;
    let (archive, listing) = choice::find_among_all(&client, wanted, report)?;
    let is_unfinished = wanted.restore.as_ref().is_some_and(|wish| wish.is_unfinished);
    let makes_whole = wanted.paths.is_empty() && (!report.target_holds_data || is_unfinished);
    let read_comment = || choice::review(&client, wanted, &archive, makes_whole);
    // Each of the two spends most of its time on starting borg.
    let (comment, totals) = thread::scope(|scope| {
        let beside = has_room_for_two().then(|| scope.spawn(read_comment));
        let totals = add_up(&client, &archive, &wanted.paths);
        let joined = beside.map(|reading| reading.join().map_err(|_| anyhow!("cannot follow borg's list"))?);
        (joined.unwrap_or_else(read_comment), totals)
    });
    let comment = comment?;
    if wanted.is_for_exact_restore {
        choice::description_for_exact_restore(&archive, &comment)?;
    }
    // An archive that was made by hand can have any comment, so a comment that does not parse is ignored.
    report.reader = serde_json::from_str(&comment).ok();
    let description = Description::parse(&comment).map(Arc::new);
    let Totals { bytes, files, owners } = totals?;
    if wanted.expects_own_files {
        ensure_own_files(&archive, &owners, &report.reader.clone().map_or_else(container::own_user, Ok)?)?;
    }
    if wanted.expects_no_other_files && report.target_holds_data {
        target::ensure_no_other_files(
            &client,
            &archive,
            description.as_deref().cloned().unwrap_or_default(),
            &wanted.paths,
        )?;
    }
    report.claim = description.as_ref().and_then(|description| description.claim.clone());
    report.continuation =
        Archive::parse(&archive).and_then(|named| Archive { description, ..named }.continuation(&listing.scheduled()));

    (report.original_bytes, report.files) = (Some(bytes), Some(files));
    Ok(())
}

fn ensure_logs_with_their_databases(paths: &[ArchivePath]) -> Result<()> {
    for path in paths {
        let log = sqlite::log_beside(Path::new(DATA_DIR), path.as_path());
        let log = log.map(|log| ArchivePath::from_bytes(log.as_os_str().as_bytes())).transpose()?;
        if let Some(log) = log.filter(|log| !log.is_within(paths)) {
            bail!(PermanentError(format!(
                "SQLite would apply the PVC's {log} to the restored {path}, and corrupt it. Pass --exact --path {log} too."
            )));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Totals {
    bytes: i64,
    files: i64,
    /// A path for each user and group that a restore has to set.
    owners: BTreeMap<(u32, u32), ArchivePath>,
}

/// `borg info` would first index every archive of the repository.
fn add_up(client: &Client, archive: &str, paths: &[ArchivePath]) -> Result<Totals> {
    let (mut totals, mut links) = (Totals::default(), OutwardLinks::default());
    choice::for_each_wanted(client, archive, paths, |item| {
        links.check(archive, paths, &item)?;
        (totals.bytes, totals.files) = (totals.bytes.saturating_add_unsigned(item.size), totals.files + 1);
        let stays = || {
            item.r#type == FileType::Directory
                && target::metadata(&item.path)
                    .is_ok_and(|found| found.is_dir() && (found.uid(), found.gid()) == (item.uid, item.gid))
        };
        // The top directory is the volume's own.
        if !item.path.is_root() && !totals.owners.contains_key(&(item.uid, item.gid)) && !stays() {
            totals.owners.insert((item.uid, item.gid), item.path);
        }
        Ok(())
    })?;
    Ok(totals)
}

fn ensure_own_files(archive: &str, owners: &BTreeMap<(u32, u32), ArchivePath>, user: &User) -> Result<()> {
    if let Some(((uid, gid), path)) = owners.iter().find(|((uid, gid), _)| !user.can_own(*uid, *gid)) {
        bail!(PermanentError(format!(
            "The archive {archive} has files of {uid}:{gid}, such as {path}, and the user {0} cannot give them that owner. \
             Pass --run-as 0 to restore the owners, or --run-as {0}:{1} to give every file to that user.",
            user.uid, user.gid
        )));
    }
    Ok(())
}
