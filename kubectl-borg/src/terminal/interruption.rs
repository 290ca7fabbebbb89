//! Lets a command clean up after Ctrl-C, and then end as the signal would have ended it.

use anyhow::{Result, bail};
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    low_level::emulate_default_handler,
};
use tokio::signal::unix::{SignalKind, signal};

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted(i32);

impl Interrupted {
    /// Dies of the signal, because a shell stops the calling script only in that case.
    pub fn end_the_process(&self) {
        // If this fails, the command ends with an error instead.
        let _ = emulate_default_handler(self.0);
    }
}

pub async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        outcome = work => outcome,
        _ = interrupt.recv() => bail!(Interrupted(SIGINT)),
        _ = terminate.recv() => bail!(Interrupted(SIGTERM)),
    }
}
