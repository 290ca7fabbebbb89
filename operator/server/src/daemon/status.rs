//! Builds the answer to `/status` from the current state of the volume and the Secret.

use std::path::Path;

use anyhow::{Context, Result};
use borg_contract::{
    integrity::DamageKind,
    server::{ServerStatus, authorized_keys_digest},
    version::ReportedCare,
};
use borg_storage::format::config::Config;

use crate::{
    upkeep,
    volume::{
        borg::{self, Lock},
        history, offsite, secret, sessions,
        space::Space,
    },
};

pub fn read(repository: &Path, host_key: String) -> Result<ServerStatus> {
    let (keys, schedule_keys) = (secret::authorized_keys()?, secret::schedule_keys()?);
    // A caller that sees the digest of these keys relies on the sessions of all other keys having ended.
    sessions::end_revoked().context("cannot end the sessions of revoked keys")?;
    // Count sessions before reading the history, so that a session that commits and ends in between shows in at least
    // one of the two.
    let sessions = sessions::count().context("cannot count sessions")?;
    let awaits_restore = offsite::awaits_restore(repository)?;
    let (history, listing) = history::current_with_listing(repository)?;
    let Space { settings, disk, usage, budget } = Space::measure_by(repository, listing)?;
    let lacks_config = history.integrity.has(DamageKind::ConfigMissing);
    let config = if lacks_config { history::last_config(repository, &history)? } else { Config::read(repository)? };
    let remembered = || Some(history.repository_id.clone()).filter(|id| lacks_config && !id.is_empty());
    let repository_id = config.map(|config| config.get("id")).or_else(remembered);
    let set_aside_bytes = history::set_aside_bytes(repository)?;
    let is_copied = upkeep::was_exported(repository).map(|was| was || offsite::was_ever_used(repository));
    let offsite = upkeep::offsite::status(repository, &history, awaits_restore)?;
    let safeguards = upkeep::timed::status(repository, &history)?;
    Ok(ServerStatus {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        keys_digest: authorized_keys_digest(&keys),
        schedule_keys_digest: authorized_keys_digest(&schedule_keys),
        host_key,
        settings,
        sessions: sessions.try_into().unwrap_or(u32::MAX),
        stale_lock: borg::lock(repository)? == Lock::Foreign,
        initialized: repository_id.is_some() || lacks_config,
        repository_id,
        last_write: history.last_write,
        keys_last_used: history.keys_last_used,
        used_bytes: usage.total_bytes() + set_aside_bytes + usage.undo_bytes,
        set_aside_bytes,
        quota_bytes: budget.quota_bytes + set_aside_bytes + usage.undo_bytes,
        full: budget.full,
        disk_bytes: disk.total_bytes,
        disk_free_bytes: disk.free_bytes,
        exported: is_copied.filter(|_| history.integrity.history_lost_at.is_none()),
        care: ReportedCare::new(history.integrity, offsite, safeguards),
    })
}
