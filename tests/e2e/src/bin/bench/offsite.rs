//! The off-site copy, beside `rclone copy` of the same directory to the same MinIO.

use std::{fs, thread, time::Duration};

use borg_e2e::{Front, S3, SECRET_KEY, Sandbox, eventually, random_bytes};
use jiff::Timestamp;
use serde_json::json;

use crate::measure::{ROUNDS, Samples, peak_memory, seconds};

/// Borg's default.
const SEGMENT_MIB: u64 = 500;
const MIB: f64 = (1 << 20) as f64;

/// A repository with the files in `source`, in segments of that size, and a copier that has nothing to do yet.
fn imported(t: &Sandbox, segment_bytes: u64) {
    t.local_borg("local", "init --encryption=repokey").ok();
    t.local_borg("local", &format!("config :: max_segment_size {segment_bytes}")).ok();
    t.local_borg("local", "create --compression none ::first source").ok();
    t.plugin("create photos --storage 4Gi --ssh-key .ssh/id_ed25519.pub").ok();
    t.plugin("import photos local").ok();
    t.run("rm -r local source").ok();
    t.store_credentials(SECRET_KEY);
}

fn copier_of(t: &Sandbox, repository: &str) -> String {
    let pod = t
        .kubectl("get pods -o jsonpath={..metadata.name} -l")
        .arg(format!("borg.kopf.dev/repository={repository}"))
        .ok()
        .stdout;
    let is_in_pod = |pid: &&str| {
        fs::read_to_string(format!("/proc/{pid}/environ")).is_ok_and(|all| all.contains(&format!("HOSTNAME={pod}\0")))
    };
    t.run("pgrep -f").arg("^borg-server copier").ok().stdout.lines().find(is_in_pod).unwrap().to_owned()
}

/// Asking often would take processor time from the copy, so the end is read from the checkpoint afterwards.
fn until_checkpoint(t: &Sandbox, url: &str, started: Timestamp) -> f64 {
    loop {
        thread::sleep(Duration::from_secs(2));
        let status: serde_json::Value =
            serde_json::from_str(&t.plugin("offsite status photos -o json").output().stdout).unwrap();
        let time = status["newestCheckpoint"]["time"].as_str().map(|time| time.parse::<Timestamp>().unwrap());
        if let Some(time) = time.filter(|time| status["url"] == url && *time > started) {
            return time.duration_since(started).as_secs_f64();
        }
        assert!(Timestamp::now().duration_since(started).as_secs() < 300, "{status}");
    }
}

pub fn speed() {
    let (s3, t) = (S3::minio(), Sandbox::new());
    (0..8).for_each(|number| t.write(&format!("source/{number}"), random_bytes(number, 256 << 20)));
    imported(&t, SEGMENT_MIB << 20);
    t.plugin("offsite set photos s3://plain/warm-up --credentials-secret s3 --endpoint").arg(&s3.endpoint).ok();
    t.sync();
    let copier = copier_of(&t, "photos");
    let rclone = |arguments: &str| s3.reach(t.run("rclone").words(arguments)).ok();
    let [mut copy, mut rclone_copy, mut fetch, mut rclone_fetch, mut rclone_synced] = <[Samples; 5]>::default();
    for round in 0..ROUNDS {
        rclone("delete s3:plain");
        let (url, started) = (format!("s3://plain/{round}"), Timestamp::now());
        t.plugin("offsite set photos --wait=false").arg(&url).ok();
        copy.0.push(until_checkpoint(&t, &url, started));
        rclone_copy.0.push(seconds(|| rclone(&format!("copy /proc/{copier}/root/data/photos s3:plain/rclone"))));
    }
    // The disk is still busy after those uploads, so the first download is not counted.
    let url = format!("s3://plain/{}", ROUNDS - 1);
    for turn in 0..2 * ROUNDS + 1 {
        t.run("rm -rf fetched").ok();
        t.run("sync").ok();
        if turn % 2 == 1 {
            fetch.0.push(seconds(|| s3.offsite(&t, &format!("fetch {url} fetched")).ok()));
            continue;
        }
        let unsynced = seconds(|| rclone("copy s3:plain/rclone fetched"));
        // `offsite fetch` returns only once its files are on the disk, and rclone does not wait for that.
        let synced = unsynced + seconds(|| t.run("sync").ok());
        rclone_fetch.0.extend((turn > 0).then_some(unsynced));
        rclone_synced.0.extend((turn > 0).then_some(synced));
    }
    println!("2 GiB in segments of {SEGMENT_MIB} MiB:");
    rclone_copy.print("rclone copy to the bucket");
    copy.print_beside("the first copy", &rclone_copy, "rclone");
    rclone_fetch.print("rclone copy from the bucket");
    fetch.print_beside("offsite fetch", &rclone_fetch, "rclone");
    rclone_synced.print("rclone and sync");
    fetch.print_beside("offsite fetch", &rclone_synced, "rclone and sync");
    println!("the copier's peak memory: {:.0} MiB", peak_memory(&copier).unwrap());
    let restore = format!("create restored --from {url} --credentials-secret s3 --endpoint");
    println!("create --from: {:.1} s", seconds(|| t.plugin(&restore).arg(&s3.endpoint).ok()));
    println!("the peak memory of its copier: {:.0} MiB", peak_memory(&copier_of(&t, "restored")).unwrap());
}

pub fn increment() {
    let (s3, t) = (S3::minio(), Sandbox::new());
    let front = Front::new(&s3, false);
    (0..10_000).for_each(|number| t.write(&format!("source/{number}"), random_bytes(number, 30_000)));
    imported(&t, 1);
    let offsite = json!({"url": "s3://locked/photos", "endpoint": front.endpoint, "lock": "Compliance", "credentialsSecretRef": {"name": "s3"}});
    t.patch("borgrepo photos", &json!({"spec": {"offsite": offsite}}));
    t.sync();
    // The locked probe of the bucket is deleted a little later.
    eventually("the copier is at rest", || s3.leftovers(&t, "locked", "photos").is_empty());
    let copier = copier_of(&t, "photos");
    let read_mib = || {
        let figures = fs::read_to_string(format!("/proc/{copier}/io")).unwrap();
        figures.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse::<f64>().unwrap() / MIB
    };
    let segments = t.on_server("find /data/photos/data -type f | wc -l; du -sm /data/photos | cut -f1").ok().stdout;
    println!("segment files and MiB in the repository: {}", segments.replace('\n', " "));

    front.take_requests();
    let (read_before, started) = (read_mib(), Timestamp::now());
    t.back_up("second", &random_bytes(u64::MAX, 10 << 20)).env("BORG_RELOCATED_REPO_ACCESS_IS_OK", "yes").ok();
    until_checkpoint(&t, "s3://locked/photos", started);
    let requests = front.take_requests();
    let sent = requests.iter().map(|(_, bytes)| *bytes as f64).sum::<f64>() / MIB;
    println!(
        "after a backup of 10 MiB: {} requests, {sent:.2} MiB sent, {:.1} MiB read",
        requests.len(),
        read_mib() - read_before
    );
    println!("the copier's peak memory: {:.0} MiB", peak_memory(&copier).unwrap());
    thread::sleep(Duration::from_secs(130));
    println!("requests in the next 130 s: {}", front.take_requests().len());
}
