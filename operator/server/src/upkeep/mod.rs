//! Maintenance tasks, which the plugin starts through `pods/exec`, or the server's own timers do. They need no
//! passphrase, and an ssh client cannot start them.

mod audience;
mod check;
mod compact;
mod export;
mod import;
mod link;
mod mend;
pub mod offsite;
mod progress;
mod repair;
pub mod timed;
mod verify;

use std::{io, path::Path};

use anyhow::{Context, Result, bail};
use audience::Audience;
use borg_contract::{
    integrity::DamageKind,
    problem::Problem,
    reason::Reason,
    safeguards::RESIZE,
    upkeep::{
        channel::{Channel, Message},
        outcome::Outcome,
        task::Task,
    },
};
use borg_storage::format::{config::Config, locks};
use check::Check;
use compact::Compaction;
pub use export::was_exported;

use crate::volume::{borg, borg::Lock, history, history::undo, leftovers, overview, secret, sessions};

/// Fails if a client has committed since the transaction `confirmed_at`, which the user saw when confirming.
fn expect_unchanged(repository: &Path, confirmed_at: Option<u64>) -> Result<()> {
    let last = history::current(repository)?.last_transaction();
    if confirmed_at.is_some() && confirmed_at != last {
        bail!(
            "a client has written to the repository since you were asked to confirm, so nothing was changed. Run the \
             command again."
        );
    }
    Ok(())
}

pub fn run(repository: &Path, task: &Task) -> Result<()> {
    let _registration = sessions::register(None).context("the server is not ready. Try again.")?;
    let channel = &mut link::open()?;
    // If the plugin has gone, or is in the middle of a file, it gets the failure from standard error.
    perform(repository, task, channel).inspect_err(|error| drop(channel.send(&Message::Failed(Problem::of(error)))))
}

fn perform(repository: &Path, task: &Task, channel: &mut Channel) -> Result<()> {
    // Data that was set aside can be listed and erased even if the repository is missing.
    match task {
        Task::Import | Task::Unlock | Task::Check { .. } => {}
        Task::Verify | Task::Repair { .. } if history::current(repository)?.is_damaged() => {}
        Task::Inspect | Task::Discard if history::set_aside_bytes(repository)? > 0 => {}
        _ => expect_repository(repository)?,
    }
    let outcome = match task {
        Task::Import => import::run(repository, channel)?,
        Task::Unlock => unlock(repository)?,
        Task::Inspect => inspect(repository, channel)?,
        &Task::Check { put_back, accept_loss } => alone(repository, channel, |channel| {
            Check { put_back, accept_loss }.run(repository, &mut Audience::Plugin(channel))
        })?,
        Task::Verify => verify::on_request(repository, channel)?,
        Task::Repair { from_copy } => repair::run(repository, channel, *from_copy)?,
        &Task::Compact { threshold, drop_undo, confirmed_at } => alone(repository, channel, |channel| {
            expect_unchanged(repository, confirmed_at)?;
            Compaction { threshold, drop_undo }.on_request(repository, channel)
        })?,
        Task::Rollback { transaction, confirmed_at } => alone(repository, channel, |channel| {
            expect_unchanged(repository, *confirmed_at).and_then(|()| roll_back(repository, channel, *transaction))
        })?,
        Task::Discard => alone(repository, channel, |_| discard(repository))?,
        Task::Export => return export::run(repository, channel),
    };
    channel.send(&Message::Done(outcome))
}

/// Fails, and says what to do, unless the repository has a config and segments for borg to work on.
fn expect_repository(repository: &Path) -> Result<()> {
    let integrity = history::current(repository)?.integrity;
    let is_unusable = integrity.has(DamageKind::RepositoryMissing) || integrity.has(DamageKind::ConfigMissing);
    if let Some(trouble) = integrity.trouble().filter(|_| is_unusable) {
        bail!(trouble);
    }
    Config::read(repository)?.map(drop).context("the repository is empty, because `borg init` has not run.")
}

/// Runs `work` once the clients that came earlier have left. Later ones wait until it is done.
fn alone<T>(repository: &Path, channel: &mut Channel, work: impl FnOnce(&mut Channel) -> Result<T>) -> Result<T> {
    let _turn = link::wait_for_turn(channel)?;
    link::confirm(channel)?;
    with_the_gate(repository, || work(channel))
}

/// The caller must have the exclusive lock on the gate.
fn with_the_gate<T>(repository: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // No client is connected, so any borg lock is stale.
    locks::clear(repository).context("cannot clear borg's locks")?;
    leftovers::free_a_full_disk(repository)?;
    leftovers::clean_up(repository)?;
    overview::forget()?;
    history::update_if_possible(repository)?;
    let outcome = work();
    overview::forget()?;
    history::update_if_possible(repository)?;
    outcome
}

fn inspect(repository: &Path, channel: &mut Channel) -> Result<Outcome> {
    let history = history::current(repository)?;
    if let count @ 1.. = history::unreadable_points(repository, &history)? {
        Audience::Plugin(channel).warn(&format!(
            "{count} of the older transactions cannot be rolled back to, because the server's record of them is \
             damaged or missing. The archives are not affected."
        ))?;
    }
    let is_append_only = Config::read(repository)?.is_some_and(|config| config.is_append_only());
    let window = secret::safeguards()?.window();
    Ok(Outcome {
        transactions: undo::transactions(repository, &history)?,
        has_undo_window: window.is_some(),
        undo_bytes: undo::bytes(repository)?,
        undo_until: undo::until(repository, window)?,
        append_only: is_append_only || history.has_append_only_commits() || history.is_damaged(),
        damage: history.integrity.damage.first().map(|damage| damage.finding.clone()),
        is_history_lost: history.integrity.history_lost_at.is_some(),
        repository_id: history.repository_id,
        repokey_change: history.repokey_change,
        set_aside_bytes: history::set_aside_bytes(repository)?,
        ..Outcome::default()
    })
}

fn unlock(repository: &Path) -> Result<Outcome> {
    match borg::lock(repository)? {
        Lock::Held => bail!(
            "a running session holds the lock. Wait for the session to finish, or end it by removing its ssh key."
        ),
        Lock::Free => Ok(Outcome::default()),
        Lock::Abandoned | Lock::Foreign => {
            // A waiting session could take the lock between the check above and the removal below.
            let gate = sessions::gate()?;
            if gate.try_lock().is_err() && borg::lock(repository)? != Lock::Foreign {
                bail!("a running session is about to take over the lock. Wait for the session to finish.");
            }
            Ok(Outcome { changed: locks::clear(repository)?, ..Outcome::default() })
        }
    }
}

fn roll_back(repository: &Path, channel: &mut Channel, transaction: u64) -> Result<Outcome> {
    let before = history::set_aside_bytes(repository)?;
    for (number, path) in undo::needed_for(repository, transaction)? {
        if let Some(fault) = verify::examine(&path, &mut || ()) {
            bail!(
                "cannot roll back to transaction {transaction}, because the segment {} that the undo window has kept \
                 {fault}. Nothing was changed. Choose another transaction, or replace {} in the server's pod with a copy.",
                number,
                path.display()
            );
        }
    }
    let request = history::update(repository, |history| undo::request_rollback(repository, history, transaction));
    let changed = request.map_err(|error| match error.downcast_ref().map(io::Error::kind) {
        Some(io::ErrorKind::StorageFull) => {
            Problem::new(Reason::OutOfSpace, format!("{error:#}")).remedy("Before you roll back", &[RESIZE]).into()
        }
        _ => error,
    })?;
    // The check rebuilds the index, which the first client would otherwise have to wait for.
    Check::default()
        .by_borg(repository, &mut Audience::Plugin(channel))
        .context("the repository was rolled back, but the check afterwards failed")?;
    Ok(Outcome { changed, bytes: history::set_aside_bytes(repository)?.saturating_sub(before), ..Outcome::default() })
}

fn discard(repository: &Path) -> Result<Outcome> {
    let bytes = history::set_aside_bytes(repository)?;
    history::discard_set_aside(repository)?;
    Ok(Outcome { changed: bytes > 0, bytes, ..Outcome::default() })
}
