//! A repository with a locked off-site copy. Each fault hits while a new backup is being copied.

use std::{
    collections::BTreeSet,
    fs, thread,
    time::{Duration, Instant},
};

use borg_e2e::{Front, S3, Sandbox, Trouble, eventually, random_bytes};
use fastrand::Rng;
use serde_json::json;

use super::{
    Outcome,
    clients::kill_server,
    faults::{self, Fault},
};

const URL: &str = "s3://locked/photos";
/// At the bandwidth below, this takes two seconds to copy.
const ARCHIVE_BYTES: usize = 4 << 20;

type Cause = fn(&mut Workload);

const FAULTS: [Fault<Cause>; 9] = [
    ("copier killed", 4, |workload| workload.t.kill_in("copier", "copier")),
    ("server killed", 2, |workload| workload.t.kill_in("server", "sshd")),
    ("pod killed", 2, |workload| kill_server(&workload.t)),
    ("bucket down", 2, |workload| workload.back_up_during(Trouble::Down)),
    ("5xx, throttling and cut requests", 4, |workload| workload.back_up_during(Trouble::Flaky)),
    ("uploads hang", 2, |workload| workload.back_up_during(Trouble::Stalled)),
    ("the checkpoint's reply lost", 2, |workload| workload.back_up_during(Trouble::LosesLastReply)),
    ("compaction", 4, Workload::compact),
    ("rollback", 2, Workload::roll_back),
];

struct Workload {
    t: Sandbox,
    s3: S3,
    front: Front,
    /// The archives that the repository should have, oldest first. Each is named after the seed of its data.
    archives: Vec<u64>,
    backups: u64,
    checked: BTreeSet<String>,
    findings: Vec<String>,
}

impl Workload {
    fn back_up(&mut self) {
        self.backups += 1;
        let output = self.t.back_up(&self.backups.to_string(), &random_bytes(self.backups, ARCHIVE_BYTES)).output();
        match output.status.success() {
            true => self.archives.push(self.backups),
            false => self.findings.push(format!("the backup {} has failed: {}", self.backups, output.stderr)),
        }
    }

    fn back_up_during(&mut self, trouble: Trouble) {
        self.front.set(trouble);
        self.back_up();
        thread::sleep(Duration::from_secs(4));
        self.front.set(Trouble::None);
    }

    /// Removes all but the last archive but one, so the segments that are being copied vanish.
    fn compact(&mut self) {
        let kept = self.archives.len().checked_sub(2).map(|position| self.archives.remove(position));
        let doomed: Vec<String> =
            std::mem::replace(&mut self.archives, Vec::from_iter(kept)).iter().map(u64::to_string).collect();
        self.t
            .plugin("connect photos -- sh -ec")
            .arg(format!("borg delete :: {}; borg compact", doomed.join(" ")))
            .ok();
    }

    /// Undoes the last backup, so the next one reuses its segment numbers.
    fn roll_back(&mut self) {
        let points = self.t.transactions();
        self.t.plugin("rollback photos --yes --to").arg(points[points.len() - 2]["transaction"].to_string()).ok();
        self.t.forget_repository();
        self.archives.pop();
    }

    /// Checks each listed checkpoint once. The newest must hold exactly the expected archives.
    fn check(&mut self, newest: &str) {
        let listed = || self.s3.checkpoints(&self.t, URL).into_iter().map(|row| row["id"].as_str().unwrap().to_owned());
        let unchecked: Vec<String> = listed().filter(|id| !self.checked.contains(id) || id == newest).collect();
        for id in unchecked {
            self.t.run("rm -rf fetched fetched.client").ok();
            let is_whole = self.s3.offsite(&self.t, &format!("fetch {URL} fetched --checkpoint {id}")).succeeds()
                && self.t.local_borg("fetched", "check --verify-data").succeeds();
            if !is_whole && listed().any(|still| still == id) {
                self.findings.push(format!("the checkpoint {id} does not restore"));
            }
            if id == newest && !self.has_expected_archives() {
                self.findings.push(format!("the checkpoint {id} does not hold the archives {:?}", self.archives));
            }
            self.checked.insert(id);
        }
    }

    fn has_expected_archives(&self) -> bool {
        let names = self.t.local_borg("fetched", "list --short").output().stdout;
        let has_its_bytes = |seed: &u64| {
            self.t.local_borg("fetched", &format!("extract ::{seed}")).succeeds()
                && fs::read(self.t.path("stdin")).unwrap() == random_bytes(*seed, ARCHIVE_BYTES)
        };
        names.lines().eq(self.archives.iter().map(u64::to_string)) && self.archives.last().is_none_or(has_its_bytes)
    }
}

pub fn run(count: usize, mut random: Rng) -> Outcome {
    let s3 = S3::minio();
    let front = Front::new(&s3, true);
    let offsite =
        json!({"url": URL, "endpoint": front.endpoint, "lock": "Compliance", "keep": "90s", "bandwidthLimit": "2Mi"});
    let t = Sandbox::with_offsite("2Gi", &offsite);
    t.borg("init --encryption=repokey").ok();
    let mut workload =
        Workload { t, s3, front, archives: Vec::new(), backups: 0, checked: BTreeSet::new(), findings: Vec::new() };

    let faults = faults::draw(&FAULTS, count, &mut random);
    for (position, (name, _, cause)) in faults.iter().enumerate() {
        eprintln!("the off-site copy's fault {} of {count}: {name}", position + 1);
        workload.back_up();
        thread::sleep(Duration::from_millis(random.u64(..2000)));
        cause(&mut workload);
        let newest = workload.t.sync();
        workload.check(&newest);
    }

    // What was checked while it was new must still be whole after its neighbours have expired.
    let checked = std::mem::take(&mut workload.checked).len();
    let newest = workload.t.sync();
    workload.check(&newest);
    let Workload { t, s3, backups, mut findings, .. } = workload;
    eventually("the earlier checkpoints have expired", || s3.checkpoints(&t, URL).len() == 1);
    let left_after = |seconds| {
        let deadline = Instant::now() + Duration::from_secs(seconds);
        loop {
            let left = s3.leftovers(&t, "locked", "photos");
            if left.is_empty() || Instant::now() >= deadline {
                return left;
            }
            thread::sleep(Duration::from_secs(5));
        }
    };
    // An interrupted upload that was still locked at the last clean-up waits for the daily one, or for a new copier.
    let waiting = left_after(200).len();
    t.kill_in("copier", "copier");
    let left = left_after(120);
    let figures = vec![
        faults::tally(&faults),
        format!("{backups} backups, {checked} checkpoints fetched and checked, {} findings", findings.len()),
        format!("{waiting} objects waited for the daily clean-up, which left {} that no checkpoint needs", left.len()),
    ];
    findings.extend(left.into_iter().map(|key| format!("the object {key} was left behind")));
    Outcome { figures, findings }
}
