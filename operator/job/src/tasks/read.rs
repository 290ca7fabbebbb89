//! Answers the plugin's questions about archives, for `archives`, `ls`, `cat`, `find`, `diff` and some forms of `restore`.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::Path,
    process,
    sync::{Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use borg_contract::{
    job::{
        JobReport,
        reading::{ArchiveEntry, FileEntry, FileType, Match, Question},
    },
    server::SCRATCH_DIR,
    values::archive_path::ArchivePath,
};
use borg_storage::parallel;
use serde::Serialize;

use crate::{
    archives::{choice, name::Listing},
    borg::{
        client,
        client::{Client, location},
        difference,
        failure::{MISSING, PermanentError},
        item,
    },
    container::{has_room_for_two, runtime_dir},
    target,
    tasks::create,
};

/// How long a pod stands by without a question. The plugin deletes it sooner, unless the plugin is killed.
const PATIENCE: Duration = Duration::from_mins(2);
const FRAME_BYTES: usize = 64 << 10;

/// Every process that answers a question holds a shared lock on this file.
fn attendance() -> io::Result<File> {
    File::options().create(true).append(true).open(Path::new(SCRATCH_DIR).join("readers"))
}

pub fn stand_by() -> Result<()> {
    let mut last_reader = Instant::now();
    while last_reader.elapsed() < PATIENCE {
        if attendance()?.try_lock().is_err() {
            last_reader = Instant::now();
        }
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

/// Ends this process when the plugin closes standard input. The process does not end sooner, because the connection
/// would then be closed before a slow reader has had all of the answer.
pub fn end_with_the_plugin() -> thread::JoinHandle<()> {
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0)
    })
}

/// Keeps the pod standing by for as long as the returned file is open.
pub fn attend() -> io::Result<File> {
    attendance().and_then(|file| file.lock_shared().map(|()| file))
}

pub fn answer(url: &str, question: &Question, output: impl Write + Send, report: &mut JobReport) -> Result<()> {
    let (client, mut output) = (Client::new(url, None, &runtime_dir())?, BufWriter::with_capacity(FRAME_BYTES, output));
    match question {
        Question::Archives => archives(&client, report)?.iter().try_for_each(|entry| write_line(&mut output, entry))?,
        Question::Files(wanted) => {
            let archive = choice::find(&client, wanted, report)?;
            if wanted.restore.is_some() && wanted.archive.is_none() {
                choice::review(&client, wanted, &archive, false)?;
            }
            choice::for_each_wanted(&client, &archive, &wanted.paths, |item| write_line(&mut output, &item))?;
        }
        Question::File { choice, path } => {
            let archive = choice::find(&client, choice, report)?;
            let file = regular_file(&client, &archive, path)?;
            if write_contents(&client, &archive, &[file.path], &mut output)? != file.size {
                bail!("Borg did not print all {} bytes of {path}.", file.size);
            }
        }
        Question::Contents { archive, paths } => drop(write_contents(&client, archive, paths, &mut output)?),
        Question::Changes(request) => drop(target::plan(&client, request, |change| write_line(&mut output, &change))?),
        Question::Find { archives, pattern } => find(&client, archives, pattern, &mut output)?,
        Question::Differences { older, newer, paths } => {
            difference::for_each(&client, [older, newer], paths, |found| write_line(&mut output, &found))?;
        }
        Question::Sizes { prefix } => {
            create::sizes(&client, prefix)?.iter().try_for_each(|line| write_line(&mut output, line))?
        }
    }
    Ok(output.flush()?)
}

fn write_line(output: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *output, value)?;
    Ok(output.write_all(b"\n")?)
}

fn archives(client: &Client, report: &mut JobReport) -> Result<Vec<ArchiveEntry>> {
    let (log, listing) = client::run_for_json::<Listing>(&mut choice::list_with_comments(client, "*"))?;
    report.is_repository_damaged = log.is_repository_damaged;
    if log.code == MISSING && !log.is_repository_damaged {
        return Ok(Vec::new());
    }
    client.unless_warned(log)?;
    let Some(listing) = listing else { bail!("Borg's list of archives could not be parsed") };
    Ok(listing.entries())
}

fn find(client: &Client, archives: &[String], pattern: &str, output: &mut (impl Write + Send)) -> Result<()> {
    let (output, at_once) = (Mutex::new(output), if has_room_for_two() { 2 } else { 1 });
    let search = |archive: &String| {
        item::for_each_match(client, archive, pattern, |file, content| {
            let found = Match { archive: archive.clone(), file, content: content.to_owned() };
            write_line(&mut *output.lock().unwrap_or_else(PoisonError::into_inner), &found)
        })
    };
    parallel::try_each(at_once, archives.iter(), search)
}

/// The item that has the content of `path`. Borg stores that only under the first name of a file with hard links.
fn regular_file(client: &Client, archive: &str, path: &ArchivePath) -> Result<FileEntry> {
    let find = |path: &ArchivePath| {
        let mut found = None;
        choice::for_each_wanted(client, archive, std::slice::from_ref(path), |item| {
            if item.path != *path || item.r#type == FileType::Directory {
                bail!(PermanentError(format!("{path} is a directory. To list its files, use `kubectl borg ls`.")));
            }
            found = Some(item);
            Ok(())
        })
        .map(|()| found)
    };
    let file = match find(path)? {
        Some(FileEntry { r#type: FileType::HardLink, link_target: Some(first), .. }) => find(&first.try_into()?)?,
        file => file,
    };
    match file {
        Some(file @ FileEntry { r#type: FileType::File, .. }) => Ok(file),
        Some(FileEntry { r#type: FileType::SymbolicLink, link_target: Some(target), .. }) => {
            bail!(PermanentError(format!("{path} is a symbolic link to {target}. Name the file that it points to.")))
        }
        _ => bail!(PermanentError(format!("{path} is not a regular file, so it has no content."))),
    }
}

/// Returns the number of bytes.
fn write_contents(client: &Client, archive: &str, paths: &[ArchivePath], output: &mut impl Write) -> Result<u64> {
    let mut extract = client.command("extract");
    extract.arg("--stdout").args(item::only(paths)).arg(location(archive));
    let (log, copied) = client::run(&mut extract, |mut contents| io::copy(&mut contents, output))?;
    let copied = copied?;
    match client.unless_failed(log)?.doubt_about_extraction() {
        Some(doubt) => bail!(PermanentError(format!("The archive is damaged: {doubt}"))),
        None => Ok(copied),
    }
}
