//! Turns a schedule's paths and excludes into the arguments of `borg create`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Component, Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail};
use borg_contract::values::archive_path::ArchivePath;
use borg_storage::format::disk::unless_missing;

use crate::{
    borg::{client, client::Client, failure::PermanentError, log::Log},
    path_set::PathSet,
};

pub const CACHE_TAG: &str = "CACHEDIR.TAG";
pub const WITHOUT_LOST_AND_FOUND: &str = "--exclude=pp:lost+found";

#[derive(Debug, Default, PartialEq)]
pub struct Selection {
    /// The paths to back up, relative to the source's root. An empty set means the whole source.
    pub paths: BTreeSet<PathBuf>,
    /// In the order in which borg tries them.
    pub patterns: Vec<String>,
    /// Where borg begins to read.
    pub starts: BTreeSet<PathBuf>,
}

impl Selection {
    pub fn new(root: &Path, paths: &[String], excludes: &[String], exclude_caches: bool) -> Result<Self> {
        if exclude_caches && root.join(CACHE_TAG).exists() {
            bail!(PermanentError(format!(
                "The root of the source has a {CACHE_TAG}, so spec.source.excludeCaches would leave out every file. \
                 Remove that file, or turn the setting off."
            )));
        }
        let mut selection = Self { patterns: excluding(excludes, exclude_caches), ..Self::default() };
        for given in paths {
            selection.paths.insert(existing_path(root, given)?);
        }
        if selection.paths.contains(Path::new("")) {
            selection.paths.clear();
        }
        if selection.paths.is_empty() {
            selection.patterns.push(WITHOUT_LOST_AND_FOUND.to_owned());
            selection.starts.insert(".".into());
        } else {
            selection.narrow(root)?;
        }
        Ok(selection)
    }

    /// What a restore of `paths` would overwrite.
    pub fn of_existing(root: &Path, paths: &[ArchivePath], excludes: &[String], exclude_caches: bool) -> Self {
        let is_there = |path: &&Path| !matches!(unless_missing(fs::symlink_metadata(root.join(path))), Ok(None));
        let starts =
            paths.iter().map(ArchivePath::as_path).filter(is_there).map(|path| Path::new(".").join(path)).collect();
        Self { patterns: excluding(excludes, exclude_caches), starts, ..Self::default() }
    }

    /// Borg walks down to each path through its parents, so that the archive has their owners and modes too.
    fn narrow(&mut self, root: &Path) -> Result<()> {
        let is_walkable = |parent: &&Path| !root.join(parent).is_symlink() && fs::read_dir(root.join(parent)).is_ok();
        for path in &self.paths {
            self.ensure_no_link_out(root, path)?;
            let parents: Vec<&Path> = path.ancestors().skip(1).take_while(is_walkable).collect();
            if parents.iter().any(|parent| self.paths.contains(*parent)) {
                continue;
            }
            let named = parents.iter().filter(|parent| **parent != Path::new(""));
            self.patterns.extend(named.map(|parent| format!("--pattern=+pf:{}", parent.display())));
            self.patterns.push(format!("--pattern=+pp:{}", path.display()));
            self.starts.insert(Path::new(".").join(parents.last().copied().unwrap_or(path)).components().collect());
        }
        self.patterns.push("--exclude=re:.".to_owned());
        Ok(())
    }

    /// Borg stores a symbolic link, and not what it points to. It does follow one among a path's parents.
    fn ensure_no_link_out(&self, root: &Path, path: &Path) -> Result<()> {
        let (whole, real_root) = (root.join(path), root.canonicalize()?);
        let target = whole.canonicalize().ok();
        let target = target.as_ref().and_then(|target| target.strip_prefix(&real_root).ok());
        let is_covered = target.is_some_and(|target| self.paths.iter().any(|other| target.starts_with(other)));
        let shown = path.display();
        if whole.is_symlink() && !is_covered {
            let text = fs::read_link(&whole)?;
            bail!(PermanentError(format!(
                "The path {shown} is a symbolic link to {}, so the archive would have the link and none of the files. \
                 Add the link's target to spec.source.paths.",
                text.display()
            )));
        }
        if target.is_none() && whole.exists() {
            bail!(PermanentError(format!(
                "The path {shown} leads out of the source. Remove it from spec.source.paths."
            )));
        }
        Ok(())
    }
}

/// The files that a backup would include. Borg itself applies the patterns, so that they mean exactly the same.
#[derive(Default)]
pub struct Included {
    included: PathSet,
    excluded: PathSet,
}

impl Included {
    /// `select` adds the patterns, the archive's name and the paths to a dry run of `borg create`.
    pub fn ask(client: &Client, root: &Path, select: impl FnOnce(&mut Command) -> &mut Command) -> Result<(Self, Log)> {
        let (mut create, mut answer) = (client.command("create"), Self::default());
        let note = |status: &str, path: &[u8]| answer.note(path, status == "-");
        let log =
            client.unless_failed(client::run_listing(select(create.current_dir(root).arg("--dry-run")), note)?)?;
        Ok((answer, log))
    }

    pub fn note(&mut self, listed: &[u8], is_included: bool) {
        (if is_included { &mut self.included } else { &mut self.excluded }).insert(listed);
    }

    /// If one of several names that are listed alike is excluded, all are.
    pub fn has(&self, path: &[u8]) -> bool {
        self.included.contains(&as_borg_lists(path)) && !self.leaves_out(path)
    }

    /// False for what lies below an excluded directory, which borg does not list.
    pub fn leaves_out(&self, path: &[u8]) -> bool {
        self.excluded.contains(&as_borg_lists(path))
    }
}

fn as_borg_lists(path: &[u8]) -> Vec<u8> {
    path.utf8_chunks().flat_map(|chunk| chunk.valid().bytes().chain(chunk.invalid().iter().map(|_| b'?'))).collect()
}

/// The arguments that leave out what a schedule excludes.
pub fn excluding(excludes: &[String], exclude_caches: bool) -> Vec<String> {
    // A pattern such as `.*` would otherwise match the root, and so leave out everything.
    let mut arguments = vec!["--pattern=+pf:.".to_owned()];
    arguments.extend(excludes.iter().flat_map(|pattern| exclusions(pattern)));
    if exclude_caches {
        // The tag is kept, so that the directory comes back with its owner, and an exact restore recognises it.
        arguments.extend(["--exclude-caches", "--keep-exclude-tags"].map(str::to_owned));
    }
    arguments
}

fn existing_path(root: &Path, given: &str) -> Result<PathBuf> {
    let parts = Path::new(given).components().filter(|part| !matches!(part, Component::RootDir | Component::CurDir));
    let path: PathBuf = parts.collect();
    let is_inside = !path.components().any(|part| part == Component::ParentDir);
    // A path that cannot be accessed is passed on to borg, which reports it as unreadable.
    if !is_inside || unless_missing(fs::symlink_metadata(root.join(&path))).is_ok_and(|found| found.is_none()) {
        bail!(PermanentError(format!(
            "The source has no {given}. Each entry of spec.source.paths must exist, and is relative to the source's \
             root."
        )));
    }
    Ok(path)
}

/// In borg's default pattern style, `**/` matches at least one directory. Users expect it to match zero directories
/// too, so the pattern is also added in borg's shell style.
fn exclusions(pattern: &str) -> Vec<String> {
    let pattern = pattern.trim_start_matches("./");
    let in_shell_style = (!has_style(pattern) && pattern.contains("**/")).then(|| format!("sh:{pattern}"));
    [pattern.to_owned()].into_iter().chain(in_shell_style).map(|pattern| format!("--exclude={pattern}")).collect()
}

/// A note on the `excludes` that are not among the patterns that have `matched`, which borg names without their style.
pub fn describe_idle(excludes: &[String], matched: &[String]) -> Option<String> {
    let is_idle = |exclude: &&String| {
        let pattern = exclude.trim_start_matches("./");
        let plain = if has_style(pattern) { pattern.get(3..).unwrap_or(pattern) } else { pattern };
        !matched.iter().any(|found| found == plain)
    };
    let idle = Vec::from_iter(
        excludes.iter().filter(is_idle).map(|exclude| format!("The exclude {exclude} matches nothing.")),
    );
    let rule =
        "A pattern starts at the source's root, not at the application's mount, and **/NAME matches at any depth.";
    (!idle.is_empty()).then(|| format!("{} {rule}", idle.join(" ")))
}

/// Whether the pattern begins with a style prefix, such as `re:`.
fn has_style(pattern: &str) -> bool {
    matches!(pattern.as_bytes(), [a, b, b':', ..] if a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// Returns borg's arguments without the first one, or the error message.
    fn select(paths: &[&str], excludes: &[&str]) -> String {
        let source = tempfile::tempdir().unwrap();
        fs::create_dir_all(source.path().join("html/uploads")).unwrap();
        symlink("html", source.path().join("current")).unwrap();
        symlink("/", source.path().join("outside")).unwrap();
        let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
        match Selection::new(source.path(), &owned(paths), &owned(excludes), false) {
            Ok(Selection { patterns, starts, .. }) => format!("{} {starts:?}", patterns[1..].join(" ")),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_path_comes_with_its_parents_however_it_is_written() {
        for path in ["html/uploads", "/html/uploads/", "./html//uploads/."] {
            assert_eq!(select(&[path], &[]), r#"--pattern=+pf:html --pattern=+pp:html/uploads --exclude=re:. {"."}"#);
        }
        assert_eq!(select(&["html/uploads", "html"], &[]), select(&["html"], &[]));
        assert_eq!(select(&["html", "/"], &[]), select(&[], &[]));
    }

    #[test]
    fn a_link_neither_stands_in_for_its_files_nor_leads_out() {
        assert!(select(&["current"], &[]).contains("is a symbolic link to html"));
        assert!(select(&["current", "html"], &[]).contains("+pp:current"));
        assert!(select(&["current/uploads"], &[]).ends_with(r#"{"./current/uploads"}"#));
        assert!(select(&["outside/etc"], &[]).contains("leads out of the source"));
        assert!(select(&["html/../.."], &[]).contains("The source has no"));
    }

    #[test]
    fn two_stars_match_at_the_top_too() {
        assert!(
            select(&[], &["./**/node_modules"]).starts_with("--exclude=**/node_modules --exclude=sh:**/node_modules")
        );
        assert!(select(&[], &["re:a.**/"]).starts_with("--exclude=re:a.**/ --exclude=pp:lost+found"));
    }
}
