//! Reads the keys that are given on the command line: as a file, as `-` for standard input, or as text.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, IsTerminal},
};

use anyhow::{Context, Result, anyhow, bail};
use borg_contract::values::{
    keys,
    keys::{AuthorizedLine, Grant, KeyError, MAX_KEYS, MAX_LIST_BYTES},
    text::printable,
};
use borg_crds::repository::RepositorySpec;
use jiff::Timestamp;

use crate::{
    local::files::{expand_home, read_bounded},
    terminal::output,
};

/// Runs before clap, which would take a key that starts with dashes for a flag and print it in an error.
/// A private key is refused, and any other such key gets a leading newline.
pub fn screen_arguments(mut arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let is_connect = arguments.iter().any(|argument| argument == "connect");
    for argument in arguments.iter_mut().take_while(|argument| !is_connect || *argument != "--") {
        let text = argument.to_string_lossy();
        if keys::holds_private_key(&text) {
            bail!(KeyError::Private);
        }
        if text.starts_with("----") {
            *argument = format!("\n{text}").into();
        }
    }
    Ok(arguments)
}

/// Reads the keys and their access options from all `sources`, and merges duplicates.
pub fn read_grants(sources: &[String]) -> Result<Vec<Grant>> {
    let mut grants = Vec::new();
    for source in sources {
        let (origin, bytes) = read(source)?;
        for AuthorizedLine { grant, was_confined } in keys::parse_authorized_keys(&bytes).with_context(|| origin)? {
            if was_confined {
                let key = grant.key.describe();
                output::warning(&format!(
                    "the key {key} was confined to a path on its old server. Here it gets access to this repository \
                     instead."
                ));
            }
            grant.merge_into(&mut grants);
        }
    }
    Ok(grants)
}

/// Returns a description of `source` to use in messages, and its content.
pub fn read(source: &str) -> Result<(String, Vec<u8>)> {
    let path = expand_home(source);
    Ok(if source == "-" {
        if io::stdin().is_terminal() {
            output::note("Paste the public key, then press Ctrl-D.");
        }
        ("standard input".to_owned(), read_bounded(io::stdin()).context("cannot read standard input")?)
    } else if keys::looks_like_key(source) && !path.exists() {
        ("the key on the command line".to_owned(), source.as_bytes().to_vec())
    } else {
        let origin =
            if may_be_key_data(source) && !path.exists() { "the argument".to_owned() } else { printable(source) };
        let bytes = File::open(&path).and_then(read_bounded).map_err(|error| {
            anyhow!(
                "{origin} is neither a key nor a readable file: {error}. Pass a .pub file, or the complete key in \
                 quotes."
            )
        })?;
        (origin, bytes)
    })
}

/// Whether `text` could be a line of a private key, which must never be printed in a message.
fn may_be_key_data(text: &str) -> bool {
    text.len() >= 40 && text.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c))
}

/// Refuses keys that the CRD would refuse, before anything is sent.
pub fn check_limits(spec: &RepositorySpec) -> Result<()> {
    let count = spec.key_entries().count();
    if count > MAX_KEYS {
        bail!(
            "the repository would have {count} keys, but can have at most {MAX_KEYS}. Spread the clients over \
             several repositories."
        );
    }
    if spec.key_entries().map(String::len).sum::<usize>() > MAX_LIST_BYTES {
        bail!(
            "the keys of a repository are limited to {} KiB in total. Use fewer keys, or ed25519 keys, which are \
             shorter.",
            MAX_LIST_BYTES / 1024
        );
    }
    Ok(())
}

pub fn ensure_unexpired(grant: &Grant) -> Result<()> {
    if let Some(time) = grant.expires
        && grant.is_expired(Timestamp::now())
    {
        bail!(
            "the key {} expired at {time}. Leave it out, or add it with `kubectl borg add-key` and a later \
             --expires.",
            grant.key.describe()
        );
    }
    Ok(())
}
