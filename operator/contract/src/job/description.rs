//! What an archive says about itself. It is stored as JSON in the archive's comment.
//!
//! Anyone who has the passphrase can write any comment, so a description is checked like any other input.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{objects::SavedObjects, rules::Rules};
use crate::values::{archive_path::ArchivePath, size::Size, text::is_dotted_name};

const ACCESS_MODES: [&str; 4] = ["ReadWriteOnce", "ReadWriteOncePod", "ReadWriteMany", "ReadOnlyMany"];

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
    /// Absent if the archive is a dump, or of objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<DescribedClaim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objects: Option<SavedObjects>,
    pub paths: Vec<String>,
    pub excludes: Vec<String>,
    pub exclude_caches: bool,
    /// Absent in the archives of 0.1.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Rules>,
    /// The earlier archive that retention was sparing because drills had failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spared: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DescribedClaim {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
    /// If the PVC was restored from this series, the [`Self::lineage`] of the PVC that it took over from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<String>,
    /// The node that the PVC's first pod ran on, if its volume was made for that node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub storage: String,
    pub storage_class_name: Option<String>,
    pub access_modes: Vec<String>,
    pub labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The other fields of the PVC's spec that its manifest has set.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub other_spec: Map<String, Value>,
}

/// The series whose runs take a restored PVC for the source that they know, and that source's lineage.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Continuation {
    pub series: String,
    pub lineage: String,
    /// The series' newest archive, if an older one was restored. It is then no backup of what the PVC holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<String>,
}

impl User {
    /// Reads `UID` or `UID:GID`.
    pub fn parse(text: &str) -> Option<Self> {
        let (uid, gid) = text.split_once(':').unwrap_or((text, text));
        let [uid, gid] = [uid, gid].map(|id| id.parse::<i32>().ok().filter(|id| *id >= 0));
        Some(Self { uid: uid?.into(), gid: gid?.into(), groups: Vec::new() })
    }

    /// Whether this user can give a file that owner and that group.
    pub fn can_own(&self, uid: u32, gid: u32) -> bool {
        self.uid == 0
            || (self.uid == i64::from(uid) && (self.gid == i64::from(gid) || self.groups.contains(&gid.into())))
    }
}

impl Description {
    pub const VERSION: u32 = 1;

    /// `None` for a comment that was written by hand, or in a version that this code does not know.
    pub fn parse(comment: &str) -> Option<Self> {
        serde_json::from_str(comment).ok().filter(|description: &Self| description.version == Self::VERSION)
    }

    /// Whether the archive's paths include all of those of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        let parse = |paths: &[String]| {
            Vec::from_iter(paths.iter().map(|path| ArchivePath::from_bytes(path.as_bytes()).unwrap_or_default()))
        };
        let (own, root) = (parse(&self.paths), other.paths.is_empty().then(ArchivePath::default));
        parse(&other.paths).into_iter().chain(root).all(|path| path.is_within(&own))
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

    /// Stays the same from a PVC to the one that is restored in its place.
    pub fn lineage(&self) -> &str {
        self.continues.as_ref().or(self.uid.as_ref()).unwrap_or(&self.name)
    }

    /// Whether this PVC is the one that an archive made at `time` describes as `earlier`, or was restored in its place.
    pub fn follows(&self, earlier: &Self, time: Timestamp) -> bool {
        let is_same = match earlier.uid {
            Some(_) => self.uid == earlier.uid,
            None => self.name == earlier.name && self.created.is_none_or(|created| created <= time),
        };
        is_same || self.lineage() == earlier.lineage()
    }

    /// Drops the largest annotation, or else the largest label. Returns false if there is neither.
    pub fn shed(&mut self) -> bool {
        let entries = if self.annotations.is_empty() { &mut self.labels } else { &mut self.annotations };
        let largest = entries.iter().max_by_key(|(name, value)| name.len() + value.len()).map(|(name, _)| name.clone());
        largest.and_then(|name| entries.remove(&name)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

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
        assert_eq!(description.claim.unwrap().check(), Ok(Size(2 << 30)));
    }

    #[test]
    fn the_stored_form_with_rules_and_a_source_is_read() {
        let mut stored = stored();
        stored["rules"] =
            json!({"keep": 2, "retention": {"monthly": 12}, "recentDays": 0, "timeZone": "Europe/London"});
        stored["spared"] = json!("shop.db.2026-01-01T03-00-00Z");
        stored["claim"].as_object_mut().unwrap().extend([
            ("uid".into(), json!("b")),
            ("created".into(), json!("2026-01-01T00:00:00Z")),
            ("continues".into(), json!("a")),
            ("annotations".into(), json!({"meta.helm.sh/release-name": "shop"})),
            ("otherSpec".into(), json!({"volumeName": "pv"})),
        ]);
        assert_eq!(json!(Description::parse(&stored.to_string())), stored);
    }

    #[test]
    fn without_a_uid_an_archive_is_of_the_pvc_that_had_its_name_then() {
        let claim = |fields: Value| serde_json::from_value::<DescribedClaim>(fields).unwrap();
        let (earlier, made) = (claim(json!({"name": "db"})), "2026-02-01T00:00:00Z".parse().unwrap());
        let follows = |name: &str, month: u8, continues: Option<&str>| {
            let created = format!("2026-0{month}-01T00:00:00Z");
            claim(json!({"name": name, "uid": "u", "created": created, "continues": continues})).follows(&earlier, made)
        };
        let cases = [("db", 1, None), ("web", 1, None), ("db", 3, None), ("db", 3, Some(earlier.lineage()))];
        assert_eq!(cases.map(|(name, month, continues)| follows(name, month, continues)), [true, false, false, true]);
    }

    #[test]
    fn paths_cover_what_is_below_them() {
        let of = |paths: &str| Description {
            paths: paths.split_whitespace().map(Into::into).collect(),
            ..Default::default()
        };
        let pairs = [("", "a"), ("a", "./a/b"), (".", ""), ("a b", "b"), ("a", ""), ("a", "ab"), ("a/b", "a")];
        assert_eq!(pairs.map(|(own, other)| of(own).covers(&of(other))), [true, true, true, true, false, false, false]);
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
