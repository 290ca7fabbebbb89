//! What the server knows about its copier. It is kept in files, because another process answers `/status`.

use std::{fs, fs::File, io, path::PathBuf, time::Duration};

use anyhow::Result;
use borg_contract::{
    offsite::{CopierReport, CopierState, LINK_DIR, OffsiteStatus},
    values::period::after,
};
use borg_storage::{
    checkpoint::Snapshot,
    format::{
        config::Config,
        disk::{modified, unless_missing},
    },
};
use jiff::Timestamp;

use crate::{
    history::History,
    volume::{Volume, offsite, offsite::OriginRecord, overview::Overview},
};

/// A copier that has crashed is back well within this time.
const ABSENCE: Duration = Duration::from_secs(30);
/// Nothing keeps a working copier silent for this long, not even renewing the locks of terabytes.
const HANG: Duration = Duration::from_hours(3);
/// A copier is crashing if it has started this often within [`CRASH_LOOP`], and has not finished its work since.
const STARTS: usize = 4;
const CRASH_LOOP: Duration = Duration::from_mins(2);

fn report_file(volume: &Volume) -> PathBuf {
    volume.runtime("copier-report")
}

fn starts(volume: &Volume) -> io::Result<Vec<Timestamp>> {
    let text = unless_missing(fs::read_to_string(offsite::copier_starts(volume)))?.unwrap_or_default();
    Ok(text.lines().filter_map(|line| line.parse().ok()).collect())
}

/// The copier counts as connected for as long as the returned file is open.
pub(super) fn note_start(volume: &Volume) -> io::Result<File> {
    let latest_first = [volume.now()].into_iter().chain(starts(volume)?).take(STARTS);
    fs::write(offsite::copier_starts(volume), latest_first.map(|time| format!("{time}\n")).collect::<String>())?;
    let file = File::open(offsite::copier_starts(volume))?;
    file.lock().map(|()| file)
}

pub(super) fn keep_report(volume: &Volume, report: &CopierReport) -> Result<()> {
    let draft = report_file(volume).with_extension("draft");
    fs::write(&draft, serde_json::to_vec(report)?)?;
    Ok(fs::rename(draft, report_file(volume))?)
}

/// The stamp and the config that a snapshot would have. `None` if the repository has no config or no commit.
pub(super) fn glance(volume: &Volume, history: &History) -> io::Result<Option<(String, Config)>> {
    let overview = Overview::of(volume)?;
    let (segments, losses) =
        (overview.earlier.tally.plus(overview.committed()), history.integrity.known_losses(volume.now()));
    let config = Config::read(&volume.repository)?.filter(|config| !config.get("id").is_empty() && segments.count > 0);
    Ok(config.map(|config| (Snapshot::stamp_of(&config.text, &losses, segments), config)))
}

/// `awaits_restore` must have been read before `history`, so that a restore that ends in between is not missed by both.
pub fn status(volume: &Volume, history: &History, awaits_restore: bool) -> Result<OffsiteStatus> {
    let (settings, settings_digest) = volume.offsite()?;
    let Some(settings) = settings else { return Ok(OffsiteStatus { settings_digest, ..OffsiteStatus::default() }) };
    let now = volume.now();
    let report =
        unless_missing(fs::read(report_file(volume)))?.map(|json| serde_json::from_slice(&json)).transpose()?;
    let last_heard = [report_file(volume), offsite::socket(volume)].iter().find_map(|path| fs::metadata(path).ok());
    let last_heard = last_heard.map_or(now, |metadata| modified(&metadata));
    let has_other_access = report.as_ref().is_some_and(|report: &CopierReport| report.access != settings.spec.access());
    let has_finished = report.as_ref().is_some_and(|report| !report.finished.is_empty());
    let copier = match starts(volume)?.get(STARTS - 1) {
        _ if !volume.in_pod(LINK_DIR).exists() || has_other_access => CopierState::AwaitsRestart,
        Some(earliest) if after(*earliest, CRASH_LOOP) > now && !has_finished => CopierState::Down,
        _ if !offsite::is_copier_connected(volume) && after(last_heard, ABSENCE) < now => CopierState::Down,
        _ if after(last_heard, HANG) < now && !awaits_restore => CopierState::Down,
        _ => CopierState::Running,
    };
    let report = report.filter(|report| report.url == settings.spec.url).unwrap_or_default();
    let snapshot = glance(volume, history)?;
    let is_current = snapshot.as_ref().is_some_and(|(stamp, _)| *stamp == report.stamp);
    Ok(OffsiteStatus {
        settings: Some(settings),
        settings_digest,
        awaits_restore,
        origin: if awaits_restore { None } else { OriginRecord::read(volume)?.map(|record| record.origin) },
        copier,
        is_empty: snapshot.is_none() && !history.integrity.is_damaged(),
        is_current,
        // A copier that hangs has not seen the change, so its silence counts instead.
        behind_since: if snapshot.is_some() && !is_current { report.behind_since.or(Some(last_heard)) } else { None },
        has_key_file: snapshot.is_some_and(|(_, config)| config.get("key").is_empty()),
        report,
    })
}
