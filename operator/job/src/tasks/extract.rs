//! Extracts an archive into a PVC, and verifies that every file was restored.

use std::{
    ffi::OsStr,
    fs,
    io::{self, BufRead, BufReader, ErrorKind},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, bail};
use borg_crds::{
    contract::job::{DATA_DIR, JobReport},
    values::size::Size,
};
use borg_storage::format::disk;
use rustix::{fs::statvfs, process::getuid};

use crate::{
    archives::series::MARKER,
    borg::{
        client::{self, Client, location},
        failure::PermanentError,
        item::Item,
        log::{Log, Tally},
    },
    container::{runtime_dir, tell},
};

const USE_A_NEW_PVC: &str = "To get every file that can be restored, restore into a new PVC with --to-claim NEW_NAME.";

pub fn run(url: &str, archive: &str, report: &mut JobReport) -> Result<()> {
    let client = Client::new(url, None, &runtime_dir())?;
    // Borg deletes a file before it writes the archive's version, so a failure halfway would destroy good files.
    if target_holds_data() {
        report.is_target_unchanged = true;
        tell(&format!("Extracting {archive} as a dry run first, because the PVC holds data"));
        expect_room(&client, archive)?;
        expect_readable(&client, archive)?;
        report.is_target_unchanged = false;
    }
    tell(&format!("Extracting {archive}"));
    let log = client.unless_failed(client::run_quietly(&mut extract_command(&client, archive))?)?;

    let Differences { missing, other_owner } = fold_items(&client, archive, Differences::default(), Differences::with)?;
    let (failed, uid) = (&log.failed_files, getuid().as_raw());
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
    report.message = remarks(&log, &other_owner, uid).join(" ");
    Ok(())
}

/// A PVC that cannot be listed is assumed to hold data.
pub fn target_holds_data() -> bool {
    !disk::entries(Path::new(DATA_DIR))
        .is_ok_and(|entries| entries.iter().all(|entry| entry.file_name() == "lost+found"))
}

fn extract_command(client: &Client, archive: &str) -> Command {
    let mut extract = client.command("extract");
    extract.current_dir(DATA_DIR).args(["--numeric-ids", "--sparse", "--progress", &format!("--exclude=pf:{MARKER}")]);
    // Borg would make the parents that an archive lacks with the mode 700, which locks the application out.
    extract.arg("--umask=022");
    // The PVC's top directory belongs to root, so borg would fail to set its mode as any other user.
    extract.args((!getuid().is_root()).then_some("--exclude=re:^\\.$")).arg(location(archive));
    extract
}

/// Fails if the archive does not fit. A restore that replaces no file is always allowed: it cannot destroy anything,
/// and may still fit if its files are sparse.
fn expect_room(client: &Client, archive: &str) -> Result<()> {
    let (growth, replaces_a_file) = fold_items(client, archive, (0_u64, false), |(growth, replaces), item| {
        let present = in_target(&item.path).ok().filter(fs::Metadata::is_file).map(|file| file.len());
        let more = item.size.unsigned_abs().saturating_sub(present.unwrap_or_default());
        (growth.saturating_add(more), replaces || present.is_some())
    })?;
    let volume = statvfs(DATA_DIR).context("The PVC's free space cannot be read")?;
    let free = volume.f_bavail.saturating_mul(volume.f_frsize);
    // Some network file systems report no size at all.
    if replaces_a_file && volume.f_blocks > 0 && growth > free {
        let [growth, free] = [growth, free].map(|bytes| Size(bytes).approximate());
        bail!(PermanentError(format!(
            "The archive needs {growth} more than the files that it replaces, but the PVC has only {free} free. Make \
             room in the PVC, or restore into a new PVC with --to-claim NEW_NAME."
        )));
    }
    Ok(())
}

fn expect_readable(client: &Client, archive: &str) -> Result<()> {
    let log = client::run_quietly(extract_command(client, archive).arg("--dry-run"))?;
    match client.unless_failed(log)?.doubt_about_extraction() {
        Some(doubt) => bail!(PermanentError(format!("The archive is damaged: {doubt} {USE_A_NEW_PVC}"))),
        None => Ok(()),
    }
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
        // Borg 1.4.0 has no other words for a file whose content is damaged.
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

fn in_target(path: &[u8]) -> io::Result<fs::Metadata> {
    fs::symlink_metadata(Path::new(DATA_DIR).join(OsStr::from_bytes(path)))
}

#[derive(Default)]
struct Differences {
    missing: Tally,
    other_owner: Tally,
}

impl Differences {
    /// Checks one restored file. Borg does not warn when it is not allowed to set an owner.
    fn with(mut self, Item { path, uid, gid, .. }: Item) -> Self {
        match in_target(&path) {
            // A top directory that belonged to root still does, and the kubelet sets its group.
            Ok(_) if path == b"." && uid == 0 => {}
            Ok(found) if (found.uid(), found.gid()) != (uid, gid) => self.other_owner.add(&path),
            // A directory's restored mode can deny this user access, which does not mean that the file is missing.
            Err(error) if error.kind() != ErrorKind::PermissionDenied => self.missing.add(&path),
            _ => {}
        }
        self
    }
}

/// Goes through the archive's items in constant memory.
pub fn fold_items<T>(client: &Client, archive: &str, start: T, add: impl Fn(T, Item) -> T) -> Result<T> {
    let mut list = client.command("list");
    list.args([Item::FORMAT, &format!("--exclude=pf:{MARKER}"), &location(archive)]);
    let (log, sum) = client::run(&mut list, |items| {
        BufReader::new(items).split(0).try_fold(start, |sum, record| {
            anyhow::Ok(add(sum, Item::parse(&record?).context("Borg's list of files cannot be read")?))
        })
    })?;
    client.unless_warned(log).and(sum)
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
