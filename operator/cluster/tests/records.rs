//! Every later version must be able to read stored records. Never change these samples; only add new ones.

use borg_cluster::deletion::records::{Deadline, Deletion, HomeNamespace, Protection, Record, SavedResource};
use borg_crds::{names::MetadataExt, repository::StoredRepository};
use k8s_openapi::api::core::v1::PersistentVolume;
use serde_json::json;

fn holding(annotation: &str, text: &str) -> PersistentVolume {
    let mut volume = PersistentVolume::default();
    volume.metadata.uid = Some("u1".to_owned());
    volume.annotate(&format!("borg.kopf.dev/{annotation}"), text);
    volume
}

#[test]
fn stored_records_are_read() {
    let deletion = |text| Deletion::original(&holding("deletion", text));
    let scheduled = r#"{"writtenOn":"u1","state":"scheduled","resourceUid":"r1","deletedAt":"2026-12-01T00:00:00Z",
        "purgeAt":"2026-12-31T00:00:00Z","postponed":true,"suspended":false}"#;
    let deadline = Deadline {
        resource_uid: "r1".into(),
        deleted_at: "2026-12-01T00:00:00Z".parse().unwrap(),
        purge_at: "2026-12-31T00:00:00Z".parse().unwrap(),
        postponed: true,
        suspended: false,
    };
    for (text, record) in [
        (scheduled, Deletion::Scheduled(deadline)),
        (
            r#"{"writtenOn":"u1","state":"cancelled","resourceUid":"r1"}"#,
            Deletion::Cancelled { resource_uid: "r1".into() },
        ),
        (r#"{"writtenOn":"u1","state":"kept","resourceUid":"r1"}"#, Deletion::Kept { resource_uid: "r1".into() }),
        (r#"{"writtenOn":"u1","state":"purging","requested":true}"#, Deletion::Purging { requested: true }),
    ] {
        assert_eq!(deletion(text), Some(record));
    }
    let protection = holding("protection", r#"{"writtenOn":"u1","reclaimPolicy":"Delete"}"#);
    assert_eq!(Protection::original(&protection).unwrap().reclaim_policy, "Delete");
    assert_eq!(
        HomeNamespace::original(&holding("home", r#"{"writtenOn":"u1","namespaceUid":"n1"}"#)).unwrap().namespace_uid,
        "n1"
    );
    let saved =
        holding("saved", r#"{"writtenOn":"u1","labels":{"a":"b"},"spec":{"storage":"1Gi","authorizedKeys":["k"]}}"#);
    let saved = SavedResource::original(&saved).unwrap();
    assert_eq!(
        (json!(saved.labels), json!(saved.spec)),
        (json!({"a": "b"}), json!({"storage": "1Gi", "authorizedKeys": ["k"]}))
    );
}

#[test]
fn a_copied_or_unreadable_record_purges_nothing() {
    for text in
        [r#"{"writtenOn":"u2","state":"purging","requested":true}"#, r#"{"writtenOn":"u1","state":"new"}"#, "purging"]
    {
        assert_eq!(Deletion::original(&holding("deletion", text)), None);
    }
}

#[test]
fn neither_a_pasted_private_key_nor_a_tracking_mark_is_saved() {
    let resource: StoredRepository = serde_json::from_value(json!({
        "metadata": {"annotations": {"note": "mine", "meta.helm.sh/release-name": "x", "borg.kopf.dev/paused": "true"}},
        "spec": {"storage": "1Gi", "authorizedKeys": ["-----BEGIN OPENSSH PRIVATE KEY-----\nsecret", "ssh-rsa ..."]},
    }))
    .unwrap();
    let expected =
        json!({"annotations": {"note": "mine"}, "spec": {"storage": "1Gi", "authorizedKeys": ["ssh-rsa ..."]}});
    assert_eq!(json!(SavedResource::of(&resource).unwrap()), expected);
}
