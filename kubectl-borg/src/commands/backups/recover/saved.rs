//! Reads an archive of objects. Any tenant can forge one, so each file must be what its path says, and of the namespace.

use std::io::{self, BufRead, Read};

use anyhow::{Result, ensure};
use borg_contract::{
    job::{
        ArchiveChoice,
        objects::{GroupKind, list_at, text_at},
        reading::{FileEntry, FileType, Question},
    },
    values::{size::Size, text::is_dotted_name},
};
use borg_crds::schedule::ScheduleSpec;
use serde_json::Value;

use crate::cluster::schedule::jobs::Reader;

/// Far more than the API server stores of one object.
const MAX_FILE: Size = Size(16 << 20);
const MAX_ARCHIVE: Size = Size(1 << 30);

#[derive(Clone)]
pub struct Saved {
    pub kind: GroupKind,
    pub name: String,
    pub json: Value,
}

/// An object, or the path of a file and why it is none.
pub type File = Result<Saved, (String, &'static str)>;

pub async fn read(reader: &Reader<'_>, archive: &str, namespace: &str) -> Result<Vec<File>> {
    let choice = ArchiveChoice { archive: Some(archive.to_owned()), ..ArchiveChoice::default() };
    let (mut entries, _) = reader.collect::<FileEntry>(Question::Files(choice)).await?;
    entries.retain(|entry| entry.r#type != FileType::Directory);
    let bytes = entries.iter().fold(0_u64, |sum, entry| sum.saturating_add(entry.size));
    ensure!(
        bytes <= MAX_ARCHIVE.0,
        "the archive {archive} has more than {MAX_ARCHIVE} of objects, which is the limit."
    );
    let namespace = namespace.to_owned();
    let split = move |contents: &mut dyn BufRead| {
        let mut files = Vec::new();
        for FileEntry { path, r#type, size, .. } in entries {
            let (mut content, mut bytes) = (contents.take(if r#type == FileType::File { size } else { 0 }), Vec::new());
            (&mut content).take(MAX_FILE.0).read_to_end(&mut bytes)?;
            let is_whole = io::copy(&mut content, &mut io::sink())? == 0;
            let parsed = if is_whole {
                parse(&path.to_string(), &bytes, &namespace)
            } else {
                Err("it is too large for an object")
            };
            files.push(parsed.map_err(|cause| (path.to_string(), cause)));
        }
        Ok(files)
    };
    Ok(reader.ask(Question::Contents { archive: archive.to_owned(), paths: Vec::new() }, split).await?.0)
}

fn parse(path: &str, bytes: &[u8], namespace: &str) -> Result<Saved, &'static str> {
    // The parser's own message would quote the file.
    let json: Value = serde_saphyr::from_slice(bytes).map_err(|_| "it is not an object in YAML")?;
    let saved = Saved::of(json);
    // These become parts of URLs.
    let is_type = saved.api_version().splitn(2, '/').all(is_dotted_name)
        && saved.kind.kind.chars().all(|c| c.is_ascii_alphanumeric());
    let is_name = !saved.name.trim_matches('.').is_empty()
        && saved.name.chars().all(|c| c.is_ascii_alphanumeric() || "-._:@".contains(c));
    if !is_type || !is_name {
        Err("its apiVersion, its kind or its name is not valid")
    } else if text_at(&saved.json, "/metadata/namespace") != namespace {
        Err("it is not an object of this namespace")
    } else if saved.kind.path_of(&saved.name) != path {
        Err("it has another object than its path says")
    } else {
        Ok(saved)
    }
}

impl Saved {
    pub fn of(json: Value) -> Self {
        Self { kind: GroupKind::of(&json), name: text_at(&json, "/metadata/name").to_owned(), json }
    }

    pub fn api_version(&self) -> &str {
        text_at(&self.json, "/apiVersion")
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.json.pointer("/metadata/annotations")?.get(name)?.as_str()
    }

    pub fn is_claim(&self) -> bool {
        self.kind.pair() == ("", "PersistentVolumeClaim")
    }

    /// `None` unless this is a BorgBackupSchedule.
    pub fn schedule(&self) -> Option<ScheduleSpec> {
        if self.kind.pair() != ("kopf.dev", "BorgBackupSchedule") {
            return None;
        }
        serde_json::from_value(self.json.get("spec")?.clone()).ok()
    }

    /// Whether a pod of this object would mount the PVC, or have it created empty.
    pub fn uses_claim(&self, claim: &str) -> bool {
        fn names(value: &Value, claim: &str) -> bool {
            match value {
                Value::Object(fields) => {
                    text_at(value, "/persistentVolumeClaim/claimName") == claim
                        || fields.values().any(|field| names(field, claim))
                }
                Value::Array(items) => items.iter().any(|item| names(item, claim)),
                _ => false,
            }
        }
        let is_made_from = |template: &Value| {
            let ordinal = claim.strip_prefix(&format!("{}-{}-", text_at(template, "/metadata/name"), self.name));
            ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        };
        self.json.get("spec").is_some_and(|spec| names(spec, claim))
            || list_at(&self.json, "/spec/volumeClaimTemplates").iter().any(is_made_from)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_must_be_what_its_path_says() {
        let file = |version: &str, name: &str, namespace: &str| {
            json!({"apiVersion": version, "kind": "Secret", "metadata": {"name": name, "namespace": namespace}})
                .to_string()
        };
        assert!(parse("core/Secret/a.yaml", file("v1", "a", "shop").as_bytes(), "shop").is_ok());
        for (path, text) in [
            ("core/Secret/a.yaml", file("v1", "a", "kube-system")),
            ("core/Secret/a.yaml", file("v1", "a", "")),
            ("core/ConfigMap/a.yaml", file("v1", "a", "shop")),
            ("core/Secret/../a.yaml", file("v1", "../a", "shop")),
            ("core/Secret/...yaml", file("v1", "..", "shop")),
            ("core/Secret/a?b.yaml", file("v1", "a?b", "shop")),
            ("apps/Secret/a.yaml", file("apps/v1/namespaces/other", "a", "shop")),
            ("core/Secret/a.yaml", "password: [hush".to_owned()),
            ("core/Secret/a.yaml", String::new()),
        ] {
            assert!(parse(path, text.as_bytes(), "shop").is_err(), "{text}");
        }
    }

    #[test]
    fn a_workload_uses_the_pvcs_of_its_templates() {
        let volumes = json!([{"persistentVolumeClaim": {"claimName": "uploads"}}]);
        let spec = json!({"template": {"spec": {"volumes": volumes}}, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]});
        let set = Saved::of(json!({"metadata": {"name": "db"}, "spec": spec}));
        assert_eq!(
            ["uploads", "data-db-1", "data-db-old-1", "data"].map(|claim| set.uses_claim(claim)),
            [true, true, false, false]
        );
    }
}
