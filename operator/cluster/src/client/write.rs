//! Sends a [`Write`] to the API server.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{
    Client, Resource,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy},
    core::Request,
};
use serde_json::Value;

use crate::plan::{Object, Write, merge_patch};

/// Sends `write` with `manager` as the field manager, and returns the resulting object.
pub async fn perform(client: &Client, write: &Write, manager: &str, dry_run: bool) -> kube::Result<Object> {
    let object = write.object();
    let metadata = object.metadata();
    let name = metadata.name.as_deref().unwrap_or_default();
    let api = Request::new(DynamicObject::url_path(&object.api_resource(), metadata.namespace.as_deref()));
    let field_manager = Some(manager.to_owned());
    let delete = |policy| {
        let preconditions = Some(Preconditions { uid: metadata.uid.clone(), resource_version: None });
        api.delete(
            name,
            &DeleteParams { dry_run, preconditions, propagation_policy: Some(policy), ..Default::default() },
        )
    };
    let request = match write {
        Write::Create(_) => api.create(&PostParams { dry_run, field_manager }, object.to_json().to_string().into()),
        Write::Update { before, after } => {
            let patch = Patch::Merge(guarded_patch(before, after));
            api.patch(name, &PatchParams { dry_run, field_manager, ..PatchParams::default() }, &patch)
        }
        Write::Delete(_) => delete(PropagationPolicy::Background),
        Write::DeleteInForeground(_) => delete(PropagationPolicy::Foreground),
    };
    let reply = client.request::<Value>(request.map_err(kube::Error::BuildRequest)?).await;
    match (write, reply) {
        (Write::Create(_) | Write::Update { .. }, reply) => {
            object.of_same_kind(reply?).map_err(kube::Error::SerdeError)
        }
        (_, Err(error)) if code(&error) != Some(404) => Err(error),
        _ => {
            let mut deleted = object.clone();
            deleted.metadata_mut().deletion_timestamp.get_or_insert(Time(Timestamp::now()));
            Ok(deleted)
        }
    }
}

/// Whether `write` failed only because the object has changed since it was read.
pub fn is_stale(write: &Write, error: &kube::Error) -> bool {
    code(error) == Some(409) || (code(error) == Some(404) && matches!(write, Write::Update { .. }))
}

fn code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// Removing the uid and resourceVersion from `before` puts both into the patch, where they act as preconditions.
fn guarded_patch(before: &Object, after: &Object) -> Value {
    let mut before = before.clone();
    before.metadata_mut().uid = None;
    before.metadata_mut().resource_version = None;
    merge_patch(&before.to_json(), &after.to_json())
}
