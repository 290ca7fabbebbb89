//! The volume that a restore writes into: what it holds, what a restore changes in it, and what is in the way.

mod extras;
mod locks;
mod plan;
pub mod room;
#[cfg(test)]
mod tests;

use std::{
    fs, io,
    os::unix::fs::{DirBuilderExt, MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::{DATA_DIR, ExtractRequest, description::Description, reading::Change},
    values::archive_path::ArchivePath,
};
use borg_storage::format::disk;
pub use plan::Plan;
use rustix::fs::statvfs;

use self::{extras::Search, locks::Unlocked};
use crate::{
    archives::choice,
    borg::{client::Client, failure::PermanentError, item},
};

/// Compares the archive with the volume, and tells `show` each change.
pub fn plan(client: &Client, request: &ExtractRequest, mut show: impl FnMut(Change) -> Result<()>) -> Result<Plan> {
    let ExtractRequest { archive, paths, is_exact } = request;
    let (root, mut search) = (Path::new(DATA_DIR), None);
    if *is_exact {
        let description = choice::description_for_exact_restore(archive, &choice::comment(client, archive)?)?;
        let leftovers = Search::new(root, description, paths)?;
        search = holds_data().then_some(leftovers);
    }
    let mut plan = Plan::new(root);
    choice::for_each_wanted(client, archive, paths, |item| {
        search.iter_mut().for_each(|search| search.note_archived(&item));
        plan.compare(&item).map_or(Ok(()), |action| show(Change { action, path: item.path }))
    })?;
    if let Some(search) = search {
        plan.add_extras(&search, &search.ask_what_a_backup_includes(client)?)?;
    }
    plan.clearances().try_for_each(show)?;
    Ok(plan)
}

/// Fails if the volume has files that an exact restore would remove, or if that cannot be told. Old files beside newer
/// ones, such as a database beside a later log, are a state that never existed.
pub fn ensure_no_other_files(
    client: &Client,
    archive: &str,
    description: Description,
    paths: &[ArchivePath],
) -> Result<()> {
    let find = || {
        let mut search = Search::new(Path::new(DATA_DIR), description, paths)?;
        item::for_each(client, archive, paths, |item| {
            search.note_archived(&item);
            Ok(())
        })?;
        search.finish(&search.ask_what_a_backup_includes(client)?, &mut Unlocked::default())
    };
    let finding = match find() {
        Ok(extras) => {
            let Some(example) = extras.first() else { return Ok(()) };
            format!("The PVC has files that the archive {archive} lacks: {}, such as {}.", extras.len(), example.path)
        }
        Err(error) if error.is::<PermanentError>() => {
            format!("The PVC may have files that the archive {archive} lacks. {error}")
        }
        Err(error) => return Err(error),
    };
    bail!(PermanentError(format!(
        "{finding} Pass --exact to remove them, or --merge to keep them. --exact --dry-run lists them."
    )))
}

/// A sparse file frees only its blocks, and one with another name frees nothing.
fn freed_by(file: &fs::Metadata) -> u64 {
    if file.nlink() > 1 { 0 } else { file.blocks().saturating_mul(512).min(file.len()) }
}

/// A volume that cannot be listed is assumed to hold data.
pub fn holds_data() -> bool {
    !disk::entries(Path::new(DATA_DIR))
        .is_ok_and(|entries| entries.iter().all(|entry| entry.file_name() == "lost+found"))
}

/// `None` on a file system that reports no size, as some network file systems do.
pub fn free_bytes() -> Result<Option<u64>> {
    let volume = statvfs(DATA_DIR).context("The volume's free space cannot be read")?;
    Ok((volume.f_blocks > 0).then(|| volume.f_bavail.saturating_mul(volume.f_frsize)))
}

pub fn metadata(path: &ArchivePath) -> io::Result<fs::Metadata> {
    fs::symlink_metadata(place(path))
}

/// Gives them the mode that borg would.
pub fn make_parents(path: &ArchivePath) -> io::Result<()> {
    place(path).parent().map_or(Ok(()), |parent| fs::DirBuilder::new().recursive(true).mode(0o755).create(parent))
}

fn place(path: &ArchivePath) -> PathBuf {
    Path::new(DATA_DIR).join(path.as_path())
}
