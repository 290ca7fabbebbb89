//! Small files in `~/.cache/kubectl-borg`, named by the hash of their content. They contain no secrets.
//!
//! `connect` replaces the plugin's process with the user's command, so nothing could delete temporary files for ssh
//! afterwards. They are kept here instead.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use borg_contract::values::text::sha256;

use super::files::expand_home;

pub fn has(content: &str) -> bool {
    directory().is_some_and(|directory| holds(&directory, content))
}

/// Returns the path of a file with `content`.
pub fn store(content: &str) -> Result<PathBuf> {
    let in_temp = || store_in(&tempfile::tempdir()?.keep(), content);
    let in_cache = directory().and_then(|directory| store_in(&directory, content).ok());
    in_cache
        .map_or_else(in_temp, Ok)
        .context("cannot write the files that ssh needs; set XDG_CACHE_HOME to a writable directory")
}

fn directory() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(cache.unwrap_or_else(|| expand_home("~/.cache")).join("kubectl-borg")).filter(|path| path.is_absolute())
}

fn store_in(directory: &Path, content: &str) -> Result<PathBuf> {
    if !holds(directory, content) {
        fs::create_dir_all(directory)?;
        let mut draft = tempfile::NamedTempFile::new_in(directory)?;
        draft.write_all(content.as_bytes())?;
        draft.persist(path(directory, content))?;
    }
    Ok(path(directory, content))
}

fn holds(directory: &Path, content: &str) -> bool {
    fs::read_to_string(path(directory, content)).is_ok_and(|found| found == content)
}

fn path(directory: &Path, content: &str) -> PathBuf {
    directory.join(format!("{:.32}", sha256(content)))
}
