//! The model and the state machine together. This stands in for the server's effects: it lists and reads the files, and
//! tells the machine what it finds.

use std::collections::BTreeMap;

use borg_contract::{integrity::Integrity, upkeep::outcome::Fault};
use borg_server::integrity::{Commit, Files, Observation, Segment, Sign, State, step};
use jiff::Timestamp;

use crate::{
    borg::{Error, Repository},
    oracle::Oracle,
};

/// A fault of an earlier release, which the simulation must catch when it is put back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    AcceptingALossVerifies,
    MeetingDamageChangesNothing,
    RollingBackReadsNothing,
}

/// A step has failed, or the server has been killed.
pub struct Stopped;

pub type Outcome<T = ()> = Result<T, Stopped>;

/// A transaction in the server's history.
#[derive(Clone, Debug)]
pub struct Point {
    pub commit: Commit,
    pub was_measured: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Volume {
    pub repository: Repository,
    pub state: State,
    pub points: BTreeMap<u64, Point>,
    pub pending_rollback: Option<u64>,
    pub history_lost_at: Option<Timestamp>,
}

#[derive(Default)]
pub struct World {
    pub volume: Volume,
    pub export: Option<Volume>,
    pub oracle: Oracle,
    pub clock: i64,
    pub flaw: Option<Flaw>,
    /// The server is killed before that many more steps have begun.
    pub steps_until_crash: Option<u32>,
}

pub fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

impl World {
    /// Comes before every change to the volume.
    pub fn step(&mut self) -> Outcome {
        self.clock += 1;
        let Some(left) = &mut self.steps_until_crash else { return Ok(()) };
        *left = left.checked_sub(1).ok_or(Stopped)?;
        Ok(())
    }

    pub fn observe(&mut self, observations: &[Observation<'_>]) -> Outcome {
        self.step()?;
        for observation in observations {
            self.volume.state = step(std::mem::take(&mut self.volume.state), observation, time(self.clock));
        }
        Ok(())
    }

    pub fn report(&self) -> Integrity {
        Integrity { history_lost_at: self.volume.history_lost_at, ..self.volume.state.report() }
    }

    /// The server records what a client meets before the client hears of it.
    pub fn unless_met<T>(&mut self, result: Result<T, Error>) -> Outcome<T> {
        let sign = match result {
            Ok(value) => return Ok(value),
            Err(Error::CannotOpen) => return Err(Stopped),
            Err(Error::Integrity) => Sign::BadSegment,
            Err(Error::NotFound) => Sign::LostChunk,
        };
        if self.flaw != Some(Flaw::MeetingDamageChangesNothing) {
            self.observe(&[Observation::Met(sign)])?;
        }
        self.oracle.damage_was_met();
        Err(Stopped)
    }

    pub fn scan(&mut self) -> Outcome {
        self.scan_as(false)
    }

    pub fn scan_as(&mut self, is_from_a_client: bool) -> Outcome {
        if let Some(target) = self.volume.pending_rollback {
            self.step()?;
            self.volume.repository.segments.retain(|number, _| *number <= target);
            self.step()?;
            self.volume.repository.index.take_if(|index| index.transaction > target);
            self.volume.pending_rollback = None;
        }
        let repository = &self.volume.repository;
        let last = match repository.last_commit() {
            _ if repository.segments.is_empty() => return self.observe(&[Observation::NoSegments]),
            _ if !repository.has_config => return self.observe(&[Observation::NoConfig]),
            None => {
                return self.observe(&[Observation::NoCommit {
                    index: repository.index.as_ref().map(|index| index.transaction),
                }]);
            }
            Some(last) => last,
        };
        let (files, written) = (self.files(last), time(repository.segments[&last].second));
        let point = self.volume.points.get(&last).filter(|point| point.was_measured && point.commit.time == written);
        let recorded = point.map(|point| point.commit.clone());
        self.observe(&[Observation::Files { files: &files, recorded, is_from_a_client }])?;

        let Volume { repository, state, points, .. } = &mut self.volume;
        let is_same = |number: &u64, point: &Point| {
            repository.segments.get(number).is_some_and(|file| time(file.second) == point.commit.time)
        };
        points.retain(|number, point| *number <= last && is_same(number, point));
        let commit = Commit { number: last, time: written, extent: files.up_to(last), manifest: None };
        points.entry(last).or_insert(Point { commit, was_measured: !state.has_damaged_files() });
        let lost = state.lost_commit().map(|lost| lost.number).filter(|number| *number > last);
        let faults = lost.map(|number| self.unmet(number)).unwrap_or_default();
        self.observe(&[Observation::Faults(&faults)])
    }

    pub fn files(&self, last: u64) -> Files {
        let repository = &self.volume.repository;
        let index = repository.index.as_ref();
        let hints = index.filter(|index| index.transaction == last).into_iter().flat_map(|index| index.hints.clone());
        let listed = repository.segments.range(..=last);
        Files {
            segments: listed
                .map(|(number, file)| Segment { number: *number, bytes: file.bytes(), modified: time(file.second) })
                .collect(),
            index: index.map(|index| index.transaction),
            lacking: self.unmet(last).into_iter().map(|(number, _)| number).collect(),
            absent: hints.filter(|number| !repository.segments.contains_key(number)).collect(),
            manifest: repository.manifest().ok().map(|(id, _)| id.to_string()),
            ..Files::default()
        }
    }

    /// The segments that the index of that transaction needs, and that are missing or too short.
    fn unmet(&self, transaction: u64) -> Vec<(u64, Fault)> {
        let Repository { segments, index, .. } = &self.volume.repository;
        let places =
            index.iter().filter(|index| index.transaction == transaction).flat_map(|index| index.places.values());
        let fault = |(number, position): &(u64, usize)| match segments.get(number) {
            None => Some((*number, Fault::Missing)),
            Some(file) => {
                (file.entries.len() + usize::from(file.rest > 0) <= *position).then_some((*number, Fault::Truncated))
            }
        };
        BTreeMap::from_iter(places.filter_map(fault)).into_iter().collect()
    }

    /// The committed segments that fail their checksums.
    pub fn faults(repository: &Repository) -> Vec<(u64, Fault)> {
        let committed = repository.segments.iter().filter(|(number, _)| Some(**number) <= repository.last_commit());
        let damaged = committed.filter(|(_, file)| !file.is_intact());
        damaged.map(|(number, file)| (*number, file.rotten.map_or(Fault::Truncated, |_| Fault::Corrupted))).collect()
    }

    pub fn verify(&mut self) -> Outcome {
        self.scan()?;
        let (started_at, repository) = (time(self.clock), self.volume.repository.clone());
        for (segment, fault) in Self::faults(&repository) {
            self.observe(&[Observation::FaultInVerify { segment, fault, started_at }])?;
        }
        let committed = repository.segments.iter().filter(|(number, _)| Some(**number) <= repository.last_commit());
        let intact = Vec::from_iter(committed.filter(|(_, file)| file.is_intact()).map(|(number, _)| *number));
        self.observe(&[Observation::Verified {
            started_at,
            intact: &intact,
            is_index_damaged: repository.index.is_none(),
        }])?;
        self.all_was_read();
        Ok(())
    }

    /// Nothing reads the segments of a commit while it is lost, and only an index that is up to date shows what is missing.
    pub fn all_was_read(&mut self) {
        let repository = &self.volume.repository;
        self.oracle.all_was_read();
        if repository.outdated_index().is_some()
            || repository
                .segments
                .iter()
                .any(|(number, file)| Some(*number) > repository.last_commit() && !file.is_intact())
        {
            self.oracle.bytes_went_bad();
        }
    }
}
