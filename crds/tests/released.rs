//! The names that have been released, and that users' manifests, clusters and alert routes hold, all still exist.
#![allow(clippy::unwrap_used, clippy::indexing_slicing)]

use std::{
    fs,
    path::{Path, PathBuf},
};

use borg_contract::values::text::sha256;
use borg_crds::{definitions, repository::condition};
use serde_json::Value;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[track_caller]
fn ensure_each_exists(list: &str, exists: impl Fn(&str) -> bool) {
    let released = fs::read_to_string(in_project("tests/released").join(list)).unwrap();
    let missing: Vec<&str> = released.lines().filter(|line| !line.starts_with('#') && !exists(line)).collect();
    assert!(missing.is_empty(), "these of tests/released/{list} are gone: {missing:#?}");
}

/// With the same version, an upgrade would apply the new CRDs and leave every node on the images that it has.
#[test]
fn crds_that_differ_from_the_last_releases_have_a_version_of_their_own() {
    let released = fs::read_to_string(in_project("tests/released/crds.txt")).unwrap();
    let (version, digest) = released.lines().last().unwrap().split_once(' ').unwrap();
    let has_changed = sha256(&fs::read_to_string(in_project("crds/crds.yaml")).unwrap()) != digest;
    assert!(!has_changed || version != VERSION, "the CRDs have changed since {version}, so raise the version");
}

#[test]
fn the_changelog_begins_with_this_version() {
    let changelog = fs::read_to_string(in_project("CHANGELOG.md")).unwrap();
    assert_eq!(changelog.lines().find_map(|line| line.strip_prefix("## ")), Some(VERSION));
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(path: &str, schema: &Value) -> Vec<String> {
    let is_either = schema["x-kubernetes-int-or-string"] == true;
    let kind = if is_either { "int-or-string" } else { schema["type"].as_str().unwrap_or("any") };
    let mut lines = vec![format!("{path} {kind}")];
    lines.extend(each(&schema["enum"]).filter_map(Value::as_str).map(|value| format!("{path} = {value}")));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        lines.extend(fields(&format!("{path}.{name}"), field));
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        lines.extend(schema.get(key).into_iter().flat_map(|inner| fields(&format!("{path}{step}"), inner)));
    }
    lines
}

#[test]
fn every_released_field_still_has_its_type() {
    let mut lines = Vec::new();
    for definition in definitions() {
        let names = &definition["spec"]["names"];
        let called = [&definition["metadata"]["name"], &names["kind"], &names["singular"]];
        let called: Vec<&str> =
            called.into_iter().chain(each(&names["categories"])).filter_map(Value::as_str).collect();
        for version in each(&definition["spec"]["versions"]).filter(|version| version["served"] == true) {
            let mut facts = fields("", &version["schema"]["openAPIV3Schema"]);
            facts.extend(called.iter().map(|name| format!("is called {name}")));
            for short in each(&names["shortNames"]).filter_map(Value::as_str) {
                lines.extend(facts.iter().map(|fact| format!("{short}/{} {fact}", version["name"].as_str().unwrap())));
            }
        }
    }
    ensure_each_exists("fields.txt", |field| lines.iter().any(|line| line == field));
}

#[test]
fn every_released_condition_still_has_its_type() {
    use borg_crds::schedule::{ARCHIVES_HELD, ARCHIVES_VANISHED, BACKED_UP, RESTORABLE};
    use condition::*;
    let types = [
        EXPOSED,
        FULL,
        KEYS_VALID,
        OFFSITE,
        READY,
        RECONCILING,
        RESIZING,
        SCHEDULING_ACTIVE,
        STALE,
        STALLED,
        UNDO_WINDOW,
        VERIFIED,
        ARCHIVES_HELD,
        ARCHIVES_VANISHED,
        BACKED_UP,
        RESTORABLE,
    ];
    ensure_each_exists("conditions.txt", |kind| types.contains(&kind));
}

#[test]
fn every_released_alert_still_has_its_rule() {
    let rules = fs::read_to_string(in_project("deploy/monitoring.yaml")).unwrap();
    ensure_each_exists("alerts.txt", |alert| rules.lines().any(|line| line.trim() == format!("- alert: {alert}")));
}

fn source_below(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| source_below(&entry.unwrap().path())).collect();
    }
    path.extension().filter(|kind| *kind == "rs").map(|_| fs::read_to_string(path).unwrap()).unwrap_or_default()
}

/// Some are private to the operator, so this looks for their constants in the source.
#[test]
fn every_released_mark_is_still_defined() {
    let source = ["crds/src", "operator"].map(|directory| source_below(&in_project(directory))).concat();
    ensure_each_exists("marks.txt", |mark| source.contains(&format!(": &str = \"{mark}\";")));
}
