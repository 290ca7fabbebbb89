//! One history: what people, applications and the clock do, and what the oracle has to say about each step.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use borg_cluster::workloads::{
    coverage::{State, judge},
    description::restored_mark,
};
use borg_contract::{
    job::{BackupRequest, Drills, JobReport, RestoreWish, Retention},
    names::ScheduleId,
    notice::RolledBack,
};
use borg_crds::{
    names::{MetadataExt, RESTORED, RESTORING},
    schedule::ScheduleSpec,
};
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::json;

use super::{
    Fault,
    cluster::{Cluster, REPOSITORIES, Work, destination, end_job, new_claim},
    jobs::{Reach, Repository, Visit},
    oracle::{Data, Wish},
};
use crate::{schedule::decide::jobs::request, testing::parse};

const KINDS: usize = 17;
/// The hours that can pass between two events.
const PACES: [&[u64]; 4] = [&[1], &[1, 5, 11, 24], &[24, 24 * 7, 24 * 31], &[1, 24, 24 * 31, 24 * 365]];
const CLAIMS: [&str; 2] = ["a", "b"];

#[derive(Clone, Copy, Debug)]
enum Event {
    Run(Reach),
    Drill,
    Prune {
        held: bool,
    },
    SetRules(Wish),
    SetClaim(&'static str),
    SetRepository(&'static str),
    TogglePaths,
    DeleteSchedule,
    CreateSchedule(Wish),
    Shrink,
    ToggleCorruption,
    Relabel,
    DeleteClaim,
    /// The application starts on a new PVC.
    ReplaceClaim,
    Restore {
        finishes: bool,
    },
    RollBack,
    Empty,
    /// By an earlier copy, with the same ID.
    Replace,
}

pub struct Story {
    random: Rng,
    fault: Fault,
    now: Timestamp,
    has_selector: bool,
    /// A history has only a few kinds of event, so that those meet often.
    kinds: Vec<usize>,
    cluster: Cluster,
    repositories: [Repository; 2],
    /// From here on, what really is.
    data: BTreeMap<&'static str, Data>,
    /// The PVC that the schedule is for.
    claim: &'static str,
    wish: Wish,
    volumes: u32,
    /// The last complete archive of each volume.
    last_backups: BTreeMap<u32, String>,
    last_passed: Option<String>,
    /// The archive that a failed drill protects, and whether a run has seen that.
    guarded: Option<(String, bool)>,
    has_had_failed_drill: bool,
}

impl Story {
    /// Returns how often the PVC was covered, or what went wrong and how.
    pub fn tell(seed: u64, fault: Fault) -> Result<u64, String> {
        let mut random = Rng::with_seed(seed);
        let (count, pace) = (random.usize(2..=8), random.choice(PACES).unwrap());
        let mut story = Self {
            kinds: random.choose_multiple(0..KINDS, count),
            random,
            fault,
            now: "2026-03-27T22:30:00Z".parse().unwrap(),
            has_selector: seed.is_multiple_of(5),
            cluster: Cluster::default(),
            repositories: Default::default(),
            data: BTreeMap::new(),
            claim: "a",
            wish: Wish::default(),
            volumes: 0,
            last_backups: BTreeMap::new(),
            last_passed: None,
            guarded: None,
            has_had_failed_drill: false,
        };
        CLAIMS.into_iter().for_each(|name| story.create_claim(name, 300));
        let (mut events, mut covered) = (Vec::new(), 0);
        for _ in 0..story.random.usize(6..=26) {
            let event = story.choose_event();
            events.push((story.now, event));
            let violation = |violation| format!("{violation}\n{events:#?}");
            covered += u64::from(story.take(event).and_then(|()| story.check_coverage()).map_err(violation)?);
            story.now += Duration::from_hours(*story.random.choice(pace).unwrap());
        }
        Ok(covered)
    }

    fn choose_event(&mut self) -> Event {
        let random = &mut self.random;
        let mut count = |odds, most| (random.u8(..odds) == 0).then(|| random.u32(1..=most));
        let (hourly, daily, monthly, yearly) = (count(8, 3), count(5, 3), count(4, 12), count(8, 2));
        let keep = (random.u8(..8) > 0).then(|| random.u32(1..=3));
        let zone = random.choice([None, None, Some("Europe/London"), Some("Pacific/Auckland")]).unwrap();
        let wish = Wish { keep, hourly, daily, monthly, yearly, zone };
        if self.cluster.own.is_none() && self.cluster.parent.is_none() {
            return Event::CreateSchedule(wish);
        }
        let (is_runnable, random) = (self.is_runnable(), &mut self.random);
        let way_out = [Event::Restore { finishes: true }, Event::ReplaceClaim, Event::Relabel, Event::DeleteSchedule];
        if random.bool() {
            return if is_runnable { Event::Run(Reach::End) } else { random.choice(way_out).unwrap() };
        }
        let other_source =
            if self.has_selector { Event::Relabel } else { Event::SetClaim(random.choice(CLAIMS).unwrap()) };
        let events: [Event; KINDS] = [
            Event::Run(random.choice([Reach::Create, Reach::Hold, Reach::Rename]).unwrap()),
            Event::Drill,
            Event::Drill,
            Event::Prune { held: random.bool() },
            Event::SetRules(wish),
            other_source,
            Event::SetRepository(random.choice(REPOSITORIES).unwrap()),
            Event::TogglePaths,
            Event::DeleteSchedule,
            Event::Shrink,
            Event::ToggleCorruption,
            Event::DeleteClaim,
            Event::ReplaceClaim,
            Event::Restore { finishes: random.bool() },
            Event::RollBack,
            Event::Empty,
            Event::Replace,
        ];
        events[*random.choice(&self.kinds).unwrap()]
    }

    fn take(&mut self, event: Event) -> Result<(), String> {
        let (claim, now) = (self.claim, self.now);
        match event {
            Event::Run(reach) if self.is_runnable() => self.run(reach)?,
            Event::Drill if self.is_runnable() => self.drill(),
            Event::Prune { held } if self.is_runnable() => self.prune(held)?,
            Event::Run(_) | Event::Drill | Event::Prune { .. } => {}
            Event::SetRules(wish) if self.cluster.own.is_some() => {
                self.wish = wish;
                self.cluster.edit(|spec| set_rules(spec, wish));
            }
            Event::SetRules(_) => {}
            Event::SetClaim(name) => {
                self.claim = name;
                self.cluster.edit(|spec| spec.source.as_mut().unwrap().claim_name = Some(name.to_owned()));
            }
            Event::SetRepository(name) => {
                self.guarded = None;
                self.cluster.edit(|spec| name.clone_into(&mut spec.destination.name));
            }
            Event::TogglePaths => self.cluster.edit(|spec| {
                let paths = &mut spec.source.as_mut().unwrap().paths;
                *paths = Vec::from_iter(paths.is_empty().then(|| "html".to_owned()));
            }),
            Event::DeleteSchedule => (self.cluster.own, self.cluster.parent) = (None, None),
            Event::CreateSchedule(wish) => self.create_schedule(wish),
            Event::Shrink => self.data.get_mut(claim).into_iter().for_each(|data| data.files = data.files.div_ceil(5)),
            Event::ToggleCorruption => self.data.get_mut(claim).into_iter().for_each(|data| data.fails_check ^= true),
            Event::Relabel => self.cluster.claims.get_mut(claim).into_iter().for_each(|found| {
                found.metadata.labels = found.metadata.labels.is_none().then(|| parse(json!({"backup": "yes"})));
            }),
            Event::DeleteClaim => drop((self.cluster.claims.remove(claim), self.data.remove(claim))),
            Event::ReplaceClaim => self.create_claim(claim, 100),
            Event::Restore { finishes } => self.restore(finishes)?,
            Event::RollBack | Event::Empty | Event::Replace => self.upset_repository(event),
        }
        if !matches!(event, Event::Run(_) | Event::Drill | Event::Prune { .. }) {
            self.cluster.select(self.fault, now);
        }
        if self.cluster.own.is_none() {
            self.last_passed = None;
            self.guarded.take_if(|(_, is_seen)| !*is_seen);
        }
        self.cluster.reconcile(&self.repositories, self.fault, now + Duration::from_secs(90));
        Ok(())
    }

    /// Returns whether `coverage` would say `Covered`.
    fn check_coverage(&self) -> Result<bool, String> {
        let (Some(own), Some(claim)) = (&self.cluster.own, self.cluster.claims.get(self.claim)) else {
            return Ok(false);
        };
        if judge(&own.schedule, Some(claim), own.now).0 != State::Covered {
            return Ok(false);
        }
        let (repository, wish) = (&self.repositories[destination(own)], self.restore_wish());
        let chosen = repository.choose(&own.id.series(), Some((&wish, false)), own.now).map(|archive| &archive.name);
        match self.last_backups.get(&self.data[self.claim].volume) {
            Some(last) if chosen == Some(last) => {
                repository.state.ledger.ensure_right_archive(last, self.claim, false, own.now)
            }
            last => Err(format!("{} is covered, but a restore gives {chosen:?} and not {last:?}", self.claim)),
        }
        .map(|()| true)
    }

    fn is_runnable(&self) -> bool {
        self.cluster.own.as_ref().is_some_and(|own| own.schedule.status().unwrap().unready().is_none())
    }

    fn create_schedule(&mut self, wish: Wish) {
        let source = match self.has_selector {
            true => json!({"claimSelector": {"matchLabels": {"backup": "yes"}}}),
            false => json!({"claimName": self.claim}),
        };
        let mut spec = parse(json!({"destination": {"name": REPOSITORIES[0]}, "passphraseSecretRef": {"name": "p"},
            "source": source, "schedule": "@yearly"}));
        set_rules(&mut spec, wish);
        self.wish = wish;
        self.cluster.create_schedule(spec, self.now);
    }

    fn create_claim(&mut self, claim: &'static str, files: u64) {
        self.volumes += 1;
        let volume = self.volumes;
        self.cluster.claims.insert(claim, new_claim(claim, volume, self.now));
        self.data.insert(claim, Data { claim, volume, source: volume, files, is_half: false, fails_check: false });
    }

    fn request(&self) -> BackupRequest {
        let mut request = request(self.cluster.own.as_ref().unwrap());
        match self.fault {
            Fault::IgnoresDrills => request.drills = Drills::Passing,
            Fault::CountsInUtc => request.rules.time_zone = None,
            _ => {}
        }
        request
    }

    fn run(&mut self, reach: Reach) -> Result<(), String> {
        let (request, data, now) = (self.request(), self.data[self.claim], self.now);
        let own = self.cluster.own.as_mut().unwrap();
        let repository = &mut self.repositories[destination(own)];
        // A run checks this itself, because the operator stalls the schedule only a minute later.
        if own.schedule.pinned_repository().is_some_and(|pin| repository.id.as_deref() != Some(pin)) {
            end_job(own, Work::Run, false, None, now);
            return Ok(());
        }
        if self.fault == Fault::ForgetsRules {
            for archive in &mut repository.state.archives {
                archive
                    .description
                    .iter_mut()
                    .for_each(|found| Arc::make_mut(found).rules = Some(request.rules.clone()));
            }
        }
        let visit =
            Visit { request: &request, memory: own.kept_archives().unwrap_or_default(), fault: self.fault, now };
        let (report, gone) = repository.back_up(&visit, data.files, reach);
        let ledger = &mut repository.state.ledger;
        if let Some(archive) = report.archive.as_ref()
            && reach >= Reach::Rename
        {
            ledger.add(archive, now, self.wish, data, request.paths.is_empty());
            self.last_backups.insert(data.volume, archive.clone());
            self.guarded.iter_mut().for_each(|(_, is_seen)| *is_seen = true);
        }
        ledger.remove(&gone, self.guarded.as_ref().map(|(name, _)| name), now)?;
        if reach == Reach::End && !self.has_had_failed_drill {
            ledger.ensure_expiry(self.wish, now)?;
        }
        repository.commit(now);
        end_job(
            own,
            Work::Run,
            reach == Reach::End,
            (reach == Reach::End).then_some(&report),
            now + Duration::from_secs(5),
        );
        Ok(())
    }

    fn prune(&mut self, held: bool) -> Result<(), String> {
        let (request, now) = (self.request(), self.now);
        let own = self.cluster.own.as_mut().unwrap();
        let repository = &mut self.repositories[destination(own)];
        if repository.id.is_none()
            || own.schedule.pinned_repository().is_some_and(|pin| repository.id.as_deref() != Some(pin))
        {
            return Ok(());
        }
        let visit =
            Visit { request: &request, memory: own.kept_archives().unwrap_or_default(), fault: self.fault, now };
        let (report, gone) = repository.prune(&visit, held);
        match held {
            true => repository.state.ledger.overrule(&gone, self.wish).map(|()| self.guarded = None)?,
            false => repository.state.ledger.remove(&gone, self.guarded.as_ref().map(|(name, _)| name), now)?,
        }
        repository.commit(now);
        end_job(own, Work::Prune, true, Some(&report), now);
        Ok(())
    }

    fn drill(&mut self) {
        let own = self.cluster.own.as_mut().unwrap();
        let repository = &self.repositories[destination(own)];
        let Some(archive) = repository.choose(&own.id.series(), None, self.now).map(|found| found.name.clone()) else {
            return;
        };
        let passes = !repository.state.ledger.0[&archive].data.fails_check;
        if passes {
            (self.last_passed, self.guarded) = (Some(archive.clone()), None);
        } else {
            self.has_had_failed_drill = true;
            self.guarded = self.guarded.take().or(self.last_passed.clone().map(|name| (name, false)));
        }
        end_job(
            own,
            Work::Drill,
            passes,
            Some(&JobReport { archive: Some(archive), ..JobReport::default() }),
            self.now,
        );
    }

    fn restore_wish(&self) -> RestoreWish {
        RestoreWish { into: Some(self.claim.to_owned()), of: Some(self.claim.to_owned()), is_unfinished: false }
    }

    /// `restore --to-claim` for the schedule's own PVC, which names no archive.
    fn restore(&mut self, finishes: bool) -> Result<(), String> {
        let (claim, wish, is_new) = (self.claim, self.restore_wish(), !self.data.contains_key(self.claim));
        let id = ScheduleId::new("home", "db");
        let series = if self.has_selector { id.child(claim) } else { id }.series();
        let repository = &self.repositories[self.cluster.own.as_ref().map_or(0, destination)];
        let wish = if self.fault != Fault::Guesses { Some((&wish, is_new)) } else { None };
        let Some(archive) = repository.choose(&series, wish, self.now).cloned() else { return Ok(()) };
        repository.state.ledger.ensure_right_archive(&archive.name, claim, is_new, self.now)?;
        let continuation = archive.continuation(&repository.state.archives).unwrap();
        let archived = repository.state.ledger.0[&archive.name].data;
        if is_new {
            self.create_claim(claim, 1);
        }
        let (object, data) = (self.cluster.claims.get_mut(claim).unwrap(), self.data.get_mut(claim).unwrap());
        if finishes {
            *data = Data { volume: data.volume, ..archived };
            object.remove_annotation(RESTORING);
            object.annotate(RESTORED, restored_mark(object.uid_str(), continuation));
        } else {
            (data.is_half, data.files) = (true, archived.files.div_ceil(2));
            if self.fault != Fault::BacksUpHalf {
                object.annotate(RESTORING, "true");
            }
        }
        Ok(())
    }

    fn upset_repository(&mut self, event: Event) {
        let repository = &mut self.repositories[self.cluster.own.as_ref().map_or(0, destination)];
        self.guarded = None;
        if let Event::Empty = event {
            *repository =
                Repository { volume: repository.volume + u32::from(self.random.bool()), ..Repository::default() };
            return;
        }
        let Some(position) = self.random.choice(0..repository.earlier.len().saturating_sub(1)) else { return };
        repository.earlier.truncate(position + 1);
        let (to, state) = repository.earlier[position].clone();
        repository.state = state;
        match event {
            Event::RollBack => repository.rollback = Some(RolledBack { at: self.now, to }),
            _ => repository.volume += 1,
        }
    }
}

fn set_rules(spec: &mut ScheduleSpec, Wish { keep, hourly, daily, monthly, yearly, zone }: Wish) {
    let retention = Retention { hourly, daily, weekly: None, monthly, yearly };
    (spec.keep, spec.time_zone) = (keep, zone.map(str::to_owned));
    spec.retention = (retention != Retention::default()).then_some(retention);
}
