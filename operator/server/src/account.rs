//! OpenSSH refuses a uid that is not in passwd, and the image's passwd is read-only.

use std::{ffi::OsString, fs, io};

use borg_crds::server::USER;
use rustix::process::{getgid, getuid};

use crate::layout;

/// Returns the variables with which a program takes whatever uid it has for the user `borg`.
pub fn pretend() -> io::Result<[(&'static str, OsString); 3]> {
    let home = layout::runtime_dir();
    let (uid, gid) = (getuid().as_raw(), getgid().as_raw());
    fs::write(home.join("passwd"), format!("{USER}:*:{uid}:{gid}::{}:/bin/sh\n", home.display()))?;
    fs::write(home.join("group"), format!("{USER}:*:{gid}:\n"))?;
    Ok([
        ("LD_PRELOAD", "libnss_wrapper.so".into()),
        ("NSS_WRAPPER_PASSWD", home.join("passwd").into()),
        ("NSS_WRAPPER_GROUP", home.join("group").into()),
    ])
}
