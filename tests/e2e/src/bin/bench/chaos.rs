//! `tests/bench chaos`: backs up without pause while faults strike, then reads back every archive that borg reported.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use borg_e2e::{Sandbox, eventually, random_bytes};
use fastrand::Rng;

const ARCHIVE_BYTES: usize = 2 << 20;
const SERVER: &str = "pod -l borg.kopf.dev/repository=photos";

/// A fault's name, its weight, and how to cause it and to come back from it.
type Fault = (&'static str, usize, fn(&Sandbox, &mut Rng));

const FAULTS: [Fault; 8] = [
    ("server killed", 8, |t, _| drop(t.kubectl("delete --force --grace-period=0").words(SERVER).ok())),
    ("server drained", 4, |t, _| drop(t.kubectl("delete --wait=false").words(SERVER).ok())),
    ("operator killed", 8, |t, _| kill_operator(t)),
    ("deleted and undeleted", 6, |t, _| {
        t.plugin("delete photos --yes --wait=false").ok();
        undelete(t);
    }),
    ("deleted as the operator dies", 4, |t, _| {
        t.kubectl("delete borgrepo photos --wait=false --cascade=foreground").ok();
        kill_operator(t);
        undelete(t);
    }),
    ("undelete killed", 6, |t, random| {
        t.kubectl("delete borgrepo photos --wait=false").ok();
        let doomed = t.plugin("undelete photos").spawn();
        thread::sleep(Duration::from_millis(random.u64(100..1000)));
        drop(doomed);
        undelete(t);
    }),
    ("claim deleted", 3, |t, _| {
        t.kubectl("delete pvc photos --wait=false").ok();
        undelete(t);
    }),
    ("namespace deleted", 1, |t, _| {
        t.kubectl("delete namespace --wait=false").arg(&t.namespace).ok();
        undelete(t);
    }),
];

fn kill_operator(t: &Sandbox) {
    t.kubectl("delete pod -n borg-system --all --force --grace-period=0").ok();
}

fn undelete(t: &Sandbox) {
    eventually("undelete succeeds", || {
        let output = t.plugin("undelete photos --timeout 100s").output();
        eprint!("{}", if output.status.success() { "" } else { &output.stderr });
        output.status.success()
    });
}

/// Returns how many backups were begun, and the numbers of those that borg reported as written.
fn back_up_until(t: &Sandbox, is_over: &AtomicBool) -> (u64, Vec<u64>) {
    let (mut begun, mut written) = (0, Vec::new());
    while !is_over.load(Ordering::Relaxed) {
        begun += 1;
        if t.back_up(&format!("a{begun}"), &random_bytes(begun, ARCHIVE_BYTES)).succeeds() {
            written.push(begun);
        } else {
            thread::sleep(Duration::from_millis(500));
        }
    }
    (begun, written)
}

fn strike(t: &Sandbox, count: u64, seed: u64) -> BTreeMap<&'static str, u64> {
    let mut random = Rng::with_seed(seed);
    let tickets: Vec<&Fault> = FAULTS.iter().flat_map(|fault| vec![fault; fault.1]).collect();
    let mut tally = BTreeMap::new();
    for number in 1..=count {
        let (name, _, cause) = tickets[random.usize(..tickets.len())];
        eprintln!("fault {number} of {count}: {name}");
        cause(t, &mut random);
        *tally.entry(*name).or_default() += 1;
        thread::sleep(Duration::from_millis(random.u64(..4000)));
    }
    tally
}

fn is_intact(t: &Sandbox, number: u64) -> bool {
    let _ = std::fs::remove_file(t.path("stdin"));
    t.borg(&format!("extract ::a{number}")).succeeds()
        && std::fs::read(t.path("stdin")).is_ok_and(|bytes| bytes == random_bytes(number, ARCHIVE_BYTES))
}

pub fn run(count: u64, seed: u64) {
    let started = Instant::now();
    let t = Sandbox::with_repository("");
    t.plugin("resize photos 4Gi").ok();
    t.borg("init --encryption=repokey").ok();

    let is_over = AtomicBool::new(false);
    let (tally, (begun, written)) = thread::scope(|scope| {
        let backups = scope.spawn(|| back_up_until(&t, &is_over));
        let faults = scope.spawn(|| strike(&t, count, seed)).join();
        is_over.store(true, Ordering::Relaxed);
        (faults.expect("a fault could not be recovered from"), backups.join().expect("a backup hung"))
    });

    undelete(&t);
    let lost: Vec<u64> = written.iter().copied().filter(|number| !is_intact(&t, *number)).collect();
    let is_consistent = t.borg("check --verify-data").succeeds();
    println!("{count} faults with seed {seed} in {} s: {tally:?}", started.elapsed().as_secs());
    println!("{begun} backups begun, {} reported written, {} lost {lost:?}", written.len(), lost.len());
    println!("borg check --verify-data {}", if is_consistent { "passes" } else { "FAILS" });
    assert!(!written.is_empty() && lost.is_empty() && is_consistent);
}
