//! Extracts an archive into a PVC, and verifies that every file was restored.

use std::{
    fs,
    fs::File,
    io,
    io::{BufReader, BufWriter, ErrorKind, Write},
    os::unix::fs::MetadataExt,
    path::Path,
    process::Command,
    thread,
};

use anyhow::{Context, Result, anyhow, bail};
use borg_contract::{
    job::{DATA_DIR, ExtractRequest, JobReport},
    values::archive_path::ArchivePath,
};
use borg_storage::format::disk::unless_missing;
use rustix::process::getuid;

use super::{large_files::LargeFiles, milestones::Milestones};
use crate::{
    borg::{
        client,
        client::{Client, location},
        failure::PermanentError,
        item,
        item::MARKER,
        log::{Log, Tally},
    },
    container::{has_room_for_two, runtime_dir, tell},
    target,
    target::room,
};

/// Borg would make the parents that an archive lacks with the mode 700, which locks the application out.
const OPTIONS: [&str; 3] = ["--numeric-ids", "--sparse", "--umask=022"];
const NO_LIST: &str = "The archive's list of files cannot be written to the pod's /tmp";
const USE_A_NEW_PVC: &str = "To get every file that can be restored, restore into a new PVC with --to-claim NEW_NAME.";

pub fn run(url: &str, request: &ExtractRequest, report: &mut JobReport) -> Result<()> {
    let client = Client::new(url, None, &runtime_dir())?;
    if !target::holds_data() {
        report.message = extract(&client, request)?.join(" ");
        return Ok(());
    }
    // Borg deletes a file before it writes the archive's version, so a failure halfway would destroy good files.
    report.is_target_unchanged = true;
    tell(&format!("Extracting {} as a dry run first, because the PVC holds data", request.archive));
    let mut plan = target::plan(&client, request, |_| Ok(()))?;
    room::expect(&client, &request.archive, &plan)?;
    if let Some(doubt) = doubt_about_reading(&client, request)? {
        bail!(PermanentError(format!("The archive is damaged: {doubt} {USE_A_NEW_PVC}")));
    }
    report.is_target_unchanged = false;
    let moved = plan.clear_the_way()?;
    report.removed_count = plan.removed_count();
    report.message = [moved, extract(&client, request)?].concat().join(" ");
    Ok(())
}

/// Returns notes for the user.
pub fn extract(client: &Client, request: &ExtractRequest) -> Result<Vec<String>> {
    tell(&format!("Extracting {}", request.archive));
    // A parent that has to be made gets its owner and mode from the archive. One that exists is left as it is.
    let parents = request.paths.iter().flat_map(ArchivePath::parents);
    let missing = Vec::from_iter(parents.filter(|parent| target::metadata(parent).is_err()));
    let extract_all_but = |done: Vec<&ArchivePath>, with_progress: bool| {
        let mut extract = command(client, request, with_progress);
        extract.current_dir(DATA_DIR).args(missing.iter().map(|parent| item::include("pf", parent)));
        client::run_quietly(extract.arg(format!("--exclude=pf:{MARKER}")).args(done.into_iter().map(item::exclude)))
    };
    // The list goes to a file, so that an archive of any size takes the same memory.
    let (expected, has_room) = (runtime_dir().join("expected-files"), has_room_for_two());
    let (is_empty, mut milestones) = (!target::holds_data(), Milestones::default());
    let mut has_marker_name = false;
    let log = thread::scope(|scope| {
        let (mut list, mut large_files, mut early) =
            (BufWriter::new(File::create(&expected)?), LargeFiles::default(), None);
        item::for_each(client, &request.archive, &request.paths, |item| {
            large_files.note(&item);
            milestones.note(&item.path);
            has_marker_name |= item.path.as_bytes() == MARKER.as_bytes();
            if has_room && early.is_none() && large_files.are_unlikely() {
                early = Some(scope.spawn(|| extract_all_but(Vec::new(), !is_empty)));
            }
            serde_json::to_writer(&mut list, &(item.path, item.uid, item.gid)).context(NO_LIST)
        })?;
        list.flush().context(NO_LIST)?;
        if let Some(early) = early {
            if is_empty {
                milestones.follow(|| early.is_finished());
            }
            return early.join().map_err(|_| anyhow!("cannot follow borg's extraction"))?;
        }
        let shares = if has_room && is_empty { large_files.split() } else { None };
        // The rest comes last, because it gives the directories their modes and times.
        extract_all_but(
            shares.iter().flat_map(|shares| extract_side_by_side(client, &request.archive, shares)).collect(),
            true,
        )
    });
    let log = client.unless_failed(log?)?;
    let note = has_marker_name.then(|| extract_in_markers_place(client, &request.archive)).transpose()?.flatten();
    Ok(ensure_every_file(&expected, &log)?.into_iter().chain(note).collect())
}

/// Extracts the source's own file or directory of the marker's name. Returns a note if that is not possible.
fn extract_in_markers_place(client: &Client, archive: &str) -> Result<Option<String>> {
    let only_that = format!("pf:{MARKER}");
    let (log, listed) =
        client::run(client.command("list").args(["--format=.", &location(archive), &only_that]), io::read_to_string)?;
    client.unless_warned(log)?;
    // An archive of 0.1.0 has the marker as well, which borg would put on top.
    if listed?.len() == 1 {
        client.perform(
            client.command("extract").current_dir(DATA_DIR).args(OPTIONS).args([&location(archive), &only_that]),
        )?;
        return Ok(None);
    }
    let place = Path::new(DATA_DIR).join(MARKER);
    if !place.is_dir() {
        unless_missing(fs::remove_file(&place))?;
        let mut file = File::create_new(place)?;
        let (log, copied) = client::run(
            client.command("extract").args(["--stdout", &location(archive), &only_that]),
            |mut content| io::copy(&mut content, &mut file),
        )?;
        client.unless_warned(log).and(Ok(copied?))?;
    }
    Ok(Some(format!("The owner and the mode of {MARKER} could not be restored.")))
}

/// Compares the PVC with the list in the file `expected`, and returns notes for the user.
fn ensure_every_file(expected: &Path, log: &Log) -> Result<Vec<String>> {
    let mut differences = Differences::default();
    for item in serde_json::Deserializer::from_reader(BufReader::new(File::open(expected)?)).into_iter() {
        differences.check(&item?);
    }
    let (Differences { missing, other_owner }, failed, uid) = (differences, &log.failed_files, getuid().as_raw());
    if missing.count > 0 || failed.count > 0 {
        let example = if failed.count > 0 { &failed.first } else { &missing.first };
        bail!(PermanentError(format!(
            "{} of the archive's files could not be restored as user {uid}, for example {example}. {}",
            missing.count.max(failed.count),
            advice(example)
        )));
    }
    if let Some(doubt) = log.doubt_about_extraction() {
        bail!("Files may be missing, because {doubt}.");
    }
    Ok(remarks(log, &other_owner, uid))
}

/// Returns the files that were extracted without a warning. The others are left to the extraction that follows, which
/// says what is wrong.
fn extract_side_by_side<'a>(client: &Client, archive: &str, shares: &'a [Vec<ArchivePath>]) -> Vec<&'a ArchivePath> {
    tell("Extracting the large files first, two at a time");
    let extract_share = |share: &'a Vec<ArchivePath>| {
        let mut extract = client.command("extract");
        extract.current_dir(DATA_DIR).args(OPTIONS).args(share.iter().map(|path| item::include("pf", path)));
        extract.args(shares.first().filter(|first| *first == share).map(|_| "--progress"));
        let log = client::run_quietly(extract.args([item::EXCLUDE_THE_REST, &location(archive)])).ok()?;
        (log.code == 0 && log.doubt_about_extraction().is_none()).then_some(share)
    };
    // Two processes that both make a directory would get in each other's way.
    if shares.iter().flatten().any(|path| target::make_parents(path).is_err()) {
        return Vec::new();
    }
    let done = thread::scope(|scope| {
        let running = Vec::from_iter(shares.iter().map(|share| scope.spawn(move || extract_share(share))));
        running.into_iter().filter_map(|share| share.join().ok()?).flatten().collect()
    });
    tell("Extracting the other files");
    done
}

/// Reads and decrypts every file without writing it, and says why that may have gone wrong.
pub fn doubt_about_reading(client: &Client, request: &ExtractRequest) -> Result<Option<String>> {
    let log = client::run_quietly(command(client, request, true).arg("--dry-run"))?;
    Ok(client.unless_failed(log)?.doubt_about_extraction())
}

fn command(client: &Client, request: &ExtractRequest, with_progress: bool) -> Command {
    let mut extract = client.command("extract");
    extract.args(OPTIONS).args(with_progress.then_some("--progress"));
    // The PVC's top directory belongs to root, so borg would fail to set its mode as any other user.
    extract.args((!getuid().is_root()).then_some("--exclude=re:^\\.$"));
    extract.args(item::only(&request.paths)).arg(location(&request.archive));
    extract
}

/// What to do about a file that failed with borg's `message`.
fn advice(message: &str) -> &'static str {
    let has_errno = |codes: &[u8]| codes.iter().any(|code| message.contains(&format!("[Errno {code}]")));
    match message {
        _ if has_errno(&[28, 122]) => {
            "The PVC is full. Restore into a larger PVC with --to-claim NEW_NAME --storage SIZE."
        }
        _ if has_errno(&[1, 13]) => "Restore as a user who may write there, with --run-as UID.",
        _ if has_errno(&[17, 20, 21, 39]) => {
            "The PVC has a directory where the archive has a file, or the reverse. Move it away, and restore again."
        }
        // Borg has no other words for a file whose content is damaged.
        _ if message.contains("damaged (zero) chunks") || message.ends_with(": backup error") => {
            "That file is damaged in the archive, usually because `borg check --repair` has replaced lost data with \
             zeros. An older archive or an export may have an intact copy."
        }
        _ => "The other files were restored.",
    }
}

fn remarks(log: &Log, other_owner: &Tally, uid: u32) -> Vec<String> {
    let owners = (other_owner.count > 0).then(|| {
        format!(
            "{} of the files did not get their owner or group back, for example {}, because user {uid} may not set \
             it. To restore the owners too, pass --run-as 0.",
            other_owner.count, other_owner.first
        )
    });
    let attributes =
        [&log.failed_attributes, &log.failed_extended_attributes].into_iter().filter(|tally| tally.count > 0);
    let attributes = attributes.map(|tally| {
        format!("{} of the files' attributes could not be set, for example {}.", tally.count, tally.first)
    });
    owners.into_iter().chain(attributes).collect()
}

#[derive(Default)]
struct Differences {
    missing: Tally,
    other_owner: Tally,
}

impl Differences {
    /// Checks one restored file. Borg does not warn when it is not allowed to set an owner.
    fn check(&mut self, (path, uid, gid): &(ArchivePath, u32, u32)) {
        match target::metadata(path) {
            // A top directory that belonged to root still does, and the kubelet sets its group.
            Ok(_) if path.is_root() && *uid == 0 => {}
            Ok(found) if (found.uid(), found.gid()) != (*uid, *gid) => {
                self.other_owner.add(path.to_string().as_bytes())
            }
            // A directory's restored mode can deny this user access, which does not mean that the file is missing.
            Err(error) if error.kind() != ErrorKind::PermissionDenied => self.missing.add(path.as_bytes()),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_advice_fits_the_cause() {
        for (message, word) in [
            ("a: write: [Errno 28] No space left on device", "--storage"),
            ("a: open: [Errno 13] Permission denied: 'a'", "--run-as"),
            ("a: open: [Errno 21] Is a directory: 'a'", "Move it away"),
            ("a: File has damaged (zero) chunks. Try running borg check --repair.", "older archive"),
            ("a: write: [Errno 5] Input/output error", "other files"),
        ] {
            assert!(advice(message).contains(word), "{message}");
        }
    }
}
