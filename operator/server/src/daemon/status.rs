//! Builds the answer to `/status` from the current state of the volume and the Secret.

use anyhow::{Context, Result};
use borg_contract::{
    offsite::OffsiteStatus,
    server::{ServerStatus, authorized_keys_digest},
    version::ReportedCare,
};
use borg_storage::format::config::Config;

use crate::{
    access::sessions,
    history,
    history::As,
    upkeep,
    volume::{Volume, borg, borg::Lock, configs, offsite, set_aside, space::Space},
};

pub fn read(volume: &Volume, host_key: String, shows_bucket: bool) -> Result<ServerStatus> {
    let (keys, schedule_keys) = (volume.authorized_keys()?, volume.schedule_keys()?);
    // A caller that sees the digest of these keys relies on the sessions of all other keys having ended.
    sessions::end_revoked(volume).context("cannot end the sessions of revoked keys")?;
    // Count sessions before reading the history, so that a session that commits and ends in between shows in at least
    // one of the two.
    let sessions = sessions::count(volume).context("cannot count sessions")?;
    let awaits_restore = offsite::awaits_restore(volume)?;
    let mut history = history::read(volume, As::Now)?;
    if history.has_news {
        // The timers go by what is stored, so this is what starts a verify or a repair between two sessions.
        history = history::refresh(volume)?;
    }
    let Space { settings, disk, usage, budget } = Space::measure(volume)?;
    let lacks_config = history.integrity.lacks_config();
    let config =
        if lacks_config { configs::find(volume, &history.repokey)? } else { Config::read(&volume.repository)? };
    let remembered = || Some(history.repository_id.clone()).filter(|id| lacks_config && !id.is_empty());
    let repository_id = config.map(|config| config.get("id")).or_else(remembered);
    let set_aside_bytes = set_aside::bytes(volume)?;
    let is_copied = upkeep::was_exported(volume).map(|was| was || offsite::was_ever_used(volume));
    let offsite = match shows_bucket {
        true => upkeep::offsite::status(volume, &history, awaits_restore)?,
        false => OffsiteStatus { awaits_restore, ..OffsiteStatus::default() },
    };
    let safeguards = upkeep::timed::status(volume, &history)?;
    let integrity = history.report();
    Ok(ServerStatus {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        keys_digest: authorized_keys_digest(&keys),
        schedule_keys_digest: authorized_keys_digest(&schedule_keys),
        host_key,
        settings,
        sessions: sessions.try_into().unwrap_or(u32::MAX),
        stale_lock: borg::lock(volume)? == Lock::Foreign,
        initialized: repository_id.is_some() || lacks_config,
        repository_id,
        last_write: history.last_write,
        last_rollback: history.last_rollback(),
        keys_last_used: history.keys_last_used,
        used_bytes: usage.total_bytes() + set_aside_bytes + usage.undo_bytes,
        set_aside_bytes,
        deleted_bytes: crate::volume::usage::deleted_bytes(volume).min(usage.committed_bytes),
        unfinished_bytes: usage.uncommitted_bytes,
        quota_bytes: budget.quota_bytes + set_aside_bytes + usage.undo_bytes,
        full: budget.full,
        disk_bytes: disk.total_bytes,
        disk_free_bytes: disk.free_bytes,
        exported: if history.lost_at.is_none() { is_copied } else { None },
        care: ReportedCare::new(integrity, offsite, safeguards),
    })
}
