//! `crds.yaml` and the manual's tables of fields are generated from the types. `BLESS=1 cargo test` writes them again.
#![allow(clippy::unwrap_used)]

use std::{env, fs};

use borg_crds::definitions;
use serde_json::Value;

const BEGIN: &str = "<!-- Generated from crds/src by `BLESS=1 cargo test`. Do not edit. -->\n";
const END: &str = "<!-- End of what is generated. -->\n";

fn ensure_generated(path: &str, generate: impl FnOnce(&str) -> String) {
    let whole = format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"));
    let committed = fs::read_to_string(&whole).unwrap();
    let generated = generate(&committed);
    if env::var_os("BLESS").is_some() {
        return fs::write(whole, generated).unwrap();
    }
    assert!(committed == generated, "{path} is out of date; run `BLESS=1 cargo test`");
}

#[test]
fn the_committed_definition_matches_the_types() {
    let yaml = definitions().map(|one| serde_saphyr::to_string(&one).unwrap()).join("---\n");
    for path in ["crds/crds.yaml", "deploy/chart/files/crds.yaml"] {
        ensure_generated(path, |_| format!("# Generated from crds/src by `BLESS=1 cargo test`. Do not edit.\n{yaml}"));
    }
}

/// Flux leaves out symbolic links when it takes a chart from a GitRepository.
#[test]
fn the_chart_has_copies_of_the_plain_manifests() {
    let deploy = format!("{}/../deploy", env!("CARGO_MANIFEST_DIR"));
    assert!(fs::read_dir(format!("{deploy}/chart/files")).unwrap().all(|file| !file.unwrap().path().is_symlink()));
    for name in ["operator-deployment.yaml", "monitoring.yaml"] {
        let plain = fs::read_to_string(format!("{deploy}/{name}")).unwrap();
        ensure_generated(&format!("deploy/chart/files/{name}"), |_| {
            format!("# Copied from deploy/{name} by `BLESS=1 cargo test`. Do not edit.\n{plain}")
        });
    }
}

fn type_name(schema: &Value) -> String {
    match (schema["enum"].as_array(), schema["type"].as_str().unwrap_or("object")) {
        (Some(values), _) => values.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" or "),
        (None, "array") => format!("list of {}s", type_name(&schema["items"])),
        (None, name) => name.to_owned(),
    }
}

/// The fields within Kubernetes' own types have no description, and are left out.
fn rows(path: &str, schema: &Value) -> String {
    let (path, schema) = schema.get("items").map_or((path.to_owned(), schema), |items| (format!("{path}[]"), items));
    let row = |(name, field): (&String, &Value)| {
        let meaning = field["description"].as_str()?.replace('\n', " ").replace('*', "\\*");
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        let (path, required) = (format!("{path}.{name}"), if is_required { ", required" } else { "" });
        Some(format!("| `{path}` | {}{required} | {meaning} |\n{}", type_name(field), rows(&path, field)))
    };
    schema["properties"].as_object().into_iter().flatten().filter_map(row).collect()
}

#[test]
fn the_manuals_fields_match_the_types() {
    for (page, definition) in ["docs/reference/borgbackuprepository.md", "docs/reference/borgbackupschedule.md"]
        .into_iter()
        .zip(definitions())
    {
        let table = |part: &str| {
            let schema = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"][part];
            format!("| Field | Type | Meaning |\n| --- | --- | --- |\n{}", rows(part, schema))
        };
        ensure_generated(page, |committed| {
            let (before, after) = (committed.split_once(BEGIN).unwrap().0, committed.split_once(END).unwrap().1);
            format!("{before}{BEGIN}\n## Spec\n\n{}\n## Status\n\n{}\n{END}{after}", table("spec"), table("status"))
        });
    }
}
