//! The connection to the plugin over standard input and output. It can close or stall at any time.

use std::{
    fs::{File, TryLockError},
    io::{self, Read, Write},
    thread,
    time::Duration,
};

use anyhow::Result;
use borg_storage::protocol::channel::{Channel, Message, Notice};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub const TURN: &str = "A backup or another session is running.";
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
    Channel::new(Input, io::stdout(), |_| Ok(()))
}

/// Takes an exclusive lock on `file`. While it waits, it sends `cause` to the plugin.
pub fn wait_for(file: File, channel: &mut Channel, cause: &str) -> Result<File> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error.into()),
            Err(TryLockError::WouldBlock) => channel.send(&Message::Notice(Notice::Waiting(cause.to_owned())))?,
        }
        if is_readable(&Timespec { tv_sec: 0, tv_nsec: 500_000_000 })? {
            anyhow::bail!("the plugin has stopped waiting");
        }
    }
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
