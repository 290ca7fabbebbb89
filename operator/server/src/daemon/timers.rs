//! Starts each chore when it is due. Whatever goes wrong there leaves sshd running.

use std::{
    convert::Infallible,
    env,
    fs::File,
    io,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use clap::ValueEnum;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};
use tracing::warn;

use crate::{
    history,
    history::{As, History},
    upkeep::timed::Timed,
    volume::Volume,
};

const TICK: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

struct Timer {
    chore: Timed,
    /// The process has a lock on this file.
    lock_file: PathBuf,
    process: Option<Pid>,
    /// The time since which the chore was due when it was last started. If that stays the same, it has failed.
    started_for: Option<Timestamp>,
    pause: Duration,
    started_at: Instant,
    retry_at: Instant,
}

/// The history, and when it was stored.
type Known = (Option<Timestamp>, Arc<History>);

pub async fn run(volume: &Volume) -> Infallible {
    let timer = |&chore| Timer {
        chore,
        lock_file: volume.runtime(&format!("chore-{}.lock", name(chore))),
        process: None,
        started_for: None,
        pause: TICK,
        started_at: Instant::now(),
        retry_at: Instant::now(),
    };
    let (mut timers, mut known, mut has_warned) =
        (Vec::from_iter(Timed::value_variants().iter().map(timer)), None, false);
    loop {
        sleep(TICK).await;
        let outcome = tick(volume, &mut timers, &mut known).await;
        if let Some(error) = outcome.as_ref().err()
            && !has_warned
        {
            warn!(error = format!("{error:#}"), "cannot start the chores that are due");
        }
        has_warned = outcome.is_err();
    }
}

async fn tick(volume: &Volume, timers: &mut [Timer], known: &mut Option<Known>) -> Result<()> {
    let (path, earlier) = (volume.clone(), known.take());
    // A slow disk must not hold up the health check.
    let (now_known, dues) = spawn_blocking(move || look(&path, earlier)).await??;
    *known = Some(now_known);
    for (timer, due) in timers.iter_mut().zip(dues) {
        timer.watch();
        due.map(|due| timer.start(volume, due)).transpose()?;
    }
    Ok(())
}

fn look(volume: &Volume, known: Option<Known>) -> Result<(Known, Vec<Option<Timestamp>>)> {
    let stored_at = history::last_change(volume);
    let history = match known.filter(|(known_at, _)| *known_at == stored_at) {
        Some((_, history)) => history,
        None => Arc::new(history::read(volume, As::Stored)?),
    };
    let dues = Timed::value_variants().iter().map(|chore| chore.due(volume, &history)).collect::<Result<_>>()?;
    Ok(((stored_at, history), dues))
}

impl Timer {
    fn start(&mut self, volume: &Volume, due: Timestamp) -> io::Result<()> {
        let is_repeat = self.started_for == Some(due);
        let lock = File::create(&self.lock_file)?;
        if (is_repeat && Instant::now() < self.retry_at) || lock.try_lock().is_err() {
            return Ok(());
        }
        self.pause = if is_repeat { (self.pause * 2).min(LONGEST_PAUSE) } else { TICK };
        (self.started_for, self.started_at, self.retry_at) = (Some(due), Instant::now(), Instant::now() + self.pause);
        let mut command = Command::new(env::current_exe()?);
        command.arg("chore").arg(name(self.chore)).arg("--repository").arg(&volume.repository).process_group(0);
        // The process has the lock for as long as it lives.
        self.process = Some(Pid::from_child(&command.stdin(lock).stdout(Stdio::null()).spawn()?));
        Ok(())
    }

    /// If the chore fails, the pause begins at its end, and is long enough for a slow chore to leave the clients their time.
    fn watch(&mut self) {
        self.process.take_if(|_| File::open(&self.lock_file).is_ok_and(|lock| lock.try_lock().is_ok()));
        if self.process.is_some() {
            self.retry_at = Instant::now() + self.pause.max(self.started_at.elapsed() * 4);
        }
    }
}

impl Drop for Timer {
    /// The server waits for its other chores before it exits, but a verify can take days.
    fn drop(&mut self) {
        self.watch();
        if let Some(process) = self.process
            && self.chore == Timed::Verify
        {
            let _ = kill_process(process, Signal::KILL);
        }
    }
}

fn name(chore: Timed) -> String {
    chore.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
