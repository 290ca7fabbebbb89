//! `protect`, `recover`, `find` and `coverage`, each beside the same work done by hand.

use borg_e2e::{Sandbox, claim_manifest, never_soon};
use serde_json::{Value, json};

use crate::{
    measure::{Samples, seconds},
    namespace::watch_memory,
};

const ROUNDS: usize = 3;

fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("data-{number}")).collect()
}

fn print_ratio(what: &str, rounds: Vec<(f64, f64)>, other: &str) {
    let (own, others) = rounds.into_iter().unzip();
    let (own, others) = (Samples(own), Samples(others));
    others.print(other);
    own.print(what);
    println!("  {:.2} times as long", own.median() / others.median());
}

pub fn protect() {
    let round = |_| {
        let (home, t) = (Sandbox::new(), Sandbox::new());
        t.fill_claims(&names(3));
        let whole = seconds(|| t.protect(&home, &format!("{} --storage 128Mi", t.namespace)).ok());
        (whole, seconds(|| ["volumes", "objects"].map(|name| t.plugin("schedule run").arg(name).ok())))
    };
    print_ratio("protect with three PVCs", (0..ROUNDS).map(round).collect(), "its runs alone");
}

pub fn recover() {
    let (home, t, names) = (Sandbox::new(), Sandbox::new(), names(10));
    t.fill_claims(&names);
    t.protect(&home, &format!("{} --storage 128Mi", t.namespace)).ok();
    let round = |_| {
        t.delete_namespace();
        t.create_namespace();
        let restore = |name: &String| {
            t.plugin(&format!("restore volumes/{name} --to-claim {name} --from {}/{}", home.namespace, t.namespace))
                .ok()
        };
        let singly = seconds(|| names.iter().for_each(|name| drop(restore(name))));
        t.delete_namespace();
        (seconds(|| t.recover("").ok()), singly)
    };
    print_ratio("recover with ten PVCs", (0..ROUNDS).map(round).collect(), "ten single restores");
}

pub fn objects() {
    let (home, t) = (Sandbox::new(), Sandbox::new());
    for start in (0..5000).step_by(500) {
        let object = |number: usize| json!({"apiVersion": "v1", "kind": (["Secret", "ConfigMap"][number % 2]), "metadata": {"name": format!("object-{number}")}, "data": {"a": "abcd".repeat(1000)}});
        let items = Value::from_iter((start..start + 500).map(object));
        t.kubectl("create --validate=false -f -")
            .input(json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
            .ok();
    }
    t.protect(&home, &format!("{} --storage 128Mi --wait=false", t.namespace)).ok();
    // The limit also counts the files, which are in memory.
    t.patch("borgschedule objects", &json!({"spec": {"retries": 0, "pod": {"resources": {"requests": {"memory": "64Mi"}, "limits": {"memory": "128Mi"}}}}}));
    watch_memory(&t, "saving 5000 objects of 4 KB with a limit of 128Mi", "schedule run objects");
    assert!(t.read("output").contains("Read 500"));
}

pub fn find() {
    let t = Sandbox::with_repository("");
    t.run("sh -ec").arg("borg init --encryption=repokey older; mkdir files; cd files; seq 10000 | xargs touch").ok();
    for second in 0..50 {
        t.write("files/1", second.to_string());
        t.run(&format!("borg create older::{}.db.2026-01-01T00-00-{second:02}Z files", t.namespace)).ok();
    }
    t.plugin("import photos older").ok();
    t.forget_repository();

    t.plugin("schedule create db --to photos --passphrase-file - --objects --cron")
        .arg(never_soon())
        .input("correct horse")
        .ok();
    let list = "for archive in $(borg list --short); do borg list ::$archive 'sh:**/1'; done";
    let round = |_| {
        (
            seconds(|| t.plugin("find db 1").ok().prints("Current")),
            seconds(|| t.plugin("connect photos -- sh -ec").arg(list).ok()),
        )
    };
    print_ratio("find in 50 archives of 10000 files", (0..ROUNDS).map(round).collect(), "borg list of each");
}

pub fn coverage() {
    let t = Sandbox::new();
    let counter = borg_e2e::Proxy::reading(&t);
    for count in [1, 200] {
        let claims = Vec::from_iter(names(count).iter().map(|name| claim_manifest(name, "1Mi", Some(""))));
        t.apply(&json!({"apiVersion": "v1", "kind": "List", "items": claims}));
        let before = counter.reads();
        t.plugin("coverage -A").arg(counter.flags()[0]).arg(counter.flags()[1]).exits(3);
        println!("coverage -A with {count} PVCs: {} requests", counter.reads() - before);
    }
}
