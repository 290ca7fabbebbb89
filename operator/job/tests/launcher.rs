//! The image's launcher, `deploy/borg`, in front of stand-ins for versions of Borg that do not exist yet.
#![allow(clippy::unwrap_used)]

use std::{fs, process::Command};

const STATS: &str = "class CacheStatsMixin:\n    def stats(self): return {'size': 7}\n";
const PRINT_SIZE: &str = "from .cache import *\ndef main(): print(CacheStatsMixin().stats()['size'])\n";

fn launch(version: &str, cache: &str, archiver: &str) -> String {
    let packages = tempfile::tempdir().unwrap();
    let package = packages.path().join("borg");
    fs::create_dir(&package).unwrap();
    for (name, text) in [("__init__", &*format!("__version__ = '{version}'")), ("cache", cache), ("archiver", archiver)]
    {
        fs::write(package.join(format!("{name}.py")), text).unwrap();
    }
    let mut python = Command::new("python3");
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/borg")).env("PYTHONPATH", packages.path());
    let output = python.env("KUBECTL_BORG_SKIP_TOTALS", "yes").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_totals_are_skipped_only_in_a_known_version() {
    assert_eq!(["1.4.9", "1.5.0"].map(|version| launch(version, STATS, PRINT_SIZE)), ["0\n", "7\n"]);
}

#[test]
fn a_borg_without_that_class_or_module_still_starts() {
    for archiver in ["from . import cache\ndef main(): print('ran')\n", "def main(): print('ran')\n"] {
        assert_eq!(launch("1.4.9", "", archiver), "ran\n");
    }
}
