//! Which objects are saved, and what of them.

use std::collections::BTreeSet;

use borg_contract::job::objects::{GroupKind, OURS, WITNESS, list_at, remove_at, text_at};
use serde_json::Value;

/// These hold what no controller can make again.
pub fn holds_data(kind: &GroupKind) -> bool {
    matches!(kind.pair(), ("", "Secret" | "ConfigMap" | "PersistentVolumeClaim"))
}

#[derive(Default)]
pub struct Choice {
    pub saved_kinds: BTreeSet<GroupKind>,
    /// That of [`WITNESS`], once it has been seen.
    pub witness_uid: Option<String>,
    /// Only these have Endpoints that someone has written.
    services_without_selector: BTreeSet<String>,
}

impl Choice {
    /// Services must come before Endpoints.
    pub fn takes(&mut self, object: &Value) -> bool {
        let (kind, name) = (GroupKind::of(object), text_at(object, "/metadata/name"));
        let is_ours = object
            .pointer("/metadata/labels")
            .and_then(|labels| labels.get(OURS.0))
            .is_some_and(|value| value == OURS.1);
        if is_ours || object.pointer("/metadata/deletionTimestamp").is_some() {
            return false;
        }
        let is_controller = |owner: &&Value| owner.get("controller") == Some(&Value::Bool(true));
        let controller = list_at(object, "/metadata/ownerReferences").iter().find(is_controller).map(GroupKind::of);
        let has_ended = |found: &Value| {
            ["Complete", "Failed"].contains(&text_at(found, "/type")) && text_at(found, "/status") == "True"
        };
        if (kind.pair(), name) == (("", "ConfigMap"), WITNESS) {
            self.witness_uid = Some(text_at(object, "/metadata/uid").to_owned());
        }
        if kind.pair() == ("", "Service") && object.pointer("/spec/selector").is_none() {
            self.services_without_selector.insert(name.to_owned());
        }
        match kind.pair() {
            _ if holds_data(&kind) => true,
            _ if controller.as_ref().is_some_and(|owner| self.saved_kinds.contains(owner)) => false,
            ("", "Pod") => controller.is_none() && !["Succeeded", "Failed"].contains(&text_at(object, "/status/phase")),
            ("", "Endpoints") => self.services_without_selector.contains(name),
            ("batch", "Job") => !list_at(object, "/status/conditions").iter().any(has_ended),
            _ => true,
        }
    }
}

/// Removes what the cluster has added, so that a file changes only when someone changes its object.
/// The field managers stay, because a later server-side apply conflicts with any other manager.
pub fn strip(object: &mut Value) {
    remove_at(object, "", &["status"]);
    remove_at(object, "/metadata", &["uid", "resourceVersion", "generation", "creationTimestamp", "selfLink"]);
    if let Some(managers) = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut) {
        managers.retain(|entry| text_at(entry, "/subresource") != "status");
        managers.iter_mut().for_each(|entry| remove_at(entry, "", &["time"]));
        managers.sort_by_cached_key(Value::to_string);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(api_version: &str, kind: &str, owner: Option<(&str, &str)>, rest: Value) -> Value {
        let owners = Vec::from_iter(
            owner.map(|(version, kind)| json!({"apiVersion": version, "kind": kind, "controller": true})),
        );
        let mut object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a", "ownerReferences": owners}});
        object.as_object_mut().unwrap().extend(rest.as_object().cloned().unwrap_or_default());
        object
    }

    #[test]
    fn only_what_a_saved_object_makes_again_is_left_out() {
        let mut choice = Choice { saved_kinds: [GroupKind::new("apps", "Deployment")].into(), ..Choice::default() };
        let (saved, unsaved) = (Some(("apps/v1", "Deployment")), Some(("db.example/v1", "Database")));
        let ended = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
        for (is_taken, object) in [
            (false, object("apps/v1", "ReplicaSet", saved, json!({}))),
            (true, object("apps/v1", "StatefulSet", unsaved, json!({}))),
            (true, object("v1", "Secret", saved, json!({}))),
            (true, object("v1", "PersistentVolumeClaim", saved, json!({}))),
            (false, object("v1", "Pod", unsaved, json!({}))),
            (true, object("v1", "Pod", None, json!({}))),
            (false, object("v1", "Pod", None, json!({"status": {"phase": "Succeeded"}}))),
            (true, object("batch/v1", "Job", None, json!({}))),
            (false, object("batch/v1", "Job", None, ended)),
            (false, object("v1", "Secret", None, json!({"metadata": {"labels": {OURS.0: OURS.1}}}))),
            (true, object("v1", "Service", None, json!({"spec": {"selector": {"app": "a"}}}))),
            (false, object("v1", "Endpoints", None, json!({}))),
            (true, object("v1", "Service", None, json!({"spec": {}}))),
            (true, object("v1", "Endpoints", None, json!({}))),
        ] {
            assert_eq!(choice.takes(&object), is_taken, "{object}");
        }
    }

    #[test]
    fn a_change_of_status_changes_no_file() {
        let version = |number: u32| {
            let managers = json!([{"manager": "helm", "time": number}, {"manager": number, "subresource": "status"}]);
            let mut object =
                json!({"metadata": {"resourceVersion": number, "managedFields": managers}, "status": number});
            strip(&mut object);
            object
        };
        assert_eq!(version(1), json!({"metadata": {"managedFields": [{"manager": "helm"}]}}));
    }
}
