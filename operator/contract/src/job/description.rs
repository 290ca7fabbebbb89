//! What an archive says about itself. It is stored as JSON in the archive's comment.
//!
//! Anyone who has the passphrase can write any comment, so a description is checked like any other input.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::values::{size::Size, text::is_dotted_name};

const ACCESS_MODES: [&str; 4] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"];
/// Such a label would make a restored PVC look like a repository's or a cache's.
const OWN_LABELS: &str = "borg.kopf.dev/";

/// The user that read the files. In format version 1, the comment has nothing else.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct User {
    pub uid: i64,
    pub gid: i64,
    pub groups: Vec<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub version: u32,
    #[serde(flatten)]
    pub reader: User,
    /// Absent if the archive is a dump.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<DescribedClaim>,
    pub paths: Vec<String>,
    pub excludes: Vec<String>,
    pub exclude_caches: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DescribedClaim {
    pub name: String,
    pub storage: String,
    pub storage_class_name: Option<String>,
    pub access_modes: Vec<String>,
    pub labels: BTreeMap<String, String>,
}

impl Description {
    pub const VERSION: u32 = 1;

    /// `None` for a comment that was written by hand, or in a version that this code does not know.
    pub fn parse(comment: &str) -> Option<Self> {
        serde_json::from_str(comment).ok().filter(|description: &Self| description.version == Self::VERSION)
    }
}

impl DescribedClaim {
    /// Returns the PVC's size, or says what is wrong with the description. The API server checks the labels' syntax.
    pub fn check(&self) -> Result<Size, &'static str> {
        let is_name = |name: &str| name.len() <= 253 && name.starts_with(char::is_alphanumeric) && is_dotted_name(name);
        if !is_name(&self.name) {
            return Err("the PVC's name is not valid");
        }
        if self.storage_class_name.as_ref().is_some_and(|class| !class.is_empty() && !is_name(class)) {
            return Err("the StorageClass's name is not valid");
        }
        if self.access_modes.is_empty() || self.access_modes.iter().any(|mode| !ACCESS_MODES.contains(&mode.as_str())) {
            return Err("the access modes are not valid");
        }
        Size::from_quantity(&self.storage).filter(|size| size.0 > 0).ok_or("the size is not valid")
    }

    pub fn labels_to_restore(&self) -> BTreeMap<String, String> {
        self.labels.clone().into_iter().filter(|(name, _)| !name.starts_with(OWN_LABELS)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn stored() -> Value {
        let claim = json!({"name": "db", "storage": "2Gi", "storageClassName": "fast", "accessModes": ["ReadWriteOnce"],
            "labels": {"app": "db", "borg.kopf.dev/repository": "main"}});
        json!({"version": 1, "uid": 7, "gid": 8, "groups": [9], "claim": claim, "paths": ["a"], "excludes": ["*.tmp"],
            "excludeCaches": true})
    }

    #[test]
    fn the_stored_form_is_read_and_still_names_the_user_as_format_version_1_does() {
        let description = Description::parse(&stored().to_string()).unwrap();
        assert_eq!(json!(description), stored());
        assert_eq!(serde_json::from_value::<User>(stored()).unwrap(), User { uid: 7, gid: 8, groups: vec![9] });
        let claim = description.claim.unwrap();
        assert_eq!((claim.check(), json!(claim.labels_to_restore())), (Ok(Size(2 << 30)), json!({"app": "db"})));
    }

    #[test]
    fn anything_else_is_no_description() {
        let mut later = stored();
        later["version"] = json!(2);
        for comment in ["", "nightly", r#"{"uid":7,"gid":8,"groups":[]}"#, r#"{"version":1}"#, &later.to_string()] {
            assert_eq!(Description::parse(comment), None, "{comment}");
        }
    }

    #[test]
    fn a_forged_claim_is_refused() {
        for (field, value) in [
            ("name", json!("../secrets/x")),
            ("storage", json!("-1Gi")),
            ("storageClassName", json!("a b")),
            ("accessModes", json!(["Everything"])),
        ] {
            let mut claim = stored()["claim"].take();
            claim[field] = value;
            assert!(serde_json::from_value::<DescribedClaim>(claim).unwrap().check().is_err(), "{field}");
        }
    }
}
