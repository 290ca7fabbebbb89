//! An off-site copy that the release has made, or that its server cannot make.

use borg_e2e::{S3, SECRET_KEY, Sandbox};
use serde_json::json;

use crate::{
    Proof,
    versions::{is_too_old, new_plugin, until_server_is_new, until_server_runs},
};

pub fn copy() -> Proof {
    if is_too_old() { on_an_old_image() } else { made_by_the_release() }
}

fn made_by_the_release() -> Proof {
    let (t, s3) = (Sandbox::with_data(""), S3::minio());
    t.store_credentials(SECRET_KEY);
    t.plugin("offsite set photos s3://plain/photos --credentials-secret s3 --endpoint").arg(&s3.endpoint).ok();
    t.sync();
    let before = t.plugin("offsite status photos").json();
    Box::new(move || {
        until_server_is_new(&t);
        t.back_up("later", b"later").ok();
        t.sync();
        let after = t.plugin("offsite status photos").json();
        assert_eq!((&after["volume"], &after["heldCheckpoints"]), (&before["volume"], &json!([])));
        assert!(after["checkpoints"].as_u64().unwrap() > before["checkpoints"].as_u64().unwrap());

        let other = Sandbox::new();
        other.store_credentials(SECRET_KEY);
        let offsite = json!({"url": "s3://plain/photos", "endpoint": s3.endpoint, "restore": "IfEmpty"});
        other.apply(&other.offsite_manifest("128Mi", &offsite));
        other.until_ready();
        other.expect_data();
        other.expect_archive("later", b"later");
        // Without this, the closure would take only the endpoint, and the server would end before the upgrade.
        drop(s3);
    })
}

fn on_an_old_image() -> Proof {
    let t = Sandbox::new();
    let old_image = t.server_image();
    t.plugin("create photos --storage 128Mi --ssh-key .ssh/id_ed25519.pub --image").arg(&old_image).ok();
    t.store_data();
    t.store_credentials(SECRET_KEY);
    // The release's CRD would drop the field.
    let set = "offsite set photos s3://plain/photos --credentials-secret s3 --endpoint";
    new_plugin(&t, set).arg("http://127.0.0.1:1").exits(1).notes("CRD is too old");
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
