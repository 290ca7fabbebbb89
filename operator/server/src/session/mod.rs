//! One client's connection: waits for its turn, prints notices for the client, sets borg's limits, and runs `borg serve`.
//!
//! Standard output carries borg's protocol. Standard error reaches the client as `Remote: …`.

mod answers;
mod keeper;
mod relay;
mod request;
mod turn;

use std::{
    env,
    ffi::OsString,
    io,
    io::Write,
    os::unix::process::CommandExt,
    process::{ExitCode, ExitStatus},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    notice::{NoticeCode, RolledBack},
    problem::Problem,
    reason::Reason,
    server::{BORG_2_REFUSAL, LOSS_REPORT, TURN_GRANTED, TURN_REQUEST, VERSION_REQUEST, authorized_grants},
    space::UsedSpace,
    values::{keys::Access, period::after, size::Size},
};
use borg_job::container::tell;
use borg_storage::format::config::Config;
use relay::Relay;
use rustix::process::getpgrp;
use turn::Turn;

use crate::{
    access::{
        queue::{Need, Place},
        sessions,
        sessions::{Client, Role},
    },
    history,
    history::History,
    integrity::{Archives, Observation, Sign},
    upkeep::repair,
    volume::{Volume, borg, leftovers, offsite, set_aside, space::Space, usage},
};

/// A borg client that gets an error, or sees its connection end, does not read the notice that came just before.
pub const REFUSAL_LINGER: Duration = Duration::from_secs(1);
/// Borg refuses a smaller quota.
const SMALLEST_QUOTA: u64 = 10_000_000;
const ACCESS_CHANGED: &str = "this ssh key's access has changed since you connected. Connect again.";
const NO_PLACE: &str = "cannot take a place in the queue";
const EXPIRY_WARNING: Duration = Duration::from_hours(14 * 24);

pub fn run(volume: &Volume, fingerprint: String, command: &[OsString]) -> Result<ExitCode> {
    let request = env::var_os("SSH_ORIGINAL_COMMAND").unwrap_or_default();
    check_request(&request.to_string_lossy())?;
    // A version request does not touch the repository, so it need not wait for maintenance.
    if request == VERSION_REQUEST {
        return Err(borg::command(volume, "--version").stdout(io::stdout()).exec()).context("cannot start borg");
    }
    let access = if command.iter().any(|word| word == "--append-only") { Access::AppendOnly } else { Access::Full };
    let mut client = Client {
        fingerprint,
        access,
        is_guarded: volume.safeguards()?.window().is_some(),
        role: Role::Alone,
        process_group: getpgrp().as_raw_pid(),
    };
    if request == LOSS_REPORT {
        client.grant(&volume.grants()?, volume.now()).context(ACCESS_CHANGED)?;
        record(volume, Sign::LostChunk);
        return Ok(ExitCode::SUCCESS);
    }
    let connection = env::var("SSH_CONNECTION").unwrap_or_default();
    if request == TURN_REQUEST {
        return keep_turn(volume, Client { role: Role::Run, ..client }, connection).map(|()| ExitCode::SUCCESS);
    }

    let place = match Place::of_run(volume, &client.fingerprint, &connection).context(NO_PLACE)? {
        Some(of_run) => of_run,
        None => Place::take(volume, Need::Undeclared, &client.fingerprint, None).context(NO_PLACE)?,
    };
    client.role = if place.is_served() { Role::PartOfRun } else { Role::Alone };
    let registration = sessions::register(volume, Some(client.clone())).context("cannot register the session")?;
    let mut turn = Turn::new(place, volume);
    let gate = turn.pass_gate()?;
    client.is_guarded |= volume.safeguards()?.window().is_some();
    let mut history = admit(volume, &client)?;
    if history.integrity.lost_commit().is_some() {
        // The copier puts that commit's segments back only while no client has the gate.
        gate.unlock()?;
        if let Err(error) = repair::before_a_client(volume, &history) {
            tell(&format!("The server cannot put the lost commit back: {error:#}"));
        }
        gate.lock_shared()?;
        history = history::refresh(volume)?;
    }
    let status = serve(volume, &client, &history, command, turn)?;
    drop(registration);
    if let Err(error) = history::observe(volume, &[]) {
        tell(&format!("The server cannot record this session in its history: {error:#}"));
    }
    // The next session then need not read borg's hints before it starts.
    usage::counted_by_borg(volume);
    Ok(ExitCode::from(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)))
}

/// Keeps the repository for the other sessions of this connection, until the client closes this one.
fn keep_turn(volume: &Volume, client: Client, connection: String) -> Result<()> {
    let place = Place::take(volume, Need::Write, &client.fingerprint, Some(connection)).context(NO_PLACE)?;
    let _registration = sessions::register(volume, Some(client)).context("cannot register the session")?;
    let mut turn = Turn::new(place, volume);
    turn.wait_as_run()?;
    writeln!(io::stdout(), "{TURN_GRANTED}")?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

/// Makes the server verify at once, and remove nothing meanwhile.
fn record(volume: &Volume, sign: Sign) {
    if let Err(error) = history::observe(volume, &[Observation::Met(sign)]) {
        tell(&format!("The server cannot record that this session has met damage: {error:#}"));
    }
}

/// Returns the history as it is when the session begins.
fn admit(volume: &Volume, client: &Client) -> Result<History> {
    // An ssh connection that was made before the key was revoked can still ask for a new session.
    let (grants, now) = (volume.grants()?, volume.now());
    let grant = client.grant(&grants, now).context(ACCESS_CHANGED)?;
    if let Some(time) = grant.expires.filter(|time| *time < after(now, EXPIRY_WARNING)) {
        tell(&format!("This ssh key expires at {time}."));
    }
    offsite::ensure_no_pending_restore(volume)?;
    leftovers::clean_up(volume)?;
    let recorded = history::change(volume, |history| {
        history.note_use(&client.fingerprint, now, &grants);
        Ok(history.clone())
    });
    let history = match recorded {
        Ok(history) => history,
        Err(error) if !client.is_served_append_only() => {
            tell(&format!("The server cannot record this session in its history: {error:#}"));
            return history::refresh(volume);
        }
        Err(error) => {
            return Err(error.context(
                "cannot start an append-only session, because the server cannot record a point to roll back to",
            ));
        }
    };
    let advice = match is_schedule(volume, client)? {
        true => history.last_rollback().map(RolledBack::line),
        false => history.rollback_advice(&client.fingerprint, now),
    };
    advice.iter().for_each(|advice| tell(advice));
    Ok(history)
}

fn serve(volume: &Volume, client: &Client, history: &History, command: &[OsString], turn: Turn) -> Result<ExitStatus> {
    let (program, arguments) = command.split_first().context("there is no command to run")?;
    let mut borg = borg::program(program);
    borg.args(arguments).args(client.is_guarded.then_some("--append-only"));
    let mut relay = Relay {
        repository: volume.repository.clone(),
        refuses_data: false,
        is_append_only: client.is_served_append_only(),
        on_compaction: client.is_guarded.then(|| explain_undo_window(volume)),
    };
    let Space { settings, usage, budget, .. } = Space::measure(volume)?;
    settings.notice.iter().for_each(|notice| tell(notice));
    match history.report().trouble().map(|trouble| volume.render(&trouble)) {
        Some(trouble) if history.integrity.is_damaged() => tell(&NoticeCode::Damaged.line(&trouble)),
        Some(trouble) => tell(&trouble),
        None => {}
    }
    if history.integrity.archives() == Some(Archives::Unchecked) && is_schedule(volume, client)? {
        tell(&NoticeCode::ArchivesUnchecked.line("The run has to check its archive."));
    }
    // `borg init` gets no quota, because it would store the quota permanently in the repository's config.
    if let Some(config) = Config::read(&volume.repository)? {
        borg::fit(volume, &config, budget.segment_bytes);
        relay.is_append_only |= config.is_append_only();
        // A run compacts without asking a user, so the server decides whether that is safe when the run connects.
        if client.is_guarded && is_schedule(volume, client)? {
            tell(&NoticeCode::CompactionWithheld.line(&NoticeCode::UndoWindow.line("The server compacts by itself.")));
            relay.on_compaction = None;
        } else if is_schedule(volume, client)? && has_append_only_clients(volume, history, &config)? {
            tell(&NoticeCode::CompactionWithheld.line("The repository has append-only clients."));
            borg.arg("--append-only");
            relay.is_append_only = true;
        }
        if budget.full {
            let deleted_bytes = crate::volume::usage::deleted_bytes(volume);
            let space = UsedSpace {
                archive_bytes: usage.committed_bytes.saturating_sub(deleted_bytes),
                deleted_bytes,
                quota_bytes: budget.quota_bytes + usage.undo_bytes,
                storage_bytes: settings.storage_bytes,
                set_aside_bytes: set_aside::bytes(volume)?,
                undo_bytes: usage.undo_bytes,
                has_undo_window: client.is_guarded,
            };
            let mut problem = space.problem();
            if !client.is_guarded && (client.access == Access::AppendOnly || config.is_append_only()) {
                problem = problem.remedy(
                    "Your access is append-only, so `borg compact` frees no space. Instead",
                    &[("compact", "")],
                );
            }
            tell(&NoticeCode::Full.line(&volume.render(&problem)));
        }
        if !budget.takes_backups {
            relay.refuses_data = true;
            return relay.run(volume, borg.arg(format!("--storage-quota={}", Size::MAX.0)), turn);
        }
        let counted = usage::counted_by_borg(volume);
        let quota = counted.unwrap_or(usage.committed_bytes).saturating_add(budget.quota_bytes - usage.committed_bytes);
        borg.arg(format!("--storage-quota={}", quota.max(SMALLEST_QUOTA)));
    }
    relay.run(volume, &mut borg, turn)
}

fn explain_undo_window(volume: &Volume) -> String {
    let finding = "Nothing is compacted, because the repository has an undo window. The server compacts by itself, once in \
        each window.";
    volume.render(&Problem::new(Reason::Undoable, finding).remedy("To see when", &[("status", "")]))
}

/// A key that is in neither file counts as a schedule's key. That can happen briefly while the Secret changes.
fn is_schedule(volume: &Volume, client: &Client) -> Result<bool> {
    let is_in = |file: String| client.grant(&authorized_grants(&file), volume.now()).is_some();
    Ok(is_in(volume.schedule_keys()?) || !is_in(volume.authorized_keys()?))
}

fn has_append_only_clients(volume: &Volume, history: &History, config: &Config) -> Result<bool> {
    Ok(config.is_append_only()
        || volume.grants()?.iter().any(|grant| grant.access == Access::AppendOnly)
        || history.has_append_only_commits())
}

/// This is not a security check: sshd runs the forced command whatever the client asks for. It only spares the client a
/// silent wait or a confusing error.
fn check_request(request: &str) -> Result<()> {
    let has = |wanted: &str| request.split_whitespace().any(|word| word == wanted);
    if has("--rest") {
        bail!("{BORG_2_REFUSAL}");
    }
    if !has("serve") && ![TURN_REQUEST, LOSS_REPORT].contains(&request) {
        bail!("this server runs `borg serve` and nothing else. Connect to it with the borg client.");
    }
    Ok(())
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
