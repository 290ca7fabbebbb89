//! One schedule's archives, and what a run decides about them.

use std::sync::Arc;

use borg_contract::{
    job::{
        BackupRequest, Drills, HOLD, HeldArchive, HoldCause, Holds, JobReport,
        description::{DescribedClaim, Description, User},
        kept::KeptArchives,
    },
    notice::RolledBack,
    values::period::after,
};
use jiff::Timestamp;

use super::{
    memory,
    name::{Archive, Kind},
    retention::{Content, Policy},
};

const MAX_REPORTED_HOLDS: usize = 5;

pub struct Series<'a> {
    /// Oldest first.
    pub archives: Vec<Archive>,
    /// When the archives were listed. The whole run uses this time, so that an archive cannot expire halfway through.
    pub now: Timestamp,
    /// What the next run is to know. Its lists of archives and holds are filled in when it is reported.
    pub memory: KeptArchives,
    spared: Option<String>,
    request: &'a BackupRequest,
}

impl<'a> Series<'a> {
    /// `archives` is oldest first, and `earlier` is what the schedule remembers of this repository.
    pub fn new(
        request: &'a BackupRequest,
        mut archives: Vec<Archive>,
        repository_id: String,
        earlier: &KeptArchives,
        rollback: Option<RolledBack>,
        now: Timestamp,
    ) -> Self {
        archives.retain(|archive| archive.series == request.series);
        let vanished =
            memory::vanished(earlier, &request.series, &archives, &Policy::of(&request.rules, now), rollback);
        let memory = KeptArchives {
            version: KeptArchives::VERSION,
            time: now,
            repository_id,
            vanished,
            ..KeptArchives::default()
        };
        Self { spared: spared(&request.drills, &archives), archives, now, memory, request }
    }

    pub fn policy(&self) -> Policy<'_> {
        let (schedule_created, spared) = (self.request.schedule_created, self.spared.as_deref());
        Policy { schedule_created, spared, ..Policy::of(&self.request.rules, self.now) }
    }

    pub fn expired(&self, policy: Policy<'_>) -> Vec<Archive> {
        policy.expired(&self.archives).into_iter().cloned().collect()
    }

    /// The archive that a run creates. It sorts last, even if the previous one was made on a node whose clock was
    /// slightly ahead.
    pub fn draft(&self, reader: User) -> Archive {
        let last = self.archives.iter().rfind(|archive| !archive.is_from_the_future(self.now));
        let second = self.now.as_second().max(last.map_or(0, |last| last.time.as_second() + 1));
        let BackupRequest { claim, objects, paths, excludes, exclude_caches, rules, series, .. } = self.request.clone();
        let (version, rules, spared) = (Description::VERSION, Some(rules), self.spared.clone());
        let description =
            Description { version, reader, claim, objects, paths, excludes, exclude_caches, rules, spared };
        let time = Timestamp::from_second(second).unwrap_or(self.now);
        Archive { description: Some(Arc::new(description)), ..Archive::new(&series, time, Kind::Partial) }
    }

    /// The newest complete archive, and the newest ones that are in doubt or damaged if those are later.
    pub fn latest_backups(&self) -> Vec<Archive> {
        let dated = || self.archives.iter().rev().filter(|archive| !archive.is_from_the_future(self.now));
        let kinds = [|archive: &Archive| archive.kind == Kind::Whole, Archive::has_whole_source, Archive::is_backup];
        let mut latest = Vec::from_iter(kinds.iter().filter_map(|fits| dated().find(|archive| fits(archive))).cloned());
        latest.dedup();
        latest
    }

    /// The hold that `previous`, which has the content `before`, needs if an archive with `content` follows it at `time`.
    pub fn hold_for(&self, previous: &Archive, before: Content, content: Content, time: Timestamp) -> Option<Archive> {
        let is_same_source = |earlier: &Description| match (&self.request.claim, &earlier.claim) {
            (Some(claim), Some(earlier)) => claim.follows(earlier, previous.time),
            (None, None) => match (&self.request.objects, &earlier.objects) {
                (Some(objects), Some(earlier)) => objects.follows(earlier),
                (objects, earlier) => objects.is_none() && earlier.is_none(),
            },
            _ => false,
        };
        let hold_cause = match previous.description.as_deref() {
            Some(earlier) if !is_same_source(earlier) => HoldCause::SourceChanged,
            _ if content.has_shrunk_from(before) => HoldCause::SourceShrank,
            _ => return None,
        };
        let until = after(time, HOLD);
        let until = Timestamp::from_second(until.as_second()).unwrap_or(until);
        Some(Archive { hold_cause, ..Archive::new(&previous.series, previous.time, Kind::Hold(until)) })
    }

    pub fn add(&mut self, archive: Archive) {
        self.archives.push(archive);
        self.archives.sort_by_key(|archive| archive.time);
    }

    /// Reports which archives stay, and which of them are held.
    pub fn report(&self, report: &mut JobReport) {
        // An archive that is about to be removed must not be missed if the report of its removal is lost.
        let expired = self.policy().expired(&self.archives);
        let staying = Vec::from_iter(self.archives.iter().filter(|archive| !expired.contains(archive)).cloned());
        report.kept = Some(memory::remember(&self.memory, &staying));
        let held = |hold: &Archive| {
            let until = hold.held_until()?;
            let archive = self.archives.iter().find(|archive| hold.protects(archive))?;
            Some(HeldArchive { archive: archive.name.clone(), until, reason: hold.hold_cause })
        };
        let mut archives: Vec<HeldArchive> = self.archives.iter().rev().filter_map(held).collect();
        archives.dedup_by(|earlier, later| later.archive == earlier.archive);
        archives.truncate(MAX_REPORTED_HOLDS);
        archives.reverse();
        report.holds = Some(Holds { time: self.now, archives });
    }

    /// Reports that `archive` has been given its final name.
    pub fn report_backup(&self, archive: &Archive, report: &mut JobReport) {
        let identity = |claim: &DescribedClaim| DescribedClaim {
            name: claim.name.clone(),
            uid: claim.uid.clone(),
            ..Default::default()
        };
        (report.archive, report.is_dump) = (Some(archive.name.clone()), self.request.is_dump);
        report.has_objects = self.request.objects.is_some();
        report.claim = self.request.claim.as_ref().map(identity);
        self.report(report);
    }
}

/// The archive that stays while drills fail. Each new archive names it, so that it also stays once the schedule that
/// knew of the failure has been deleted.
fn spared(drills: &Drills, archives: &[Archive]) -> Option<String> {
    let complete = || archives.iter().filter(|archive| archive.kind == Kind::Whole);
    let present = |name: &Option<String>| complete().find(|archive| Some(&archive.name) == name.as_ref());
    let inherited = || present(&archives.iter().rfind(|archive| archive.is_backup())?.description.as_ref()?.spared);
    let archive = match drills {
        Drills::Passing => None,
        Drills::Unknown => inherited(),
        Drills::Failing { last_passed } => present(last_passed).or_else(inherited).or_else(|| complete().next()),
    };
    archive.map(|archive| archive.name.clone())
}
