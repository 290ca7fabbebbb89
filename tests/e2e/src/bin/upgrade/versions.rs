//! Upgrades from the released version to the checkout, and checks which version a component runs.

use std::fs;

use borg_e2e::{Run, Sandbox, condition, eventually, setting};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Whether the release's server is too old for anything but serving Borg clients.
pub fn is_too_old() -> bool {
    setting("BORG_E2E_FORMAT_VERSION") == "1"
}

/// Upgrades as a user does: replaces the plugin and installs again. Returns once the new operator is running.
pub fn upgrade() {
    let t = Sandbox::with_repository("");
    let (old_image, installed) = (t.server_image(), setting("BORG_E2E_INSTALLED_PLUGIN"));
    assert!(fs::read(&installed).unwrap() == fs::read(setting("BORG_E2E_OLD_PLUGIN")).unwrap());
    fs::remove_file(&installed).unwrap();
    fs::copy(setting("BORG_E2E_NEW_PLUGIN"), &installed).unwrap();
    t.plugin("install").ok();
    let (repository, old_tag) = old_image.rsplit_once(':').unwrap();
    assert_ne!(old_tag, VERSION, "nodes would keep the image that they have");
    assert_eq!(t.server_image(), format!("{repository}:{VERSION}"));
    until_server_is_new(&t);
    eventually("the server states the new version", || t.resource()["status"]["serverVersion"] == VERSION);
    t.plugin("version").ok().prints(&format!("Operator: {VERSION}"));
}

/// The checkout's plugin, also before it is installed.
pub fn new_plugin(t: &Sandbox, arguments: &str) -> Run {
    t.run("env").arg(setting("BORG_E2E_NEW_PLUGIN")).words(arguments)
}

#[track_caller]
pub fn until_server_is_new(t: &Sandbox) {
    until_server_runs(t, &t.server_image());
}

#[track_caller]
pub fn until_server_runs(t: &Sandbox, image: &str) {
    eventually(&format!("the server runs {image}"), || {
        let pods = t.list("pods -l borg.kopf.dev/repository=photos");
        matches!(pods["items"].as_array().map(Vec::as_slice), Some([pod])
            if pod["spec"]["containers"][0]["image"] == image && condition(pod, "Ready")["status"] == "True")
    });
    t.until_ready();
}

/// Waits until both scheduled and requested runs of the schedule `db` use the checkout's image.
#[track_caller]
pub fn until_schedule_is_new(t: &Sandbox) {
    let image = t.server_image();
    eventually("the schedule has the new image", || {
        let job = t.get("cronjob db")["spec"]["jobTemplate"]["spec"].take();
        job["template"]["spec"]["containers"][0]["image"] == image
            && t.get("borgschedule db")["status"]["image"] == image
    });
    t.until_schedule("Scheduled");
}
