//! A model of which archives a schedule must keep. It follows the manual, and shares no code with the product.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::source::{ROOT, Source};
use crate::export::{Export, Files};

pub const KEEP: usize = 2;
const KEPT_PARTIAL: usize = 3;

struct Backup {
    archive: String,
    files: Files,
    /// A run that is killed late leaves a complete but unreported archive. It is not guaranteed, but retention counts
    /// it.
    is_reported: bool,
    is_held: bool,
    is_lost: bool,
}

#[derive(Default)]
pub struct Oracle {
    /// Oldest first.
    backups: Vec<Backup>,
    /// Every archive that is not a backup, by its stem. If a run has reported it, this has its name and the files that
    /// were readable.
    partial: BTreeMap<String, Option<(String, Files)>>,
    listed: BTreeSet<String>,
    pub figures: Figures,
    pub findings: Vec<String>,
}

#[derive(Default)]
pub struct Figures {
    pub runs: usize,
    pub completed: usize,
    pub partial: usize,
    pub held: usize,
    pub removed: usize,
    pub exports: usize,
    pub compared: usize,
    pub lost: usize,
    pub given_up: usize,
}

/// `NAMESPACE.SCHEDULE.TIME`, which is the whole name of a backup.
fn stem(archive: &str) -> String {
    archive.split('.').take(3).collect::<Vec<_>>().join(".")
}

fn has_shrunk(before: &Files, after: &Files) -> bool {
    let bytes = |files: &Files| files.values().map(Vec::len).sum::<usize>();
    4 * after.len() < before.len() || 4 * bytes(after) < bytes(before)
}

impl Oracle {
    pub fn expect(&mut self, is_true: bool, otherwise: impl Into<String>) -> bool {
        self.findings.extend((!is_true).then(|| otherwise.into()));
        is_true
    }

    /// Starts over for a new repository, but keeps the counts.
    pub fn forget_archives(&mut self) {
        (self.backups, self.partial, self.listed) = Default::default();
    }

    pub fn release_holds(&mut self) {
        self.backups.iter_mut().for_each(|backup| backup.is_held = false);
        self.partial.clear();
    }

    /// Records a run of `source`, and the archives that exist after it.
    pub fn record(&mut self, run: &Value, source: &Source, listed: BTreeSet<String>) {
        let (is_completed, reported) = (run["phase"] == "Completed", run["archive"].as_str().unwrap_or_default());
        self.figures.runs += 1;
        self.figures.completed += usize::from(is_completed);
        self.backups.retain(|backup| backup.is_reported || listed.contains(&backup.archive));

        let mut new: BTreeSet<String> = listed.difference(&self.listed).cloned().collect();
        // A run whose pod was deleted just as it succeeded is Completed, but has lost the name of its archive.
        new.extend(Some(reported.to_owned()).filter(|reported| !reported.is_empty()));
        let (whole, partial): (Vec<String>, Vec<String>) =
            new.into_iter().partition(|name| *name == stem(name) || is_completed && name == reported);
        self.expect(!is_completed || !whole.is_empty(), "a run that has completed has made no backup");
        for archive in partial {
            self.figures.partial += 1;
            self.partial.insert(stem(&archive), (archive == reported).then(|| (archive.clone(), source.readable())));
        }
        let stems: BTreeSet<String> = listed.iter().map(|name| stem(name)).collect();
        let gone: Vec<String> = self.listed.iter().filter(|name| !stems.contains(&stem(name))).cloned().collect();
        self.figures.removed += gone.len();
        self.expect(gone.is_empty() || !whole.is_empty(), format!("a run that made no backup has removed {gone:?}"));
        for archive in whole {
            let files = source.files.clone();
            self.add(Backup { archive, files, is_reported: is_completed, is_held: false, is_lost: false });
        }
        self.listed = listed;
    }

    /// Records the archives that exist after something other than a run.
    pub fn observe(&mut self, listed: BTreeSet<String>) {
        self.figures.removed += self.listed.difference(&listed).count();
        self.listed = listed;
    }

    fn add(&mut self, backup: Backup) {
        if let Some(before) = self.backups.last_mut().filter(|before| has_shrunk(&before.files, &backup.files)) {
            before.is_held = true;
            self.figures.held += 1;
        }
        self.backups.push(backup);
    }

    /// Returns the backups beyond `keep`, and those within it.
    fn by_age(&self) -> (&[Backup], &[Backup]) {
        self.backups.split_at(self.backups.len().saturating_sub(KEEP))
    }

    /// After a completed run, an archive beyond `keep` may exist only if the status lists it as held.
    pub fn judge_retention(&mut self, status: &Value) {
        let held = status["heldArchives"].as_array().cloned().unwrap_or_default();
        let is_explained = |archive: &String| held.iter().any(|held| held["archive"] == *archive);
        let old = self.by_age().0.iter().map(|backup| &backup.archive);
        let stray: Vec<&String> = old.filter(|old| self.listed.contains(*old) && !is_explained(old)).collect();
        self.expect(stray.is_empty(), format!("{stray:?} are beyond keep, and not listed as held"));
    }

    /// After a repair, every archive can be extracted, and only those that `report` names have lost anything.
    pub fn judge_repair(&mut self, export: Export, report: &str, listed: BTreeSet<String>) {
        let losses = Vec::from_iter(report.lines().filter(|line| line.starts_with("Lost")));
        let is_named = |archive: &&String| losses.iter().any(|line| line.contains(*archive));
        for archive in Vec::from_iter(self.listed.iter().filter(is_named).cloned()) {
            self.figures.given_up += 1;
            self.write_off(&archive);
        }
        for archive in &listed {
            self.expect(export.extract(archive).is_ok(), format!("{archive} cannot be extracted after the repair"));
        }
        self.listed = listed.clone();
        self.judge_all(export);
        // A damaged archive is no backup, so retention now counts from the next run.
        self.forget_archives();
        self.listed = listed;
    }

    /// Expects every guaranteed archive to exist, and the latest backups to have the right content.
    pub fn judge_latest(&mut self, export: Export) {
        self.judge(export, false);
    }

    /// Also reads the held and the partial archives, which takes longer.
    pub fn judge_all(&mut self, export: Export) {
        self.judge(export, true);
    }

    fn judge(&mut self, export: Export, reads_all: bool) {
        let (old, latest) = self.by_age();
        let held = old.iter().filter(|backup| backup.is_held).map(|backup| ("the held backup", backup, reads_all));
        let backups = held.chain(latest.iter().map(|backup| ("the backup", backup, true)));
        let backups = backups.filter(|(_, backup, _)| !backup.is_lost);
        let backups =
            backups.map(|(kind, backup, is_read)| (kind, backup.archive.clone(), backup.files.clone(), is_read));
        let partial = self.partial.values().rev().take(KEPT_PARTIAL).flatten();
        let partial = partial.map(|(name, files)| ("the partial archive", name.clone(), files.clone(), reads_all));
        let promised: Vec<_> = backups.chain(partial).collect();

        for (kind, archive, files, is_read) in promised {
            let loss = match self.listed.contains(&archive) {
                false => Some("is gone".to_owned()),
                true if is_read => self.compare(export, &archive, &files),
                true => None,
            };
            if let Some(loss) = loss {
                self.findings.push(format!("{kind} {archive} {loss}"));
                self.figures.lost += 1;
                self.write_off(&archive);
            }
        }
    }

    fn compare(&mut self, export: Export, archive: &str, files: &Files) -> Option<String> {
        self.figures.compared += 1;
        let mut found = match export.extract(archive) {
            Ok(found) => found,
            Err(error) => return Some(format!("cannot be extracted: {error}")),
        };
        // A run adds a file of its own beside the application's.
        found.retain(|path, _| path.starts_with(ROOT));
        let right = files.iter().filter(|(path, bytes)| found.get(*path) == Some(bytes)).count();
        (found != *files)
            .then(|| format!("has {} files, and {right} of the {} that it should", found.len(), files.len()))
    }

    /// Marks an archive as lost, so that it is reported only once. It stays listed, because retention has counted it.
    fn write_off(&mut self, archive: &str) {
        self.partial.entry(stem(archive)).and_modify(|files| *files = None);
        for backup in self.backups.iter_mut().filter(|backup| backup.archive == archive) {
            backup.is_lost = true;
        }
    }
}
