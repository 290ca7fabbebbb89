//! Gets a source that is in use into one archive. It goes over the source again if a file was moved out of borg's way, or
//! if a SQLite database that it had not copied was written to.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, bail};
use borg_contract::{
    job::{BackupRequest, JobReport},
    values::{archive_path::escape, text::truncate},
};
use borg_storage::format::disk::unless_missing;

use super::create::Creation;
use crate::{
    archives::{
        name::{Archive, Kind},
        retention::Content,
        session::Session,
    },
    borg::{
        client::{Client, location},
        failure::PermanentError,
        item,
        log::Log,
    },
    container::{own_user, runtime_dir, tell},
    selection::{CACHE_TAG, Included, Selection},
    source::{
        database::Database,
        sqlite,
        survey::{MAX_PATH_BYTES, Survey, digest},
    },
};

const MAX_PASSES: usize = 3;
/// A SQLite database that has been idle for longer is left to borg, until it changes during a pass.
const RECENTLY: Duration = Duration::from_hours(1);
/// Their paths go on a command line.
const MAX_COPIES: usize = 1000;

/// An archive that still has its partial name.
pub struct Captured {
    pub draft: Archive,
    pub log: Log,
    pub content: Content,
    /// Why a database in it may not be consistent, and what to do about that.
    pub live_database: Option<String>,
    /// A sentence about the files that were moved in every pass, and so are not in it.
    pub missed: Option<String>,
}

pub struct Capture<'a> {
    pub request: &'a BackupRequest,
    pub root: &'a Path,
    pub selection: &'a Selection,
}

/// For each SQLite database that was to be copied, why that has failed.
type Copies = BTreeMap<PathBuf, Option<String>>;

impl Capture<'_> {
    pub fn run(&self, session: &mut Session<'_>, report: &mut JobReport) -> Result<Captured> {
        let Self { request, root, selection } = *self;
        let (is_in_use, scratch) = (!request.is_dump && !request.is_clone, runtime_dir().join("databases"));
        let (mut busy, mut superseded, mut passes) = (BTreeSet::new(), None::<Archive>, 0);
        loop {
            let draft = session.series.draft(own_user()?);
            tell(&format!("Backing up to {}", draft.of_kind(Kind::Whole).name));
            let (client, survey) = (&session.client, Survey::of(root, &selection.paths));
            let copies = if is_in_use { self.copy_databases(client, &survey, &busy, &scratch)? } else { Copies::new() };
            let copied =
                Vec::from_iter(copies.iter().filter(|(_, failure)| failure.is_none()).map(|(path, _)| path.as_path()));
            let (log, content) =
                Creation { request, client, root, selection, draft: &draft, scratch: &scratch, copied: &copied }
                    .run(report)?;
            unless_missing(fs::remove_dir_all(&scratch))?;
            // This comes after the new pass, which would otherwise have to send everything again.
            if let Some(earlier) = superseded.replace(draft.clone()) {
                client.perform(client.command("delete").arg(location(&earlier.name)))?;
                session.series.archives.retain(|known| *known != earlier);
            }
            let (changed, missed) = self.review(client, &draft, &survey, &copied, is_in_use)?;
            session.series.add(draft.clone());
            let untried =
                changed.iter().filter(|database| database.is_sqlite() && !copies.contains_key(&database.file));
            let untried = Vec::from_iter(untried.map(|database| database.file.clone()));
            passes += 1;
            let to_retry = if passes < MAX_PASSES { untried.first().or(missed.first()) } else { None };
            match to_retry {
                Some(path) => tell(&format!(
                    "Going over the source again, because {} was moved or written to meanwhile",
                    shown(path)
                )),
                None => {
                    let live_database =
                        changed.first().map(|database| self.describe(database, copies.get(&database.file)));
                    let missed = missed.first().map(|path| {
                        format!("Files were moved during each of {MAX_PASSES} passes, and the archive lacks {} of them, such as {}.", missed.len(), shown(path))
                    });
                    return Ok(Captured { draft, log, content, live_database, missed });
                }
            }
            busy.extend(untried);
        }
    }

    fn copy_databases(
        &self,
        client: &Client,
        survey: &Survey<'_>,
        busy: &BTreeSet<PathBuf>,
        scratch: &Path,
    ) -> Result<Copies> {
        unless_missing(fs::remove_dir_all(scratch))?;
        let is_busy = |path: &PathBuf| {
            busy.contains(path) || sqlite::idle_for(&self.root.join(path)).is_none_or(|idle| idle < RECENTLY)
        };
        let all = survey.databases.iter().filter(|database| database.is_sqlite()).map(|database| database.file.clone());
        let mut wanted = self.only_included(client, all.filter(is_busy).collect())?;
        wanted.sort_by_key(|path| !busy.contains(path));
        let copy = |path: PathBuf| {
            let failure = sqlite::copy(self.root, &path, scratch).err().map(|error| format!("{error:#}"));
            (path, failure)
        };
        Ok(wanted.into_iter().take(MAX_COPIES).map(copy).collect())
    }

    /// Returns the databases in the archive that were written to, and the files that it lacks because they were moved.
    fn review(
        &self,
        client: &Client,
        draft: &Archive,
        survey: &Survey<'_>,
        copied: &[&Path],
        is_in_use: bool,
    ) -> Result<(Vec<Database>, Vec<PathBuf>)> {
        let (moved, mut changed) = if is_in_use { survey.look_again() } else { Default::default() };
        changed
            .extend(survey.databases.iter().filter(|database| is_in_use && database.has_changed(self.root)).cloned());
        changed.retain(|database| !copied.contains(&database.file.as_path()));
        let paths = changed.iter().map(|database| &database.file).chain(&survey.too_long);
        let asked = HashSet::<u64>::from_iter(
            paths.map(|path| digest(path)).chain(moved.iter().flat_map(|one| one.digests.clone())),
        );
        let mut archived = HashSet::<u64>::new();
        if !asked.is_empty() {
            item::for_each(client, &draft.name, &[], |item| {
                archived.extend(asked.get(&digest(item.path.as_path())));
                Ok(())
            })?;
        }
        if let Some(path) = survey.too_long.iter().find(|path| archived.contains(&digest(path))) {
            bail!(PermanentError(format!(
                "A path has over {MAX_PATH_BYTES} bytes, so it could not be restored. No archive was removed. Shorten it, or \
                 leave it out with {}. It begins with {}",
                self.request.schedule().command("set", " --exclude PATTERN"),
                shown(path)
            )));
        }
        changed.retain(|database| archived.contains(&digest(&database.file)));
        let missed = moved.into_iter().filter(|one| one.digests.iter().all(|known| !archived.contains(known)));
        Ok((changed, self.only_included(client, missed.map(|one| one.path).collect())?))
    }

    fn only_included(&self, client: &Client, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        if !paths.is_empty() && (self.request.exclude_caches || !self.request.excludes.is_empty()) {
            let Selection { patterns, starts, .. } = self.selection;
            let (included, _) =
                Included::ask(client, self.root, |create| create.args(patterns).arg("::dry-run").args(starts))?;
            let is_cache =
                |directory: &Path| self.request.exclude_caches && self.root.join(directory).join(CACHE_TAG).exists();
            // A path that is in neither list has been moved once more.
            let is_left_out = |path: &Path| {
                path.ancestors().any(|above| included.leaves_out(above.as_os_str().as_bytes()) || is_cache(above))
            };
            paths.retain(|path| included.has(path.as_os_str().as_bytes()) || !is_left_out(path));
        }
        Ok(paths)
    }

    fn describe(&self, database: &Database, failure: Option<&Option<String>>) -> String {
        let set = |flags: &str| self.request.schedule().command("set", flags);
        let cause = failure
            .cloned()
            .flatten()
            .map(|cause| format!(" It could not be copied, because {}.", truncate(&cause, 150)));
        let unset = if self.request.paths.is_empty() { "" } else { " --unset path" };
        let dump = match self.request.child_name.is_some() {
            true => "Or create a schedule with --dump-image for it.".to_owned(),
            false => {
                let flags =
                    format!("{unset} --dump-image IMAGE --dump-env-from SECRET -- {}", database.engine.dump_command);
                format!("To back up a dump in place of the PVC, run {}.", set(&flags))
            }
        };
        format!(
            "The {} database in /{} changed while it was read, so it may be corrupt in this archive.{} To back up a clone, \
             run {}. {dump} To accept the risk, run {}.",
            database.engine.name,
            shown(database.place()),
            cause.unwrap_or_default(),
            set(" --method clone"),
            set(" --method live")
        )
    }
}

fn shown(path: &Path) -> String {
    truncate(&escape(path.as_os_str().as_bytes()), 120)
}
