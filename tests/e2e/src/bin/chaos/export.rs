//! A repository's export, read with plain borg.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use borg_e2e::{Run, Sandbox};

/// The content of each file, by its path.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;

pub const DIRECTORY: &str = "copy";

#[derive(Clone, Copy)]
pub struct Export<'a>(pub &'a Sandbox);

impl Export<'_> {
    pub fn update(self) -> Run {
        self.0.plugin("export photos").arg(DIRECTORY)
    }

    pub fn path(self) -> PathBuf {
        self.0.path(DIRECTORY)
    }

    pub fn is_intact(self) -> bool {
        self.borg("borg check --verify-data").arg(DIRECTORY).succeeds()
    }

    pub fn archives(self) -> Result<BTreeSet<String>, String> {
        let listing = stdout(self.borg("borg list --short --consider-checkpoints").arg(DIRECTORY))?;
        Ok(listing.lines().map(str::to_owned).collect())
    }

    pub fn extract(self, archive: &str) -> Result<Files, String> {
        let target = tempfile::tempdir().unwrap();
        let in_target = self.borg("env -C").arg(target.path()).words("borg extract");
        stdout(in_target.arg(format!("{}::{archive}", self.path().display())))?;
        Ok(files_below(target.path()))
    }

    /// This borg has never seen the server.
    fn borg(self, line: &str) -> Run {
        self.0.run(line).env("BORG_BASE_DIR", self.0.path("elsewhere"))
    }
}

fn stdout(run: Run) -> Result<String, String> {
    let output = run.output();
    if output.status.success() { Ok(output.stdout) } else { Err(output.stderr.lines().next().unwrap_or("").to_owned()) }
}

pub fn files_below(root: &Path) -> Files {
    let (mut files, mut directories) = (Files::new(), vec![root.to_owned()]);
    while let Some(directory) = directories.pop() {
        for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                directories.push(path);
            } else {
                files.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read(&path).unwrap());
            }
        }
    }
    files
}
