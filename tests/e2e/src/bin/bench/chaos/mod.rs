//! `tests/bench chaos`: a client and a schedule back up under faults, each to a repository of its own.

mod clients;
mod export;
mod faults;
mod schedule;

use std::{thread, time::Instant};

use fastrand::Rng;

/// One in this many faults hits the schedule. Each of those needs a run, so both sides take about equally long.
const SCHEDULES_SHARE: usize = 5;

struct Outcome {
    figures: Vec<String>,
    /// Every violated guarantee that was found.
    findings: Vec<String>,
}

pub fn run(count: u64, seed: u64) {
    let (started, mut random) = (Instant::now(), Rng::with_seed(seed));
    let (for_clients, for_schedule) = (random.fork(), random.fork());
    let share = count as usize / SCHEDULES_SHARE;
    let sides = thread::scope(|scope| {
        let clients = scope.spawn(|| clients::run(count as usize - share, for_clients));
        let schedule = scope.spawn(|| schedule::run(share, for_schedule));
        [("The client", clients.join()), ("The schedule", schedule.join())]
    });

    println!("{count} faults with seed {seed} in {} s", started.elapsed().as_secs());
    let mut findings = Vec::new();
    for (side, outcome) in sides {
        let stopped = |_| Outcome { figures: Vec::new(), findings: vec![format!("{side} has stopped; see above")] };
        let outcome = outcome.unwrap_or_else(stopped);
        println!("{side}:");
        outcome.figures.iter().for_each(|line| println!("  {line}"));
        findings.extend(outcome.findings);
    }
    println!("Broken promises: {}", findings.len());
    findings.iter().for_each(|line| println!("  {line}"));
    assert!(findings.is_empty(), "promises were broken");
}
