//! Test fixtures. They are built by applying the controller's real decisions to a fake cluster that accepts every
//! write.

use borg_cluster::{
    deletion,
    plan::{Object, RepositoryObjects},
};
use borg_contract::names::RepositoryId;
use borg_crds::repository::StoredRepository;
use serde_json::{Value, json};

use crate::repository::{decide, observe::Observed};

pub const IMAGE: &str = "registry.example/borg-server:1";

pub fn parse<T: serde::de::DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

pub fn resource(spec: Value) -> StoredRepository {
    parse(json!({"metadata": {"name": "photos", "namespace": "home", "uid": "r1", "generation": 1}, "spec": spec}))
}

/// A repository with all its child objects, a bound PVC and a ready pod.
pub fn running(spec: Value) -> Observed {
    let objects = RepositoryObjects {
        resource: Some(resource(spec)),
        ..RepositoryObjects::empty(RepositoryId::new("home", "photos"))
    };
    let mut observed = Observed { objects, default_image: IMAGE.to_owned(), ..Observed::default() };
    settle(&mut observed);
    let objects = &mut observed.objects;
    objects.claim.as_mut().unwrap().status = Some(parse(json!({"phase": "Bound", "capacity": {"storage": "1Gi"}})));
    objects.deployment.as_mut().unwrap().status =
        Some(parse(json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1})));
    let (conditions, containers) =
        (json!([{"type": "Ready", "status": "True"}]), json!([{"name": "server", "started": true}]));
    observed.pods = vec![parse(json!({"status": {"conditions": conditions, "containerStatuses": containers}}))];
    settle(&mut observed);
    observed
}

/// Applies steps until none is left, and returns the kinds of the objects that were written.
pub fn settle(observed: &mut Observed) -> Vec<String> {
    let mut kinds = Vec::new();
    while let Some(step) = deletion::next_step(&observed.objects, &observed.context())
        .or_else(|| decide::children(observed).into_iter().next())
    {
        let mut object = step.write.object().clone();
        kinds.push(object.api_resource().kind);
        assert!(kinds.len() < 20, "it does not settle: {kinds:?}");
        let metadata = object.metadata_mut();
        metadata.uid.get_or_insert_with(|| "child".to_owned());
        metadata.resource_version.get_or_insert_default().push('1');
        match object {
            Object::Pod(pod) => observed.pods = vec![*pod],
            Object::Deployment(mut deployment) => {
                *deployment.metadata.generation.get_or_insert(0) += 1;
                observed.objects.deployment = Some(*deployment);
            }
            other => observed.objects.absorb(other),
        }
    }
    kinds
}
