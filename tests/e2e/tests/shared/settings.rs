//! `set`, `schedule set`, and the guide to changing a passphrase.

use borg_e2e::{Sandbox, never_soon, shell_blocks};
use serde_json::json;

#[test]
fn set_changes_what_is_named_and_nothing_else() {
    let t = Sandbox::with_repository("--stale-after 36h");
    let spec = |object: &str| t.get(object)["spec"].take();
    t.plugin("set photos").exits(2);
    t.plugin("set photos --allow-namespace a,b --grace-period 90d --storage 192Mi").ok();
    t.plugin("set photos --deny-namespace a --allow-namespace c --unset stale-after --dry-run").ok();
    assert_eq!(spec("borgrepo photos")["allowedNamespaces"], json!(["a", "b"]));
    t.plugin("set photos --deny-namespace a --allow-namespace b,c --unset stale-after").ok();
    t.plugin("set photos --storage 128Mi --allow-namespace d").exits(1).notes("cannot shrink");
    let expected = json!({"storage": "192Mi", "authorizedKeys": [t.own_key()], "allowedNamespaces": ["b", "c"],
        "deletion": {"gracePeriod": "90d"}});
    assert_eq!(spec("borgrepo photos"), expected);

    t.create_claim("data", "64Mi", None);
    t.schedule_data("--keep-daily 7 --exclude a --deadline 1h");
    let mut expected = spec("borgschedule db");
    t.plugin("schedule set db --compression gzip").exits(2).notes("zstd");
    t.plugin("schedule set db --drill often").exits(2).notes("not a valid cron schedule");
    t.plugin("schedule set db --service-account nobody").exits(1).notes("no ServiceAccount nobody");
    t.plugin("schedule set db --keep-weekly 4 --exclude b --exclude c --unset deadline").ok();
    expected.as_object_mut().unwrap().remove("deadline");
    (expected["retention"]["weekly"], expected["source"]["excludes"]) = (json!(4), json!(["b", "c"]));
    assert_eq!(spec("borgschedule db"), expected);
    for invalid in [json!({"compression": "zstd,99"}), json!({"source": {"claimSelector": {}}})] {
        t.kubectl("patch borgschedule db --type merge -p").arg(json!({"spec": invalid}).to_string()).exits(1);
    }
}

#[test]
fn after_the_guides_change_of_passphrase_runs_go_on_and_an_earlier_export_opens_with_the_old_one() {
    let t = Sandbox::with_data("");
    t.apply(&t.schedule_manifest(&json!({"schedule": never_soon()})));
    t.plugin("export photos earlier").ok();
    t.write("new.passphrase", "battery staple\n");
    let commands = shell_blocks("docs/guides/back-up-applications.md", "## Change a passphrase");
    let commands = commands.replace(" -n shop", "").replace("connect main", "connect photos");
    t.as_printed(&commands).ok();
    t.borg("list").exits(2).notes("incorrect");
    t.borg("list").env("BORG_PASSPHRASE", "battery staple").ok().prints(".db.");
    t.run("borg list earlier").env("BORG_BASE_DIR", t.path("elsewhere")).ok().prints("first");
}
