//! `tests/chaos`: a client, a schedule, an off-site copy and an undo window work under faults, each with a
//! repository of its own.

mod clients;
mod export;
mod faults;
mod offsite;
mod schedule;
mod upkeep;

use std::{env, thread, time::Instant};

use fastrand::Rng;

/// One in this many faults hits the schedule, and as many hit the off-site copy and the undo window. Those take
/// longer than the client's.
const SLOW_SHARE: usize = 5;

struct Outcome {
    figures: Vec<String>,
    /// Every violated guarantee that was found.
    findings: Vec<String>,
}

type Workload = fn(usize, Rng) -> Outcome;

fn main() {
    let number = |position, default| env::args().nth(position).map_or(default, |text| text.parse().expect("a number"));
    run(number(1, 200), number(2, 1), env::args().nth(3).as_deref());
}

/// With `only`, that workload gets the same faults as beside the others.
fn run(count: u64, seed: u64, only: Option<&str>) {
    let (started, mut random, share) = (Instant::now(), Rng::with_seed(seed), count as usize / SLOW_SHARE);
    let workloads: [(&str, Workload, usize); 4] = [
        ("client", clients::run, count as usize - 3 * share),
        ("schedule", schedule::run, share),
        ("offsite", offsite::run, share),
        ("undo", upkeep::run, share),
    ];
    let seeded = workloads.map(|workload| (workload, random.fork()));
    let picked = seeded.into_iter().filter(|((name, ..), _)| only.is_none_or(|only| only == *name));
    let sides: Vec<_> = thread::scope(|scope| {
        let running: Vec<_> =
            picked.map(|((name, run, faults), random)| (name, scope.spawn(move || run(faults, random)))).collect();
        running.into_iter().map(|(name, thread)| (name, thread.join())).collect()
    });
    assert!(!sides.is_empty(), "the workloads are client, schedule, offsite and undo");

    println!("seed {seed}, {} s", started.elapsed().as_secs());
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
