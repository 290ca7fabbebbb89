//! The protocol between the plugin and `borg-server upkeep`: one JSON message per line. A `File` message is followed by
//! the file's bytes.
//!
//! Users may pin the server's image, so messages and their fields are only ever added.

use std::io::{BufRead, BufReader, BufWriter, Read, Write};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{inventory::Inventory, outcome::Outcome};
use crate::problem::Problem;

/// Enough for the names of half a million segments.
const MAX_LINE_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Message {
    Notice(Notice),
    /// The server has exclusive access. It waits for `Go`, so that it never acts for a user who has stopped waiting.
    Ready,
    Go,
    Offer(Inventory),
    /// The files that the receiver needs, as positions in the offer.
    Want(Vec<usize>),
    /// The bytes of the next wanted file follow, and then `Checksum` or `Changed`.
    File,
    Checksum(String),
    /// A file has changed since the offer. A new offer follows.
    Changed,
    Stored,
    Done(Outcome),
    Failed(Problem),
}

/// Information for the waiting user. A notice can come between any two messages.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Notice {
    Waiting(String),
    /// A wait that may not end by itself.
    Blocked(Problem),
    Warning(Problem),
    Progress {
        task: String,
        done: u64,
        total: u64,
        in_bytes: bool,
    },
    Log(String),
}

/// The other side has disconnected. If it gave a reason, the reason is on its standard error.
#[derive(Debug, thiserror::Error)]
#[error("the connection ended early")]
pub struct Closed;

pub struct Channel {
    input: Box<dyn BufRead + Send>,
    output: Box<dyn Write + Send>,
    listener: Box<dyn FnMut(Notice) -> Result<()> + Send>,
}

impl Channel {
    /// `listener` gets the other side's notices and this side's progress. If it returns an error, the exchange ends.
    pub fn new(
        input: impl Read + Send + 'static,
        output: impl Write + Send + 'static,
        listener: impl FnMut(Notice) -> Result<()> + Send + 'static,
    ) -> Self {
        Self {
            input: Box::new(BufReader::with_capacity(BUFFER_BYTES, input)),
            output: Box::new(output),
            listener: Box::new(listener),
        }
    }

    pub fn send(&mut self, message: &Message) -> Result<()> {
        self.send_later(message).and_then(|()| self.flush())
    }

    /// If the output has a buffer, the message can wait there for the next one that is sent.
    pub fn send_later(&mut self, message: &Message) -> Result<()> {
        let mut line = BufWriter::new(&mut self.output);
        serde_json::to_writer(&mut line, message).map_err(|_| Closed)?;
        line.write_all(b"\n").map_err(|_| Closed)?;
        Ok(line.into_inner().map(drop).map_err(|_| Closed)?)
    }

    pub fn flush(&mut self) -> Result<()> {
        Ok(self.output.flush().map_err(|_| Closed)?)
    }

    /// Returns the next message that is not a notice. A failure of the other side is returned as its [`Problem`].
    pub fn receive(&mut self) -> Result<Message> {
        loop {
            let mut line = Vec::new();
            (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(|_| Closed)?;
            if line.pop() != Some(b'\n') {
                bail!(Closed);
            }
            match serde_json::from_slice(&line).context(OUT_OF_STEP)? {
                Message::Notice(notice) => self.show(notice)?,
                Message::Failed(problem) => bail!(problem),
                message => return Ok(message),
            }
        }
    }

    pub fn expect(&mut self, expected: &Message) -> Result<()> {
        if self.receive()? == *expected { Ok(()) } else { bail!(OUT_OF_STEP) }
    }

    /// Answers `Ready` with `Go`, and returns the result of the task.
    pub fn outcome(&mut self) -> Result<Outcome> {
        loop {
            match self.receive()? {
                Message::Ready => self.send(&Message::Go)?,
                Message::Done(outcome) => return Ok(outcome),
                _ => bail!(OUT_OF_STEP),
            }
        }
    }

    pub fn show(&mut self, notice: Notice) -> Result<()> {
        (self.listener)(notice)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.output.write_all(bytes).map_err(|_| Closed)?)
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> Result<()> {
        Ok(self.input.read_exact(buffer).map_err(|_| Closed)?)
    }
}

pub const OUT_OF_STEP: &str = "the plugin and the server do not understand each other. Use the same version of both";
