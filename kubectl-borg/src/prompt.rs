//! Questions for a person at a terminal. Without one, each fails at once and names the flag that answers it.

use std::{
    fmt::Display,
    io::{self, IsTerminal},
};

use anyhow::{Result, bail};
use dialoguer::{Confirm, Input, MultiSelect};

use crate::{UsageError, output};

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks until the answer parses. `flag` is how to give it on the command line.
pub fn ask<T, E: Display>(question: &str, flag: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<T> {
    if !is_interactive() {
        bail!(UsageError(format!("{flag} is missing, and there is no terminal to ask on. Add it to the command.")));
    }
    loop {
        if let Some(value) = ask_or_skip(question, &parse)? {
            return Ok(value);
        }
    }
}

/// Asks until the answer parses or is empty.
pub fn ask_or_skip<T, E: Display>(question: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<Option<T>> {
    loop {
        match Input::<String>::new().with_prompt(question).allow_empty(true).interact_text()?.trim() {
            "" => return Ok(None),
            answer => match parse(answer) {
                Ok(value) => return Ok(Some(value)),
                Err(error) => output::note(&error.to_string()),
            },
        }
    }
}

/// Returns the positions of the chosen items. The first is chosen to begin with.
pub fn choose(question: &str, items: &[String]) -> Result<Vec<usize>> {
    Ok(MultiSelect::new().with_prompt(question).items(items).defaults(&[true]).report(false).interact()?)
}

pub fn confirm(consequence: &str, yes: bool) -> Result<()> {
    consent(consequence, yes, || {
        Confirm::new().with_prompt("Go ahead?").default(false).wait_for_newline(true).interact()
    })
}

/// For what destroys data.
pub fn confirm_by_name(consequence: &str, name: &str, yes: bool) -> Result<()> {
    let input = Input::<String>::new().with_prompt(format!("Type \"{name}\" to go ahead")).allow_empty(true);
    consent(consequence, yes, || Ok(input.interact_text()?.trim() == name))
}

fn consent(consequence: &str, yes: bool, ask: impl FnOnce() -> dialoguer::Result<bool>) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !is_interactive() {
        bail!("{consequence} Pass --yes to go ahead.");
    }
    output::note(consequence);
    if !ask()? {
        bail!("that was not confirmed. Nothing is changed.");
    }
    Ok(())
}
