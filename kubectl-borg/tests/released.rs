//! The built plugin still takes every command and flag that has been released, hidden ones too.
#![allow(clippy::unwrap_used)]

use std::process::Command;

const RELEASED: &str = include_str!("../../tests/released/commands.txt");

/// The words are parsed in order, so the help comes only if all before `--help` are known, and nothing is run.
fn is_taken(line: &str) -> bool {
    let words = line.trim_end_matches(" VALUE");
    let mut plugin = Command::new(env!("CARGO_BIN_EXE_kubectl-borg"));
    let output = plugin.args(words.split(' ')).arg("--help").env_clear().env("KUBECONFIG", "/absent").output().unwrap();
    if words == line {
        output.status.success()
    } else {
        String::from_utf8_lossy(&output.stderr).contains("a value is required")
    }
}

#[test]
fn every_released_command_and_flag_is_still_taken() {
    let missing: Vec<&str> = RELEASED.lines().filter(|line| !line.starts_with('#') && !is_taken(line)).collect();
    assert!(missing.is_empty(), "users' scripts rely on these, and the plugin refuses them: {missing:#?}");
}
