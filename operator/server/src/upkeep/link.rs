//! The connection to the plugin over standard input and output. It can close or stall at any time.

use std::{
    fs::{File, TryLockError},
    io::{self, BufWriter, Read, Write},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use borg_storage::protocol::channel::{Channel, Message, Notice};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::volume::{
    queue::{Need, Place},
    sessions,
};

const TURN: &str = "A backup or another session is running.";
const PAUSE: Duration = Duration::from_millis(500);
/// Proxies close a connection that is idle for a minute.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// A plugin that has disappeared must not keep the repository locked forever.
const SILENCE: Timespec = Timespec { tv_sec: 180, tv_nsec: 0 };

pub fn open() -> Channel {
    thread::spawn(|| {
        thread::sleep(HEARTBEAT);
        while io::stderr().write_all(b"\n").is_ok() {
            thread::sleep(HEARTBEAT);
        }
    });
    // `Stdout` would write at every line ending in a file.
    Channel::new(Input, BufWriter::with_capacity(64 << 10, Output), |_| Ok(()))
}

/// Waits until those who came earlier are done. Those who come later wait for as long as the result is kept.
pub fn wait_for_turn(repository: &Path, channel: &mut Channel) -> Result<(Place, File)> {
    let (mut place, mut told_at) = (Place::take(Need::Maintenance, "", None)?, None::<Instant>);
    while let Some(wait) = place.advance()? {
        if told_at.is_none_or(|time| time.elapsed() >= PAUSE) {
            let idle = wait.describe_idle(repository);
            let cause = idle.map_or(TURN.to_owned(), |idle| format!("{TURN} {idle}"));
            channel.send(&Message::Notice(Notice::Waiting(cause)))?;
            told_at = Some(Instant::now());
        }
        pause_unless_plugin_leaves(wait.pause.min(PAUSE))?;
    }
    Ok((place, wait_for(sessions::gate()?, channel, TURN)?))
}

/// Takes an exclusive lock on `file`. While it waits, it sends `cause` to the plugin.
pub fn wait_for(file: File, channel: &mut Channel, cause: &str) -> Result<File> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) => channel.send(&Message::Notice(Notice::Waiting(cause.to_owned())))?,
        }
        pause_unless_plugin_leaves(PAUSE)?;
    }
}

fn pause_unless_plugin_leaves(pause: Duration) -> Result<()> {
    ensure!(!is_readable(&pause.try_into()?)?, "the plugin has stopped waiting");
    Ok(())
}

/// Returns when the plugin disconnects. The plugin sends nothing while the server works, so any input means the end.
pub fn until_closed() {
    while !is_readable(&SILENCE).unwrap_or(true) {}
}

fn is_readable(timeout: &Timespec) -> io::Result<bool> {
    let stdin = io::stdin();
    Ok(rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(timeout)))? > 0)
}

struct Input;

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !is_readable(&SILENCE)? {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(rustix::io::read(io::stdin(), buffer)?)
    }
}

struct Output;

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(io::stdout(), bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
