//! One client's connection: says what the client should know, sets borg's limits, and becomes `borg serve`.
//!
//! Standard output carries borg's protocol. Standard error reaches the client as `Remote: …`.

use std::{
    env,
    ffi::OsString,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context, Result, bail};
use borg_crds::{
    server::{BORG_2_REFUSAL, FULL_ADVICE},
    size::Size,
    text::printable,
};

use crate::{relay, repository, sessions, status::Space};

/// Borg refuses a smaller quota.
const SMALLEST_QUOTA: u64 = 10_000_000;

pub fn run(repository: &Path, command: &[OsString]) -> Result<ExitCode> {
    check_request(&env::var_os("SSH_ORIGINAL_COMMAND").unwrap_or_default().to_string_lossy())?;
    let (program, arguments) = command.split_first().context("there is no command to run")?;
    let mut borg = Command::new(program);
    borg.args(arguments);

    let _registration = sessions::register().context("cannot register the session")?;
    let Space { settings, usage, budget, .. } = Space::measure(repository)?;
    if let Some(notice) = settings.notice {
        eprintln!("{}", printable(&notice));
    }
    // `borg init` gets no quota, which it would write into the repository for good.
    if repository::exists(repository) {
        fit_segments(program, repository, budget.segment_bytes);
        if budget.full {
            eprintln!("{FULL_ADVICE}");
        }
        if !budget.takes_backups {
            return relay::without_new_data(borg.arg(format!("--storage-quota={}", Size::MAX.0)));
        }
        let counted = usage.transaction.and_then(|last| repository::quota_use(repository, last));
        let quota = counted.unwrap_or(usage.committed_bytes).saturating_add(budget.quota_bytes - usage.committed_bytes);
        borg.arg(format!("--storage-quota={}", quota.max(SMALLEST_QUOTA)));
    }
    Err(borg.exec()).context("cannot start borg")
}

/// The forced command runs whatever was asked for. This only spares the client a silent wait or a puzzling error.
fn check_request(request: &str) -> Result<()> {
    let has = |wanted: &str| request.split_whitespace().any(|word| word == wanted);
    if has("--rest") {
        bail!("{BORG_2_REFUSAL}");
    }
    if !has("serve") {
        bail!("this server runs `borg serve` and nothing else. Reach it with borg.");
    }
    Ok(())
}

/// Borg makes the change, under its own lock, because the same file holds the repository's key.
fn fit_segments(borg: &OsString, repository: &Path, segment_bytes: u64) {
    if repository::segment_limit(repository) == Some(segment_bytes) {
        return;
    }
    // While another client holds the lock this fails, and the next session tries again.
    let _ = Command::new(borg)
        .arg("config")
        .arg(repository)
        .args(["max_segment_size", &segment_bytes.to_string()])
        .env_remove("SSH_ORIGINAL_COMMAND")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_borg_1_is_served() {
        assert!(check_request("borg serve --umask=077 --info").is_ok());
        assert!(check_request("/opt/bin/borg-1.4 serve").is_ok());
        let refusal = |request| check_request(request).unwrap_err().to_string();
        assert!(refusal("borg serve --rest --backend FILE:/data/a").contains("Borg 2"));
        assert!(refusal("").contains("nothing else"));
        assert!(refusal("scp -t /data").contains("nothing else"));
    }
}
