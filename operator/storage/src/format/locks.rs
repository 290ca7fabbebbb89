//! Borg's lock on a repository: a directory for the exclusive holder, and a roster file that lists all holders.

use std::{collections::BTreeMap, fs, io, path::Path};

use super::disk::{entries, unless_missing};

#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub host: String,
    pub pid: i32,
}

pub fn holders(repository: &Path) -> io::Result<Vec<Holder>> {
    let roster = unless_missing(fs::read(repository.join("lock.roster")))?.unwrap_or_default();
    // Borg also treats a damaged roster as empty.
    let roster: BTreeMap<String, Vec<(String, i32, u64)>> = serde_json::from_slice(&roster).unwrap_or_default();
    let mut holders: Vec<Holder> = roster.into_values().flatten().map(|(host, pid, _)| Holder { host, pid }).collect();
    for entry in entries(&repository.join("lock.exclusive"))? {
        let name = entry.file_name().to_string_lossy().into_owned();
        let (host, pid_and_thread) = name.rsplit_once('.').unwrap_or((&name, ""));
        let pid = pid_and_thread.split('-').next().and_then(|pid| pid.parse().ok());
        holders.push(Holder { host: host.to_owned(), pid: pid.unwrap_or_default() });
    }
    Ok(holders)
}

/// Returns whether there was a lock.
pub fn clear(repository: &Path) -> io::Result<bool> {
    let exclusive = unless_missing(fs::remove_dir_all(repository.join("lock.exclusive")))?;
    let roster = unless_missing(fs::remove_file(repository.join("lock.roster")))?;
    Ok(exclusive.or(roster).is_some())
}
