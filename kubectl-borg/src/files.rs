//! Files that the user names.

use std::{
    env,
    io::{self, Read},
    path::{Path, PathBuf},
};

use borg_crds::keys::MAX_FILE_BYTES;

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
