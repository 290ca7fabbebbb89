//! Notices an archive whose own symbolic links would lead the extraction astray. No backup makes such an archive.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Component, Path},
};

use borg_contract::{
    job::reading::{FileEntry, FileType},
    values::archive_path::{ArchivePath, escape, unescape},
};

use crate::{borg::failure::PermanentError, path_set::PathSet};

/// The links so far that lead out of what is being restored. A schedule's paths may go through any other link.
#[derive(Default)]
pub struct OutwardLinks(Option<PathSet>);

impl OutwardLinks {
    /// Takes the archive's items at `paths` in their order.
    pub fn check(&mut self, archive: &str, paths: &[ArchivePath], item: &FileEntry) -> Result<(), PermanentError> {
        let mut parents = item.path.as_path().ancestors().skip(1);
        if let Some(link) =
            self.0.as_ref().and_then(|links| parents.find(|parent| links.contains(parent.as_os_str().as_bytes())))
        {
            return Err(PermanentError(format!(
                "The archive {archive} has {} below the symbolic link {}, so it may be forged. Choose another archive with \
                 --before or --archive, or other files with --path.",
                item.path,
                escape(link.as_os_str().as_bytes())
            )));
        }
        if item.r#type == FileType::SymbolicLink && !destination(item).is_some_and(|place| place.is_within(paths)) {
            self.0.get_or_insert_default().insert(item.path.as_bytes());
        }
        Ok(())
    }
}

/// `None` if the link leads out of the volume.
fn destination(link: &FileEntry) -> Option<ArchivePath> {
    let (mut place, target) =
        (link.path.as_path().parent()?.to_owned(), unescape(link.link_target.as_ref()?.as_bytes()));
    for step in Path::new(OsStr::from_bytes(&target)).components() {
        match step {
            Component::Normal(name) => place.push(name),
            Component::ParentDir if place.pop() => {}
            Component::CurDir => {}
            _ => return None,
        }
    }
    ArchivePath::from_bytes(place.as_os_str().as_bytes()).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_refused(target: &str, path: &str, wanted: &str) -> bool {
        let paths = [ArchivePath::from_bytes(wanted.as_bytes()).unwrap()];
        let item = |path: &str, kind: &str| {
            let item = json!({"path": path, "type": kind, "mode": "", "uid": 0, "gid": 0, "size": 0, "mtime": "2027-01-01T00:00:00Z", "linkTarget": target});
            serde_json::from_value(item).unwrap()
        };
        let mut links = OutwardLinks::default();
        links.check("a", &paths, &item("app/link", "SymbolicLink")).unwrap();
        links.check("a", &paths, &item(path, "File")).is_err()
    }

    #[test]
    fn nothing_may_lie_below_a_link_that_leaves_what_is_restored() {
        for target in ["/tmp", "../..", "a/../../../b"] {
            assert!(
                is_refused(target, "app/link/file", "") && is_refused(target, "app/link/deep/file", ""),
                "{target}"
            );
            assert!(!is_refused(target, "app/linked/file", ""), "{target}");
        }
        assert!(!is_refused("releases/5", "app/link/file", "app") && !is_refused("../releases/5", "app/link/file", ""));
        assert!(is_refused("../releases/5", "app/link/file", "app"));
    }
}
