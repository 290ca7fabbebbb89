//! A thousand repositories, and a thousand schedules. None of their pods ever runs.

use std::{io, mem, thread, time::Duration};

use borg_e2e::{Sandbox, claim_manifest, eventually, never_soon};
use serde_json::{Value, json};

use crate::measure::{ROUNDS, Samples, peak_memory, processor_seconds, seconds};

/// Long enough for the operator to reconcile a repository in use twice.
const REST: Duration = Duration::from_secs(32);

const PROGRAMS: [&str; 5] = ["borg-operator", "kube-apiserver", "etcd", "kube-controller", "kube-scheduler"];

pub fn run() {
    let (few, many) = (Sandbox::new(), Sandbox::new());
    converge(&few, 100);
    converge(&many, 1000);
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
    // Purging them one by one would take longer than creating a new test cluster.
    mem::forget((few, many));
}

/// 1,000 schedules in one namespace, each with a PVC that five pods mount. Their node has no kubelet.
pub fn schedules() {
    let t = Sandbox::with_repository("");
    t.kubectl("create -f -").input(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "absent"}, "spec": {"unschedulable": true}}).to_string()).ok();
    let mut template = t.pod_spec(1000, &json!({"persistentVolumeClaim": {}}), "true");
    (template["nodeName"], template["tolerations"]) = (json!("absent"), json!([{"operator": "Exists"}]));
    let pod = |number: usize| {
        let (mut spec, app) = (template.clone(), format!("app-{}", number / 5));
        spec["volumes"][0]["persistentVolumeClaim"]["claimName"] = json!(app);
        let labels = json!({"app.kubernetes.io/name": app, "app.kubernetes.io/part-of": "shop", "pod-template-hash": "5d8f7c9b64"});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("pod-{number}"), "labels": labels}, "spec": spec})
    };
    let manifest = t.schedule_manifest(&json!({"schedule": never_soon()}));
    let schedule = |number| {
        let (mut manifest, app) = (manifest.clone(), format!("app-{number}"));
        (manifest["spec"]["source"], manifest["metadata"]["name"]) = (json!({"claimName": app}), json!(app));
        manifest
    };
    create_all(&t, (0..1000).map(|number| claim_manifest(&format!("app-{number}"), "64Mi", Some("absent"))).collect());
    create_all(&t, (0..5000).map(pod).collect());
    let active = || {
        let reasons = "get borgschedule -o jsonpath={..conditions[?(@.type==\"SchedulingActive\")].status}";
        t.kubectl(reasons).ok().stdout.matches("True").count()
    };
    let converged = seconds(|| {
        create_all(&t, (0..1000).map(schedule).collect());
        while active() < 1000 {
            thread::sleep(Duration::from_secs(15));
        }
    });
    let versions =
        || t.kubectl("get borgrepo,borgschedule,cronjobs,secrets -o jsonpath={..metadata.resourceVersion}").ok().stdout;
    let writes = || t.kubectl("logs -n borg-system deployment/borg-operator").ok().stdout.matches("wrote").count();
    thread::sleep(REST / 2);
    let before = (versions(), writes(), processor_seconds(&PROGRAMS[..1])[0]);
    // Long enough for the operator to reconcile each schedule once more.
    thread::sleep(2 * REST);
    t.kubectl("get --raw /api/v1/namespaces/borg-system/services/borg-operator:8080/proxy/metrics").ok();
    let changed = before.0.split(' ').zip(versions().split(' ')).filter(|(before, after)| before != after).count();
    println!("all schedules are active after {converged:.0} s");
    println!(
        "at rest for {} s: {changed} objects changed, {} writes logged, {:.1} s of the operator's processor time",
        2 * REST.as_secs(),
        writes() - before.1,
        processor_seconds(&PROGRAMS[..1])[0] - before.2
    );
    println!(
        "the operator's peak: {:.0} MiB",
        peak_memory(t.run("pgrep -x borg-operator").ok().stdout.trim()).unwrap()
    );
    mem::forget(t);
}

/// One round of `tests/bench converge`. Prints the seconds that `count` repositories take, and CPU time by program.
pub fn converge_once(count: usize) {
    let t = Sandbox::new();
    let before = processor_seconds(&PROGRAMS);
    let time = converge(&t, count);
    let used = processor_seconds(&PROGRAMS).into_iter().zip(before).map(|(after, before)| after - before);
    println!("{}", json!([count as f64, time].into_iter().chain(used).collect::<Vec<_>>()));
    mem::forget(t);
}

/// Sums up the lines of [`converge_once`] on standard input.
pub fn compare_rounds() {
    let rounds: Vec<Vec<f64>> = io::stdin().lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect();
    for (column, name) in (1..).zip(["until converged"].into_iter().chain(PROGRAMS)) {
        let [few, many] = [100.0, 1000.0]
            .map(|count| Samples(rounds.iter().filter(|round| round[0] == count).map(|round| round[column]).collect()));
        few.print(&format!("{name}, 100"));
        many.print(&format!("{name}, 1,000"));
        println!("  {:.1} times", many.median() / few.median());
    }
}

fn converge(t: &Sandbox, count: usize) -> f64 {
    let repository = |number| {
        let mut manifest = t.manifest(&json!({"storageClassName": "absent"}));
        manifest["metadata"]["name"] = json!(format!("r{number}"));
        manifest
    };
    let last = format!("borgrepo r{}", count - 1);
    let settled = || t.kubectl("get borgrepo --no-headers").ok().stdout.matches("is not bound to a volume yet").count();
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
