//! Finds the archive that a restore asks for, and reports what the restore needs to know about it.

use std::{sync::Arc, thread};

use anyhow::{Result, anyhow};
use borg_contract::{
    job::{ArchiveChoice, JobReport, description::Description},
    values::archive_path::ArchivePath,
};

use crate::{
    archives::{choice, name::Archive},
    borg::client::Client,
    container::{has_room_for_two, runtime_dir},
    target,
};

pub fn run(url: &str, wanted: &ArchiveChoice, report: &mut JobReport) -> Result<()> {
    report.target_holds_data = target::holds_data();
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
    report.claim = description.as_ref().and_then(|description| description.claim.clone());
    report.continuation =
        Archive::parse(&archive).and_then(|named| Archive { description, ..named }.continuation(&listing.scheduled()));
    let (bytes, files) = totals?;
    (report.original_bytes, report.files) = (Some(bytes), Some(files));
    Ok(())
}

/// Returns the bytes and the number of the items. `borg info` would first index every archive of the repository.
fn add_up(client: &Client, archive: &str, paths: &[ArchivePath]) -> Result<(i64, i64)> {
    let (mut bytes, mut files) = (0_i64, 0);
    choice::for_each_wanted(client, archive, paths, |item| {
        (bytes, files) = (bytes.saturating_add_unsigned(item.size), files + 1);
        Ok(())
    })?;
    Ok((bytes, files))
}
