//! A repository with an undo window and an off-site copy. Its files are damaged at random, and its server is killed in
//! the middle of repairs, rollbacks and its own compactions.

use std::{collections::BTreeMap, fs};

use borg_e2e::{Harm, S3, Sandbox, eventually, random_bytes};
use fastrand::Rng;
use serde_json::json;

use super::{
    Outcome,
    faults::{self, Fault},
};

const ARCHIVE_BYTES: usize = 3 << 20;
const OWN: &str = "/data/.borg-server";

type Cause = fn(&mut Workload);

const FAULTS: [Fault<Cause>; 5] = [
    ("random damage", 3, |workload| workload.damage(false)),
    ("killed in a repair", 3, |workload| workload.damage(true)),
    ("config and index lost", 1, |workload| workload.t.harm("rm /data/photos/config /data/photos/index.*")),
    ("killed in a timed compaction", 4, Workload::compact),
    ("killed in a rollback", 3, Workload::roll_back),
];

#[derive(Clone)]
struct State {
    /// Each is named after the seed of its data.
    archives: Vec<u64>,
    fingerprint: String,
}

struct Workload {
    t: Sandbox,
    random: Rng,
    archives: Vec<u64>,
    backups: u64,
    /// Every transaction that a rollback has to offer.
    points: BTreeMap<u64, State>,
    damaged_files: usize,
    findings: Vec<String>,
}

impl Workload {
    fn back_up(&mut self) {
        self.backups += 1;
        self.t.back_up(&self.backups.to_string(), &random_bytes(self.backups, ARCHIVE_BYTES)).ok();
        self.archives.push(self.backups);
        self.points.insert(
            self.t.last_transaction(),
            State { archives: self.archives.clone(), fingerprint: self.t.fingerprint() },
        );
    }

    /// Any segment can be hit, also a commit.
    fn damage(&mut self, kills: bool) {
        self.t.sync();
        let (mut segments, whole) = (self.t.segments(), self.t.fingerprint());
        self.random.shuffle(&mut segments);
        segments.truncate(self.random.usize(1..=3));
        let harm = |&(number, bytes): &(u64, u64)| {
            let position = self.random.u64(..bytes);
            [Harm::Flip(position), Harm::CutTo(position), Harm::Delete][self.random.usize(..3)].script(number)
        };
        let script = segments.iter().map(harm).collect::<Vec<_>>().join("; ");
        let crash = kills.then(|| self.t.arm_crash(&format!("[ -e {OWN}/repair/offsite ]"), self.random.u64(..30)));
        self.t.harm(&script);
        self.damaged_files += segments.len();
        crash.into_iter().for_each(|crash| self.t.after_crash(crash));
        eventually(&format!("the server has undone: {script}"), || self.t.try_fingerprint().as_ref() == Some(&whole));
    }

    fn compact(&mut self) {
        let doomed: Vec<String> = self.archives.drain(..self.archives.len() - 1).map(|seed| seed.to_string()).collect();
        if !doomed.is_empty() {
            self.t.borg(&format!("delete --lock-wait 30 :: {}", doomed.join(" "))).ok();
        }
        // Half of the kills come while the links are made and borg starts, and half once borg writes.
        let last = self.t.last_transaction();
        let crash = match self.random.bool() {
            true => self.t.arm_crash(&format!("[ -e {OWN}/undo/{last} ]"), self.random.u64(..10).pow(3)),
            false => self.t.arm_crash(&format!("[ -e /data/photos/data/0/{} ]", last + 2), self.random.u64(..10)),
        };
        self.t.let_a_window_pass();
        self.t.after_crash(crash);
        self.t.until_compacted();
    }

    fn roll_back(&mut self) {
        let earlier = self.points.len().saturating_sub(6)..self.points.len().saturating_sub(1).max(1);
        let (&target, state) = self.points.iter().nth(self.random.usize(earlier)).unwrap();
        let (state, before, last) = (state.clone(), self.t.fingerprint(), self.t.last_transaction());
        let crash = self.t.arm_crash(
            &format!("[ -e {OWN}/history.json.draft ] || [ ! -e /data/photos/data/0/{last} ]"),
            self.random.u64(..6).pow(2),
        );
        let rollback = self.t.plugin(&format!("rollback photos --yes --to {target}")).spawn();
        self.t.after_crash(crash);
        drop(rollback);
        let after = self.t.fingerprint();
        if after != state.fingerprint && after != before {
            self.findings.push(format!("the rollback to {target} is neither finished nor undone"));
        }
        self.t.plugin(&format!("rollback photos --yes --to {target}")).ok();
        if self.t.fingerprint() != state.fingerprint {
            self.findings.push(format!("the rollback to {target} gives other bytes"));
        }
        self.t.forget_repository();
        self.points.retain(|transaction, _| *transaction <= target);
        self.archives = state.archives;
    }

    fn check(&mut self, fault: &str) {
        let t = &self.t;
        eventually(&format!("no damage is known after: {fault}"), || t.server()["integrity"]["damage"] == json!([]));
        let offered: Vec<u64> = t.transactions().iter().filter_map(|row| row["transaction"].as_u64()).collect();
        let ended: Vec<u64> =
            self.points.extract_if(.., |point, _| !offered.contains(point)).map(|(point, _)| point).collect();
        let newest = self.archives[self.archives.len() - 1];
        let script = format!("borg check --verify-data --lock-wait 60; borg extract ::{newest}; borg list --short");
        let output = t.plugin("connect photos -- sh -ec").arg(script).output();
        let is_whole = output.stdout.lines().eq(self.archives.iter().map(u64::to_string))
            && fs::read(t.path("stdin")).is_ok_and(|bytes| bytes == random_bytes(newest, ARCHIVE_BYTES));
        self.findings
            .extend((!is_whole).then(|| format!("after {fault}, the repository is not whole: {}", output.stderr)));
        self.findings
            .extend(ended.iter().map(|point| format!("after {fault}, the transaction {point} is not offered")));
    }
}

pub fn run(count: usize, mut random: Rng) -> Outcome {
    let (s3, faults) = (S3::minio(), faults::draw(&FAULTS, count, &mut random));
    let t = Sandbox::with_offsite("2Gi", &json!({"url": "s3://plain/photos", "endpoint": s3.endpoint}));
    t.plugin("set photos --undo-window 7d --verify-every 3s").ok();
    t.borg("init --encryption=repokey").ok();
    let (archives, points, findings) = Default::default();
    let mut workload = Workload { t, random, archives, backups: 0, points, damaged_files: 0, findings };
    workload.back_up();
    for (position, (name, _, cause)) in faults.iter().enumerate() {
        eprintln!("the undo window's fault {} of {count}: {name}", position + 1);
        workload.back_up();
        cause(&mut workload);
        workload.check(name);
    }
    let Workload { backups, damaged_files, findings, .. } = workload;
    let figures =
        format!("{backups} backups, {damaged_files} segments damaged and repaired, {} findings", findings.len());
    Outcome { figures: vec![faults::tally(&faults), figures], findings }
}
