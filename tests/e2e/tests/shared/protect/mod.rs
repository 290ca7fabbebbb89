//! `protect` and `recover`.

mod application;
mod disasters;
mod forgery;
mod teams;

use serde_json::Value;

/// The item of that name in a list that a command has printed.
#[track_caller]
fn named<'a>(items: &'a Value, name: &str) -> &'a Value {
    let found = items.as_array().unwrap().iter().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {name} in {items}"))
}
