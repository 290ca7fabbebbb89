//! Waiting for a stream, with a limit.

use std::{io, os::fd::AsFd, time::Duration};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::retry_on_intr,
};

/// Returns false if nothing in `flags` has happened to `stream` within `timeout`, and it is still open.
pub fn is_ready(stream: impl AsFd, flags: PollFlags, timeout: Duration) -> io::Result<bool> {
    let timeout = timeout.try_into().map_err(io::Error::other)?;
    Ok(retry_on_intr(|| poll(&mut [PollFd::new(&stream, flags)], Some(&timeout)))? > 0)
}
