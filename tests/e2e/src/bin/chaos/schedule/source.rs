//! The files in the application's PVC. They are generated here, so the expected content of each backup is known.

use std::{
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use borg_e2e::{Sandbox, random_bytes};
use fastrand::Rng;

use crate::export::Files;

/// The directory that holds all of the application's files.
pub const ROOT: &str = "files";
pub const PLAIN: &[u8] = b"books";
pub const LATIN_1: &[u8] = b"B\xfccher";
pub const USUAL_FILES: usize = 24;
pub const USUAL_BYTES: usize = 8000;

const APPLY: &str = "cd /mnt; rm -rf /tmp/change; mkdir -p /tmp/change files; tar -x -C /tmp/change
    chmod -R u+rwX files; xargs -0r rm < /tmp/change/gone; cp -r /tmp/change/files .
    find files -type d -empty -delete; xargs -0r chmod 0 < /tmp/change/locked";

#[derive(Clone, Default)]
pub struct Source {
    pub files: Files,
    /// A file or a directory that nobody may read.
    pub locked: Option<PathBuf>,
}

pub fn directory(name: &[u8]) -> PathBuf {
    Path::new(ROOT).join(OsStr::from_bytes(name))
}

impl Source {
    pub fn of(count: usize, bytes_each: usize, random: &mut Rng) -> Self {
        let mut source = Self::default();
        (0..count).for_each(|number| source.write(number, bytes_each, random));
        source
    }

    /// Changes a few files, so that no two backups are the same. A source that has shrunk is regenerated at full size.
    pub fn next(&self, random: &mut Rng) -> Self {
        if self.files.len() < USUAL_FILES || self.files.values().any(|bytes| bytes.len() < USUAL_BYTES) {
            return Self::of(USUAL_FILES, USUAL_BYTES, random);
        }
        let mut next = Self { files: self.files.clone(), locked: None };
        (0..4).for_each(|_| next.write(random.usize(..USUAL_FILES), USUAL_BYTES, random));
        next
    }

    fn write(&mut self, number: usize, bytes: usize, random: &mut Rng) {
        let path = directory([PLAIN, LATIN_1][number % 2]).join(number.to_string());
        self.files.insert(path, random_bytes(random.u64(..), bytes));
    }

    pub fn readable(&self) -> Files {
        let mut files = self.files.clone();
        files.retain(|path, _| self.locked.as_ref().is_none_or(|locked| !path.starts_with(locked)));
        files
    }

    /// Replaces `before` with these files in the PVC. Unchanged files are not touched, so that borg's cache matters.
    pub fn replace(&self, before: &Self, t: &Sandbox) {
        let change = t.path("change");
        fs::create_dir_all(change.join(ROOT)).unwrap();
        for (path, bytes) in self.files.iter().filter(|(path, bytes)| before.files.get(*path) != Some(bytes)) {
            fs::create_dir_all(change.join(path).parent().unwrap()).unwrap();
            fs::write(change.join(path), bytes).unwrap();
        }
        t.write("change/gone", names(before.files.keys().filter(|path| !self.files.contains_key(*path))));
        t.write("change/locked", names(self.locked.iter()));
        let send = "tar -C change -c files gone locked | kubectl exec -i app -- sh -ec \"$0\"";
        t.run("sh -ec").arg(send).arg(APPLY).ok();
        fs::remove_dir_all(change).unwrap();
    }
}

fn names<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect()
}
