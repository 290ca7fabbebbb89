//! A repository of 100,000 segment files with a rollback point for each commit, beside one of 100.

use borg_e2e::Sandbox;

use crate::{
    measure::{ROUNDS, Samples, seconds},
    processes::Watched,
};

/// Puts every point back into `history.json`, as format version 1 has them.
const AS_RELEASED: &str = r#"
import glob, json
history = json.load(open("/data/.borg-server/history.json"))
del history["olderPoints"]
older = [json.loads(line) for line in list(open(glob.glob("/data/.borg-server/points/*")[0]))[1:]]
history["points"] = sorted(history["points"] + older, key=lambda point: point["transaction"])
json.dump(history, open("/data/.borg-server/history.json", "w"), separators=(",", ":"))
"#;
const PROCESSES: [(&str, &str); 4] = [
    ("process 1", "borg-server run"),
    ("a session", "borg-server session"),
    ("maintenance", "borg-server upkeep"),
    ("a chore", "borg-server chore"),
];

pub fn run() {
    let [young, old] = [48, 49_950].map(|commits| {
        let t = Sandbox::with_data("--verify-every Never");
        t.plugin("resize photos 2Gi").ok();
        t.add_commits(commits);
        t.back_up("second", b"second").ok();
        println!("segment files: {}", t.segments().len());
        t
    });
    for (what, milliseconds) in [("/status", status as fn(&Sandbox) -> f64), ("a session, without borg", session)] {
        let [mut few, mut many] = <[Samples; 2]>::default();
        for _ in 0..ROUNDS {
            few.0.push(milliseconds(&young));
            many.0.push(milliseconds(&old));
        }
        let [few, many] = [few.median(), many.median()];
        println!("{what}: {few:.2} ms and {many:.2} ms, {:.2} times as long", many / few);
    }
    export(&old);
    memory(&old);
}

fn status(t: &Sandbox) -> f64 {
    let address = t.kubectl("get pods -o jsonpath={..status.podIP}").ok().stdout;
    let curl = t.run("curl -sf --noproxy * -o /dev/null -w %{time_total}\\n");
    let times = curl.arg(format!("http://{address}:8080/status?[1-100]")).ok().stdout;
    1000.0 * Samples(times.lines().map(|line| line.parse().unwrap()).collect()).median()
}

/// Everything that the server does before and after a session, with `true` in the place of borg.
fn session(t: &Sandbox) -> f64 {
    let key = t.run("ssh-keygen -lf .ssh/id_ed25519.pub").ok().stdout.split(' ').nth(1).unwrap().to_owned();
    let script = format!(
        "export SSH_ORIGINAL_COMMAND='borg serve'; started=$(date +%s%N); for _ in $(seq 50); do \
         borg-server session --repository /data/photos --key {key} -- true; done; echo $(($(date +%s%N) - started))"
    );
    t.on_server(&script).ok().stdout.trim().parse::<f64>().unwrap() / 50e6
}

fn export(t: &Sandbox) {
    let [mut tar, mut first, mut unchanged] = <[Samples; 3]>::default();
    let bytes: u64 = t.on_server("tar -C /data -c photos | wc -c").ok().stdout.trim().parse().unwrap();
    // Removing so many files would slow down the next round.
    for round in 0..3 {
        t.run("sync").ok();
        // The API server would drop the last bytes if the command ended before they had been read.
        let script = format!(
            "mkdir tar-{round}; cd tar-{round}; until [ -e done ]; do sleep 0.02; done | \
             kubectl exec -i deployment/photos -- sh -c 'tar -C /data -c photos; cat' | \
             {{ head -c {bytes} | tar -x; touch done; }}"
        );
        tar.0.push(seconds(|| t.run("sh -ec").arg(script).ok()));
        t.run("sync").ok();
        for samples in [&mut first, &mut unchanged] {
            samples.0.push(seconds(|| t.plugin(&format!("export photos copy-{round}")).ok()));
        }
    }
    tar.print("tar through kubectl exec");
    for (what, samples) in [("the first export", first), ("an export with nothing changed", unchanged)] {
        samples.print(what);
        println!("  {:.2} times as long as tar", samples.median() / tar.median());
    }
}

fn memory(t: &Sandbox) {
    let watch = |what: &str, work: &dyn Fn()| {
        let watched = Watched::during(&PROCESSES.map(|(_, sign)| sign), work);
        let seen = PROCESSES.iter().filter(|(_, sign)| watched.peak(sign) > 0.0);
        let peaks = Vec::from_iter(seen.map(|(name, sign)| format!("{name} {:.0} MiB", watched.peak(sign))));
        println!("peak memory in {what}: {}", peaks.join(", "));
    };
    watch("a backup", &|| drop(t.back_up("third", b"third").ok()));
    for command in ["export photos copy-0", "verify photos", "rollback photos"] {
        watch(command, &|| drop(t.plugin(command).ok()));
    }
    t.kubectl("exec deployment/photos -- python3 -c").arg(AS_RELEASED).ok();
    watch("the first start on a history of format version 1", &|| {
        t.kubectl("delete pod -l borg.kopf.dev/repository=photos").ok();
        t.server();
    });
    t.plugin("set photos --undo-window 7d").ok();
    let before = t.last_transaction();
    watch("a compaction with an undo window", &|| drop(t.plugin("compact photos --yes").ok()));
    watch("listing the transactions after it", &|| drop(t.plugin("rollback photos").ok()));
    watch("a rollback across it", &|| drop(t.plugin(&format!("rollback photos --yes --to {before}")).ok()));
}
