//! The maintenance commands, and the chores that the server does by itself.

use borg_contract::{integrity::DamageKind, upkeep::outcome::Fault};
use borg_server::integrity::{Chore, Commit, Extent, Observation, RollbackObstacle};

use crate::{
    borg::{Entry, Error, Segment},
    oracle::{self, MADE_WORSE},
    world::{Flaw, Outcome, Stopped, Volume, World, time},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Plain,
    AcceptLoss,
    ArchivesChecked,
}

impl World {
    pub fn do_chores(&mut self) -> Outcome {
        let mut tried = Vec::new();
        self.scan()?;
        while let Some(chore) = self.volume.state.chores().into_iter().find(|chore| !tried.contains(chore)) {
            tried.push(chore);
            match chore {
                Chore::RestoreConfig => self.step().map(|()| self.volume.repository.has_config = true)?,
                Chore::RewriteCommit => self.write_commit_again()?,
                Chore::Check => drop(self.check_by_borg(Check::Plain)?),
                Chore::Verify(_) => self.verify()?,
            }
            self.scan()?;
        }
        Ok(())
    }

    pub fn write_commit_again(&mut self) -> Outcome {
        let Volume { repository, state, .. } = &self.volume;
        let lost = if state.chores().contains(&Chore::RewriteCommit) { state.lost_commit() } else { None };
        let Some((found_at, commit)) = lost.and_then(|lost| Some((lost.found_at, lost.seen.clone()?))) else {
            return Ok(());
        };
        let rest = || repository.segments.range(..commit.number);
        let extent = Extent::new(rest().count() + 1, rest().map(|(_, file)| file.bytes()).sum::<u64>() + 17);
        let is_replaced =
            repository.last_commit() >= Some(commit.number) || rest().any(|(_, file)| time(file.second) > found_at);
        if extent != commit.extent || is_replaced {
            return Ok(());
        }
        let is_indexed = repository.index.as_ref().is_some_and(|index| index.transaction == commit.number);
        let own = rest()
            .filter(|(number, file)| Some(**number) > repository.last_commit() && !file.is_intact() && !is_indexed);
        let faults = Vec::from_iter(own.map(|(number, _)| (*number, Fault::Corrupted)));
        if !faults.is_empty() {
            return self.observe(&[Observation::Faults(&faults)]);
        }
        self.step()?;
        self.volume
            .repository
            .segments
            .insert(commit.number, Segment::new(commit.time.as_second(), vec![Entry::Commit]));
        self.observe(&[Observation::PutBack(commit.number)])?;
        self.scan()
    }

    fn borg_passes(&mut self) -> Outcome<bool> {
        self.step()?;
        let Volume { repository, state, .. } = &mut self.volume;
        let outdated = repository.index.take_if(|_| state.has_wrong_index() && state.damaged_segments().is_empty());
        let has_passed = repository.check();
        repository.index = repository.index.take().or(outdated);
        Ok(has_passed)
    }

    fn check_by_borg(&mut self, check: Check) -> Outcome<bool> {
        let has_passed = self.borg_passes()?;
        self.scan()?;
        if has_passed { self.record(check) } else { self.observe(&[Observation::CheckFailed]) }.map(|()| has_passed)
    }

    fn record(&mut self, check: Check) -> Outcome {
        let is_flawed = check == Check::AcceptLoss && self.flaw == Some(Flaw::AcceptingALossVerifies);
        let given_up = (check == Check::AcceptLoss).then_some(Observation::CommitGivenUp);
        let [proven, flawed] =
            [check == Check::ArchivesChecked, is_flawed].map(|is| is.then_some(Observation::ArchivesProven));
        self.observe(&Vec::from_iter(
            [given_up, proven, Some(Observation::CheckPassed), flawed].into_iter().flatten(),
        ))?;
        self.volume.history_lost_at.take_if(|_| check == Check::AcceptLoss);
        self.all_was_read();
        Ok(())
    }

    pub fn check(&mut self, check: Check) -> Outcome {
        self.scan()?;
        let Volume { repository, state, .. } = &self.volume;
        if check == Check::AcceptLoss && repository.segments.is_empty() {
            self.volume = Volume::default();
            self.oracle.all_was_read();
            return Ok(());
        }
        if !repository.has_config || repository.segments.is_empty() {
            return Err(Stopped);
        }
        let lacks_commit = repository.last_commit().is_none();
        if check != Check::AcceptLoss || !(lacks_commit || self.report().has(DamageKind::SegmentsDamaged)) {
            let can_tell = !lacks_commit && state.hidden_from_check().is_none();
            return (can_tell && self.check_by_borg(check)?).then_some(()).ok_or(Stopped);
        }
        self.verify()?;
        let last = self.volume.repository.last_commit();
        for number in self.volume.state.damaged_segments().into_keys().filter(|number| Some(*number) < last) {
            self.step()?;
            self.volume.repository.segments.entry(number).or_insert(Segment::new(self.clock, Vec::new()));
        }
        if lacks_commit || !self.borg_passes()? {
            self.observe(&[Observation::Salvaging])?;
            self.step()?;
            self.volume.repository.cut_out_damage(&mut self.clock);
            self.step()?;
            self.volume.repository.index = None;
            self.volume.repository.open().unwrap();
        }
        self.scan()?;
        self.record(check)
    }

    pub fn repair(&mut self, from_export: bool) -> Outcome {
        self.do_chores()?;
        let export = if from_export { self.export.clone() } else { None };
        let copy = export.unwrap_or_default().repository.segments;
        let Volume { repository, state, .. } = &self.volume;
        // The copy has to share a later segment with the repository, or the commit that is lost.
        let lost = state.lost_commit().and_then(|lost| lost.seen.as_ref());
        let is_last = |commit: &&Commit| {
            repository.last_commit().is_none_or(|last| time(repository.segments[&last].second) < commit.time)
        };
        let is_shared = |(number, file): &(&u64, &Segment)| {
            repository.segments.get(number).is_some_and(|own| own.second == file.second)
                || lost.filter(is_last).is_some_and(|commit| commit.time == time(file.second))
        };
        let shared = copy.iter().rfind(is_shared).map(|(number, _)| *number);
        let copy = Vec::from_iter(copy.into_iter().filter(|(number, _)| Some(*number) <= shared));
        let is_shortened = |(number, file): &&(u64, Segment)| {
            state.has_shrunk() && repository.segments.get(number).is_some_and(|own| own.bytes() < file.bytes())
        };
        let shortened = Vec::from_iter(copy.iter().filter(is_shortened).map(|(number, _)| (*number, Fault::Truncated)));
        self.observe(&[Observation::Faults(&shortened)])?;
        self.verify()?;
        for (number, file) in copy {
            if self.volume.state.damaged_segments().contains_key(&number) {
                let is_forgotten =
                    self.volume.repository.index.as_ref().is_some_and(|index| !index.hints.contains(&number));
                self.observe(&Vec::from_iter(is_forgotten.then_some(Observation::IndexOutdated)))?;
                self.step()?;
                self.volume.repository.segments.insert(number, file);
                self.observe(&[Observation::PutBack(number)])?;
                self.scan()?;
            }
        }
        self.do_chores()?;
        self.verify()
    }

    /// `schedule repair --yes`
    pub fn repair_with_a_schedule(&mut self) -> Outcome {
        self.repair(false)?;
        if self.volume.state.has_damaged_files() {
            self.check(Check::AcceptLoss)?;
        }
        self.repair_archives()?;
        self.check(Check::ArchivesChecked)
    }

    pub fn roll_back(&mut self, choice: usize) -> Outcome {
        self.scan()?;
        let (asked_at, points) = (time(self.clock + 1), &self.volume.points);
        let point = points.values().rev().skip(1).nth(choice % 3).ok_or(Stopped)?.clone();
        let (target, could_list) = (point.commit.number, oracle::can_be_listed(&self.volume.repository));
        if self.flaw != Some(Flaw::RollingBackReadsNothing) {
            if self.volume.state.obstacle_to_rollback(target, asked_at) == Some(RollbackObstacle::Unverified) {
                self.verify()?;
            }
            self.volume.state.obstacle_to_rollback(target, asked_at).map_or(Ok(()), |_| Err(Stopped))?;
        }
        let extent = self.files(target).up_to(target);
        let lacks_commit = self.volume.repository.segments.get(&target).is_none_or(|file| file.bytes() < 17);
        if lacks_commit || extent.segments != point.commit.extent.segments || !self.volume.repository.has_config {
            return Err(Stopped);
        }
        let is_as_recorded =
            if point.was_measured { extent == point.commit.extent } else { !self.volume.state.has_shrunk() };
        self.observe(&[Observation::RolledBack { to: Commit { extent, ..point.commit }, is_as_recorded }])?;
        self.volume.pending_rollback = Some(target);
        self.do_chores()?;
        self.oracle.expect(!could_list || self.volume.repository.clone().open().is_ok(), MADE_WORSE);
        Ok(())
    }

    pub fn export(&mut self) -> Outcome {
        self.scan()?;
        let Volume { repository, state, .. } = &self.volume;
        if state.has_damaged_files() || repository.last_commit().is_none() {
            return Err(Stopped);
        }
        if !Self::faults(repository).is_empty() {
            return self.unless_met(Err(Error::Integrity));
        }
        let mut copy = self.volume.clone();
        let last = repository.last_commit();
        copy.repository.segments.retain(|number, _| Some(*number) <= last);
        self.export = Some(copy);
        Ok(())
    }

    /// An import, or a restore from the off-site copy, onto a new volume.
    pub fn arrive(&mut self, mut copy: Volume, has_lost_data: bool) -> Outcome {
        // Neither takes a copy that has lost its last commit.
        let last = copy.repository.last_commit();
        if last.is_none()
            || !copy.repository.has_config
            || copy.repository.index.as_ref().is_some_and(|index| Some(index.transaction) > last)
        {
            return Err(Stopped);
        }
        copy.repository.segments.retain(|number, _| Some(*number) <= last);
        let (repository, faults) = (copy.repository.clone(), Self::faults(&copy.repository));
        self.volume = Volume::default();
        self.oracle.all_was_read();
        self.step()?;
        let crash = self.steps_until_crash.take();
        self.volume = Volume { repository: Default::default(), ..copy };
        self.observe(&[Observation::Arrived { has_lost_data }, Observation::Faults(&faults)])?;
        self.steps_until_crash = crash;
        self.step()?;
        self.volume.repository = repository;
        self.scan()?;
        self.observe(&[Observation::Verified { started_at: time(self.clock), intact: &[], is_index_damaged: false }])
    }
}
