//! Maintenance tasks, which the plugin starts through `pods/exec`, or the server's own timers do. They need no
//! passphrase, and an ssh client cannot start them.

mod audience;
mod check;
mod compact;
mod deleted;
mod export;
mod gate;
mod import;
mod link;
pub mod offsite;
mod progress;
pub(crate) mod repair;
mod rollback;
pub mod timed;
mod verify;

use anyhow::{Context, Result, bail};
use audience::Audience;
use borg_contract::{
    problem::Problem,
    upkeep::{
        channel::{Channel, Message},
        outcome::Outcome,
        task::Task,
    },
};
use borg_storage::format::{config::Config, locks};
use check::Check;
use compact::Compaction;
pub(crate) use export::was_exported;
use gate::alone;

use crate::{
    access::sessions,
    history::{self, As},
    integrity::{Observation, Sign},
    volume::{
        Volume,
        borg::{self, Lock},
        deleted::Deleted,
        set_aside,
    },
};

pub fn run(volume: &Volume, task: Task) -> Result<()> {
    let _registration = sessions::register(volume, None).context("the server is not ready. Try again.")?;
    let channel = &mut link::open()?;
    // If the plugin has gone, or is in the middle of a file, it gets the failure from standard error.
    perform(volume, task, channel).inspect_err(|error| drop(channel.send(&Message::Failed(Problem::of(error)))))
}

fn perform(volume: &Volume, task: Task, channel: &mut Channel) -> Result<()> {
    let is_damaged = || history::read(volume, As::Now).map(|history| history.integrity.is_damaged());
    // Data that was set aside can be listed and erased even if the repository is missing.
    match task {
        Task::Import | Task::Unlock | Task::Check { put_back: false, .. } => {}
        Task::Verify | Task::Repair { .. } | Task::Check { .. } if is_damaged()? => {}
        Task::Inspect | Task::Rollback { of_deleted: true, .. } if !Deleted::all(volume)?.is_empty() => {}
        Task::Inspect | Task::Discard if set_aside::bytes(volume)? > 0 => {}
        _ => ensure_repository(volume)?,
    }
    let outcome = match task {
        Task::Import => import::run(volume, channel)?,
        Task::Unlock => unlock(volume)?,
        Task::Inspect => rollback::inspect(volume, &mut Audience::Plugin(channel))?,
        Task::Check { put_back, accept_loss, archives_checked } => {
            let (changed, check) =
                (put_back && repair::run(volume, channel, false)?.changed, Check { accept_loss, archives_checked });
            let checked = alone(volume, channel, |channel| check.run(volume, &mut Audience::Plugin(channel)))?;
            Outcome { changed: changed || checked.changed, ..checked }
        }
        Task::ReportDamage => {
            history::observe(volume, &[Observation::Met(Sign::BadSegment)]).map(|_| Outcome::default())?
        }
        Task::Verify => verify::on_request(volume, channel)?,
        Task::Repair { from_copy } => repair::run(volume, channel, from_copy)?,
        Task::Compact { threshold, drop_undo, confirmed_at } => alone(volume, channel, |channel| {
            ensure_unchanged(volume, confirmed_at)?;
            Compaction { threshold, drop_undo }.on_request(volume, channel)
        })?,
        Task::Rollback { transaction, of_deleted, confirmed_at } => alone(volume, channel, |channel| {
            ensure_unchanged(volume, confirmed_at)?;
            let run = if of_deleted { deleted::bring_back } else { rollback::run };
            run(volume, &mut Audience::Plugin(channel), transaction)
        })?,
        Task::Discard => alone(volume, channel, |_| rollback::discard(volume))?,
        Task::Export => return export::run(volume, channel),
    };
    channel.send(&Message::Done(outcome))
}

/// Fails, and says what to do, unless the repository has a config and segments for borg to work on.
fn ensure_repository(volume: &Volume) -> Result<()> {
    let history = history::read(volume, As::Now)?;
    let is_unusable = history.integrity.is_gone() || history.integrity.lacks_config();
    if let Some(trouble) = history.report().trouble()
        && is_unusable
    {
        bail!(trouble);
    }
    Config::read(&volume.repository)?.map(drop).context("the repository is empty, because `borg init` has not run.")
}

/// Fails if a client has committed since the transaction `confirmed_at`, which the user saw when confirming.
fn ensure_unchanged(volume: &Volume, confirmed_at: Option<u64>) -> Result<()> {
    if confirmed_at.is_some() && confirmed_at != history::read(volume, As::Now)?.last_transaction() {
        bail!(
            "a client has written to the repository since you were asked to confirm, so nothing was changed. Run the \
             command again."
        );
    }
    Ok(())
}

fn unlock(volume: &Volume) -> Result<Outcome> {
    match borg::lock(volume)? {
        Lock::Held => bail!(
            "a running session holds the lock. Wait for the session to finish, or end it by removing its ssh key."
        ),
        Lock::Free => Ok(Outcome::default()),
        Lock::Abandoned | Lock::Foreign => {
            // A waiting session could take the lock between the check above and the removal below.
            let gate = sessions::gate(volume)?;
            if gate.try_lock().is_err() && borg::lock(volume)? != Lock::Foreign {
                bail!("a running session is about to take over the lock. Wait for the session to finish.");
            }
            Ok(Outcome { changed: locks::clear(&volume.repository)?, ..Outcome::default() })
        }
    }
}
