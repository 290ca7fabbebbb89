//! Interactive prompts. Without a terminal, a prompt fails at once and names the flag to use instead.

use std::{
    fmt::Display,
    io::{self, ErrorKind, IsTerminal},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Result, bail};
use dialoguer::{Input, MultiSelect, console::Term};
use signal_hook::{consts::SIGINT, flag::register_conditional_default, low_level::raise};

use super::{UsageError, output};

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks until the answer parses. `flag` is how to give it on the command line.
pub fn ask<T, E: Display>(question: &str, flag: &str, parse: impl Fn(&str) -> Result<T, E>) -> Result<T> {
    if !is_interactive() {
        bail!(UsageError(format!(
            "{flag} is missing, and the plugin cannot ask for it without a terminal. Add it to the command."
        )));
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
        match line(question)?.as_str() {
            "" => return Ok(None),
            answer => match parse(answer) {
                Ok(value) => return Ok(Some(value)),
                Err(error) => output::note(&error.to_string()),
            },
        }
    }
}

/// Returns the indexes of the chosen items. The first item is preselected.
pub fn choose(question: &str, items: &[String]) -> Result<Vec<usize>> {
    // The list hides the cursor, so Ctrl-C is delayed until the cursor is visible again.
    let may_end = Arc::new(AtomicBool::new(false));
    register_conditional_default(SIGINT, may_end.clone())?;
    let chosen = MultiSelect::new().with_prompt(question).items(items).defaults(&[true]).report(false).interact();
    Term::stderr().show_cursor()?;
    may_end.store(true, Ordering::SeqCst);
    if matches!(&chosen, Err(dialoguer::Error::IO(error)) if error.kind() == ErrorKind::Interrupted) {
        raise(SIGINT)?;
    }
    Ok(chosen?)
}

pub fn confirm(consequence: &str, yes: bool) -> Result<()> {
    consent(consequence, yes, || Ok(["y", "yes"].contains(&line("Go ahead? [y/N]")?.to_lowercase().as_str())))
}

/// Makes the user type the name. For commands that destroy data.
pub fn confirm_by_name(consequence: &str, name: &str, yes: bool) -> Result<()> {
    consent(consequence, yes, || Ok(line(&format!("Type \"{name}\" to go ahead"))? == name))
}

fn consent(consequence: &str, yes: bool, ask: impl FnOnce() -> Result<bool>) -> Result<()> {
    if yes {
        return Ok(());
    }
    if !is_interactive() {
        bail!("{consequence} Pass --yes to go ahead.");
    }
    output::note(consequence);
    if !ask()? {
        bail!("you did not confirm, so nothing was changed.");
    }
    Ok(())
}

fn line(question: &str) -> Result<String> {
    super::status_line::clear();
    Ok(Input::<String>::new().with_prompt(question).allow_empty(true).interact_text()?.trim().to_owned())
}
