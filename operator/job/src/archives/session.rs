//! A turn at the repository, in which one schedule's archives are listed, renamed, held and removed.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::{
        ACCESS_DIR, BackupRequest, JobReport, REPOSITORY_ID_FILE,
        kept::{KEPT_ARCHIVES_FILE, KeptArchives},
    },
    values::passphrase,
};
use borg_storage::format::disk::{self, unless_missing};
use jiff::Timestamp;

use super::{
    choice::{list, list_with_comments},
    name::{Archive, Kind, Listing},
    series::Series,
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
const COMMENTS_NOTE: &str = "comments";
const MAX_REPORTED_REMOVALS: usize = 20;

/// By the archive's name.
type Comments = HashMap<String, String>;

pub struct Session<'a> {
    pub client: Client,
    pub series: Series<'a>,
    /// What the server said when the archives were listed, or one was last renamed.
    pub is_repository_damaged: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Only a backup initialises an empty repository.
    Backup,
    Prune,
    /// Borg does not read the comment of an archive that fails its authentication.
    Authenticate,
}

impl<'a> Session<'a> {
    /// Lists the schedule's archives. Fails if the repository's id differs from the one that earlier runs used.
    pub fn open(request: &'a BackupRequest, cache: &Cache, purpose: Purpose, report: &mut JobReport) -> Result<Self> {
        let mut client = Client::new(&request.url, Some(request.schedule()), &cache.base)?;
        client.take_turn();
        let from_operator = unless_missing(fs::read_to_string(Path::new(ACCESS_DIR).join(REPOSITORY_ID_FILE)))?;
        // The cache also stores the pinned id, for runs while the operator is down.
        let pin = from_operator.filter(|id| !id.is_empty()).or(cache.note(PIN_NOTE));
        let glob = format!("{}.*", request.series);
        let list = || match purpose {
            Purpose::Authenticate => client::run_for_json(&mut list(&client, &glob)),
            Purpose::Backup | Purpose::Prune => list_described(&client, &glob, cache),
        };
        let (mut log, mut listing) = list()?;
        // Borg takes a rollback for an attack. The server vouches for it, but each rollback is an excuse only once.
        let rolled_back_at = log.rollback.map(|rollback| rollback.at.to_string());
        if rolled_back_at.is_some() && rolled_back_at != cache.note(ROLLBACK_NOTE) {
            if log.code == REPLAY {
                tell("The repository was rolled back, so borg's cache is built again.");
                cache.forget_repository().map_err(|error| LocalFailure(error.to_string()))?;
                (log, listing) = list()?;
            }
            cache.set_note(ROLLBACK_NOTE, if listing.is_some() { rolled_back_at.as_deref() } else { None });
        }
        let is_empty = log.code == MISSING && !log.is_repository_damaged;
        if is_empty && pin.is_none() && purpose == Purpose::Backup {
            initialise(&client)?;
            (log, listing) = list()?;
        }
        let found = listing.as_ref().map(|listing| &listing.repository.id);
        if pin.as_ref().is_some_and(|pin| found.map_or(is_empty, |found| found != pin)) {
            bail!(PermanentError(format!(
                "The repository {} is not the one that earlier runs wrote to: it was replaced or emptied, and does \
                 not have their archives. If a client has deleted the earlier one, `{} --deleted` brings it back. To use \
                 this one instead, run {} and create the schedule again.",
                client.subject.repository,
                client.subject.repository.command("rollback"),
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
        let earlier = recall(cache, &listing.repository.id)?;
        let series =
            Series::new(request, listing.scheduled(), listing.repository.id, &earlier, rollback, Timestamp::now());
        series.report(report);
        Ok(Self { client, series, is_repository_damaged })
    }

    /// Saves the next run a request for each archive.
    pub fn note_comments(&self, cache: &Cache) -> Result<()> {
        let comment = |archive: &Archive| Ok((archive.name.clone(), archive.comment()?));
        let comments = self.series.archives.iter().map(comment).collect::<Result<Comments>>()?;
        cache.set_note(COMMENTS_NOTE, Some(&serde_json::to_string(&comments)?));
        Ok(())
    }

    /// Renames `archive` so that its suffix says `kind`, and returns the renamed archive.
    pub fn rename(&mut self, archive: &Archive, kind: Kind) -> Result<Archive> {
        let renamed = archive.of_kind(kind);
        let log = self.client.perform(self.client.command("rename").arg(location(&archive.name)).arg(&renamed.name))?;
        self.is_repository_damaged = log.is_repository_damaged;
        self.series.archives.retain(|known| known.name != archive.name);
        self.series.add(renamed.clone());
        Ok(renamed)
    }

    /// A hold is stored as an empty archive, so that it lasts as long as the repository.
    pub fn store_hold(&mut self, hold: Archive, report: &mut JobReport) -> Result<()> {
        let comment = hold.comment()?;
        let mut create = self.client.command("create");
        create.args(["--files-cache=disabled", &format!("--comment={}", literal(&comment)), &location(&hold.name)]);
        self.client.perform(create.arg(fresh_marker()?))?;
        self.series.add(hold);
        self.series.report(report);
        Ok(())
    }

    pub fn remove(&mut self, expired: &[Archive], report: &mut JobReport) -> Result<()> {
        for batch in expired.chunks(1000) {
            self.client.perform(self.client.command("delete").arg("::").args(batch.iter().map(|gone| &gone.name)))?;
            self.series.archives.retain(|archive| !batch.contains(archive));
            report_removals(batch, "Removed", report);
            self.series.report(report);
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
}

/// Reads the archives' comments only if the cache does not have them all.
fn list_described(client: &Client, glob: &str, cache: &Cache) -> Result<(Log, Option<Listing>)> {
    if let Some(mut known) = cache.note(COMMENTS_NOTE).and_then(|json| serde_json::from_str::<Comments>(&json).ok()) {
        let (log, mut listing) = client::run_for_json::<Listing>(&mut list(client, glob))?;
        let mut own = listing
            .iter_mut()
            .flat_map(|listing| &mut listing.archives)
            .filter(|listed| Archive::parse(&listed.name).is_some());
        if own.all(|listed| known.remove(&listed.name).map(|comment| listed.comment = comment).is_some()) {
            return Ok((log, listing));
        }
    }
    client::run_for_json(&mut list_with_comments(client, glob))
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
