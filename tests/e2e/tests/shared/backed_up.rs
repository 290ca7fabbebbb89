//! A schedule that makes no backups never looks healthy, and says why.

use borg_e2e::{Sandbox, condition, never_soon};
use serde_json::{Value, json};

fn apply_as(t: &Sandbox, name: &str, change: impl FnOnce(&mut Value)) {
    let mut manifest = t.schedule_manifest(&json!({"schedule": never_soon()}));
    manifest["metadata"]["name"] = json!(name);
    change(&mut manifest["spec"]);
    t.apply(&manifest);
}

fn until_not_backed_up(t: &Sandbox, name: &str, reason: &str) -> String {
    let message = t.until_condition(&format!("borgschedule {name}"), "BackedUp", reason);
    t.plugin("schedule status").arg(name).exits(3);
    assert_eq!(t.metric("borg_schedule_backed_up", name).as_deref(), Some("0"));
    message
}

#[test]
fn a_run_that_cannot_start_is_reported_and_gives_way_to_the_next() {
    let t = Sandbox::with_repository("");
    apply_as(&t, "missed", |spec| {
        (spec["schedule"], spec["passphraseSecretRef"]["name"]) = (json!("* * * * *"), json!("absent"));
    });
    let image = t.server_image();
    apply_as(&t, "pull", |spec| spec["source"]["dump"]["image"] = json!(format!("{image}-absent")));
    apply_as(&t, "place", |spec| spec["pod"] = json!({"nodeSelector": {"disk": "absent"}}));
    apply_as(&t, "mount", |spec| {
        spec["source"]["volumes"] = json!([{"name": "login", "secret": {"secretName": "absent"}}]);
        spec["source"]["dump"]["volumeMounts"] = json!([{"name": "login", "mountPath": "/login"}]);
    });
    let causes = [
        ("pull", "cannot be pulled"),
        ("mount", "A volume cannot be mounted: MountVolume.SetUp failed"),
        ("place", "cannot be scheduled"),
    ];
    for (name, _) in causes {
        t.plugin("schedule run --wait=false").arg(name).ok();
    }
    for (name, cause) in causes {
        let message = until_not_backed_up(&t, name, "RunNotStarting");
        assert!(message.contains(cause), "{message}");
        t.advised(&message, "describe").ok();
        assert_eq!(condition(&t.get(&format!("borgschedule {name}")), "Ready")["status"], "True");
    }

    t.patch("borgschedule pull", &json!({"spec": {"source": {"dump": {"image": image}}}}));
    t.plugin("schedule run pull").ok();
    t.plugin("schedule status pull").ok().prints("Failed");
    until_not_backed_up(&t, "missed", "Overdue");
}

#[test]
fn a_source_that_was_always_empty_is_not_backed_up() {
    let t = Sandbox::with_repository("");
    t.start_app("mkdir nothing");
    t.schedule_data("");
    t.plugin("schedule run db").exits(1).notes("does not count as a backup");
    let message = until_not_backed_up(&t, "db", "SourceEmpty");
    assert_eq!(t.metric("borg_schedule_last_success_timestamp_seconds", "db"), None);

    t.in_app("echo something > file").ok();
    t.advised(&message, "schedule run").ok();
    t.plugin("schedule status db").ok();
}

#[test]
fn too_little_memory_is_named_and_a_full_or_unbound_cache_stops_no_run() {
    let t = Sandbox::with_repository("");
    let pod = json!({"resources": {"requests": {"memory": "24Mi"}, "limits": {"memory": "24Mi"}}});
    apply_as(&t, "db", |spec| {
        (spec["cache"], spec["pod"], spec["retries"]) = (json!({"storage": "16Mi"}), pod, json!(0));
    });
    apply_as(&t, "unbound", |spec| spec["cache"] = json!({"storageClassName": "absent"}));
    let message = t.plugin("schedule run db").exits(1).notes("memory").never_shows("code 1").stderr;
    t.advised(&message, "patch").ok();
    t.until_schedule("Scheduled");
    t.plugin("schedule run db").ok().never_shows("cache");

    t.in_claim("db-borg-cache", "cat /dev/zero > borg/filler || true");
    let message = t.plugin("schedule run db").ok().prints("The cache could not be used").stdout;
    t.advised(&message, "delete pvc").ok();
    t.plugin("schedule run unbound").ok().prints("The cache could not be used");
}
