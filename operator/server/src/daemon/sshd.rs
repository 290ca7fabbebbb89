//! Configures and starts an sshd that needs no privileges and no particular uid.

use std::{
    ffi::OsString,
    fs, io,
    net::TcpStream,
    os::fd::OwnedFd,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use borg_contract::{
    names::USER,
    server::{AUTHORIZED_KEYS_FILE, HOST_KEY_FILE, SCHEDULE_KEYS_FILE, SSH_PORT},
};
use borg_job::container;
use rustix::process::Pid;

use crate::volume::{REPOSITORY_VARIABLE, Volume, borg};

const SSHD: &str = "/usr/sbin/sshd";

/// sshd writes this file once it listens.
pub fn pid_file(volume: &Volume) -> PathBuf {
    volume.runtime("sshd.pid")
}

pub struct Sshd {
    configuration: PathBuf,
    account: [(&'static str, OsString); 3],
}

impl Sshd {
    pub fn configure(volume: &Volume) -> Result<Self> {
        let path = volume.runtime("sshd_config");
        fs::write(&path, configuration(volume, &borg::host_id()))?;
        Ok(Self { configuration: path, account: container::user_environment()? })
    }

    pub fn listen(&self) -> Result<Pid> {
        // Every tunnelled client comes from 127.0.0.1, so a penalty for one wrong key would lock them all out. OpenSSH
        // before 9.8 does not know this option.
        let no_penalties = "-oPerSourcePenalties=no";
        let has_penalties =
            self.command().args(["-t", no_penalties]).output().context("cannot run sshd")?.status.success();
        Ok(Pid::from_child(&self.command().arg("-D").args(has_penalties.then_some(no_penalties)).spawn()?))
    }

    /// Starts a separate sshd on this connection, so that no other process has to relay the traffic.
    pub fn take_over(&self, connection: TcpStream) -> io::Result<Pid> {
        let (input, output) = (OwnedFd::from(connection.try_clone()?), OwnedFd::from(connection));
        Ok(Pid::from_child(&self.command().arg("-i").stdin(input).stdout(output).spawn()?))
    }

    fn command(&self) -> Command {
        let mut sshd = Command::new(SSHD);
        sshd.arg("-e").arg("-f").arg(&self.configuration);
        sshd.stdin(Stdio::null()).envs(self.account.clone());
        sshd
    }
}

fn configuration(volume: &Volume, hostname: &str) -> String {
    // StrictModes would reject the Secret's mount, whose directory is world-writable. The keepalives stop proxies from
    // closing the connection after 60 idle seconds, and free a vanished client's lock in under three minutes.
    format!(
        "Port {SSH_PORT}
HostKey {host_key}
PidFile {pid_file}
AuthorizedKeysFile {authorized_keys} {schedule_keys}
AllowUsers {USER}
AuthenticationMethods publickey
PasswordAuthentication no
KbdInteractiveAuthentication no
UsePAM no
StrictModes no
DisableForwarding yes
PermitTTY no
PermitTunnel no
PermitUserRC no
MaxAuthTries 32
MaxStartups 100:30:200
LoginGraceTime 60
ClientAliveInterval 15
ClientAliveCountMax 8
SetEnv BORG_HOST_ID={hostname} {REPOSITORY_VARIABLE}={repository}
",
        host_key = volume.secret(HOST_KEY_FILE).display(),
        pid_file = pid_file(volume).display(),
        authorized_keys = volume.secret(AUTHORIZED_KEYS_FILE).display(),
        schedule_keys = volume.secret(SCHEDULE_KEYS_FILE).display(),
        repository = volume.repository.display(),
    )
}
