//! Tracks who is using the repository. Each session locks its own file, and the kernel releases the lock however the
//! session ends.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    path::PathBuf,
};

use borg_contract::values::keys::{Access, Grant};
use borg_storage::format::disk::{self, unless_missing};
use jiff::Timestamp;
use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{Pid, Signal, kill_process_group},
};
use serde::{Deserialize, Serialize};
use tracing::info;

use crate::volume::Volume;

#[derive(Debug, Deserialize, Serialize)]
pub struct Session {
    /// `None` for a maintenance task.
    pub client: Option<Client>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Client {
    pub fingerprint: String,
    pub access: Access,
    /// Whether an undo window was set when the session began.
    pub is_guarded: bool,
    pub role: Role,
    /// sshd makes one for each client. A task that comes through `exec` has none inside the container under crun.
    pub process_group: i32,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Role {
    Alone,
    /// Keeps a place in the queue for a schedule's run, and runs no borg.
    Run,
    PartOfRun,
}

impl Client {
    pub fn is_served_append_only(&self) -> bool {
        self.is_guarded || self.access == Access::AppendOnly
    }

    /// The grant, if any, that still gives this client the access that its session started with.
    pub fn grant<'a>(&self, grants: &'a [Grant], now: Timestamp) -> Option<&'a Grant> {
        let mut own = grants.iter().filter(|grant| grant.key.fingerprint() == self.fingerprint);
        own.find(|grant| grant.access >= self.access && !grant.is_expired(now))
    }
}

pub fn directory(volume: &Volume) -> PathBuf {
    volume.runtime("sessions")
}

/// This file exists once the server is shutting down.
pub fn draining_marker(volume: &Volume) -> PathBuf {
    volume.runtime("draining")
}

/// The session counts for as long as the returned file is open, here or in a program that this process starts.
pub fn register(volume: &Volume, client: Option<Client>) -> io::Result<File> {
    let name = std::process::id().to_string();
    // Lock the file before moving it into place, or `running` would remove it as a leftover.
    let draft = volume.runtime(&name);
    let mut file = inheritable(File::create(&draft)?)?;
    file.lock()?;
    file.write_all(&serde_json::to_vec(&Session { client })?)?;
    fs::rename(draft, directory(volume).join(name))?;
    Ok(file)
}

pub fn running(volume: &Volume) -> io::Result<Vec<Session>> {
    let mut running = Vec::new();
    for entry in disk::entries(&directory(volume))? {
        let Some(file) = unless_missing(File::open(entry.path()))? else { continue };
        match file.try_lock_shared() {
            Ok(()) => drop(unless_missing(fs::remove_file(entry.path()))?),
            Err(TryLockError::WouldBlock) => running.push(serde_json::from_reader(io::BufReader::new(file))?),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(running)
}

/// The clients that may be using borg.
pub fn clients(volume: &Volume) -> io::Result<Vec<Client>> {
    Ok(running(volume)?
        .into_iter()
        .filter_map(|session| session.client)
        .filter(|client| client.role != Role::Run)
        .collect())
}

/// A run counts once.
pub fn count(volume: &Volume) -> io::Result<usize> {
    let is_counted = |session: &&Session| session.client.as_ref().is_none_or(|client| client.role != Role::PartOfRun);
    Ok(running(volume)?.iter().filter(is_counted).count())
}

/// Ends the sessions of keys that were removed, have expired or became append-only. sshd checks a key only at login.
pub fn end_revoked(volume: &Volume) -> io::Result<()> {
    let running = running(volume)?;
    if running.is_empty() {
        return Ok(());
    }
    let (grants, now) = (volume.grants()?, volume.now());
    for session in running {
        let revoked = session.client.filter(|client| client.grant(&grants, now).is_none());
        if let Some(client) = revoked
            && let Some(group) = Pid::from_raw(client.process_group)
        {
            info!(key = client.fingerprint, "ending the session of a revoked key");
            // Borg would report any gentler signal to its client as an error and keep running. The process group may
            // have exited already.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
    Ok(())
}

/// Clients take a shared lock on this file, and maintenance takes an exclusive lock. The [`super::queue`] comes first.
pub fn gate(volume: &Volume) -> io::Result<File> {
    inheritable(File::options().append(true).read(true).create(true).open(volume.runtime("gate"))?)
}

/// Waits until no other process has the lock of that name. The lock lasts as long as the returned file is open.
pub fn lock(volume: &Volume, name: &str) -> io::Result<File> {
    let file = File::create(volume.runtime(name).with_extension("lock"))?;
    file.lock().map(|()| file)
}

/// Lets borg inherit the file, so that the lock is still held if borg outlives this process.
pub(super) fn inheritable(file: File) -> io::Result<File> {
    fcntl_setfd(&file, FdFlags::empty())?;
    Ok(file)
}
