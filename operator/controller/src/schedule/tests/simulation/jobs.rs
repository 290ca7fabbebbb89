//! A repository, and the Jobs that work on it. They take the steps of `borg_job`'s tasks, without borg.

use std::{collections::BTreeMap, time::Duration};

use borg_contract::{
    job::{ArchiveChoice, BackupRequest, JobReport, RestoreWish, doubt::Doubt, kept::KeptArchives},
    notice::RolledBack,
};
use borg_job::archives::{
    choice::choose,
    name::{Archive, Encryption, Kind, Listed, Listing, Repository as Identity, entries},
    retention::{Content, Policy},
    series::Series,
};
use jiff::Timestamp;

use super::{Fault, oracle::Ledger};

/// Everything that a rollback takes back.
#[derive(Clone, Default)]
pub struct State {
    pub archives: Vec<Archive>,
    files: BTreeMap<Timestamp, u64>,
    pub ledger: Ledger,
}

#[derive(Default)]
pub struct Repository {
    /// `None` until it is initialised.
    pub id: Option<String>,
    pub volume: u32,
    pub state: State,
    /// The state after each Job.
    pub earlier: Vec<(Timestamp, State)>,
    pub rollback: Option<RolledBack>,
}

/// The last step that a run takes before it is killed.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Reach {
    Create,
    Hold,
    Rename,
    End,
}

pub struct Visit<'a> {
    pub request: &'a BackupRequest,
    pub memory: KeptArchives,
    pub fault: Fault,
    pub now: Timestamp,
}

impl Repository {
    /// Returns the report, and the names of the archives that were removed.
    pub fn back_up(&mut self, visit: &Visit<'_>, files: u64, reach: Reach) -> (JobReport, Vec<String>) {
        self.id.get_or_insert_with(|| format!("made-at-{}", visit.now.as_second()));
        let (mut series, mut report) = self.open(visit);
        let (draft, content) = (stored(&series.draft(Default::default())), |files| Content { files, bytes: files });
        self.state.files.insert(draft.time, files);
        let to_compare = if reach >= Reach::Hold { series.latest_backups() } else { Vec::new() };
        for mut previous in to_compare {
            previous.description.take_if(|_| visit.fault == Fault::ForgetsSource);
            let before = content(self.state.files[&previous.time]);
            series.hold_for(&previous, before, content(files), visit.now).into_iter().for_each(|hold| series.add(hold));
        }
        let archive = if reach >= Reach::Rename { draft.of_kind(Kind::Whole) } else { draft };
        series.add(archive.clone());
        series.report_backup(&archive, &mut report);
        let is_removing = reach == Reach::End && visit.fault != Fault::KeepsEverything;
        let expired = if is_removing { series.expired(series.policy()) } else { Vec::new() };
        self.close(series, &expired, report)
    }

    pub fn prune(&mut self, visit: &Visit<'_>, releases_held: bool) -> (JobReport, Vec<String>) {
        let (mut series, report) = self.open(visit);
        series.memory.vanished.clear();
        let expired = series.expired(Policy { releases_held, ..series.policy() });
        self.close(series, &expired, report)
    }

    /// The archive that a drill takes, or with a `wish` a restore.
    pub fn choose(&self, series: &str, wish: Option<(&RestoreWish, bool)>, now: Timestamp) -> Option<&Archive> {
        let archives = &self.state.archives;
        let names = archives.iter().map(|archive| listed(archive, String::new())).collect();
        let choice = ArchiveChoice { series: Some(series.to_owned()), ..ArchiveChoice::default() };
        let name = choose(&listing(names), &choice, now).ok()?.name;
        let is_in_doubt = wish.is_some_and(|(wish, makes_whole)| {
            let entries = entries(archives);
            Doubt::about(entries.iter().find(|entry| entry.name == name).unwrap(), &entries, wish, makes_whole, now)
                .is_some()
        });
        archives.iter().find(|archive| archive.name == name && !is_in_doubt)
    }

    /// Call this once the ledger is up to date.
    pub fn commit(&mut self, now: Timestamp) {
        self.earlier.push((now + Duration::from_secs(1), self.state.clone()));
    }

    fn open<'a>(&self, visit: &Visit<'a>) -> (Series<'a>, JobReport) {
        let id = self.id.clone().unwrap();
        let memory = if visit.memory.repository_id == id { visit.memory.clone() } else { KeptArchives::default() };
        let report = JobReport { repository: Some(format!("{} {id}", visit.request.url)), ..JobReport::default() };
        (Series::new(visit.request, self.state.archives.clone(), id, &memory, self.rollback, visit.now), report)
    }

    fn close(
        &mut self,
        mut series: Series<'_>,
        expired: &[Archive],
        mut report: JobReport,
    ) -> (JobReport, Vec<String>) {
        series.archives.retain(|archive| !expired.contains(archive));
        series.report(&mut report);
        self.state.archives = series.archives;
        (report, expired.iter().map(|archive| archive.name.clone()).collect())
    }
}

/// The archive as the next Job reads it.
fn stored(archive: &Archive) -> Archive {
    listing(vec![listed(archive, archive.comment().unwrap())]).scheduled().remove(0)
}

fn listed(archive: &Archive, comment: String) -> Listed {
    Listed { name: archive.name.clone(), start: Default::default(), comment }
}

fn listing(archives: Vec<Listed>) -> Listing {
    Listing { repository: Identity { id: String::new() }, encryption: Encryption { mode: String::new() }, archives }
}
