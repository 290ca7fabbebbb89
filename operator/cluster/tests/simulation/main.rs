//! Drives the deletion logic through random sequences of mistakes, crashes, stale reads and clock steps.
//!
//! `BORG_SIMULATIONS` sets how many sequences run, and `BORG_SIMULATION_SEED` the first seed.
#![allow(clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

mod actors;
mod cluster;
mod event;
mod oracle;
mod scenario;

use std::{env, thread};

use actors::Sabotage;
use scenario::Scenario;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn no_sequence_breaks_an_invariant() {
    let (first, count) = (setting("BORG_SIMULATION_SEED", 0), setting("BORG_SIMULATIONS", 2000));
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        for offset in 0..threads {
            scope.spawn(move || {
                for seed in (first..first + count).skip(offset).step_by(threads) {
                    let mut scenario = Scenario::new(seed, Sabotage::None);
                    if let Err(violation) = scenario.run() {
                        panic!("seed {seed}: {violation}\n{}", scenario.history.join("\n"));
                    }
                }
            });
        }
    });
}

#[test]
fn broken_logic_is_noticed() {
    for (sabotage, expected) in [
        (Sabotage::IgnoresVersions, "while it is wanted"),
        (Sabotage::ReadsClockAhead, "before its deadline"),
        (Sabotage::TrustsClaims, "another tenant's volume"),
        (Sabotage::MarksEverything, "unmarked"),
        (Sabotage::NeverPurges, "never purged"),
    ] {
        let is_noticed =
            |seed| Scenario::new(seed, sabotage).run().is_err_and(|violation| violation.contains(expected));
        assert!((0..10_000).any(is_noticed), "{sabotage:?}");
    }
}

#[test]
fn purge_racing_undelete_leaves_the_repository_or_nothing() {
    for seed in 0..1000 {
        let mut scenario = Scenario::new(seed, Sabotage::None);
        if let Err(violation) = scenario.race(true) {
            panic!("seed {seed}: {violation}\n{}", scenario.history.join("\n"));
        }
    }
    let is_stalled = |seed| Scenario::new(seed, Sabotage::None).race(false).is_err_and(|why| why.contains("stalled"));
    assert!((0..1000).any(is_stalled), "the race does not show without the second look");
}
