//! The connection to the plugin over standard input and output. It can close or stall at any time.

use std::{
    fs::{File, TryLockError},
    io,
    io::{BufWriter, Read, Write},
    os::fd::AsFd,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use borg_contract::upkeep::channel::{Channel, Message, Notice};
use rustix::{
    event::PollFlags,
    io::{Errno, ioctl_fionbio},
};

use crate::{
    access::{
        queue::{Need, Place},
        sessions,
    },
    poll::is_ready,
    volume::Volume,
};

const TURN: &str = "A backup or another session is running.";
const PAUSE: Duration = Duration::from_millis(500);
/// Proxies close a connection that is idle for a minute.
const HEARTBEAT: Duration = Duration::from_secs(15);
/// A plugin that has disappeared must not keep the repository locked forever.
const SILENCE: Duration = Duration::from_secs(180);
/// Everyone waits for the plugin's answer when its turn has come.
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);
/// When a plugin dies in a transfer, containerd stops reading but closes nothing. A slow disk takes less than this.
const STALL: Duration = Duration::from_secs(600);

pub fn open() -> io::Result<Channel> {
    thread::spawn(|| {
        thread::sleep(HEARTBEAT);
        while io::stderr().write_all(b"\n").is_ok() {
            thread::sleep(HEARTBEAT);
        }
    });
    // `Stdout` would write at every line ending in a file.
    let output = BufWriter::with_capacity(64 << 10, Output::new(io::stdout(), STALL)?);
    Ok(Channel::new(Input, output, |_| Ok(())))
}

/// Waits until those who came earlier are done. Those who come later wait for as long as the result is kept.
pub fn wait_for_turn(volume: &Volume, channel: &mut Channel) -> Result<(Place, File)> {
    let (mut place, mut told_at) = (Place::take(volume, Need::Maintenance, "", None)?, None::<Instant>);
    while let Some(wait) = place.advance()? {
        if told_at.is_none_or(|time| time.elapsed() >= PAUSE) {
            channel.send(&Message::Notice(
                wait.idle_session().map_or(Notice::Waiting(TURN.to_owned()), Notice::Blocked),
            ))?;
            told_at = Some(Instant::now());
        }
        pause_unless_plugin_leaves(wait.pause.min(PAUSE))?;
    }
    Ok((place, wait_for(sessions::gate(volume)?, channel, TURN)?))
}

/// Makes sure that the plugin still wants the task, after it has waited for its turn.
pub fn confirm(channel: &mut Channel) -> Result<()> {
    channel.send(&Message::Ready)?;
    ensure!(
        is_readable(TIME_TO_ANSWER)?,
        "this command did not answer for {} seconds when its turn came, so nothing was changed. It may have been \
         suspended. Run it again.",
        TIME_TO_ANSWER.as_secs()
    );
    channel.expect(&Message::Go)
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
    ensure!(!is_readable(pause)?, "the plugin has stopped waiting");
    Ok(())
}

/// Returns when the plugin disconnects. The plugin sends nothing while the server works, so any input means the end.
pub fn until_closed() {
    while !is_readable(SILENCE).unwrap_or(true) {}
}

fn is_readable(timeout: Duration) -> io::Result<bool> {
    is_ready(io::stdin(), PollFlags::IN, timeout)
}

struct Input;

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !is_readable(SILENCE)? {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(rustix::io::read(io::stdin(), buffer)?)
    }
}

/// Fails once nothing has been read from `pipe` for `patience`.
struct Output<P> {
    pipe: P,
    patience: Duration,
}

impl<P: AsFd> Output<P> {
    fn new(pipe: P, patience: Duration) -> io::Result<Self> {
        ioctl_fionbio(&pipe, true)?;
        Ok(Self { pipe, patience })
    }
}

impl<P: AsFd> Write for Output<P> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(&self.pipe, bytes) {
                Err(Errno::AGAIN) if is_ready(&self.pipe, PollFlags::OUT, self.patience)? => {}
                Err(Errno::AGAIN) => {
                    // The buffers in front of this try again when they are dropped.
                    self.patience = Duration::ZERO;
                    return Err(io::ErrorKind::TimedOut.into());
                }
                written => return Ok(written?),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_waits_for_a_reader_and_gives_up_on_one_that_has_stopped() {
        let bytes = vec![7; 4 << 20];
        let (mut reader, writer) = io::pipe().unwrap();
        let reading = thread::spawn(move || io::copy(&mut reader, &mut io::sink()).unwrap());
        Output::new(writer, STALL).unwrap().write_all(&bytes).unwrap();
        assert_eq!(reading.join().unwrap(), 4 << 20);

        let (_stopped, writer) = io::pipe().unwrap();
        let mut output = Output::new(writer, Duration::from_millis(1)).unwrap();
        assert_eq!(output.write_all(&bytes).unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
