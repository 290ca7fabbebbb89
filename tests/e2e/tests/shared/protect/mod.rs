//! `protect` and `recover`.

mod application;
mod disasters;
mod forgery;
mod guides;
mod teams;

use borg_e2e::Sandbox;
use serde_json::Value;

/// The item of that name in a list that a command has printed.
#[track_caller]
fn named<'a>(items: &'a Value, name: &str) -> &'a Value {
    let found = items.as_array().unwrap().iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {name} in {items}"))
}

/// Purges the namespace's repository in `borg-backups` when it is dropped.
struct InUsualPlace<'a>(&'a Sandbox);

impl Drop for InUsualPlace<'_> {
    fn drop(&mut self) {
        for verb in ["delete", "purge"] {
            self.0.plugin(&format!("{verb} {} -n borg-backups --yes", self.0.namespace)).output();
        }
    }
}
