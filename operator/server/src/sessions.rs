//! Counts running sessions. Each holds a lock on a file of its own, which the kernel drops however it ends.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::PathBuf,
};

use rustix::io::{FdFlags, fcntl_setfd};

use crate::{layout, repository::unless_missing};

pub fn directory() -> PathBuf {
    layout::runtime_dir().join("sessions")
}

/// The session counts for as long as the returned file is open, here or in the program that this process becomes.
pub fn register() -> io::Result<File> {
    let name = std::process::id().to_string();
    // It is locked before it appears, or `count` would take it for a leftover.
    let draft = layout::runtime_dir().join(&name);
    let file = File::create(&draft)?;
    file.lock()?;
    fs::rename(draft, directory().join(name))?;
    fcntl_setfd(&file, FdFlags::empty())?;
    Ok(file)
}

pub fn count() -> io::Result<u32> {
    let mut running = 0;
    for entry in fs::read_dir(directory())? {
        let path = entry?.path();
        let Some(file) = unless_missing(File::open(&path))? else { continue };
        match file.try_lock_shared() {
            Ok(()) => drop(unless_missing(fs::remove_file(path))?),
            Err(TryLockError::WouldBlock) => running += 1,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(running)
}
