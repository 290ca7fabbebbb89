//! Drives the integrity state machine and a model of a repository through random histories of work, damage, repairs and
//! crashes. `oracle` has the promises. To see one history, set `SEED`.
#![allow(clippy::indexing_slicing, clippy::unwrap_used)]

mod borg;
mod clients;
mod oracle;
mod owner;
mod world;

use std::{collections::BTreeMap, env};

use borg::Repository;
use borg_contract::problem::Command;
use borg_server::integrity::State;
use fastrand::Rng;
use owner::Check;
use world::{Flaw, Outcome, Stopped, Volume, World, time};

const HISTORIES: u64 = 10_000;

type Event = (&'static str, usize, fn(&mut World, &mut Rng) -> Outcome);

/// Each has its name and its weight.
const EVENTS: [Event; 19] = [
    ("run", 12, |world, random| world.run(source(random))),
    ("delete", 2, |world, random| world.delete(random.usize(..9))),
    ("compact", 2, |world, _| world.compact()),
    ("extract", 4, |world, random| world.extract(random.usize(..9))),
    ("export", 4, |world, _| world.export()),
    ("damage", 8, damage),
    ("lose the history", 1, lose_history),
    ("chores", 5, |world, _| world.do_chores()),
    ("verify", 3, |world, _| world.verify()),
    ("check", 2, |world, _| world.check(Check::Plain)),
    ("check --accept-loss", 3, |world, _| world.check(Check::AcceptLoss)),
    ("repair", 1, |world, _| world.repair(false)),
    ("repair --from", 3, |world, _| world.repair(true)),
    ("schedule repair", 2, |world, _| world.repair_with_a_schedule()),
    ("borg check --repair", 1, |world, _| world.repair_behind_the_servers_back()),
    ("rollback", 3, |world, random| world.roll_back(random.usize(..9))),
    ("restore from a copy", 1, restore),
    ("import", 1, import),
    ("init", 2, |world, _| {
        if world.volume.repository.segments.is_empty() && world.volume.state == State::Empty {
            world.init()
        } else {
            Ok(())
        }
    }),
];

/// Most chunks are in several backups.
fn source(random: &mut Rng) -> Vec<u32> {
    (1..=8).filter(|chunk| *chunk == 1 || random.bool()).collect()
}

/// Returns whether the damage is of a kind that no listing has to show.
fn harm(repository: &mut Repository, random: &mut Rng) -> bool {
    // Nothing says which segments a commit should have until borg has indexed it. docs/reference/failures.md has that limit.
    let newest = repository.outdated_index().unwrap_or(u64::MAX);
    let numbers = Vec::from_iter(repository.segments.range(..=newest).map(|(number, _)| *number));
    let number = if random.u8(..4) == 0 { numbers.last().copied() } else { random.choice(numbers) };
    let Some((number, segment)) = number.and_then(|number| Some((number, repository.segments.get_mut(&number)?)))
    else {
        return false;
    };
    let position = random.usize(..segment.entries.len().max(1));
    match random.u8(..20) {
        0..6 if !segment.entries.is_empty() => segment.rotten = Some(position),
        6..10 => {
            segment.entries.truncate(position);
            (segment.rest, segment.rotten) =
                (random.choice([0, 3]).unwrap(), segment.rotten.filter(|rotten| *rotten < position));
        }
        10..15 => drop(repository.segments.remove(&number)),
        15..18 => repository.index = None,
        18 => repository.has_config = false,
        _ if random.bool() => repository.segments.retain(|other, _| *other < number),
        _ => segment.rest += 5,
    }
    newest < u64::MAX || repository.segments.get(&number).is_some_and(|segment| !segment.is_intact())
}

fn damage(world: &mut World, random: &mut Rng) -> Outcome {
    for _ in 0..random.usize(1..=2) {
        if harm(&mut world.volume.repository, random) {
            world.oracle.bytes_went_bad();
        }
    }
    Ok(())
}

fn lose_history(world: &mut World, _: &mut Rng) -> Outcome {
    let repository = std::mem::take(&mut world.volume.repository);
    world.volume = Volume { repository, history_lost_at: Some(time(world.clock)), ..Volume::default() };
    world.oracle.records_were_lost();
    Ok(())
}

/// A copy that comes with its history, and may have been damaged where it lay.
fn restore(world: &mut World, random: &mut Rng) -> Outcome {
    let mut copy = world.export.clone().ok_or(Stopped)?;
    if random.bool() {
        harm(&mut copy.repository, random);
    }
    copy.repository.index.take_if(|_| random.bool());
    world.arrive(copy, false)
}

/// A repository without a history. Its owner may have had borg open or repair it, and a salvage may have marked it.
fn import(world: &mut World, random: &mut Rng) -> Outcome {
    let mut repository = world.export.clone().ok_or(Stopped)?.repository;
    let is_harmed = random.bool();
    if is_harmed {
        harm(&mut repository, random);
    }
    if random.bool() {
        repository.cut_out_damage(&mut world.clock);
        repository.index = None;
        repository.open().map_err(|_| Stopped)?;
    }
    world.arrive(Volume { repository, ..Volume::default() }, is_harmed && random.bool())
}

/// The operator asks for the status after every event, unless the server is down.
fn judge(world: &mut World) {
    world.scan().ok();
    if world.report().is_verified() == Some(true) {
        world.oracle.reported_verified(&world.volume.repository);
    }
}

fn follow(world: &mut World, Command { verb, arguments }: &Command) -> Outcome {
    match (verb.as_str(), arguments.as_str()) {
        ("verify", "") => world.verify(),
        ("check", "") => world.check(Check::Plain),
        ("check", "--accept-loss") => world.check(Check::AcceptLoss),
        ("check", "--archives-checked") => world.check(Check::ArchivesChecked),
        ("repair", from) => world.repair(!from.is_empty()),
        ("schedule repair", "") => world.repair_with_a_schedule(),
        ("connect", "-- borg check --archives-only --repair") => world.repair_archives(),
        ("compact", "") => world.compact(),
        // These only read, or have no part in the way out.
        ("connect" | "export" | "import", _) => Ok(()),
        other => unreachable!("the simulation does not know the command {other:?}"),
    }
}

/// A user who tries each remedy of a message in turn, until the message changes.
fn recover(world: &mut World, random: &mut Rng, log: &mut impl FnMut(&str, &World)) -> bool {
    for _ in 0..12 {
        judge(world);
        let report = world.report();
        let Some(problem) = report.trouble().or_else(|| report.doubt()) else {
            let step = match report.is_verified() {
                _ if world.volume.repository.last_commit().is_none() => world.init(),
                None => world.verify().and_then(|()| world.do_chores()),
                Some(_) => world.verify().and_then(|()| world.run(source(random))),
            };
            log("go on", world);
            if step.is_ok() && report.is_verified() == Some(true) && world.report().is_verified() == Some(true) {
                return oracle::is_whole(&world.volume.repository);
            }
            continue;
        };
        let has_no_schedule = random.bool();
        for remedy in
            problem.remedies.iter().filter(|remedy| !(has_no_schedule && remedy.commands[0].verb == "schedule repair"))
        {
            let before = world.report();
            let outcome = remedy.commands.iter().try_for_each(|command| follow(world, command));
            log(&remedy.commands[0].verb, world);
            judge(world);
            // Nobody records a check of the archives that has failed.
            if world.report() != before || (outcome.is_err() && remedy.commands[0].verb == "connect") {
                break;
            }
        }
    }
    false
}

/// Returns the first promise that is broken.
fn live(seed: u64, flaw: Option<Flaw>, mut log: impl FnMut(&str, &World)) -> Option<&'static str> {
    let (mut random, mut world) = (Rng::with_seed(seed), World { flaw, ..World::default() });
    let weighted = Vec::from_iter(EVENTS.iter().flat_map(|event| std::iter::repeat_n(event, event.1)));
    world.init().ok();
    for _ in 0..random.usize(3..30) {
        let (name, _, event) = random.choice(&weighted).unwrap();
        world.steps_until_crash = (random.u8(..6) == 0).then(|| random.u32(..16));
        let has_failed = event(&mut world, &mut random).is_err();
        let has_crashed = world.steps_until_crash.take() == Some(0) && has_failed;
        log(name, &world);
        if has_crashed && random.bool() {
            damage(&mut world, &mut random).ok();
            log("damage while the server is down", &world);
        }
        judge(&mut world);
        if world.oracle.broken_promise.is_some() {
            log("status", &world);
            return world.oracle.broken_promise;
        }
    }
    let is_healthy = recover(&mut world, &mut random, &mut log);
    world.oracle.expect(is_healthy, oracle::DEAD_END);
    world.oracle.broken_promise
}

#[test]
fn no_history_breaks_a_promise() {
    if let Ok(seed) = env::var("SEED") {
        let show = |event: &str, World { volume, oracle, .. }: &World| {
            let sizes =
                volume.repository.segments.iter().map(|(number, file)| (number, file.bytes(), file.is_intact()));
            let index = volume.repository.index.as_ref().map(|index| index.transaction);
            println!("{event}\n  {:?}, index {index:?}\n  {:?}\n  {oracle:?}", Vec::from_iter(sizes), volume.state);
        };
        return assert_eq!(live(seed.parse().unwrap(), None, show), None);
    }
    let mut seeds = BTreeMap::<_, Vec<_>>::new();
    for seed in 0..HISTORIES {
        live(seed, None, |_, _| ()).into_iter().for_each(|promise| seeds.entry(promise).or_default().push(seed));
    }
    assert!(seeds.is_empty(), "these seeds break a promise: {seeds:?}");
}

#[test]
fn each_fault_of_the_last_release_is_caught_when_it_is_put_back() {
    for (flaw, promise) in [
        (Flaw::AcceptingALossVerifies, oracle::FALSELY_VERIFIED),
        (Flaw::MeetingDamageChangesNothing, oracle::REMOVAL),
        (Flaw::MeetingDamageChangesNothing, oracle::FALSE_SUCCESS),
        (Flaw::RollingBackReadsNothing, oracle::MADE_WORSE),
    ] {
        assert!((0..HISTORIES).any(|seed| live(seed, Some(flaw), |_, _| ()) == Some(promise)), "{flaw:?}: {promise}");
    }
}
