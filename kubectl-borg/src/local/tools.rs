//! The programs on the user's machine that a backup needs.

use std::{ffi::OsStr, fs, os::unix::fs::MetadataExt, path::Path, process::Stdio};

use anyhow::{Context, Result, bail};
use borg_contract::server::BORG_2_REFUSAL;
use tokio::process::Command;

use super::cache;

/// Fails unless `program` can be run against a repository.
pub async fn ensure_runnable(program: &OsStr) -> Result<()> {
    ensure_ssh()?;
    if ["borg", "borg2"].iter().any(|name| Path::new(program).ends_with(name)) {
        return ensure_borg_1(program).await;
    }
    if which::which(program).is_err() {
        bail!("{} is neither a program on PATH nor one of borg's subcommands.", program.display());
    }
    Ok(())
}

/// `borg --version` takes a third of a short command's time, so the result is cached until the program changes.
async fn ensure_borg_1(program: &OsStr) -> Result<()> {
    let found = which::which(program).ok().and_then(|path| Some((fs::metadata(&path).ok()?, path)));
    let verdict = found.map(|(file, path)| format!("Borg 1: {} {} {}\n", path.display(), file.ino(), file.ctime()));
    if !verdict.as_deref().is_some_and(cache::has) {
        borg_version(program).await?;
        verdict.as_deref().map(cache::store).transpose()?;
    }
    Ok(())
}

pub fn ensure_ssh() -> Result<()> {
    if which::which("ssh").is_err() {
        bail!("ssh is not installed. Install the OpenSSH client, such as the package openssh-client.");
    }
    Ok(())
}

pub async fn borg_version(program: &OsStr) -> Result<String> {
    let version = version_of(program, "--version").await;
    let version = version.context("borg is not installed. Install Borg 1.2 or 1.4, such as the package borgbackup.")?;
    if version.split_whitespace().any(|word| word.starts_with("2.")) {
        bail!("{BORG_2_REFUSAL}");
    }
    Ok(version)
}

/// The first line that `program` prints for `flag`, or `None` if it cannot be started.
pub async fn version_of(program: impl AsRef<OsStr>, flag: &str) -> Option<String> {
    let output = Command::new(program).arg(flag).stdin(Stdio::null()).output().await.ok()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Some(text.lines().next().unwrap_or_default().to_owned())
}
