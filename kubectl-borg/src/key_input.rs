//! Keys as the command line gives them: a file, `-`, or the text itself.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, IsTerminal, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use borg_crds::{
    keys::{self, Key, KeyError, MAX_FILE_BYTES, MAX_KEYS, MAX_LIST_BYTES},
    text::printable,
};

use crate::output;

/// Deals with keys that start with dashes, which clap would take for flags and repeat in its error.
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

/// The keys of all `sources`, each once.
pub fn read_all(sources: &[String]) -> Result<Vec<Key>> {
    let mut keys: Vec<Key> = Vec::new();
    for source in sources {
        for key in read(source)? {
            if !keys.iter().any(|known| known.is_same(&key)) {
                keys.push(key);
            }
        }
    }
    Ok(keys)
}

pub fn read(source: &str) -> Result<Vec<Key>> {
    let path = expand_home(source);
    let (origin, bytes) = if source == "-" {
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
                "{origin} is neither a key nor a readable file: {error}. Give a .pub file, or a whole key in quotes."
            )
        })?;
        (origin, bytes)
    };
    keys::parse_file(&bytes).with_context(|| origin)
}

/// A stray line of a private key must not be repeated in a message.
fn may_be_key_data(text: &str) -> bool {
    text.len() >= 40 && text.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c))
}

/// Refuses a list that the CRD would refuse, before anything is sent.
pub fn check_limits(entries: &[String]) -> Result<()> {
    if entries.len() > MAX_KEYS {
        bail!("that makes {} keys, and a repository has at most {MAX_KEYS}. Use more repositories.", entries.len());
    }
    if entries.iter().map(String::len).sum::<usize>() > MAX_LIST_BYTES {
        bail!("the keys of a repository may take {} KiB together. Use fewer, or ed25519 keys.", MAX_LIST_BYTES / 1024);
    }
    Ok(())
}

/// A key in one line for a person.
pub fn describe(key: &Key) -> String {
    format!("{} {}", key.fingerprint(), key.comment()).trim_end().to_owned()
}

/// A shell leaves the tilde in `--ssh-key=~/key.pub` as it is.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    path.strip_prefix("~").ok().zip(env::home_dir()).map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

/// Reads one byte past the limit, so that an endless input is refused at once.
pub fn read_bounded(input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
