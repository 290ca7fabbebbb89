//! The operator keeps a copy of each generated passphrase in its own namespace, so that the passphrase survives the
//! deletion of the schedule's namespace.

use borg_contract::{
    names::RepositoryId,
    values::{passphrase::has_generated_shape, text::sha256},
};
use borg_crds::{
    names::{MetadataExt, PASSPHRASE_COPY, PASSPHRASE_ORIGIN, pairs},
    schedule::SecretKey,
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::core::{ObjectMeta, Resource};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The values of [`PASSPHRASE_ORIGIN`].
pub const GENERATED: &str = "Generated";
pub const GIVEN: &str = "Given";

/// The plugin's field manager. In format version 1, nothing else shows that the plugin created a Secret.
const PLUGIN: &str = "borg-plugin";

/// The repository and namespace that a copy belongs to. Stored as JSON in the annotation [`PASSPHRASE_COPY`].
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PassphraseCopy {
    pub version: u32,
    /// Borg's id of the repository.
    pub repository_id: String,
    pub repository_namespace: String,
    pub repository_name: String,
    /// The PersistentVolume that holds the repository. The copy is deleted when this PV is purged.
    pub volume: String,
    /// The namespace that the passphrase came from.
    pub namespace: String,
    pub namespace_uid: String,
    /// Keeps the passphrase after the purge, because a copy of the repository may exist elsewhere and need it.
    pub outlives_purge: bool,
}

impl PassphraseCopy {
    pub const VERSION: u32 = 1;

    pub fn of(secret: &impl Resource) -> Option<Self> {
        serde_json::from_str(secret.annotation(PASSPHRASE_COPY)?).ok()
    }

    pub fn repository(&self) -> RepositoryId {
        RepositoryId::new(&self.repository_namespace, &self.repository_name)
    }

    pub fn write(&self, secret: &mut Secret) {
        secret.annotate(PASSPHRASE_COPY, json!(self).to_string());
    }

    /// The Secret's name includes a hash of the passphrase, so that a wrong passphrase never replaces the right one.
    pub fn secret(&self, operator_namespace: &str, passphrase: &str) -> Secret {
        let hash = sha256(&format!("{} {} {passphrase}", self.repository_id, self.namespace_uid));
        let metadata = ObjectMeta {
            name: Some(format!("borg-passphrase-{hash:.20}")),
            namespace: Some(operator_namespace.to_owned()),
            labels: Some(pairs([(PASSPHRASE_COPY, &self.repository_name)])),
            ..ObjectMeta::default()
        };
        let data = Some([(SecretKey::DEFAULT_KEY.to_owned(), ByteString(passphrase.into()))].into());
        let mut secret = Secret { metadata, data, immutable: Some(true), ..Secret::default() };
        self.write(&mut secret);
        secret
    }
}

/// The passphrase under `key`, if `schedule create` generated it. A passphrase that the user chose is not copied.
pub fn generated<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    let mut managers = secret.metadata.managed_fields.iter().flatten().map(|entry| entry.manager.as_deref());
    let is_ours = match secret.annotation(PASSPHRASE_ORIGIN) {
        Some(origin) => origin == GENERATED,
        None => managers.any(|manager| manager == Some(PLUGIN)),
    };
    let bytes = &secret.data.as_ref()?.get(key)?.0;
    if is_ours && has_generated_shape(bytes) { str::from_utf8(bytes).ok() } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_generated_passphrase_is_recognised() {
        let random = "0123456789abcdef".repeat(3);
        let is_generated = |metadata: serde_json::Value, passphrase: &str| {
            let data = Some([("key".to_owned(), ByteString(passphrase.into()))].into());
            let secret = Secret { metadata: serde_json::from_value(metadata).unwrap(), data, ..Secret::default() };
            generated(&secret, "key").is_some()
        };
        let by_plugin = json!([{"manager": PLUGIN}]);
        assert!(is_generated(json!({"annotations": {PASSPHRASE_ORIGIN: GENERATED}}), &random));
        assert!(is_generated(json!({"managedFields": by_plugin}), &random));
        assert!(!is_generated(json!({"annotations": {PASSPHRASE_ORIGIN: GENERATED}}), "changed by its user"));
        assert!(!is_generated(json!({"annotations": {PASSPHRASE_ORIGIN: GIVEN}, "managedFields": by_plugin}), &random));
        assert!(!is_generated(json!({"managedFields": [{"manager": "kubectl-create"}]}), &random));
    }

    #[test]
    fn the_stored_form_is_read() {
        let stored = json!({"version": 1, "repositoryId": "ab", "repositoryNamespace": "backups", "repositoryName": "main",
            "volume": "pv", "namespace": "shop", "namespaceUid": "u", "outlivesPurge": true});
        let copy: PassphraseCopy = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(json!(PassphraseCopy::of(&copy.secret("borg-system", "secret"))), stored);
    }
}
