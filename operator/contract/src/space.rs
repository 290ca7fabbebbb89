//! What uses a repository's space, and what frees it.

use std::cmp::Reverse;

use serde::Serialize;

use crate::{
    problem::Problem,
    reason::Reason,
    safeguards::{DROP_UNDO, RESIZE},
    values::size::Size,
};

const COMPACT_ALL: (&str, &str) = ("compact", "--threshold 0");
const DISCARD: (&str, &str) = ("rollback", "--discard");

/// This is printed by `status -o json`, so its fields are a public format.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UsedSpace {
    /// Without what is set aside.
    #[serde(skip)]
    pub quota_bytes: u64,
    #[serde(skip)]
    pub storage_bytes: Option<u64>,
    pub archive_bytes: u64,
    pub deleted_bytes: u64,
    pub set_aside_bytes: u64,
    /// Without what gives way to backups.
    pub undo_bytes: u64,
    /// Whether a window was asked for, so that a plain compaction frees nothing.
    #[serde(skip)]
    pub has_undo_window: bool,
}

impl UsedSpace {
    /// The verb and the arguments of the command that frees deleted data at once.
    pub fn compaction(&self) -> (&'static str, &'static str) {
        if self.has_undo_window { DROP_UNDO } else { COMPACT_ALL }
    }

    /// The remedy that frees the most is first. One that frees next to nothing comes after those that always help.
    pub fn problem(&self) -> Problem {
        let (mut problem, size) = (Problem::new(Reason::OutOfSpace, "The repository has run out of space."), |bytes| {
            Size(bytes).approximate()
        });
        let mut gains = Vec::new();
        // What is set aside counts against the disk, and not against `storage`.
        if self.storage_bytes.is_none_or(|storage| self.quota_bytes < storage) {
            let purpose =
                format!("Data that was set aside uses {} of the volume. To erase it", size(self.set_aside_bytes));
            gains.push((self.set_aside_bytes, purpose, DISCARD));
        }
        if !self.has_undo_window {
            gains.push((
                self.deleted_bytes,
                format!("Deleted data uses {}. To free it", size(self.deleted_bytes)),
                COMPACT_ALL,
            ));
        }
        if self.has_undo_window || self.undo_bytes > 0 {
            let bytes = self.undo_bytes + self.deleted_bytes;
            let purpose = format!(
                "The undo window keeps {} of deleted data. To free it and give up undoing anything before now",
                size(bytes)
            );
            gains.push((bytes, purpose, DROP_UNDO));
        }
        gains.retain(|(bytes, ..)| *bytes > 0);
        gains.sort_by_key(|(bytes, ..)| Reverse(*bytes));
        let (large, small): (Vec<_>, Vec<_>) =
            gains.into_iter().partition(|(bytes, ..)| *bytes > self.quota_bytes / 50);
        let archives =
            if self.archive_bytes > 0 { format!("Archives use {}. ", size(self.archive_bytes)) } else { String::new() };
        let prune = format!("{archives}If you remove some with `borg prune` or `kubectl borg schedule prune`");
        let always = [(0, "To make it larger".to_owned(), RESIZE), (0, prune, self.compaction())];
        for (_, purpose, command) in large.into_iter().chain(always).chain(small) {
            problem = problem.remedy(purpose, &[command]);
        }
        problem
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_remedy_frees_the_most() {
        let full = UsedSpace { quota_bytes: 1000, ..UsedSpace::default() };
        for (space, first) in [
            (full, RESIZE),
            (UsedSpace { deleted_bytes: 1, set_aside_bytes: 2, ..full }, RESIZE),
            (UsedSpace { deleted_bytes: 300, set_aside_bytes: 200, ..full }, COMPACT_ALL),
            (UsedSpace { deleted_bytes: 200, set_aside_bytes: 300, ..full }, DISCARD),
            (UsedSpace { deleted_bytes: 200, set_aside_bytes: 300, storage_bytes: Some(1000), ..full }, COMPACT_ALL),
            (
                UsedSpace { deleted_bytes: 200, undo_bytes: 200, set_aside_bytes: 300, has_undo_window: true, ..full },
                DROP_UNDO,
            ),
        ] {
            let command = &space.problem().remedies[0].commands[0];
            assert_eq!((command.verb.as_str(), command.arguments.as_str()), first, "{space:?}");
        }
    }
}
