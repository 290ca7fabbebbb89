use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result, anyhow, bail};
use borg_contract::{offsite::describe_skipped, values::size::Size};
use borg_storage::{
    checkpoint::{Assembly, Contents},
    format::{disk, salvage},
    offsite,
    offsite::{Listed, bucket},
};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    local::files::local_directory,
    server::offsite::{
        bucket::BucketFlags,
        source::{ONE_COPY_ONLY, PointFlags},
    },
    terminal::{
        NEEDS_ATTENTION,
        output::{self, Format},
        progress::Progress,
    },
};

/// This file is in the directory until the download is complete. It shows that everything there is ours to replace.
const UNFINISHED: &str = "unfinished-fetch";
const EARLIER_CONFIGS: &str = "earlier-configs";

/// Some of them are always waiting for the disk.
const DOWNLOADS: usize = 6;

#[derive(Args)]
#[command(after_help = "Every \
segment is checked against its SHA-256. To resume an interrupted download, run the command again. It exits with 3 if \
the result is a damaged repository.

Examples:
  kubectl borg offsite fetch s3://backups/photos ~/photos.borg \\
    --endpoint https://s3.example
  kubectl borg offsite fetch s3://backups/photos ~/photos.borg --at 2026-12-24")]
pub struct Fetch {
    #[command(flatten)]
    bucket: BucketFlags,
    /// A new or empty directory for the repository
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    #[command(flatten)]
    point: PointFlags,
    /// If objects in the bucket are damaged, keep what can be had; after `import`, `schedule repair` names what is lost
    #[arg(long)]
    salvage: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
struct Fetched<'a> {
    checkpoint: &'a str,
    time: Timestamp,
    bytes: u64,
    complete: bool,
}

impl Fetch {
    pub fn run(self) -> Result<ExitCode> {
        let directory = local_directory(&self.directory)?;
        ensure_unused(&directory)?;
        let (bucket, catalog) = self.bucket.open()?;
        let choose_another = format!(
            "To see the checkpoints, run `{}`, and choose one with --at or --checkpoint.",
            self.bucket.command("list")
        );
        let listed @ Listed { id, time, checkpoint } = catalog
            .choose(&self.point.choice())
            .map_err(|cause| anyhow!("{}: {cause} {choose_another}", self.bucket.url))?;
        let contents = catalog
            .contents(&bucket, listed)
            .map_err(|error| anyhow!("{} {choose_another}", self.bucket.explain(&error)))?;

        let unwritable = || format!("cannot write to {}", directory.display());
        let _lock = begin(&directory)?;
        let assembly = Assembly::begin(&directory, contents).with_context(unwritable)?;
        let progress = Mutex::new(Progress::default());
        let show = |done, total| {
            progress.lock().unwrap_or_else(PoisonError::into_inner).advance("Fetching", done, total, true)
        };
        let place = |number, pack: &[u8]| assembly.place(number, pack).with_context(unwritable);
        offsite::download((&bucket, &catalog), assembly.contents(), &assembly.wanted_packs(), DOWNLOADS, place, show)
            .map_err(|error| {
            error.downcast_ref().map(|cause: &bucket::Error| self.bucket.explain(cause)).unwrap_or(error)
        })?;
        drop(progress);
        let damage = assembly.damaged();
        if let Some(damage) = damage.as_ref()
            && !self.salvage
        {
            bail!(
                "the checkpoint {id} cannot be fetched whole. {damage} {choose_another} To keep what can be had of this one, pass --salvage. If the repository still exists, \
                 delete that object and run `offsite sync`, which uploads it again."
            );
        }
        if !checkpoint.complete {
            salvage::mark(&directory).with_context(unwritable)?;
        }
        finish(&directory, &assembly).with_context(unwritable)?;

        let is_whole = checkpoint.complete && damage.is_none();
        let facts = Fetched { checkpoint: id, time: *time, bytes: checkpoint.bytes, complete: is_whole };
        if !output::print_structured(self.output, &facts, [id.clone()])? {
            let size = Size(checkpoint.bytes).approximate();
            output::result(&format!(
                "Fetched the checkpoint {id} of {time:.0} into {} ({size}).",
                directory.display()
            ))?;
        }
        if let Some(later) = catalog.incomplete_after(listed)
            && self.point == PointFlags::default()
        {
            output::warning(&describe_skipped(&later.id));
        }
        output::note(ONE_COPY_ONLY);
        if is_whole {
            return Ok(ExitCode::SUCCESS);
        }
        let cause = damage.unwrap_or_else(|| "The repository was damaged when this checkpoint was made.".to_owned());
        let path = directory.to_string_lossy();
        output::warning(&format!(
            "{cause} To see which archives are affected, run `borg check {}`.",
            shlex::try_quote(&path)?
        ));
        Ok(NEEDS_ATTENTION.into())
    }
}

fn ensure_unused(directory: &Path) -> Result<()> {
    let place = directory.display();
    if directory.exists() && !directory.is_dir() {
        bail!("{place} is not a directory. Name a new or empty directory.");
    }
    let entries = disk::entries(directory).with_context(|| format!("cannot read {place}"))?;
    if entries.iter().any(|entry| entry.file_name() != "lost+found") && !directory.join(UNFINISHED).exists() {
        bail!("{place} is not empty, and nothing in it is overwritten. Name a new or empty directory.");
    }
    Ok(())
}

/// The returned file keeps a second download out of the directory.
fn begin(directory: &Path) -> Result<File> {
    let marker = disk::create_directory(directory).and_then(|()| disk::create_file(&directory.join(UNFINISHED)));
    let marker = marker.with_context(|| format!("cannot write to {}", directory.display()))?;
    if let Err(fs::TryLockError::WouldBlock) = marker.try_lock() {
        bail!("another download into {} is running. Wait for it to end.", directory.display());
    }
    Ok(marker)
}

fn finish(directory: &Path, assembly: &Assembly) -> std::io::Result<()> {
    let Contents { configs, .. } = assembly.contents();
    // If the repokey was replaced by an attacker, one of these opens the archives.
    if configs.len() > 1 {
        for (name, text) in configs.iter() {
            disk::replace(&directory.join(EARLIER_CONFIGS).join(name), text.as_bytes())?;
        }
    }
    assembly.finish()?;
    fs::remove_file(directory.join(UNFINISHED))?;
    disk::sync_directory(directory)
}
