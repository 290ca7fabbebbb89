//! `schedule repair`: finds what the repository's archives have lost, and leaves only archives that can be extracted.
//!
//! Every step works in an append-only session, and is an ordinary commit that a rollback can undo. A Job that is killed
//! leaves what the next one finds again.

use anyhow::{Result, bail, ensure};
use borg_contract::job::{BackupRequest, JobReport};

use crate::{
    archives::{
        loss::{self, Loss, Losses},
        name::{self, Listing},
    },
    borg::{
        client::{Client, location},
        failure::PermanentError,
        item,
    },
    container::{runtime_dir, tell},
};

/// The paths go on a command line.
const FILES_AT_ONCE: usize = 200;

/// Unless `is_confirmed`, this changes nothing.
pub fn run(request: &BackupRequest, is_confirmed: bool, report: &mut JobReport) -> Result<()> {
    let mut client = Client::new(&request.url, Some(request.schedule()), &runtime_dir())?;
    client.take_turn();
    tell("Reading and decrypting every archive");
    let (mut losses, check) = (Losses::new(), || loss::check_command(&client));
    let is_consistent = loss::check(&client, check().arg("--verify-data"), &mut losses)?;
    if is_consistent {
        loss::survey_all(&client, &mut losses)?;
    }
    report.needs_repair = !is_consistent || !losses.is_empty();
    if !report.needs_repair {
        return Ok(());
    }
    client.report_loss();
    if is_confirmed {
        // This also makes a file whole again whose chunks a later backup has stored.
        tell("Repairing the archives");
        let mut repair = check();
        repair.args(["--verify-data", "--repair"]).env("BORG_CHECK_I_KNOW_WHAT_I_AM_DOING", "YES");
        loss::check(&client, &mut repair, &mut losses)?;
        loss::survey_all(&client, &mut losses)?;
    }
    losses.iter().for_each(|(archive, loss)| describe(archive, loss));
    report.removed_count = losses.values().filter(|loss| loss.is_gone).count();
    report.damaged_count = losses.len() - report.removed_count;
    if !is_confirmed {
        if losses.is_empty() {
            tell("Borg has found the errors above, and can name the files that they affect only as it repairs them");
        }
        return Ok(());
    }

    let listing: Listing = client.ask(client.command("list").arg("--consider-checkpoints"))?;
    let names = Vec::from_iter(listing.archives.into_iter().map(|listed| listed.name));
    let is_damaged = |name: &str| losses.contains_key(name) && names.iter().any(|listed| listed == name);
    // An interrupted `borg recreate` leaves its copy, and the next one then refuses to start.
    let (copies, others): (Vec<_>, Vec<_>) =
        names.iter().partition(|name| name.strip_suffix(".recreate").is_some_and(is_damaged));
    for copy in copies {
        client.perform(client.command("delete").arg(location(copy)))?;
    }
    for archive in others.into_iter().filter(|name| is_damaged(name)) {
        drop_broken_files(&client, &mark(&client, archive, &names)?)?;
    }
    losses.clear();
    let is_consistent = loss::check(&client, &mut check(), &mut losses)?;
    if !is_consistent || !losses.is_empty() {
        bail!(PermanentError("Borg still finds errors in the archives after their repair. See its log above.".into()));
    }
    Ok(())
}

fn describe(archive: &str, loss: &Loss) {
    if loss.is_gone {
        tell(&format!("Lost: the whole archive {archive}"));
    } else if loss.lacks_items {
        tell(&format!("Lost from {archive}: a part of its list of files, so their names are not known"));
    }
    loss.files.iter().for_each(|path| tell(&format!("Lost from {archive}: {path}")));
}

/// Gives the archive a name that says that it lacks files, and returns that name.
fn mark(client: &Client, archive: &str, taken: &[String]) -> Result<String> {
    let Some(marked) = name::as_damaged(archive, taken) else { return Ok(archive.to_owned()) };
    client.perform(client.command("rename").arg(location(archive)).arg(&marked))?;
    tell(&format!("Renamed {archive} to {marked}"));
    Ok(marked)
}

fn drop_broken_files(client: &Client, archive: &str) -> Result<()> {
    for files in loss::survey(client, archive)?.broken.chunks(FILES_AT_ONCE) {
        client.perform(client.command("recreate").args(files.iter().map(item::exclude)).arg(location(archive)))?;
    }
    let left = loss::survey(client, archive)?.broken;
    ensure!(left.is_empty(), "Borg has not removed the broken files from the archive {archive}.");
    Ok(())
}
