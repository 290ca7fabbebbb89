//! How soon a change takes effect, and what an idle server costs.

use std::{
    io::Read,
    net::{SocketAddr, TcpStream},
    thread,
    time::Duration,
};

use borg_e2e::{Sandbox, as_backed_up};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::measure::{ROUNDS, Samples, seconds};

pub fn keys() {
    // The measurements on these repositories mostly wait, so they run in parallel with the rest.
    let by_hand: Vec<Sandbox> = (0..ROUNDS).map(|_| Sandbox::with_repository("")).collect();
    let t = Sandbox::with_repository("");
    t.new_key("other", "other");
    let (mut added, mut removed) = (Samples::default(), Samples::default());
    let edited = thread::scope(|scope| {
        let edits: Vec<_> = by_hand.iter().map(|t| scope.spawn(|| edit_secret(t))).collect();
        for _ in 0..ROUNDS {
            thread::sleep(Duration::from_secs(3));
            added.0.push(seconds(|| t.kubectl("borg add-key photos other.pub").ok()));
            thread::sleep(Duration::from_secs(3));
            removed.0.push(seconds(|| t.kubectl("borg remove-key photos other.pub").ok()));
        }
        Samples(edits.into_iter().map(|edit| edit.join().unwrap()).collect())
    });
    edited.print("editing the Secret by hand");
    added.print_beside("add-key", &edited, "that");
    removed.print_beside("remove-key", &edited, "that");
}

fn edit_secret(t: &Sandbox) -> f64 {
    t.kubectl("annotate borgrepo photos borg.kopf.dev/paused=true").ok();
    let wait = t.on_server("echo waiting; while [ -s /etc/borg-server/authorized_keys ]; do sleep 0.5; done").spawn();
    wait.line_with("waiting");
    let time = seconds(|| {
        t.patch("secret photos", &json!({"data": {"authorized_keys": ""}}));
        wait.wait().exited(0)
    });
    t.kubectl("annotate borgrepo photos borg.kopf.dev/paused-").ok();
    time
}

pub fn create() {
    let t = Sandbox::with_repository("");
    let children = t.list("pvc,secret,service,deployment photos")["items"].as_array().unwrap().clone();
    let plain = |child: Value| {
        let mut child = as_backed_up(child);
        child["metadata"] = json!({"name": "photos"});
        child["spec"].as_object_mut().into_iter().for_each(|spec| drop(spec.remove("volumeName")));
        child.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        child
    };
    let manifest =
        json!({"apiVersion": "v1", "kind": "List", "items": children.into_iter().map(plain).collect::<Vec<_>>()});
    let (mut ours, mut by_hand) = (Samples::default(), Samples::default());
    for round in 0..2 * ROUNDS - 1 {
        ours.0.push(seconds(|| t.kubectl(&format!("borg create ours-{round} --storage 128Mi")).ok()));
        let name = format!("hand-{round}");
        by_hand.0.push(seconds(|| {
            t.kubectl("apply -f -").input(manifest.to_string().replace("photos", &name)).ok();
            let address = t.get(&format!("service {name}"))["spec"]["clusterIP"].as_str().unwrap().parse().unwrap();
            while !greets(SocketAddr::new(address, 22)) {
                thread::sleep(Duration::from_millis(50));
            }
        }));
    }
    by_hand.print("applying the four objects by hand");
    ours.print("create");
    println!("  {:+.2} s", ours.median() - by_hand.median());
}

fn greets(address: SocketAddr) -> bool {
    TcpStream::connect_timeout(&address, Duration::from_millis(100))
        .is_ok_and(|mut ssh| ssh.read_exact(&mut [0; 4]).is_ok())
}

pub fn idle() {
    let t = Sandbox::with_repository("");
    let node = t.list("pods")["items"][0]["spec"]["nodeName"].as_str().unwrap().to_owned();
    let look = |pause: u64| {
        thread::sleep(Duration::from_secs(pause));
        let summary = t.kubectl(&format!("get --raw /api/v1/nodes/{node}/proxy/stats/summary")).ok().stdout;
        let pods = serde_json::from_str::<Value>(&summary).unwrap()["pods"].take();
        let pod = pods.as_array().unwrap().iter().find(|pod| pod["podRef"]["namespace"] == t.namespace).unwrap();
        let time: Timestamp = pod["cpu"]["time"].as_str().unwrap().parse().unwrap();
        (time, pod["cpu"]["usageCoreNanoSeconds"].as_f64().unwrap(), pod["memory"]["workingSetBytes"].as_f64().unwrap())
    };
    let ((start, before, _), (end, after, memory)) = (look(20), look(45));
    let millicores = (after - before) / end.duration_since(start).as_secs_f64() / 1e6;
    println!("an idle server pod: {:.1} MiB, {millicores:.2} millicores", memory / f64::from(1 << 20));
}
