//! A thousand repositories. Their class does not exist, so their pods are never placed.

use std::{mem, thread, time::Duration};

use borg_e2e::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::measure::{ROUNDS, Samples, peak_memory, seconds};

/// Two of the operator's looks at a repository in use.
const REST: Duration = Duration::from_secs(32);

pub fn run() {
    let (few, many) = (Sandbox::new(), Sandbox::new());
    let (of_few, of_many) = (converge(&few, 100), converge(&many, 1000));
    println!("converged 100 in {of_few:.0} s and 1,000 more in {of_many:.0} s: {:.1} times", of_many / of_few);
    let t = &many;
    while t.kubectl("get pods -o name").ok().stdout.lines().count() < 1000 {
        thread::sleep(Duration::from_secs(15));
    }
    let memory = || peak_memory(t.run("pgrep -x borg-operator").ok().stdout.trim()).unwrap();
    let versions = || t.kubectl("get borgrepo,secrets,services -o jsonpath={..metadata.resourceVersion}").ok().stdout;
    let restart = || {
        t.kubectl("rollout restart -n borg-system deployment borg-operator").ok();
        t.kubectl("rollout status -n borg-system deployment borg-operator").ok();
        thread::sleep(REST);
    };
    let before = versions();
    thread::sleep(REST);
    println!("the operator's peak: {:.0} MiB", memory());
    restart();
    let changed = before.split(' ').zip(versions().split(' ')).filter(|(before, after)| before != after).count();
    let logged = t.kubectl("logs -n borg-system deployment/borg-operator").ok().stdout.matches("wrote").count();
    println!(
        "at rest and across a restart: {changed} objects changed, {logged} writes logged, a peak of {:.0} MiB",
        memory()
    );

    let secret = |number| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": format!("s{number}")}, "stringData": {"a": "x".repeat(2000)}});
    create_all(&few, (0..5000).map(secret).collect());
    restart();
    println!("with 5,000 unrelated Secrets: a peak of {:.0} MiB", memory());

    let (mut ours, mut theirs) = (Samples::default(), Samples::default());
    for _ in 0..ROUNDS {
        ours.0.push(seconds(|| t.kubectl("borg list -A").ok()));
        theirs.0.push(seconds(|| t.kubectl("get borgrepo -A").ok()));
    }
    theirs.print("kubectl get");
    ours.print_beside("list -A", &theirs, "that");
    // Purging them one by one would take longer than a new lab.
    mem::forget((few, many));
}

fn converge(t: &Sandbox, count: usize) -> f64 {
    let repository = |number| {
        let mut manifest = t.manifest(&json!({"storageClassName": "absent"}));
        manifest["metadata"]["name"] = json!(format!("r{number}"));
        manifest
    };
    let last = format!("borgrepo r{}", count - 1);
    let settled = || t.kubectl("get borgrepo --no-headers").ok().stdout.matches("has no volume yet").count();
    seconds(|| {
        create_all(t, (0..count).map(repository).collect());
        eventually("the last is reported", || t.get(&last)["status"]["state"].is_string());
        eventually("all have their children", || settled() == count);
    })
}

fn create_all(t: &Sandbox, objects: Vec<Value>) {
    let create = |part: &[Value]| {
        t.kubectl("create --validate=false -f -")
            .input(json!({"apiVersion": "v1", "kind": "List", "items": part}).to_string())
            .spawn()
    };
    let running: Vec<_> = objects.chunks(objects.len() / 4).map(create).collect();
    running.into_iter().for_each(|process| drop(process.wait().exited(0)));
}
