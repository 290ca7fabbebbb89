//! `restore --to-dir`: first the archive's list of files, and then their contents in the same order.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Seek},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::{
        ArchiveChoice,
        reading::{FileEntry, FileType, Question},
    },
    values::{archive_path::ArchivePath, size::Size},
};
use borg_crds::schedule::StoredSchedule;
use borg_storage::format::disk;
use serde::Serialize;

use super::flags::Restore;
use crate::{
    cluster::{
        Cluster,
        schedule::jobs::{Reader, each_line},
    },
    local::{files::expand_home, tree::Tree},
    terminal::output,
};

/// The archive's list of files. It is kept on disk, because it can have millions of entries.
#[derive(Clone)]
struct Listing(Arc<File>);

impl Listing {
    fn receive(answer: &mut dyn BufRead) -> Result<Self> {
        let mut file = tempfile::tempfile().context("cannot create a temporary file")?;
        io::copy(answer, &mut file).context("cannot store the archive's list of files in a temporary file")?;
        Ok(Self(file.into()))
    }

    fn for_each(&self, visit: impl FnMut(FileEntry) -> Result<()>) -> Result<()> {
        (&*self.0).rewind()?;
        each_line(&mut BufReader::new(&*self.0), visit)
    }
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Restored<'a> {
    archive: &'a str,
    directory: String,
    original_bytes: u64,
    warning: String,
}

impl Restore {
    pub(super) async fn restore_locally(
        &self,
        cluster: &Cluster,
        schedule: Option<&StoredSchedule>,
        choice: ArchiveChoice,
        directory: &Path,
    ) -> Result<()> {
        let directory = expand_home(directory);
        let shown = directory.display();
        if !disk::entries(&directory).with_context(|| format!("cannot use {shown} as a directory"))?.is_empty() {
            bail!(
                "the directory {shown} is not empty. Choose a new or an empty one, so that none of your files is replaced."
            );
        }
        let restore = async |reader: &Reader<'_>| {
            let (listing, found) =
                reader.ask(Question::Files(choice.clone()), Listing::receive).await.context("nothing was restored")?;
            let archive = found.archive.context("the pod did not report an archive.")?;
            let bytes = ensure_room(&listing, &directory)?;
            output::note(&format!("Extracting {} from {archive}", Size(bytes).approximate()));
            let written = write(reader, &archive, &choice.paths, listing, Tree::new(&directory)).await;
            let skipped =
                written.with_context(|| format!("the restore is incomplete, so delete the directory {shown}"))?;
            Ok((archive, bytes, format!("{} {skipped}", found.message).trim().to_owned()))
        };
        let (archive, bytes, warning) = self.how.origin.with_reader(cluster, schedule, restore).await?;
        if !warning.is_empty() {
            output::warning(&warning);
        }
        let facts = Restored { archive: &archive, directory: shown.to_string(), original_bytes: bytes, warning };
        if output::print_structured(self.how.output, &facts, [shown.to_string()])? {
            return Ok(());
        }
        output::result(&format!("Restored {archive} into the directory {shown}."))
    }
}

/// Creates the directory, and returns the size of the files.
fn ensure_room(listing: &Listing, directory: &Path) -> Result<u64> {
    let mut bytes = 0_u64;
    listing.for_each(|entry| {
        bytes = bytes.saturating_add(if entry.r#type == FileType::File { entry.size } else { 0 });
        Ok(())
    })?;
    fs::create_dir_all(directory).with_context(|| format!("cannot create the directory {}", directory.display()))?;
    let disk = rustix::fs::statvfs(directory)?;
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    if disk.f_blocks > 0 && bytes > free {
        let [bytes, free] = [bytes, free].map(|bytes| Size(bytes).approximate());
        bail!(
            "nothing was restored: the files need {bytes}, but {} has only {free} free. Choose some with --path.",
            directory.display()
        );
    }
    Ok(bytes)
}

/// Returns a sentence about what was skipped, or nothing.
async fn write(
    reader: &Reader<'_>,
    archive: &str,
    paths: &[ArchivePath],
    listing: Listing,
    mut tree: Tree,
) -> Result<String> {
    let entries = listing.clone();
    let unpack = move |contents: &mut dyn BufRead| {
        let mut lone_links = Vec::new();
        entries.for_each(|entry| {
            if !tree.add(&entry, contents)? {
                lone_links.push(entry);
            }
            Ok(())
        })?;
        Ok((tree, lone_links))
    };
    let ((mut tree, lone_links), _) =
        reader.ask(Question::Contents { archive: archive.to_owned(), paths: paths.to_vec() }, unpack).await?;
    for entry in lone_links {
        let choice = ArchiveChoice { archive: Some(archive.to_owned()), ..ArchiveChoice::default() };
        let question = Question::File { choice, path: entry.path.clone() };
        (tree, _) = reader.ask(question, move |content| tree.add_file(&entry, content).map(|_| tree)).await?;
    }
    let mut special = 0;
    listing.for_each(|entry| {
        special += usize::from(entry.r#type == FileType::Special);
        tree.add_symbolic_link(&entry)
    })?;
    tree.finish()?;
    Ok(if special > 0 { format!("Devices and named pipes that were not restored: {special}.") } else { String::new() })
}
