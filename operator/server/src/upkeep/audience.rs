//! Who hears about a task: the plugin that has asked for it, or the log if a timer has started it.

use anyhow::Result;
use borg_contract::upkeep::channel::{Channel, Message, Notice};
use tracing::warn;

pub enum Audience<'a> {
    Plugin(&'a mut Channel),
    Log,
}

impl Audience<'_> {
    pub fn notify(&mut self, notice: Notice) -> Result<()> {
        match (self, notice) {
            (Self::Plugin(channel), notice) => channel.send(&Message::Notice(notice))?,
            (Self::Log, Notice::Log(text)) => warn!("{text}"),
            (Self::Log, Notice::Warning(problem)) => warn!("{problem}"),
            (Self::Log, _) => {}
        }
        Ok(())
    }

    pub fn warn(&mut self, text: &str) -> Result<()> {
        self.notify(Notice::Log(format!("warning: {text}")))
    }
}
