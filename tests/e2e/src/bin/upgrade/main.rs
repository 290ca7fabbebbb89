//! `tests/upgrade`. Each case creates objects with the released version, and returns a check to run after the upgrade.

mod deletion;
mod mixed;
mod offsite;
mod schedules;
mod upkeep;
mod versions;
mod workload;

use std::{env, process::ExitCode, thread, time::Instant};

type Proof = Box<dyn FnOnce() + Send>;
type Case = (&'static str, fn() -> Proof);

const CASES: [Case; 16] = [
    ("live", deletion::live),
    ("deleted_and_held", deletion::held),
    ("deleted_and_removed", deletion::removed),
    ("deleted_and_kept", deletion::kept),
    ("deleted_namespace", deletion::without_namespace),
    ("deleted_claim", deletion::without_claim),
    ("append_only_key", upkeep::append_only_key),
    ("nearly_full", || upkeep::nearly_full(false)),
    ("nearly_full_with_both_keys", || upkeep::nearly_full(true)),
    ("export", upkeep::export),
    ("schedule_of_a_claim", schedules::of_a_claim),
    ("schedule_in_another_namespace", schedules::in_another_namespace),
    ("generated_passphrase", schedules::with_a_generated_passphrase),
    ("new_plugin_first", mixed::new_plugin_first),
    ("pinned_server", mixed::pinned_server),
    ("offsite", offsite::copy),
];

/// Runs each job in a thread named after it. A job that panics gives `None`.
fn side_by_side<T: Send + 'static>(
    jobs: impl Iterator<Item = (&'static str, impl FnOnce() -> T + Send + 'static)>,
) -> Vec<(&'static str, Option<T>)> {
    let start = |(name, job): (&'static str, _)| (name, thread::Builder::new().name(name.into()).spawn(job).unwrap());
    let threads: Vec<_> = jobs.map(start).collect();
    threads.into_iter().map(|(name, thread)| (name, thread.join().ok())).collect()
}

fn main() -> ExitCode {
    let filters: Vec<String> = env::args().skip(1).collect();
    let is_picked = |(name, _): &Case| filters.is_empty() || filters.iter().any(|filter| name.contains(filter));
    let cases: Vec<Case> = CASES.into_iter().filter(is_picked).collect();
    if cases.is_empty() {
        eprintln!("no case has such a name. They are: {}", CASES.map(|(name, _)| name).join(", "));
        return ExitCode::from(2);
    }

    let started = Instant::now();
    let announce = |stage: &str| println!("{:>4} s  {stage}", started.elapsed().as_secs());
    announce("filling the cluster with the release");
    let filled = side_by_side(cases.iter().copied());
    announce("upgrading");
    versions::upgrade();
    announce("checking");
    let proved = side_by_side(filled.into_iter().filter_map(|(name, proof)| Some((name, proof?))));
    announce("done");

    let mut code = ExitCode::SUCCESS;
    for (name, _) in cases {
        let verdict = match proved.iter().find(|(case, _)| *case == name) {
            Some((_, Some(()))) => "ok",
            Some((_, None)) => "FAILED after the upgrade",
            None => "FAILED under the release",
        };
        println!("{name}: {verdict}");
        if verdict != "ok" {
            code = ExitCode::FAILURE;
        }
    }
    code
}
