//! `tests/bench`. The two sides of each comparison are measured alternately in the same run.

mod age;
mod latency;
mod measure;
mod namespace;
mod offsite;
mod processes;
mod protection;
mod queue;
mod restic;
mod scale;
mod schedule;
mod transfer;
mod verify;

use std::{env, process::ExitCode};

const BENCHMARKS: [(&str, fn()); 28] = [
    ("transfer", transfer::speed),
    ("memory", transfer::memory),
    ("parallel", transfer::parallel),
    ("delay", transfer::with_delay),
    ("start", transfer::cold_start),
    ("keys", latency::keys),
    ("create", latency::create),
    ("idle", latency::idle),
    ("schedule", schedule::cache),
    ("files", namespace::million_files),
    ("selector", namespace::selector),
    ("offsite", offsite::speed),
    ("increment", offsite::increment),
    ("verify", verify::speed),
    ("queue", queue::runs),
    ("age", age::run),
    ("restic-large", restic::large_files),
    ("restic-small", restic::small_files),
    ("archives", restic::among_many_archives),
    ("databases", restic::looking_for_databases),
    ("sqlite", schedule::sqlite),
    ("protect", protection::protect),
    ("recover", protection::recover),
    ("objects", protection::objects),
    ("find", protection::find),
    ("coverage", protection::coverage),
    // These benchmarks leave their objects behind, so they run last.
    ("schedules", scale::schedules),
    ("scale", scale::run),
];

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();

    match arguments.first().map(String::as_str) {
        Some("converge-once") => scale::converge_once(arguments[1].parse().expect("a number")),
        Some("compare-rounds") => scale::compare_rounds(),
        _ => return run(&arguments),
    }
    ExitCode::SUCCESS
}

fn run(arguments: &[String]) -> ExitCode {
    if let Some(unknown) = arguments.iter().find(|name| !BENCHMARKS.iter().any(|(known, _)| known == name)) {
        eprintln!("there is no benchmark {unknown}. See tests/bench --help.");
        return ExitCode::from(2);
    }
    for (name, run) in
        BENCHMARKS.iter().filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|asked| asked == name))
    {
        println!("\n## {name}");
        run();
    }
    ExitCode::SUCCESS
}
