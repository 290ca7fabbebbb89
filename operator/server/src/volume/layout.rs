//! Makes sure that the server can use the volume as it finds it.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use borg_storage::format::config;
use rustix::{
    fs::Access,
    process::{getgid, getuid},
};

/// If an adopted PVC has a repository under another name, links `repository` to it instead of serving an empty one.
pub fn link_existing_repository(root: &Path, repository: &Path) -> Result<()> {
    if fs::symlink_metadata(repository).is_ok() {
        return Ok(());
    }
    let mut names = vec![PathBuf::from(".")];
    for entry in fs::read_dir(root).with_context(|| format!("cannot read {}", root.display()))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() && entry.file_name() != "lost+found" {
            check_access(&entry.path())?;
            names.push(entry.file_name().into());
        }
    }
    names.retain(|name| config::exists(&root.join(name)));
    match names.as_slice() {
        [] => Ok(()),
        [name] => symlink(name, repository).with_context(|| format!("cannot link {}", repository.display())),
        _ => bail!(
            "the volume holds several repositories: {names:?}. Rename the one that you want to serve to {}.",
            repository.display()
        ),
    }
}

/// Fails, and says how to fix it, if `path` exists and the pod's user cannot read and write it.
pub fn check_access(path: &Path) -> Result<()> {
    match rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK).map_err(io::Error::from) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let advice = access_advice(fs::metadata(path)?.uid(), getuid().as_raw(), getgid().as_raw());
            bail!("{} {advice}", path.display())
        }
        _ => Ok(()),
    }
}

fn access_advice(owner: u32, uid: u32, gid: u32) -> String {
    let place = "in the volume's top directory, on a machine or in a pod that has the volume mounted";
    match owner {
        _ if owner == uid => {
            format!("cannot be read or written by its owner, uid {uid}. Run `chmod -R u+rwX .` {place}.")
        }
        // The pod has no capabilities, and sshd needs some when it runs as root.
        0 => format!(
            "belongs to root, and this volume ignores fsGroup. The server cannot run as root, \
             so run `chown -R {uid}:{gid} .` as root {place}."
        ),
        _ => format!(
            "belongs to uid {owner}, and this volume ignores fsGroup. Set spec.pod.securityContext.runAsUser to \
             {owner} in the BorgBackupRepository, or run `chown -R {uid}:{gid} .` as root {place}."
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn volume_with(repositories: &[&str]) -> tempfile::TempDir {
        let volume = tempfile::tempdir().unwrap();
        for name in repositories {
            fs::create_dir_all(volume.path().join(name).join("data")).unwrap();
            fs::write(volume.path().join(name).join("config"), "[repository]\n").unwrap();
        }
        volume
    }

    #[test]
    fn a_repository_under_another_name_or_at_the_root_is_linked() {
        for name in ["old", "."] {
            let volume = volume_with(&[name]);
            link_existing_repository(volume.path(), &volume.path().join("new")).unwrap();
            assert_eq!(fs::read_link(volume.path().join("new")).unwrap(), Path::new(name));
        }
    }

    #[test]
    fn only_another_user_who_is_not_root_is_offered_to_run_as() {
        let offers_user = |owner| access_advice(owner, 1000, 2000).contains("runAsUser");
        assert_eq!([0, 999, 1000].map(offers_user), [false, true, false]);
        assert!(access_advice(0, 1000, 2000).contains("`chown -R 1000:2000 .`"));
    }

    #[test]
    fn an_empty_volume_is_left_for_borg_init() {
        let volume = volume_with(&[]);
        link_existing_repository(volume.path(), &volume.path().join("new")).unwrap();
        assert_eq!(fs::read_dir(volume.path()).unwrap().count(), 0);
    }

    #[test]
    fn several_repositories_are_not_guessed_between() {
        let volume = volume_with(&["a", "b"]);
        let error = link_existing_repository(volume.path(), &volume.path().join("new")).unwrap_err();
        assert!(error.to_string().contains("several repositories"));
        link_existing_repository(volume.path(), &volume.path().join("a")).unwrap();
    }
}
