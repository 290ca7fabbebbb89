//! What every container of the server's image needs: a home directory, a user name, its limits, and a way to log.

use std::{
    ffi::OsString,
    fs,
    io::{self, Write},
    num::NonZero,
    path::{Path, PathBuf},
    thread,
};

use borg_contract::{job::description::User, names::USER, server::SCRATCH_DIR, values::text::printable};
use rustix::process::{getgid, getgroups, getuid};

/// The environment for borg. It allocates 10 MiB for each read from its connection, and by default glibc gets that from
/// the kernel and gives it back every time.
pub const KEEP_FREED_MEMORY: [(&str, &str); 2] =
    [("MALLOC_MMAP_THRESHOLD_", "33554432"), ("MALLOC_TRIM_THRESHOLD_", "67108864")];

const MEMORY_FOR_TWO: u64 = 512 << 20;
const MEMORY_LIMITS: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];

/// The user's home directory. It lasts as long as the container.
pub fn runtime_dir() -> PathBuf {
    Path::new(SCRATCH_DIR).join("borg-server")
}

/// Returns the environment in which a program sees the current uid as the user `borg`. OpenSSH refuses a uid that is
/// not in passwd, and the image's passwd is read-only.
pub fn user_environment() -> io::Result<[(&'static str, OsString); 3]> {
    let home = runtime_dir();
    let (uid, gid) = (getuid().as_raw(), getgid().as_raw());
    fs::write(home.join("passwd"), format!("{USER}:*:{uid}:{gid}::{}:/bin/sh\n", home.display()))?;
    fs::write(home.join("group"), format!("{USER}:*:{gid}:\n"))?;
    Ok([
        ("LD_PRELOAD", "libnss_wrapper.so".into()),
        ("NSS_WRAPPER_PASSWD", home.join("passwd").into()),
        ("NSS_WRAPPER_GROUP", home.join("group").into()),
    ])
}

/// Whether this container's limits leave room for two borg processes.
pub fn has_room_for_two() -> bool {
    let mut limits = MEMORY_LIMITS.iter().filter_map(|path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok());
    thread::available_parallelism().map_or(1, NonZero::get) > 1 && limits.all(|limit| limit >= MEMORY_FOR_TWO)
}

/// Writes one line to standard error, which goes to an ssh client or to a Job's log. Write errors are ignored, because
/// the client may have disconnected.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", printable(text)).as_bytes());
}

pub(crate) fn own_user() -> io::Result<User> {
    let groups = getgroups()?.iter().map(|group| group.as_raw().into()).collect();
    Ok(User { uid: getuid().as_raw().into(), gid: getgid().as_raw().into(), groups })
}
