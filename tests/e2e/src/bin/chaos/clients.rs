//! A client that backs up continuously while faults hit its server, the operator and the repository's objects.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use borg_e2e::{Sandbox, eventually, random_bytes};
use fastrand::Rng;

use super::{
    Outcome,
    export::Export,
    faults::{self, Fault},
};

const ARCHIVE_BYTES: usize = 1 << 20;
const SERVER: &str = "pod -l borg.kopf.dev/repository=photos";

/// Causes a fault, and recovers from it.
type Cause = fn(&Sandbox, &mut Rng);

const FAULTS: [Fault<Cause>; 8] = [
    ("server killed", 8, |t, _| kill_server(t)),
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

pub fn kill_server(t: &Sandbox) {
    t.kubectl("delete --force --grace-period=0").words(SERVER).ok();
}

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

fn strike(t: &Sandbox, faults: &[Fault<Cause>], random: &mut Rng) {
    for (position, (name, _, cause)) in faults.iter().enumerate() {
        eprintln!("the client's fault {} of {}: {name}", position + 1, faults.len());
        cause(t, random);
        thread::sleep(Duration::from_millis(random.u64(..4000)));
    }
}

pub fn run(count: usize, mut random: Rng) -> Outcome {
    let t = Sandbox::with_repository("");
    t.plugin("resize photos 4Gi").ok();
    t.borg("init --encryption=repokey").ok();

    let (faults, is_over) = (faults::draw(&FAULTS, count, &mut random), AtomicBool::new(false));
    let (begun, written) = thread::scope(|scope| {
        let backups = scope.spawn(|| back_up_until(&t, &is_over));
        let striking = scope.spawn(|| strike(&t, &faults, &mut random)).join();
        is_over.store(true, Ordering::Relaxed);
        striking.expect("a fault could not be recovered from");
        backups.join().expect("a backup hung")
    });

    undelete(&t);
    let is_consistent = t.borg("check --verify-data").succeeds();
    let export = Export(&t);
    export.update().ok();
    let is_intact = |number: &u64| {
        export.extract(&format!("a{number}")) == Ok([("stdin".into(), random_bytes(*number, ARCHIVE_BYTES))].into())
    };
    let lost = written.iter().filter(|number| !is_intact(number));
    let mut findings: Vec<String> = lost.map(|number| format!("the client's archive a{number} is lost")).collect();
    let figures = vec![
        faults::tally(&faults),
        format!("{begun} backups begun, {} reported as written, {} lost", written.len(), findings.len()),
        format!("borg check --verify-data {}", if is_consistent { "passes" } else { "FAILS" }),
    ];
    findings.extend((!is_consistent).then(|| "the client's repository is damaged".to_owned()));
    findings.extend(written.is_empty().then(|| "the client has written no archive".to_owned()));
    Outcome { figures, findings }
}
