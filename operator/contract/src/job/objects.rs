//! An archive of a namespace's objects has each of them as `GROUP/KIND/NAME.yaml`.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::values::text::sha256;

/// Objects with this label and value are ours, and are made again instead of being saved.
pub const OURS: (&str, &str) = ("app.kubernetes.io/part-of", "kubectl-borg");
/// Kubernetes gives each namespace this ConfigMap. The Namespace itself cannot be listed from within.
pub const WITNESS: &str = "kube-root-ca.crt";
/// With its suffix, a longer name would not fit into a file's name.
const MAX_NAME_BYTES: usize = 250;

/// The part of an archive's description that says that it holds objects.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SavedObjects {
    pub version: u32,
    /// The kinds that the run was not allowed to list.
    pub left_out: Vec<String>,
    /// The uid of the ConfigMap [`WITNESS`], which tells this namespace from another of its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// If `recover` has brought all of the namespace back, the [`Self::lineage`] of the one that it took over from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<String>,
}

impl SavedObjects {
    pub const VERSION: u32 = 1;

    pub fn lineage(&self) -> Option<&str> {
        self.continues.as_deref().or(self.uid.as_deref())
    }

    /// Whether the namespace is the one that `earlier` is of, or was recovered in its place.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.uid == earlier.uid || self.lineage() == earlier.lineage()
    }
}

impl Default for SavedObjects {
    fn default() -> Self {
        Self { version: Self::VERSION, left_out: Vec::new(), uid: None, continues: None }
    }
}

/// A kind of object, whatever its version. The core group is empty.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.to_owned(), kind: kind.to_owned() }
    }

    /// The kind that an object or an owner reference names.
    pub fn of(object: &Value) -> Self {
        let group = text_at(object, "/apiVersion").split_once('/').map_or("", |(group, _)| group);
        Self::new(group, text_at(object, "/kind"))
    }

    pub fn pair(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    /// Where an archive has the object `name`.
    pub fn path_of(&self, name: &str) -> String {
        let (group, kind) = (if self.group.is_empty() { "core" } else { &self.group }, &self.kind);
        match name.len() {
            ..=MAX_NAME_BYTES => format!("{group}/{kind}/{name}.yaml"),
            _ => format!("{group}/{kind}/{name:.50}-{:.16}.yaml", sha256(name)),
        }
    }
}

/// As kubectl takes it, such as `Secret` or `Deployment.apps`.
impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.kind, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

/// Kinds that only record what has happened, so that nobody wants them back.
pub fn is_transient(kind: &GroupKind) -> bool {
    matches!(kind.pair(), ("" | "events.k8s.io", "Event") | ("coordination.k8s.io", "Lease"))
}

/// The text at a JSON pointer, or nothing.
pub fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The items of the list at a JSON pointer, or none.
pub fn list_at<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Removes these fields from the map at a JSON pointer.
pub fn remove_at(object: &mut Value, pointer: &str, fields: &[&str]) {
    if let Some(map) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        map.retain(|name, _| !fields.contains(&name.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_name_has_a_path_of_its_own_that_a_file_system_takes() {
        let secret = GroupKind::of(&json!({"apiVersion": "v1", "kind": "Secret"}));
        assert_eq!(secret.path_of("db"), "core/Secret/db.yaml");
        assert_eq!(
            GroupKind::of(&json!({"apiVersion": "apps/v1", "kind": "Deployment"})).path_of("web"),
            "apps/Deployment/web.yaml"
        );
        let [one, other] = ["a", "b"].map(|end| secret.path_of(&format!("{}{end}", "x".repeat(252))));
        assert!(one != other && one.len() < 255);
    }
}
