//! The plan of a restore in place, on a temporary directory.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use borg_contract::{
    job::{
        description::Description,
        reading::{FileEntry, FileType},
    },
    values::archive_path::ArchivePath,
};
use jiff::Timestamp;

use super::{
    extras::Search,
    plan::{HOLE_MARGIN, Plan},
    room::certain_holes,
};
use crate::{selection::Included, source::survey::walk};

/// A volume, and beside it the directory `outside`. Paths are written as in `dir/`, `file` and `link>target`.
struct Volume {
    root: PathBuf,
    _directory: tempfile::TempDir,
}

fn path(text: &str) -> ArchivePath {
    ArchivePath::try_from(text.to_owned()).unwrap()
}

fn item(text: &str, size: u64) -> FileEntry {
    let r#type = if text.ends_with('/') { FileType::Directory } else { FileType::File };
    FileEntry {
        path: path(text),
        r#type,
        mode: String::new(),
        uid: 0,
        gid: 0,
        size,
        mtime: Timestamp::UNIX_EPOCH,
        link_target: None,
    }
}

impl Volume {
    fn with(paths: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap().join("volume");
        for text in ["./", "../outside/", "../outside/precious"].into_iter().chain(paths.split_whitespace()) {
            let place = |text| root.join(if text == "./" { "" } else { text });
            match text.split_once('>') {
                Some((link, target)) => symlink(target, place(link)),
                None if text.ends_with('/') => fs::create_dir(place(text)),
                None if text.starts_with("..") => fs::write(place(text), "data"),
                None => fs::write(root.join(path(text).as_path()), "data"),
            }
            .unwrap();
        }
        Self { root, _directory: directory }
    }

    /// `excluded` is what Borg would leave out of a backup.
    fn plan(&self, archive: &str, description: Description, restored: &str, excluded: &str) -> anyhow::Result<Plan> {
        let restored = Vec::from_iter(restored.split_whitespace().map(path));
        let (mut plan, mut search) = (Plan::new(&self.root), Search::new(&self.root, description, &restored)?);
        for item in archive.split_whitespace().map(|text| item(text, 4)) {
            search.note_archived(&item);
            plan.compare(&item);
        }
        let mut included = Included::default();
        walk(&self.root, Path::new(""), |found, _| {
            let listed = found.to_string_lossy().replace('\u{fffd}', "?");
            included.note(listed.as_bytes(), !excluded.split(' ').any(|text| found == path(text).as_path()));
        });
        plan.add_extras(&search, &included).map(|()| plan)
    }

    fn after_clearing(&self, archive: &str, description: Description, restored: &str, excluded: &str) -> String {
        self.plan(archive, description, restored, excluded).unwrap().clear_the_way().unwrap();
        assert!(self.root.join("../outside/precious").exists());
        let mut left = Vec::new();
        walk(&self.root, Path::new(""), |found, _| {
            let text = ArchivePath::from_bytes(found.as_os_str().as_encoded_bytes()).unwrap().to_string();
            left.push(regardless_of_time(&text));
        });
        left.sort();
        left.join(" ")
    }
}

fn regardless_of_time(text: &str) -> String {
    let parts = text
        .split('/')
        .map(|part| part.split_once(".moved-aside-").map_or(part.to_owned(), |(name, _)| format!("{name}~")));
    Vec::from_iter(parts).join("/")
}

fn whole() -> Description {
    Description::default()
}

#[test]
fn only_what_a_backup_would_have_had_is_removed() {
    let volume = Volume::with(r"kept new B\xfc dir/ dir/new mixed/ mixed/a mixed/b.tmp cache/ cache/a");
    assert_eq!(volume.after_clearing("kept", whole(), "", "mixed/b.tmp cache"), "cache cache/a kept mixed mixed/b.tmp");
}

#[test]
fn of_names_that_borg_lists_alike_none_is_removed_if_one_is_excluded() {
    assert_eq!(Volume::with(r"a\xfc a\xfd b\xfc").after_clearing("", whole(), "", r"a\xfc"), r"a\xfc a\xfd");
}

#[test]
fn nothing_is_removed_outside_the_paths_of_the_backup_and_of_the_restore() {
    let files = "top a/ a/new a/b/ a/b/new ab/ ab/new";
    let of_a = || Description { paths: vec!["/a/".to_owned()], ..whole() };
    assert_eq!(Volume::with(files).after_clearing("a/ a/b/", of_a(), "", ""), "a a/b ab ab/new top");
    assert_eq!(Volume::with(files).after_clearing("a/b/", whole(), "a/b", ""), "a a/b a/new ab ab/new top");
    assert_eq!(Volume::with(files).after_clearing("", of_a(), "ab", ""), "a a/b a/b/new a/new ab ab/new top");
}

#[test]
fn a_cache_that_the_archive_has_the_tag_of_keeps_its_files() {
    let description = Description { exclude_caches: true, ..whole() };
    assert_eq!(Volume::with("c/ c/a new").after_clearing("c/ c/CACHEDIR.TAG", description, "", ""), "c c/a");
}

#[test]
fn no_link_is_followed() {
    assert_eq!(Volume::with("new>../outside dir>../outside").after_clearing("dir/ dir/a", whole(), "", ""), "dir");
    let refusal = Volume::with("dir>../outside").plan("dir/precious", whole(), "dir/precious", "").err().unwrap();
    assert!(refusal.to_string().contains("dir is a symbolic link"), "{refusal}");
    let volume = Volume::with("dir>../outside");
    let mut merging = Plan::new(&volume.root);
    merging.compare(&item("dir/precious", 4));
    assert_eq!(
        Vec::from_iter(merging.clearances().map(|change| format!("{:?} {}", change.action, change.path))),
        ["MoveAside dir"]
    );
}

#[test]
fn a_directory_in_a_files_way_is_moved_aside_if_anything_in_it_has_to_stay() {
    let volume = Volume::with("one/ one/a two/ two/a two/b.tmp");
    assert_eq!(volume.after_clearing("one two", whole(), "", "two/b.tmp"), "two~ two~/b.tmp");
}

#[test]
fn a_plan_that_is_not_carried_out_changes_nothing() {
    let volume = Volume::with("sealed/ sealed/new");
    fs::set_permissions(volume.root.join("sealed"), fs::Permissions::from_mode(0o555)).unwrap();
    assert_eq!(volume.plan("sealed/", whole(), "", "").unwrap().removed_count(), 1);
    assert_eq!(fs::metadata(volume.root.join("sealed")).unwrap().mode() & 0o777, 0o555);
    assert!(volume.root.join("sealed/new").exists());
}

#[test]
fn only_the_blocks_that_a_file_really_frees_count_as_room() {
    let volume = Volume::with("");
    for name in ["sparse", "extra"] {
        File::create(volume.root.join(name)).unwrap().set_len(1 << 30).unwrap();
    }
    for name in ["dense", "linked"] {
        fs::write(volume.root.join(name), vec![1; 1 << 20]).unwrap();
    }
    fs::hard_link(volume.root.join("linked"), volume.root.join("../outside/other")).unwrap();
    let growth = |name| {
        let mut plan = volume.plan("sparse dense linked", whole(), "", "").unwrap();
        let before = plan.growth;
        plan.compare(&item(name, 1 << 20));
        (before, plan.growth - before)
    };
    assert_eq!(["sparse", "dense", "linked"].map(growth), [(8, 1 << 20), (8, 0), (8, 1 << 20)]);
}

#[test]
fn each_run_of_zeros_counts_as_a_hole_only_beyond_the_margin() {
    let zeros = |bytes| io::repeat(0).take(bytes);
    let content = zeros(HOLE_MARGIN + (3 << 20)).chain(io::repeat(1).take(1 << 20)).chain(zeros(HOLE_MARGIN + 5));
    assert_eq!(certain_holes(content).unwrap(), 3 << 20);
}
