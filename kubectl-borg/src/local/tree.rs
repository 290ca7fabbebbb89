//! Writes an archive's files into an empty directory, so that nothing in the archive can write outside it.
//!
//! Three rules ensure that: no path is absolute or has `..`, nothing that exists is ever replaced, and symbolic links
//! are made last, when every parent is already a real directory.

use std::{
    ffi::OsString,
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Read},
    os::unix::{
        ffi::OsStringExt,
        fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::reading::{FileEntry, FileType},
    values::archive_path::{ArchivePath, unescape},
};
use jiff::Timestamp;

pub struct Tree {
    root: PathBuf,
    /// A directory gets its mode and its time last, because writing into it needs the one and changes the other.
    directories: Vec<(ArchivePath, u32, Timestamp)>,
}

impl Tree {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), directories: Vec::new() }
    }

    /// Takes a regular file's content from `contents`. Returns false for a hard link to a file that is not in the
    /// tree, whose content the caller must pass to [`Self::add_file`].
    pub fn add(&mut self, entry: &FileEntry, contents: &mut dyn Read) -> Result<bool> {
        let place = self.root.join(entry.path.as_path());
        let failure = || format!("cannot write {}", entry.path);
        if entry.path.is_root() && entry.r#type == FileType::Directory {
            return Ok(true);
        }
        place.parent().map_or(Ok(()), fs::create_dir_all).with_context(failure)?;
        match entry.r#type {
            FileType::Directory => {
                DirBuilder::new().recursive(true).mode(0o700).create(&place).with_context(failure)?;
                self.directories.push((entry.path.clone(), permissions(&entry.mode), entry.mtime));
            }
            FileType::File if self.add_file(entry, &mut contents.take(entry.size))? != entry.size => {
                bail!("the content of {} ended early.", entry.path)
            }
            FileType::HardLink => {
                let first =
                    self.root.join(ArchivePath::try_from(entry.link_target.clone().unwrap_or_default())?.as_path());
                // Some file systems have no hard links, and get a copy instead.
                return Ok(first.is_file() && fs::hard_link(first, place).is_ok());
            }
            FileType::File | FileType::SymbolicLink | FileType::Special => {}
        }
        Ok(true)
    }

    /// Returns the number of bytes.
    pub fn add_file(&self, entry: &FileEntry, content: &mut dyn Read) -> Result<u64> {
        let mut write = || {
            let mut file =
                File::options().write(true).create_new(true).mode(0o600).open(self.root.join(entry.path.as_path()))?;
            let bytes = io::copy(content, &mut file)?;
            set_attributes(&file, permissions(&entry.mode), entry.mtime).map(|()| bytes)
        };
        write().with_context(|| format!("cannot write {}", entry.path))
    }

    /// Call this only after [`Self::add`] has had every entry. It ignores entries of other types.
    pub fn add_symbolic_link(&self, entry: &FileEntry) -> Result<()> {
        let (FileType::SymbolicLink, Some(target)) = (&entry.r#type, &entry.link_target) else {
            return Ok(());
        };
        let linked = symlink(OsString::from_vec(unescape(target.as_bytes())), self.root.join(entry.path.as_path()));
        linked.with_context(|| format!("cannot make the symbolic link {}", entry.path))
    }

    pub fn finish(self) -> Result<()> {
        self.directories.iter().rev().try_for_each(|(path, mode, time)| {
            let directory = File::open(self.root.join(path.as_path()));
            directory
                .and_then(|directory| set_attributes(&directory, *mode, *time))
                .with_context(|| format!("cannot write {path}"))
        })
    }
}

fn set_attributes(file: &File, mode: u32, time: Timestamp) -> io::Result<()> {
    file.set_modified(time.into())?;
    file.set_permissions(Permissions::from_mode(mode))
}

/// The files belong to whoever restores them, so they do not get the set-user-ID and set-group-ID bits.
fn permissions(mode: &str) -> u32 {
    mode.chars().skip(1).take(9).fold(0, |bits, letter| (bits << 1) | u32::from(letter.is_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Unpacks entries of the form (type, path, link target) beside a file `outside/secret`, which must stay as it is.
    fn unpack(entries: &[(&str, &str, &str)]) -> Result<()> {
        let scratch = tempfile::tempdir().unwrap();
        let (root, outside) = (scratch.path().join("root"), scratch.path().join("outside"));
        fs::create_dir(&root)
            .and_then(|()| fs::create_dir(&outside))
            .and_then(|()| fs::write(outside.join("secret"), "s"))
            .unwrap();
        let mode = || fs::metadata(&outside).unwrap().permissions();
        let (before, mut tree) = (mode(), Tree::new(&root));
        let entry = |(kind, path, target): &(&str, &str, &str)| {
            serde_json::from_value(
                json!({"type": kind, "path": path, "linkTarget": target, "mode": "-rwsr-x---", "uid": 0,
                "gid": 0, "size": 1, "mtime": "2026-01-01T00:00:00Z"}),
            )
        };
        let unpacking = || {
            let entries: Vec<FileEntry> = entries.iter().map(entry).collect::<Result<_, _>>()?;
            entries.iter().try_for_each(|entry| tree.add(entry, &mut io::repeat(b'x')).map(drop))?;
            entries.iter().try_for_each(|entry| tree.add_symbolic_link(entry))?;
            tree.finish()
        };
        let outcome = unpacking();
        assert_eq!(
            (fs::read_dir(&outside).unwrap().count(), fs::read_dir(scratch.path()).unwrap().count(), mode()),
            (1, 2, before)
        );
        assert_eq!(fs::read_to_string(outside.join("secret")).unwrap(), "s");
        outcome
    }

    #[test]
    fn nothing_in_an_archive_writes_outside_the_directory() {
        let link = ("SymbolicLink", "a", "../outside");
        unpack(&[link, ("File", "/etc/b", ""), ("Directory", "c", ""), ("HardLink", "c/d", "etc/b")]).unwrap();
        for hostile in [
            vec![("File", "../outside/new", "")],
            vec![("HardLink", "b", "../outside/secret")],
            vec![link, ("File", "a/new", "")],
            vec![link, ("Directory", "a", "")],
            vec![link, ("SymbolicLink", "a/new", "x")],
            vec![link, ("HardLink", "a/new", "a/secret")],
            vec![("SymbolicLink", "a", "../outside/secret"), ("File", "a", "")],
            vec![("SymbolicLink", ".", "../outside")],
            vec![("File", ".", "")],
        ] {
            assert!(unpack(&hostile).is_err(), "{hostile:?}");
        }
    }

    #[test]
    fn only_the_plain_permissions_are_restored() {
        assert_eq!(["-rwsr-S--t", "drwxr-x---"].map(permissions), [0o741, 0o750]);
    }
}
