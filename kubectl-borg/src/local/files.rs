//! Files that the user names.

use std::{
    env,
    io::{self, Read},
    net::Ipv4Addr,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use borg_contract::values::keys::MAX_FILE_BYTES;

use crate::terminal::UsageError;

/// Expands a leading `~`, because the shell does not do so in `--ssh-key=~/key.pub`.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    path.strip_prefix("~").ok().zip(env::home_dir()).map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

/// Rejects URLs and remote paths, which would otherwise be created as relative directories.
pub fn local_directory(path: &Path) -> Result<PathBuf> {
    let text = path.to_string_lossy();
    if is_remote(&text) {
        bail!(UsageError(format!(
            "\"{text}\" is a URL or a path on another machine, and only a directory on this machine works here. \
             Mount that storage, and give the mount's path. For a local directory of that name, write \"./{text}\"."
        )));
    }
    Ok(expand_home(path))
}

/// As in scp, a colon before the first slash means a remote path. A time, as in `backup-03:00`, does not count.
fn is_remote(text: &str) -> bool {
    let Some((host, rest)) = text.split('/').next().and_then(|first| first.split_once(':')) else { return false };
    let is_time = host.ends_with(|c: char| c.is_ascii_digit())
        && rest.as_bytes().get(..2).is_some_and(|minutes| minutes.iter().all(u8::is_ascii_digit))
        && !host.contains(['@', '['])
        && host.parse::<Ipv4Addr>().is_err();
    !is_time
}

/// Reads one byte past the limit, so that an endless input is refused at once.
pub fn read_bounded(input: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_no_directory_until_it_is_written_as_a_path() {
        let urls =
            ["sftp://nas/b", "s3://b", "S3:/b", "file:///b", "me@nas:b", "me@nas1:22/b", "nas:b", "nas:", "[::1]:b"];
        for url in urls.into_iter().chain(["10.0.0.1:22/b", "rclone:remote:b"]) {
            let refusal = local_directory(Path::new(url)).unwrap_err().to_string();
            assert!(refusal.contains(&format!("\"./{url}\"")), "{refusal}");
            local_directory(Path::new(&format!("./{url}"))).unwrap();
        }
        for path in ["copy", "/mnt/a:b", "copies/me@nas:b", "photos-2026-12-01T03:00:00", "me@laptop"] {
            assert_eq!(local_directory(Path::new(path)).unwrap(), Path::new(path));
        }
    }
}
