//! Keeps the repository for all the borg commands of one run, which also share one ssh connection. If other runs wrote
//! in between, borg would bring its cache up to date before each command.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    thread,
};

use borg_contract::server::{FAILURE_MARK, TURN_GRANTED, TURN_REQUEST};
use borg_storage::format::disk::unless_missing;

use crate::container::tell;

/// The turn lasts until this is dropped.
pub struct Turn(Child);

impl Turn {
    /// `None` if the server refuses or cannot be reached. Each command then connects and queues by itself, and
    /// reports what is wrong.
    pub fn wait(ssh: &mut Command, socket: &Path) -> Option<Self> {
        // ssh shares no connection if a killed one has left its socket, and the run would then wait for itself.
        unless_missing(fs::remove_file(socket)).ok()?;
        let ssh = ssh.arg(TURN_REQUEST).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut turn = Self(ssh.spawn().ok()?);
        let (answer, notices) = turn.0.stdout.take().zip(turn.0.stderr.take())?;
        let notices = BufReader::new(notices).lines().map_while(Result::ok);
        let notices = notices.filter(|line| !line.starts_with(FAILURE_MARK));
        thread::spawn(move || notices.for_each(|line| tell(&line)));
        let answer = BufReader::new(answer).lines().next()?.ok()?;
        (answer == TURN_GRANTED && socket.exists()).then_some(turn)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // This closes ssh's input first, which ends the session.
        let _ = self.0.wait();
    }
}
