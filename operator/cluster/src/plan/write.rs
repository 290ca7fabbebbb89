//! Writes to the cluster as plain values, so that decisions can be made and tested without one.

use borg_crds::{repository::StoredRepository, schedule::StoredSchedule};
use k8s_openapi::api::{
    apps::v1::Deployment,
    batch::v1::{CronJob, Job},
    core::v1::{Namespace, PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service},
};
use kube::core::{ApiResource, ObjectMeta};
use serde_json::{Map, Value, json};

macro_rules! objects {
    ($($variant:ident($kind:ty)),* $(,)?) => {
        /// An object of any kind that the plugin or the operator writes.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object { $($variant(Box<$kind>)),* }

        $(impl From<$kind> for Object {
            fn from(object: $kind) -> Self { Self::$variant(Box::new(object)) }
        })*

        impl Object {
            pub fn metadata(&self) -> &ObjectMeta {
                match self { $(Self::$variant(object) => &object.metadata),* }
            }

            pub fn metadata_mut(&mut self) -> &mut ObjectMeta {
                match self { $(Self::$variant(object) => &mut object.metadata),* }
            }

            pub fn api_resource(&self) -> ApiResource {
                match self { $(Self::$variant(_) => ApiResource::erase::<$kind>(&())),* }
            }

            pub fn to_json(&self) -> Value {
                match self { $(Self::$variant(object) => json!(object)),* }
            }

            /// Reads `json` as an object of the same kind.
            pub fn of_same_kind(&self, json: Value) -> serde_json::Result<Self> {
                match self { $(Self::$variant(_) => serde_json::from_value(json).map(Self::$variant)),* }
            }
        }
    };
}

objects! {
    Resource(StoredRepository),
    Claim(PersistentVolumeClaim),
    Volume(PersistentVolume),
    Secret(Secret),
    Service(Service),
    Deployment(Deployment),
    Pod(Pod),
    Namespace(Namespace),
    Schedule(StoredSchedule),
    CronJob(CronJob),
    Job(Job),
}

impl Object {
    /// The path of a field that `other` has in its spec, and this object does not.
    pub fn lacks_field_of(&self, other: &Self) -> Option<String> {
        first_missing("spec", other.to_json().get("spec")?, self.to_json().get("spec"))
    }
}

fn first_missing(path: &str, wanted: &Value, found: Option<&Value>) -> Option<String> {
    let Some(found) = found else { return (!wanted.is_null()).then(|| path.to_owned()) };
    wanted
        .as_object()?
        .iter()
        .find_map(|(name, field)| first_missing(&format!("{path}.{name}"), field, found.get(name)))
}

/// One API call. Preconditions ensure that it never affects an object other than the one that was read.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// A plain create. It fails if the object exists, whereas server-side apply would adopt the object.
    Create(Object),
    /// Fails unless the object is still exactly `before`.
    Update { before: Object, after: Object },
    /// Fails unless the object has the same uid.
    Delete(Object),
    /// Like `Delete`, but the object stays until its pods are deleted.
    DeleteInForeground(Object),
}

impl Write {
    /// The update that applies `change`, or `None` if it changes nothing.
    pub fn edit<K: Clone + Into<Object> + PartialEq>(object: &K, change: impl FnOnce(&mut K)) -> Option<Self> {
        let mut changed = object.clone();
        change(&mut changed);
        (changed != *object).then(|| Self::Update { before: object.clone().into(), after: changed.into() })
    }

    pub fn object(&self) -> &Object {
        match self {
            Self::Create(object)
            | Self::Update { after: object, .. }
            | Self::Delete(object)
            | Self::DeleteInForeground(object) => object,
        }
    }
}

/// The JSON merge patch (RFC 7386) from `before` to `after`. Unlike a replacement, it keeps fields that we do not know.
pub fn merge_patch(before: &Value, after: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (before, after) else { return after.clone() };
    let removed = before.keys().filter(|name| !after.contains_key(*name)).map(|name| (name.clone(), Value::Null));
    let changed = after
        .iter()
        .filter(|(name, value)| before.get(*name) != Some(value))
        .map(|(name, value)| (name.clone(), merge_patch(before.get(name).unwrap_or(&Value::Null), value)));
    Value::Object(removed.chain(changed).collect::<Map<String, Value>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_field_is_found_at_any_depth_and_a_changed_or_added_one_is_not() {
        let wanted = json!({"keep": 1, "unset": null, "source": {"claimName": "a", "method": "Clone"}});
        let missing = |found| first_missing("spec", &wanted, Some(&found));
        assert_eq!(missing(json!({"keep": 2, "more": 3, "source": {"claimName": "a", "method": "Live"}})), None);
        assert_eq!(missing(json!({"keep": 1, "source": {"claimName": "a"}})).unwrap(), "spec.source.method");
    }

    #[test]
    fn a_patch_names_only_what_differs() {
        let before = json!({"same": 1, "gone": 2, "nested": {"same": 3, "list": [1, 2]}});
        let after = json!({"same": 1, "new": {"a": 4}, "nested": {"same": 3, "list": [1]}});
        assert_eq!(merge_patch(&before, &after), json!({"gone": null, "new": {"a": 4}, "nested": {"list": [1]}}));
    }
}
