//! Backs up what a restore is about to overwrite. It removes no archive, and counts as no run of its schedule.

use std::path::Path;

use anyhow::Result;
use borg_contract::{
    job::{BackupRequest, DATA_DIR, JobReport, description::Description},
    values::archive_path::ArchivePath,
};

use super::create::Creation;
use crate::{
    archives::{
        choice,
        name::Kind,
        session::{Purpose, Session},
    },
    borg::client::Client,
    cache::Cache,
    container::{own_user, runtime_dir, tell},
    selection::Selection,
};

pub fn run(mut request: BackupRequest, archive: &str, paths: &[ArchivePath], report: &mut JobReport) -> Result<()> {
    let root = Path::new(DATA_DIR);
    // The restore goes by the archive's scope, and not by the schedule's. An archive of another repository may have any file.
    let client = Client::new(&request.url, Some(request.schedule()), &runtime_dir())?;
    let scope = Description::parse(&choice::comment(&client, archive)?).unwrap_or_default();
    (request.paths, request.excludes, request.exclude_caches) = (scope.paths, scope.excludes, scope.exclude_caches);
    if !paths.is_empty() {
        request.paths = paths.iter().map(|path| path.as_path().to_string_lossy().into_owned()).collect();
    }
    let of_archive =
        request.paths.iter().map(|path| ArchivePath::from_bytes(path.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let selection = match if paths.is_empty() { &of_archive } else { paths } {
        [] => Selection::new(root, &[], &request.excludes, request.exclude_caches)?,
        some => Selection::of_existing(root, some, &request.excludes, request.exclude_caches),
    };
    if selection.starts.is_empty() {
        return Ok(());
    }
    let mut session = Session::open(&request, &Cache::scratch(), Purpose::Backup, report)?;
    let draft = session.series.draft(own_user()?);
    tell(&format!("Backing up the PVC's present files to {}", draft.of_kind(Kind::BeforeRestore).name));
    Creation {
        request: &request,
        client: &session.client,
        root,
        selection: &selection,
        draft: &draft,
        copied: &[],
        scratch: root,
    }
    .run(report)?;
    report.archive = Some(session.rename(&draft, Kind::BeforeRestore)?.name);
    Ok(())
}
