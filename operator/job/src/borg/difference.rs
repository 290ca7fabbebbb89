//! What differs between two archives, as `borg diff` prints it.

use std::io::{BufRead, BufReader};

use anyhow::{Context, Result};
use borg_contract::{
    job::reading::{Difference, DifferenceKind},
    values::archive_path::ArchivePath,
};
use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::{
    client::{self, Client, location},
    item::{self, MARKER},
    log::original_bytes,
};

#[derive(Deserialize)]
struct Line {
    path: ByteBuf,
    changes: Vec<Aspect>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Aspect {
    r#type: String,
    size: u64,
    added: u64,
    removed: u64,
}

pub fn for_each(
    client: &Client,
    [older, newer]: [&str; 2],
    paths: &[ArchivePath],
    mut visit: impl FnMut(Difference) -> Result<()>,
) -> Result<()> {
    let mut diff = client.command("diff");
    diff.args(["--json-lines", "--numeric-ids"]).args(item::only(paths)).args([&location(older), "--", newer]);
    let (log, visited) = client::run(&mut diff, |lines| {
        BufReader::new(lines).split(b'\n').try_for_each(|line| parse(&line?)?.map_or(Ok(()), &mut visit))
    })?;
    visited?;
    client.unless_warned(log).map(drop)
}

/// `None` if only times differ. They do for every file after a restore, or once Kubernetes has applied an fsGroup.
fn parse(line: &[u8]) -> Result<Option<Difference>> {
    let Line { path, mut changes } =
        serde_json::from_slice(line).context("Borg's list of differences cannot be read")?;
    changes.retain(|aspect| !["ctime", "mtime"].contains(&aspect.r#type.as_str()));
    if changes.len() > 1 {
        // Borg also calls a file modified whose mode or owner has changed.
        changes.retain(|aspect| aspect.r#type != "modified" || aspect.added + aspect.removed > 0);
    }
    let has = |word: &str| changes.iter().any(|aspect| aspect.r#type.starts_with(word));
    let change = match (has("added"), has("removed")) {
        (true, false) => DifferenceKind::Added,
        (false, true) => DifferenceKind::Removed,
        _ => DifferenceKind::Changed,
    };
    let size_if =
        |kind: &str| changes.iter().filter(|aspect| aspect.r#type == kind).map(|aspect| aspect.size).sum::<u64>();
    let difference = Difference {
        change,
        path: ArchivePath::from_bytes(&original_bytes(&path))?,
        added_bytes: size_if("added") + changes.iter().map(|aspect| aspect.added).sum::<u64>(),
        removed_bytes: size_if("removed") + changes.iter().map(|aspect| aspect.removed).sum::<u64>(),
        details: changes.into_iter().map(|aspect| aspect.r#type).collect(),
    };
    let is_marker =
        difference.path.as_bytes() == MARKER.as_bytes() && difference.added_bytes + difference.removed_bytes == 0;
    Ok((!difference.details.is_empty() && !is_marker).then_some(difference))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_bytes_and_times_are_no_difference() {
        let found = parse(br#"{"path": "B\udcfccher", "changes": [{"type": "modified", "added": 3, "removed": 2}, {"type": "mtime"}]}"#);
        let found = found.unwrap().unwrap();
        assert_eq!(
            (found.path.as_bytes(), found.change, found.added_bytes, found.removed_bytes),
            (&b"B\xfccher"[..], DifferenceKind::Changed, 3, 2)
        );
        assert_eq!(parse(br#"{"path": "a", "changes": [{"type": "ctime"}, {"type": "mtime"}]}"#).unwrap(), None);
        let gone = parse(br#"{"path": "a", "changes": [{"type": "removed", "size": 7}]}"#).unwrap().unwrap();
        assert_eq!((gone.change, gone.removed_bytes), (DifferenceKind::Removed, 7));
    }
}
