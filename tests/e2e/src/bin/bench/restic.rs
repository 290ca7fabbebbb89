//! A schedule's runs and restores, beside restic with MinIO, and beside bare borg in the same image on the same server.
//!
//! Each time is how long the tool's processes ran, so none includes the start of a pod.

use std::collections::BTreeMap;

use borg_e2e::{S3, Sandbox, never_soon};
use serde_json::json;

use crate::{
    measure::Samples,
    processes::{JOB, Watched},
};

pub const ROUNDS: u64 = 3;
const STEPS: [&str; 4] = ["first backup", "unchanged", "1% changed", "restore"];
/// The backups of a round, as positions in [`STEPS`]. The last kind is what most runs are, so it is measured most.
const BACKUPS: [usize; 5] = [0, 1, 2, 2, 2];

/// Writes `count` files of `size` bytes, half of each random and half text. With a seed, it changes 1% of the bytes.
const WRITE_SOURCE: &str = r#"
import os, random, sys
count, size, seed = map(int, sys.argv[1:])
random.seed(seed)
def content(length):
    return random.randbytes(length // 2) + random.randbytes(length // 4).hex().encode()
for number in range(count):
    path = f"/mnt/source/{number // 1000}/{number}"
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if seed == 0:
        with open(path, "wb") as file:
            file.writelines(content(min(size, 65536)) for _ in range(max(1, size // 65536)))
    elif count < 100 or number % 100 == seed:
        with open(path, "r+b") as file:
            file.seek(random.randrange(size // 2) if count < 100 else 0)
            file.write(content(size // 100 if count < 100 else size))
"#;

/// Plain borg makes the older archives, in processes that share one start-up.
const MAKE_ARCHIVES: &str = r#"
import os, sys, time
from borg.archiver import main
os.makedirs("day")
for day in range(1000):
    open("day/file", "w").write(str(day))
    if os.fork() == 0:
        name = time.strftime("%Y-%m-%dT00-00-00Z", time.gmtime(1.6e9 + day * 86400))
        sys.argv = ["borg", "create", "--comment", sys.argv[2].replace("{", "{{").replace("}", "}}"), f"older::{sys.argv[1]}.{name}", "day"]
        main()
    assert os.wait()[1] == 0
"#;

pub struct Bench {
    pub t: Sandbox,
    /// The application's volume, as this machine sees it.
    volume: String,
    files: (u64, u64),
}

impl Bench {
    pub fn new(files: (u64, u64)) -> Self {
        let t = Sandbox::new();
        t.create_claim("data", "6Gi", None);
        let mut spec = t.pod_spec(1000, &json!({"persistentVolumeClaim": {"claimName": "data"}}), "exec sleep 9876");
        spec["securityContext"]["fsGroupChangePolicy"] = json!("OnRootMismatch");
        t.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}, "spec": spec}));
        t.until_pod_is_ready("app");
        let volume = format!("/proc/{}/root/mnt", t.run("pgrep -nfx").arg("sleep 9876").ok().stdout.trim());
        for repository in ["photos", "bare"] {
            t.plugin(&format!("create {repository} --storage 4Gi --ssh-key .ssh/id_ed25519.pub")).ok();
        }
        t.kubectl("exec -i app -- sh -c").arg("umask 077; cat > /tmp/key").input(t.read(".ssh/id_ed25519")).ok();
        let bench = Self { t, volume, files };
        bench.write_source(0);
        bench
    }

    fn write_source(&self, seed: u64) {
        let (count, size) = self.files;
        self.t.kubectl("exec app -- python3 -c").arg(WRITE_SOURCE).words(&format!("{count} {size} {seed}")).ok();
    }

    pub fn bare(&self, script: &str) -> Watched {
        let ssh = "ssh -i /tmp/key -o StrictHostKeyChecking=no -o Ciphers=^aes128-gcm@openssh.com";
        let url = format!("ssh://borg@bare.{}.svc/data/bare", self.t.namespace);
        let script = format!("export BORG_RSH='{ssh}' BORG_REPO={url} BORG_RELOCATED_REPO_ACCESS_IS_OK=yes; {script}");
        Watched::during(&["bin/borg create", "bin/borg extract"], || self.t.in_app(&script).ok())
    }

    fn ours(&self, command: &str) -> Watched {
        Watched::during(&[JOB, "--log-json"], || self.t.plugin(command).ok())
    }

    fn schedule(&self, flags: &str) {
        let create = format!("schedule create db --claim data --to photos --passphrase-file - {flags} --cron");
        self.t.plugin(&create).arg(never_soon()).input("correct horse").ok();
    }

    fn stored_mib(&self, repository: &str) -> f64 {
        self.t.plugin(&format!("status {repository}")).json()["server"]["usedBytes"].as_f64().unwrap() / 1048576.0
    }
}

/// How long each of a run's borg commands takes.
struct Profile([(&'static str, Samples); 5]);

impl Profile {
    fn new() -> Self {
        Self(["list", "create", "rename", "delete", "compact"].map(|command| (command, Samples::default())))
    }

    fn add(&mut self, run: &Watched) {
        for (command, samples) in &mut self.0 {
            samples.0.push(run.seconds(&format!("borg {command} --log-json")));
        }
    }

    fn print(&self) {
        self.0.iter().for_each(|(command, samples)| samples.print(&format!("  a run's borg {command}")));
    }
}

pub fn large_files() {
    compare_on(&Bench::new((8, 256 << 20)));
}

pub fn small_files() {
    compare_on(&Bench::new((100_000, 2048)));
}

/// The time that an unchanged run spends outside borg, beyond what it spends there for a single file.
pub fn looking_for_databases() {
    let bench = Bench::new((100_000, 2048));
    bench.schedule("--keep 9");
    let measure = || {
        bench.ours("schedule run db");
        let (mut whole, mut own) = (Samples::default(), Samples::default());
        for _ in 0..ROUNDS {
            let run = bench.ours("schedule run db");
            whole.0.push(run.seconds(JOB));
            own.0.push(run.seconds(JOB) - run.seconds("--log-json"));
        }
        (whole, own)
    };
    let (whole, own) = measure();
    bench.t.in_app("rm -r source; echo one > file").ok();
    let (_, fixed) = measure();
    whole.print("an unchanged run of 100,000 files");
    own.print("  of that, outside borg");
    fixed.print("outside borg in a run of one file");
    let looking = own.median() - fixed.median();
    println!("looking at the source adds {:.1}%", 100.0 * looking / (whole.median() - looking));
}

fn compare_on(bench: &Bench) {
    let (t, s3, volume) = (&bench.t, S3::minio(), &bench.volume);
    let restic = |arguments: &str| {
        let run =
            t.run("sh -ec").arg(format!("cd {volume}; exec restic -q {arguments}")).env("RESTIC_PASSWORD", "horse");
        let run = s3.reach(run).env("RESTIC_REPOSITORY", format!("s3:{}/plain", s3.endpoint));
        Watched::during(&["restic -q"], || run.ok())
    };
    let (mut times, mut peaks) = (BTreeMap::<_, Samples>::new(), BTreeMap::<_, f64>::new());
    let mut record = |step: usize, tool: &'static str, watched: Watched, sign: &str| {
        times.entry((step, tool)).or_default().0.push(watched.seconds(sign));
        let peak = peaks.entry(tool).or_default();
        *peak = peak.max(watched.peak_together());
    };
    let (mut profile, mut seed) = (Profile::new(), 0);
    for round in 0..ROUNDS {
        // Two archives are kept, so each run after the second also deletes one and compacts.
        bench.schedule("--keep 2");
        bench.bare("borg init --encryption=repokey");
        restic("init");
        for (number, step) in BACKUPS.into_iter().enumerate() {
            if step == 2 {
                seed += 1;
                bench.write_source(seed);
            }
            let run = bench.ours("schedule run db");
            if step == 2 {
                profile.add(&run);
            }
            record(step, "kubectl borg", run, JOB);
            record(step, "bare borg", bench.bare(&format!("borg create ::{number} source")), "borg create");
            record(step, "restic", restic("backup source"), "restic");
            if (round, step) == (0, 0) {
                let objects: u64 = s3.versions("plain").iter().map(|object| object.bytes).sum();
                println!("stored: {:.0} MiB, and {} MiB by restic", bench.stored_mib("photos"), objects >> 20);
            }
        }
        record(3, "kubectl borg", bench.ours("restore db --to-claim restored"), JOB);
        t.kubectl("delete pvc restored").ok();
        let extract_last = format!("mkdir restored; cd restored; borg extract ::{}", BACKUPS.len() - 1);
        record(3, "bare borg", bench.bare(&extract_last), "borg extract");
        t.in_app("rm -r restored").ok();
        record(3, "restic", restic("restore latest --target restored"), "restic");

        t.run("rm -r").arg(format!("{volume}/restored")).ok();
        s3.reach(t.run("rclone delete s3:plain")).ok();
        t.plugin("schedule delete db").ok();
        t.until_gone("pvc/db-borg-cache");
        for repository in ["photos", "bare"] {
            t.plugin(&format!("connect {repository} -- borg delete"))
                .env("BORG_DELETE_I_KNOW_WHAT_I_AM_DOING", "YES")
                .ok();
        }
    }
    times.iter().for_each(|((step, tool), samples)| samples.print(&format!("{}, {tool}", STEPS[*step])));
    println!("with 1% changed:");
    profile.print();
    peaks.iter().for_each(|(tool, peak)| println!("peak memory of {tool}: {peak:.0} MiB"));
}

/// What a run adds to bare borg if it lists 1,000 archives, deletes the oldest and compacts.
pub fn among_many_archives() {
    let bench = Bench::new((1000, 2048));
    let t = &bench.t;
    t.run("borg init --encryption=repokey older").ok();
    let metadata = t.get("pvc data")["metadata"].take();
    let claim = json!({"name": "data", "uid": metadata["uid"], "annotations": metadata["annotations"]});
    let description = json!({"version": 1, "claim": claim, "paths": [], "excludes": [], "excludeCaches": false, "rules": {"keep": 1000}});
    let make = t.run("/usr/bin/python3 -c").arg(MAKE_ARCHIVES).arg(format!("{}.db", t.namespace));
    make.arg(description.to_string()).spawn().wait().exited(0);
    for repository in ["photos", "bare"] {
        t.plugin(&format!("import {repository} older")).ok();
    }
    bench.schedule("--keep 1000");
    let [mut ours, mut bare, mut restore, mut bare_restore] = <[Samples; 4]>::default();
    let mut profile = Profile::new();
    for round in 0..=5 {
        let run = bench.ours("schedule run db");
        ours.0.push(run.seconds(JOB));
        if round > 0 {
            profile.add(&run);
        }
        bare.0.push(bench.bare(&format!("borg create ::{round} source")).seconds("borg create"));
        restore.0.push(bench.ours(&format!("restore db --to-claim restored-{round}")).seconds(JOB));
        bare_restore.0.push(bench.bare(&format!("cd $(mktemp -d); borg extract ::{round}")).seconds("borg extract"));
    }
    for (what, samples) in
        [("a run", ours), ("bare borg create", bare), ("a restore", restore), ("bare borg extract", bare_restore)]
    {
        // The first round builds the caches.
        Samples(samples.0[1..].to_vec()).print(&format!("{what}, among 1,000 archives"));
    }
    profile.print();
}
