//! `tests/bench chaos`: a client, a schedule, an off-site copy and an undo window work under faults, each with a
//! repository of its own.

mod clients;
mod export;
mod faults;
mod offsite;
mod schedule;
mod upkeep;

use std::{thread, time::Instant};

use fastrand::Rng;

/// One in this many faults hits the schedule, and as many hit the off-site copy and the undo window. Those take
/// longer than the client's.
const SLOW_SHARE: usize = 5;

struct Outcome {
    figures: Vec<String>,
    /// Every violated guarantee that was found.
    findings: Vec<String>,
}

pub fn run(count: u64, seed: u64) {
    let (started, mut random) = (Instant::now(), Rng::with_seed(seed));
    let [for_clients, for_schedule, for_offsite, for_upkeep] = [(); 4].map(|()| random.fork());
    let share = count as usize / SLOW_SHARE;
    let sides = thread::scope(|scope| {
        let clients = scope.spawn(|| clients::run(count as usize - 3 * share, for_clients));
        let schedule = scope.spawn(|| schedule::run(share, for_schedule));
        let offsite = scope.spawn(|| offsite::run(share, for_offsite));
        let upkeep = scope.spawn(|| upkeep::run(share, for_upkeep));
        [
            ("The client", clients.join()),
            ("The schedule", schedule.join()),
            ("The off-site copy", offsite.join()),
            ("Repair and undo", upkeep.join()),
        ]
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
