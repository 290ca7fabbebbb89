//! A repository in each state of deletion.

use borg_e2e::{Sandbox, eventually};
use serde_json::{Value, json};

use crate::{Proof, versions::until_server_is_new};

pub fn live() -> Proof {
    let t = Sandbox::with_data("");
    let (host_key, volume) = (t.host_key(), t.volume());
    Box::new(move || {
        expect_in_service(&t, &volume);
        assert_eq!(t.host_key(), host_key);
        t.plugin("status photos").ok();
        t.plugin("check photos").ok();
    })
}

pub fn held() -> Proof {
    undeleted_after(|t| {
        t.plugin("delete photos --yes").ok();
        t.purge_time();
        assert!(t.resource()["metadata"]["deletionTimestamp"].is_string());
    })
}

pub fn removed() -> Proof {
    undeleted_after(|t| {
        t.patch("borgrepo photos", &json!({"spec": {"deletion": {"resource": "Remove"}}}));
        t.kubectl("delete borgrepo photos").ok();
        t.purge_time();
    })
}

pub fn kept() -> Proof {
    undeleted_after(|t| {
        t.plugin("delete photos --keep-data --yes").ok();
        t.until_gone("borgrepo photos");
        t.until_listed_as("Orphaned");
    })
}

pub fn without_namespace() -> Proof {
    undeleted_after(|t| {
        t.kubectl("delete namespace").arg(&t.namespace).ok();
        t.purge_time();
    })
}

pub fn without_claim() -> Proof {
    undeleted_after(|t| {
        t.kubectl("delete pvc photos --wait=false").ok();
        t.kubectl("delete pod -l borg.kopf.dev/repository=photos").ok();
        t.until_gone("pvc photos");
        t.until("Stalled", "VolumeRetained");
    })
}

fn undeleted_after(delete: fn(&Sandbox)) -> Proof {
    let t = Sandbox::with_data("");
    let volume = t.volume();
    delete(&t);
    let before = standing(&t);
    assert!(before[0].is_string() && before[0] != "Ready", "{before:?}");
    Box::new(move || {
        assert_eq!(standing(&t), before, "the upgrade has changed the state or the purge date");
        t.plugin("undelete photos").ok();
        expect_in_service(&t, &volume);
    })
}

fn standing(t: &Sandbox) -> [Value; 2] {
    let row = t.row();
    ["state", "purgeAt"].map(|field| row[field].clone())
}

fn expect_in_service(t: &Sandbox, volume: &str) {
    until_server_is_new(t);
    // It can be Pending once more, while the server loads its settings without the purge date.
    eventually("it is Ready and has no purge date", || standing(t) == [json!("Ready"), Value::Null]);
    assert_eq!(t.volume(), volume);
    t.expect_data();
    t.back_up("later", b"later").ok();
}
