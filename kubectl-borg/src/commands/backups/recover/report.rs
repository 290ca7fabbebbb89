//! What `recover` says about each thing: first as its plan, and then as its result.

use std::collections::BTreeMap;

use anyhow::Result;
use borg_contract::job::{objects::GroupKind, reading::ArchiveEntry};
use serde::Serialize;

use crate::terminal::output;

const NAMES_IN_A_LINE: usize = 8;

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Clone, Serialize)]
pub struct Item {
    pub kind: String,
    pub name: String,
    pub state: State,
    /// The archive with a PVC's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum State {
    Planned,
    Back,
    /// It was there already, and is left as it is.
    Exists,
    /// On purpose.
    LeftOut,
    NotBack,
}

impl Item {
    pub fn new(kind: &GroupKind, name: &str) -> Self {
        Self {
            kind: kind.to_string(),
            name: name.to_owned(),
            state: State::Planned,
            archive: None,
            message: String::new(),
        }
    }

    pub fn set(&mut self, state: State, message: impl Into<String>) {
        (self.state, self.message) = (state, message.into());
    }
}

/// Things of one kind with the same fate share a line.
pub fn print(items: &[&Item], print: fn(&str) -> Result<()>) -> Result<()> {
    let mut groups = BTreeMap::<State, BTreeMap<(&str, &str), Vec<&str>>>::new();
    for item in items {
        groups.entry(item.state).or_default().entry((&item.kind, &item.message)).or_default().push(&item.name);
    }
    for (state, lines) in groups {
        print(match state {
            State::Planned => "To bring back:",
            State::Back => "Back:",
            State::Exists => "There already, and left as it is:",
            State::LeftOut => "Left out:",
            State::NotBack => "Not back:",
        })?;
        for ((kind, message), mut names) in lines {
            // Whatever is missing is named.
            let more = names
                .split_off(if state == State::NotBack { names.len() } else { names.len().min(NAMES_IN_A_LINE) })
                .len();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            print(&format!(
                "  {kind} {}{more}{}{message}",
                names.join(", "),
                if message.is_empty() { "" } else { ": " }
            ))?;
        }
    }
    Ok(())
}

/// For a message about an archive.
pub fn made(archive: &ArchiveEntry) -> String {
    format!("{}, made {}", archive.name, output::ago(archive.time))
}
