use borg_cluster::deletion::records::{Record, SavedResource};
use borg_contract::server::ServerStatus;
use borg_crds::names::MetadataExt;
use serde_json::json;
use ssh_key::{PublicKey, public::Ed25519PublicKey};

use crate::testing::{parse, resource, running, settle};

fn key() -> String {
    PublicKey::new(Ed25519PublicKey([1; 32]).into(), "me").to_openssh().unwrap()
}

#[test]
fn a_key_change_reaches_the_secret_and_the_pod_but_not_the_deployment() {
    let mut observed = running(json!({"storage": "1Gi"}));
    let host_key = crate::access::host_key(&observed.objects).unwrap();
    observed.objects.resource.as_mut().unwrap().spec =
        resource(json!({"storage": "1Gi", "authorizedKeys": [key()]})).spec;

    assert_eq!(settle(&mut observed), ["PersistentVolumeClaim", "Secret", "Pod"]);
    assert_eq!(crate::access::host_key(&observed.objects), Some(host_key));
}

#[test]
fn a_server_that_lags_is_told_again_after_a_while() {
    let mut observed = running(json!({"storage": "1Gi"}));
    observed.server = Some(ServerStatus::default());
    assert!(settle(&mut observed).is_empty());
    observed.now += std::time::Duration::from_secs(3);
    assert_eq!(settle(&mut observed), ["Pod"]);
}

#[test]
fn a_rollout_restart_is_not_undone() {
    let mut observed = running(json!({"storage": "1Gi"}));
    let deployment = observed.objects.deployment.as_mut().unwrap();
    deployment.metadata.generation = Some(2);
    let template = &mut deployment.spec.as_mut().unwrap().template;
    template.metadata.as_mut().unwrap().annotations =
        Some([("kubectl.kubernetes.io/restartedAt".into(), "now".into())].into());
    let template = template.clone();

    assert_eq!(settle(&mut observed), ["Deployment"]);
    assert_eq!(observed.objects.deployment.unwrap().spec.unwrap().template, template);
}

#[test]
fn a_spec_forged_on_the_pvc_starts_no_pod() {
    let mut observed = running(json!({"storage": "1Gi"}));
    let forged = SavedResource::of(&resource(json!({"storage": "1Gi", "image": "theirs"}))).unwrap();
    forged.write(observed.objects.claim.as_mut().unwrap());
    (observed.objects.resource, observed.objects.deployment) = (None, None);

    settle(&mut observed);
    assert_eq!(observed.objects.deployment, None);
}

#[test]
fn a_secret_that_belongs_to_something_else_is_neither_changed_nor_mounted() {
    let mut observed = running(json!({"storage": "1Gi"}));
    let id = observed.objects.id.clone();
    observed.objects.secret.as_mut().unwrap().unmark(&id);
    observed.objects.deployment = None;

    assert!(settle(&mut observed).is_empty());
    assert_eq!(super::clashes(&observed.objects), ["Secret"]);
}

#[test]
fn a_new_image_waits_for_evidence_that_no_client_is_connected() {
    let restarts = |sessions: Option<u32>, generation| {
        let mut observed = running(json!({"storage": "1Gi"}));
        observed.default_image = "newer".to_owned();
        observed.server = sessions.map(|sessions| ServerStatus { sessions, ..ServerStatus::default() });
        observed.objects.deployment.as_mut().unwrap().metadata.generation = Some(generation);
        settle(&mut observed).contains(&"Deployment".to_owned())
    };
    // Annotating a Deployment also increments its generation.
    assert_eq!([restarts(Some(1), 1), restarts(None, 1), restarts(Some(1), 2)], [false; 3]);
    assert!(restarts(Some(0), 1));
}

#[test]
fn a_server_that_is_down_gets_a_new_image_at_once() {
    let mut observed = running(json!({"storage": "1Gi"}));
    (observed.default_image, observed.pods) = ("newer".to_owned(), Vec::new());
    assert_eq!(settle(&mut observed), ["Deployment"]);
}

#[test]
fn a_namespace_that_begins_to_assign_users_takes_the_fixed_one_away() {
    let mut observed = running(json!({"storage": "1Gi"}));
    let annotations = json!({"openshift.io/sa.scc.uid-range": "1000680000/10000"});
    observed.objects.namespace = Some(parse(json!({"metadata": {"annotations": annotations}})));

    assert_eq!(settle(&mut observed), ["Deployment"]);
    let template = json!(observed.objects.deployment).to_string();
    assert!(["runAsUser", "runAsGroup", "\"fsGroup\""].iter().all(|field| !template.contains(field)), "{template}");
}
