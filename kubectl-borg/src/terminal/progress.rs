//! Shows the progress of a task on the server: as a bar on a terminal, and otherwise as a line for every 10%.

use std::{
    io::{self, IsTerminal},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use borg_contract::values::{size::Size, text::printable};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output;

const BYTES_TEMPLATE: &str = "{msg} [{wide_bar}] {bytes}/{total_bytes} {eta}";
const STEPS_TEMPLATE: &str = "{msg} [{wide_bar}] {percent}% {eta}";

#[derive(Default)]
pub struct Progress {
    /// How long to wait while the server is busy with something else.
    timeout: Option<Duration>,
    waiting_since: Option<Instant>,
    cause: String,
    /// The task that is shown, and its size.
    task: (String, u64),
    bar: Option<ProgressBar>,
    tenths_shown: Option<u64>,
}

impl Progress {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self { timeout, ..Self::default() }
    }

    pub fn note(&mut self, text: &str) -> Result<()> {
        (self.bar, self.waiting_since) = (None, None);
        output::progress(text)
    }

    pub fn wait(&mut self, cause: &str) -> Result<()> {
        if self.waiting_since.is_none() || self.cause != cause {
            (self.bar, self.cause) = (None, cause.to_owned());
            output::note(&format!("waiting: {cause}"));
        }
        let waited = self.waiting_since.get_or_insert_with(Instant::now).elapsed();
        if self.timeout.is_some_and(|timeout| waited >= timeout) {
            bail!(
                "timed out after {}s: {cause} Nothing was changed. Run this command again later, or with a longer \
                 --timeout.",
                waited.as_secs()
            );
        }
        Ok(())
    }

    pub fn advance(&mut self, task: &str, done: u64, total: u64, in_bytes: bool) -> Result<()> {
        let task = printable(task);
        self.waiting_since = None;
        if self.task != (task.clone(), total) {
            (self.task, self.bar, self.tenths_shown) = ((task.clone(), total), None, None);
        }
        if io::stderr().is_terminal() {
            if self.bar.is_none() {
                let style = ProgressStyle::with_template(if in_bytes { BYTES_TEMPLATE } else { STEPS_TEMPLATE })?;
                let bar = ProgressBar::new(total).with_style(style.progress_chars("=> "));
                self.bar = Some(bar.with_message(task).with_finish(ProgressFinish::AndClear));
            }
            self.bar.iter().for_each(|bar| bar.set_position(done));
            return Ok(());
        }
        let tenths = done.saturating_mul(10) / total.max(1);
        if self.tenths_shown.replace(tenths) != Some(tenths) {
            let of_size = if in_bytes { format!(" of {}", Size(total).approximate()) } else { String::new() };
            output::note(&format!("{task}: {}%{of_size}", tenths.min(10) * 10));
        }
        Ok(())
    }
}
