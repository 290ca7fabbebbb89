//! The project's own files: manifests, examples and the manual.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use serde_json::Value;

use crate::{Run, Sandbox};

/// `path` is relative to the project's root.
pub fn project_path(path: &str) -> PathBuf {
    PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).join(path)
}

pub fn project_file(path: &str) -> String {
    fs::read_to_string(project_path(path)).unwrap()
}

/// The objects in a stream of YAML.
pub fn documents(yaml: &str) -> Vec<Value> {
    let all = yaml.split("\n---\n").map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
    all.filter(|document| !document.is_null()).collect()
}

/// The shell commands that `page` prints from `heading` on, up to the next heading of that rank.
pub fn shell_blocks(page: &str, heading: &str) -> String {
    let (page, rank) = (format!("\n{}", project_file(page)), heading.split(' ').next().unwrap());
    let (_, rest) = page.split_once(&format!("\n{heading}\n")).unwrap_or_else(|| panic!("there is no {heading}"));
    // A page has one title, so a single `#` further down is a comment in a block.
    let end = (2..=rank.len()).filter_map(|level| rest.find(&format!("\n\n{} ", "#".repeat(level)))).min();
    let section = &rest[..end.unwrap_or(rest.len())];
    let blocks: String = section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert!(!blocks.is_empty(), "{heading} has no commands");
    blocks
}

impl Sandbox {
    /// Runs `script` in the user's home directory, after making the project's manifests available there as in a
    /// checkout.
    pub fn as_printed(&self, script: &str) -> Run {
        for directory in ["crds", "deploy"].into_iter().filter(|directory| !self.path(directory).exists()) {
            symlink(project_path(directory), self.path(directory)).unwrap();
        }
        self.run("bash -euo pipefail -c").arg(script)
    }
}
