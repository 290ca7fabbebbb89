//! Components of the released version running together with components built from the checkout.

use borg_e2e::{Run, S3, SECRET_KEY, Sandbox};
use serde_json::json;

use crate::{
    Proof,
    versions::{self, until_schedule_is_new, until_server_is_new, until_server_runs},
    workload::{archive_of, create_dump, expect_dump_in, expect_export, expect_replaced},
};

pub fn old_plugin() -> Proof {
    let t = Sandbox::with_data("");
    let archive = schedule_and_export(&t);
    Box::new(move || {
        until_server_is_new(&t);
        let old = |arguments: &str| versions::old_plugin(&t, arguments);
        expect_everyday_use(&t, &archive, &old);
        old("create second --storage 128Mi --ssh-key .ssh/id_ed25519.pub").ok();
        old("connect second -- borg init --encryption=repokey").ok();
    })
}

pub fn pinned_server() -> Proof {
    let t = Sandbox::new();
    let old_image = t.server_image();
    t.plugin("create photos --storage 128Mi --ssh-key .ssh/id_ed25519.pub --image").arg(&old_image).ok();
    t.store_data();
    let archive = schedule_and_export(&t);
    Box::new(move || {
        until_server_runs(&t, &old_image);
        expect_everyday_use(&t, &archive, &|arguments| t.plugin(arguments));
        t.plugin("verify photos").exits(1).notes("too old");
        t.plugin("set photos --undo-window 7d").exits(1).notes("has no effect");
        t.plugin("status photos").exits(3).prints("too old for an undo window");
        until_server_runs(&t, &old_image);
    })
}

pub fn offsite() -> Proof {
    let t = Sandbox::new();
    let old_image = t.server_image();
    t.plugin("create photos --storage 128Mi --ssh-key .ssh/id_ed25519.pub --image").arg(&old_image).ok();
    t.store_data();
    t.store_credentials(SECRET_KEY);
    // The release's CRD would drop the field.
    let new_plugin = t.run("env").arg(borg_e2e::setting("BORG_E2E_NEW_PLUGIN"));
    let set = "offsite set photos s3://plain/photos --credentials-secret s3 --endpoint";
    new_plugin.words(set).arg("http://127.0.0.1:1").exits(1).notes("CRD is too old");
    Box::new(move || {
        let s3 = S3::minio();
        until_server_runs(&t, &old_image);
        borg_e2e::eventually("the operator has seen the server", || {
            t.resource()["status"]["outdatedImage"] == old_image
        });
        let identity = t.server_identity();
        t.plugin(set).arg(&s3.endpoint).exits(1).notes("image is too old");
        let message = t.until("Offsite", "ServerTooOld");
        t.expect_data();
        assert_eq!(t.server_identity(), identity);
        t.advised(&message, "--unset image").ok();
        t.sync();

        // An old server cannot restore, and must not be initialised in the meantime.
        let other = Sandbox::new();
        other.store_credentials(SECRET_KEY);
        let mut manifest = other.offsite_manifest(
            "128Mi",
            &json!({"url": "s3://plain/photos", "endpoint": s3.endpoint, "restore": "IfEmpty"}),
        );
        manifest["spec"]["image"] = json!(old_image);
        other.apply(&manifest);
        let message = other.until("Stalled", "ServerTooOld");
        other.borg("init --encryption=repokey").output().never_shows("IMPORTANT");
        other.advised(&message, "--unset image").ok();
        other.until_ready();
        other.expect_data();
    })
}

/// Returns the schedule's archive.
fn schedule_and_export(t: &Sandbox) -> String {
    create_dump(t, "--to photos --keep 1 --passphrase-file -");
    let archive = archive_of(&t.plugin("schedule run db").json());
    t.plugin("export photos copy").ok();
    archive
}

fn expect_everyday_use(t: &Sandbox, old_archive: &str, plugin: &dyn Fn(&str) -> Run) {
    until_schedule_is_new(t);
    let archive = expect_replaced(&plugin("schedule run db").json(), old_archive);
    plugin("schedule status db").ok().prints(&archive);
    plugin("schedule list").ok().prints("Completed");
    plugin("restore db").ok().prints(&archive);
    expect_dump_in(t, "db-restored");

    t.new_key("other", "other");
    plugin("add-key photos other.pub").ok();
    plugin("connect photos -i other -- borg create ::later -").input("later").ok();
    plugin("list").ok().prints("Ready");
    for command in ["status", "keys", "doctor", "rollback", "compact", "check", "unlock"] {
        plugin(command).arg("photos").ok();
    }
    plugin("export photos copy").ok();
    expect_export(t, &[("first", &Sandbox::data()), ("later", b"later")]);

    plugin("delete photos --yes").ok();
    plugin("undelete photos").ok();
    t.expect_data();
}
