//! `crds.yaml` is generated from the types. `BLESS=1 cargo test` writes it again.

use std::{env, fs};

#[test]
fn the_committed_definition_matches_the_types() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/crds.yaml");
    let yaml = borg_crds::definition::all().map(|one| serde_saphyr::to_string(&one).unwrap()).join("---\n");
    let generated = format!("# Generated from crds/src by `BLESS=1 cargo test`. Do not edit.\n{yaml}");
    if env::var_os("BLESS").is_some() {
        fs::write(path, &generated).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == generated, "crds.yaml is out of date; run `BLESS=1 cargo test`");
}
