//! Restoring the objects as Velero does, and getting at the data without them.

use borg_e2e::{Sandbox, as_backed_up, eventually, sleep_until};
use serde_json::{Value, json};

const KINDS: [&str; 6] = ["borgrepo", "pv", "pvc", "secret", "service", "deployment"];

fn back_up_objects(t: &Sandbox) -> Vec<(&'static str, Value)> {
    let name = |kind| if kind == "pv" { t.volume() } else { "photos".to_owned() };
    KINDS.map(|kind| (kind, as_backed_up(t.get(&format!("{kind} {}", name(kind)))))).into()
}

/// Leaves only the disk, as the loss of a cluster does.
fn lose_objects(t: &Sandbox) {
    let volume = t.volume();
    t.plugin("delete photos --keep-data --yes").ok();
    t.until_gone("borgrepo photos");
    t.kubectl("delete deployment,service,secret,pvc photos --cascade=foreground").ok();
    t.kubectl("delete pv").arg(volume).ok();
}

/// Like Velero, this leaves alone what exists already.
fn restore(t: &Sandbox, objects: &[(&str, Value)], order: &str) {
    for kind in order.split(' ') {
        let (_, object) = objects.iter().find(|(known, _)| *known == kind).unwrap();
        let output = t.kubectl("create -f -").input(object.to_string()).output();
        assert!(output.status.success() || output.stderr.contains("AlreadyExists"), "{output:?}");
        sleep_until(jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1));
    }
}

#[test]
fn restored_with_its_data_first_or_last_it_is_the_same_repository() {
    let t = Sandbox::with_data("");
    let (objects, host_key, volume) = (back_up_objects(&t), t.host_key(), t.volume());
    for order in ["pv pvc secret service borgrepo deployment", "borgrepo deployment service pvc pv secret"] {
        lose_objects(&t);
        restore(&t, &objects, order);
        t.until_ready();
        t.expect_data();
        assert_eq!((t.host_key(), t.volume()), (host_key.clone(), volume.clone()), "{order}");
    }
}

#[test]
fn without_its_secret_a_restored_repository_waits_for_a_decision() {
    let t = Sandbox::with_data("");
    let objects = back_up_objects(&t);
    lose_objects(&t);
    restore(&t, &objects, "borgrepo");
    t.until("Stalled", "ClaimMissing");
    restore(&t, &objects, "pv pvc");
    t.until("Stalled", "HostKeyMissing");
    t.plugin("undelete photos").ok().notes("host key is new");
    t.expect_data();
}

#[test]
fn plain_borg_extracts_from_the_disk_alone() {
    let t = Sandbox::with_data("");
    t.plugin("delete photos --keep-data --yes").ok();
    t.until_gone("borgrepo photos");
    t.kubectl("delete deployment,service,secret photos --cascade=foreground").ok();
    eventually("no pod is left", || t.server_identity() == "/");

    let script = "ls -A /mnt; borg extract --stdout /mnt/photos::first | sha256sum";
    let log = t.in_pod(1000, &json!({"persistentVolumeClaim": {"claimName": "photos"}}), script);
    assert!(log.contains(&t.run("sha256sum").input(Sandbox::data()).ok().stdout), "{log}");
    let layout: Vec<&str> = log.lines().filter(|line| *line != "lost+found" && !line.contains(' ')).collect();
    assert_eq!(
        layout,
        [".borg-server", ".borg-server.has-history", ".borg-server.lease-v1.free", ".borg-server.lock", "photos"]
    );
}

#[test]
fn a_namespace_that_is_restored_while_its_volume_is_retained_gets_it_back() {
    let t = Sandbox::with_data("");
    let (objects, host_key) = (back_up_objects(&t), t.host_key());
    t.kubectl("delete namespace").arg(&t.namespace).ok();
    t.create_namespace();
    restore(&t, &objects, "pv pvc secret service borgrepo deployment");

    let message = t.until("Stalled", "VolumeRetained");
    t.plugin("undelete photos --timeout 5s")
        .env("KUBECONFIG", t.account("edit"))
        .exits(1)
        .notes("may edit PersistentVolumes");
    t.advised(&message, "undelete").exits(1).notes("not the one that the volume came from");
    t.plugin("undelete photos --yes").ok().prints("Undeleted");
    t.expect_data();
    assert_eq!(t.host_key(), host_key);
}
