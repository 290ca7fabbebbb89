//! `schedule authenticate`: borg's own procedure for archives that fail its authentication (CVE-2023-36811).
//! A rename with an old client leaves such an archive, but so could an attacker. The Job therefore authenticates only
//! the list of archives that the user has confirmed.

use std::io;

use anyhow::{Result, bail};
use borg_contract::{
    job::{BackupRequest, JobReport},
    values::text::sha256,
};

use crate::{
    archives::session::{Purpose, Session},
    borg::{
        client::{self, Client},
        failure::PermanentError,
    },
    cache::Cache,
    container::tell,
};

pub fn run(request: &BackupRequest, confirmed: Option<&str>, report: &mut JobReport) -> Result<()> {
    let client = Session::open(request, &Cache::scratch(), Purpose::Authenticate, report)?.client;
    let archives = unauthenticated(&client)?;
    if archives.is_empty() {
        return Ok(());
    }
    report.unauthenticated = Some(sha256(&archives.join("\n")));
    if confirmed.is_none() {
        archives.iter().for_each(|archive| tell(&format!("Not authenticated: {archive}")));
        return Ok(());
    }
    if confirmed != report.unauthenticated.as_deref() {
        bail!(PermanentError(
            "The archives have changed since they were listed, so none was authenticated. Run the command again."
                .into()
        ));
    }
    client.perform(client.command("upgrade").arg("--archives-tam"))?;
    if let Some(left) = unauthenticated(&client)?.first() {
        bail!("An archive still fails borg's authentication: {left}");
    }
    Ok(())
}

/// Returns borg's line for each unauthenticated archive, with its name, its time and its id.
fn unauthenticated(client: &Client) -> Result<Vec<String>> {
    let (log, lines) = client::run(client.command("upgrade").arg("--check-archives-tam"), io::read_to_string)?;
    let archives: Vec<String> =
        lines?.lines().filter_map(|line| line.strip_prefix("Archive TAM missing: ")).map(str::to_owned).collect();
    // Borg exits with a warning if it finds such archives, so a warning is expected in that case.
    if archives.is_empty() { client.unless_warned(log) } else { client.unless_failed(log) }?;
    Ok(archives)
}
