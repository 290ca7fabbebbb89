//! Backs up what a restore is about to overwrite. It removes no archive, and counts as no run of its schedule.

use std::path::Path;

use anyhow::Result;
use borg_contract::{
    job::{BackupRequest, DATA_DIR, JobReport},
    values::archive_path::ArchivePath,
};

use super::create::Creation;
use crate::{
    archives::{
        name::Kind,
        session::{Purpose, Session},
    },
    cache::Cache,
    container::{own_user, tell},
    selection::Selection,
};

pub fn run(mut request: BackupRequest, paths: &[ArchivePath], report: &mut JobReport) -> Result<()> {
    let root = Path::new(DATA_DIR);
    if !paths.is_empty() {
        request.paths = paths.iter().map(|path| path.as_path().to_string_lossy().into_owned()).collect();
    }
    let of_schedule =
        request.paths.iter().map(|path| ArchivePath::from_bytes(path.as_bytes())).collect::<Result<Vec<_>, _>>()?;
    let selection = match if paths.is_empty() { &of_schedule } else { paths } {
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
