//! The figures that each server last reported, kept for the metrics. The status cannot hold them, because clients can
//! still write to a deleted repository after its BorgBackupRepository is gone.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use borg_contract::{names::RepositoryId, server::ServerStatus};
use jiff::Timestamp;

#[derive(Default)]
pub struct Servers(Mutex<HashMap<RepositoryId, Figures>>);

impl Servers {
    pub fn record(&self, id: &RepositoryId, server: Option<&ServerStatus>) {
        let mut servers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match server {
            Some(server) => servers.insert(id.clone(), Figures::from(server)),
            None => servers.remove(id),
        };
    }

    pub fn get(&self, id: &RepositoryId) -> Option<Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(id).copied()
    }
}

#[derive(Clone, Copy)]
pub struct Figures {
    pub used_bytes: u64,
    pub quota_bytes: u64,
    pub full: bool,
    pub sessions: u32,
    pub last_write: Option<Timestamp>,
    pub is_too_old: bool,
    /// `None` before the first check, unless damage is known.
    pub verified: Option<bool>,
    pub checked_at: Option<Timestamp>,
    pub verify_due: Option<Timestamp>,
    pub undo_bytes: Option<u64>,
    pub offsite: Option<CopyFigures>,
}

#[derive(Clone, Copy)]
pub struct CopyFigures {
    pub lag_seconds: i64,
    pub stored_bytes: u64,
    pub checkpoints: u64,
    pub last_checkpoint: Option<Timestamp>,
}

impl From<&ServerStatus> for Figures {
    fn from(server: &ServerStatus) -> Self {
        let &ServerStatus { used_bytes, quota_bytes, full, sessions, last_write, .. } = server;
        let care = server.care.gate().ok();
        Self {
            used_bytes,
            quota_bytes,
            full,
            sessions,
            last_write,
            is_too_old: care.is_none(),
            verified: care.and_then(|care| care.integrity.is_verified()),
            checked_at: care.and_then(|care| care.integrity.checked_at),
            verify_due: care.and_then(|care| care.safeguards.verify_due),
            undo_bytes: care.map(|care| care.safeguards.undo_bytes),
            offsite: care.map(|care| care.offsite).filter(|offsite| offsite.settings.is_some()).map(|offsite| {
                CopyFigures {
                    lag_seconds: offsite.lag_seconds(Timestamp::now()),
                    stored_bytes: offsite.report.stored_bytes,
                    checkpoints: offsite.report.checkpoints,
                    last_checkpoint: offsite.report.newest.as_ref().map(|newest| newest.time),
                }
            }),
        }
    }
}
