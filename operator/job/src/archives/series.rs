//! One schedule's archives in its repository: listing, renaming, holding and removing them.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::{
        ACCESS_DIR, BackupRequest, HeldArchive, Holds, JobReport, REPOSITORY_ID_FILE,
        kept::{KEPT_ARCHIVES_FILE, KeptArchives},
    },
    values::{passphrase, period::after},
};
use borg_storage::format::disk::{self, unless_missing};
use jiff::Timestamp;

use super::{
    memory,
    name::{Archive, Kind, Listing},
    retention::{HOLD, Policy},
};
use crate::{
    borg::{
        client::{self, Client, literal, location},
        failure::{EXISTS, LocalFailure, MISSING, PermanentError, REPLAY, UNENCRYPTED},
        item::MARKER,
        log::Log,
    },
    cache::Cache,
    container::{runtime_dir, tell},
};

const PIN_NOTE: &str = "repository-id";
pub const KEPT_NOTE: &str = "kept-archives";
/// The time of the last rollback that this cache has been brought in line with.
const ROLLBACK_NOTE: &str = "rollback";
const HOLD_COMMENT: &str = r#"{"version":1,"reason":"SourceShrank"}"#;
const MAX_REPORTED_HOLDS: usize = 5;
const MAX_REPORTED_REMOVALS: usize = 20;

pub struct Series<'a> {
    pub client: Client,
    /// Oldest first.
    pub archives: Vec<Archive>,
    /// What the server said when the archives were listed, or one was last renamed.
    pub is_repository_damaged: bool,
    /// When the archives were listed. The whole run uses this time, so that an archive cannot expire halfway through.
    pub now: Timestamp,
    /// What the next run is to know. Its lists of archives and holds are filled in when it is reported.
    pub memory: KeptArchives,
    request: &'a BackupRequest,
}

#[derive(Clone, Copy, PartialEq)]
pub enum IfEmpty {
    Initialise,
    Fail,
}

impl<'a> Series<'a> {
    /// Lists the schedule's archives. Fails if the repository's id differs from the one that earlier runs used.
    pub fn open(request: &'a BackupRequest, cache: &Cache, if_empty: IfEmpty, report: &mut JobReport) -> Result<Self> {
        let mut client = Client::new(&request.url, Some(request.schedule()), &cache.base)?;
        client.take_turn();
        let from_operator = unless_missing(fs::read_to_string(Path::new(ACCESS_DIR).join(REPOSITORY_ID_FILE)))?;
        // The cache also stores the pinned id, for runs while the operator is down.
        let pin = from_operator.filter(|id| !id.is_empty()).or(cache.note(PIN_NOTE));
        let list = || client::run_for_json::<Listing>(client.command("list").arg("--consider-checkpoints"));
        let (mut log, mut listing) = list()?;
        // Borg takes a rollback for an attack. The server vouches for it, but each rollback is an excuse only once.
        let rolled_back_at = log.rollback.map(|rollback| rollback.at.to_string());
        if rolled_back_at.is_some() && rolled_back_at != cache.note(ROLLBACK_NOTE) {
            if log.code == REPLAY {
                tell("The repository was rolled back, so borg's cache is built again.");
                cache.forget_repository().map_err(|error| LocalFailure(error.to_string()))?;
                (log, listing) = list()?;
            }
            cache.set_note(ROLLBACK_NOTE, rolled_back_at.as_deref().filter(|_| listing.is_some()));
        }
        let is_empty = log.code == MISSING && !log.is_repository_damaged;
        if is_empty && pin.is_none() && if_empty == IfEmpty::Initialise {
            initialise(&client)?;
            (log, listing) = list()?;
        }
        let found = listing.as_ref().map(|listing| &listing.repository.id);
        if pin.as_ref().is_some_and(|pin| found.map_or(is_empty, |found| found != pin)) {
            bail!(PermanentError(format!(
                "The repository {} is not the one that earlier runs wrote to: it was replaced or emptied, and does \
                 not have their archives. To use it anyway, run {} and create the schedule again.",
                client.subject.repository,
                request.schedule().command("delete", "")
            )));
        }
        let Log { is_repository_damaged, rollback, .. } = client.unless_warned(log)?;
        let listing = listing.context("Borg's list of archives could not be parsed")?;
        if !listing.encryption.mode.starts_with("repokey") {
            bail!(PermanentError(UNENCRYPTED.to_owned()));
        }
        cache.set_note(PIN_NOTE, Some(&listing.repository.id));
        report.repository = Some(format!("{} {}", request.url, listing.repository.id));
        let archives = listing.scheduled().into_iter().filter(|archive| archive.series == request.series).collect();
        let (now, repository_id) = (Timestamp::now(), listing.repository.id);
        let earlier = recall(cache, &repository_id)?;
        let memory =
            KeptArchives { version: KeptArchives::VERSION, time: now, repository_id, ..KeptArchives::default() };
        let mut series = Self { client, archives, is_repository_damaged, now, memory, request };
        series.memory.vanished =
            memory::vanished(&earlier, &request.series, &series.archives, &series.policy(false), rollback);
        series.report(report);
        Ok(series)
    }

    fn policy(&self, releases_held: bool) -> Policy<'_> {
        Policy { keep: self.request.keep, periods: &self.request.retention, releases_held, now: self.now }
    }

    /// The newest complete archive, and the newest damaged one if that is later.
    pub fn latest_backups(&self) -> Vec<Archive> {
        let dated = || self.archives.iter().rev().filter(|archive| !archive.is_from_the_future(self.now));
        let both = [dated().find(|archive| archive.kind == Kind::Whole), dated().find(|archive| archive.is_backup())];
        let mut latest = Vec::from_iter(both.into_iter().flatten().cloned());
        latest.dedup();
        latest
    }

    pub fn add(&mut self, archive: Archive) {
        self.archives.push(archive);
        self.archives.sort_by_key(|archive| archive.time);
    }

    /// Renames `archive` so that its suffix says `kind`, and returns the renamed archive.
    pub fn rename(&mut self, archive: &Archive, kind: Kind) -> Result<Archive> {
        let renamed = archive.of_kind(kind);
        let log = self.client.perform(self.client.command("rename").arg(location(&archive.name)).arg(&renamed.name))?;
        self.is_repository_damaged = log.is_repository_damaged;
        self.archives.retain(|known| known.name != archive.name);
        self.add(renamed.clone());
        Ok(renamed)
    }

    /// Protects `archive` from retention, and returns the time at which the hold ends. The hold is stored as an empty
    /// archive, so that it lasts as long as the repository.
    pub fn hold(&mut self, archive: &Archive, report: &mut JobReport) -> Result<Timestamp> {
        let until = Timestamp::from_second(after(Timestamp::now(), HOLD).as_second())?;
        let hold = archive.of_kind(Kind::Hold(until));
        let mut create = self.client.command("create");
        create.args(["--files-cache=disabled", &format!("--comment={}", literal(HOLD_COMMENT)), &location(&hold.name)]);
        self.client.perform(create.arg(fresh_marker()?))?;
        self.add(hold);
        self.report(report);
        Ok(until)
    }

    pub fn expired(&self, releases_held: bool) -> Vec<Archive> {
        self.policy(releases_held).expired(&self.archives).into_iter().cloned().collect()
    }

    pub fn remove(&mut self, expired: &[Archive], report: &mut JobReport) -> Result<()> {
        for batch in expired.chunks(1000) {
            self.client.perform(self.client.command("delete").arg("::").args(batch.iter().map(|gone| &gone.name)))?;
            self.archives.retain(|archive| !batch.contains(archive));
            report_removals(batch, "Removed", report);
            self.report(report);
        }
        Ok(())
    }

    /// Returns a sentence that says why, if the server does not let a schedule compact.
    pub fn compact(&self) -> Result<Option<String>> {
        let (log, subject) = (self.client.perform(&mut self.client.command("compact"))?, &self.client.subject);
        if log.is_repository_damaged {
            return Ok(Some(format!("Nothing was compacted. {}", subject.damage())));
        }
        let cause = || if log.has_undo_window { subject.compacts_by_itself() } else { subject.compaction_withheld() };
        // A server that has not granted the turn may not have said that it withholds the compaction either.
        let doubt = || format!("The server has not confirmed the compaction. See {}.", subject.command("status"));
        Ok(log.is_compaction_withheld.then(cause).or_else(|| (!self.client.has_turn()).then(doubt)))
    }

    /// Reports which archives there are, and which of them are held.
    pub fn report(&self, report: &mut JobReport) {
        report.kept = Some(memory::remember(&self.memory, &self.archives));
        let held = |hold: &Archive| {
            let Kind::Hold(until) = hold.kind else { return None };
            let archive = self.archives.iter().find(|archive| archive.is_backup() && archive.time == hold.time)?;
            Some(HeldArchive { archive: archive.name.clone(), until })
        };
        let mut archives: Vec<HeldArchive> = self.archives.iter().filter_map(held).collect();
        archives.dedup_by(|later, earlier| later.archive == earlier.archive);
        archives.drain(..archives.len().saturating_sub(MAX_REPORTED_HOLDS));
        report.holds = Some(Holds { time: Timestamp::now(), archives });
    }
}

/// The later of what the operator and the cache remember. Either can be behind, or lost.
fn recall(cache: &Cache, repository_id: &str) -> Result<KeptArchives> {
    let from_operator = unless_missing(fs::read(Path::new(ACCESS_DIR).join(KEPT_ARCHIVES_FILE)))?;
    let both = from_operator.into_iter().chain(cache.note(KEPT_NOTE).map(String::into_bytes));
    let own = both.filter_map(|json| KeptArchives::parse(&json)).filter(|kept| kept.repository_id == repository_id);
    Ok(own.max_by_key(|kept| kept.time).unwrap_or_default())
}

/// The removal of a hold is logged, but is not counted as a removed archive.
pub fn report_removals(archives: &[Archive], verb: &str, report: &mut JobReport) {
    for archive in archives {
        if let Kind::Hold(_) = archive.kind {
            tell(&format!("{verb} the hold on {}", archive.of_kind(Kind::Whole).name));
        } else {
            tell(&format!("{verb} {}", archive.name));
            report.removed.push(archive.name.clone());
            report.removed_count += 1;
        }
    }
    report.removed.drain(..report.removed.len().saturating_sub(MAX_REPORTED_REMOVALS));
}

/// Writes the [`MARKER`], and returns the argument with which borg stores it under that name alone.
pub fn fresh_marker() -> Result<String> {
    disk::replace(&runtime_dir().join(MARKER), b"")?;
    Ok(format!("{}/./{MARKER}", runtime_dir().display()))
}

fn initialise(client: &Client) -> Result<()> {
    passphrase::read(&client::mounted_passphrase()?).map_err(|cause| {
        PermanentError(format!(
            "The passphrase cannot be used for a new repository: {cause}. Correct it in the Secret that the \
             schedule's spec.passphraseSecretRef names."
        ))
    })?;
    tell("Initialising the empty repository");
    let log = client::run_quietly(client.command("init").args(["--encryption=repokey", "--error"]))?;
    // Another schedule may have initialised the repository in the meantime.
    if log.code != EXISTS {
        client.unless_failed(log)?;
    }
    Ok(())
}
