//! Drives the real retention, the real choice of archive and the real status through random histories of one series.
//!
//! `BORG_SIMULATIONS` sets how many histories run, and `BORG_SIMULATION_SEED` the first seed.

mod cluster;
mod jobs;
mod oracle;
mod story;

use std::{env, thread};

use story::Story;

/// A fault that a release has had, put back between the product's parts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    ForgetsRules,
    ForgetsChildSettings,
    ForgetsSource,
    IgnoresDrills,
    CountsInUtc,
    BacksUpHalf,
    Guesses,
    MissesRollbacks,
    KeepsEverything,
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn no_history_loses_an_archive_or_vouches_for_one_that_is_not_there() {
    let (first, count) = (setting("BORG_SIMULATION_SEED", 0), setting("BORG_SIMULATIONS", 2000));
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let tell = |offset| {
        let covered = |seed| Story::tell(seed, Fault::None).unwrap_or_else(|story| panic!("seed {seed}: {story}"));
        (first..first + count).skip(offset).step_by(threads).map(covered).sum::<u64>()
    };
    let covered: u64 = thread::scope(|scope| {
        let running = Vec::from_iter((0..threads).map(|offset| scope.spawn(move || tell(offset))));
        running.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert!(count < 100 || covered > count, "a PVC was covered only {covered} times, so little was checked");
}

#[test]
fn each_fault_that_is_put_back_is_noticed() {
    for (fault, expected) in [
        (Fault::ForgetsRules, "its own rules keep"),
        (Fault::ForgetsChildSettings, "its own rules keep"),
        (Fault::CountsInUtc, "its own rules keep"),
        (Fault::ForgetsSource, "within 30 days"),
        (Fault::IgnoresDrills, "passed a drill"),
        (Fault::BacksUpHalf, "half of a restore"),
        (Fault::Guesses, "in place of data"),
        (Fault::Guesses, "another PVC"),
        (Fault::Guesses, "only some paths"),
        (Fault::MissesRollbacks, "is covered"),
        (Fault::KeepsEverything, "has not expired"),
    ] {
        let is_noticed = |seed| Story::tell(seed, fault).is_err_and(|story| story.contains(expected));
        assert!((0..2000).any(is_noticed), "{fault:?}: {expected}");
    }
}
