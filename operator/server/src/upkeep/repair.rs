//! `repair`: finds the damage, and puts back what the server, the plugin's copy or the off-site copy has.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use borg_crds::contract::{integrity::DamageKind, offsite::CopierState};
use borg_job::container::runtime_dir;
use borg_storage::{
    copy::{self, Staging, checkpoint::SegmentFile},
    format::{
        config::{self, Config},
        disk::{self, unless_missing},
        entries, segments,
    },
    protocol::{
        channel::{Channel, Message, Notice},
        inventory::{Entry, Inventory},
        upkeep::Outcome,
    },
};
use jiff::Timestamp;

use super::{alone, audience::Audience, check::Check, link, offsite, verify};
use crate::volume::{
    history::{self, History},
    layout,
    leftovers::REPAIR_DIRECTORY,
    offsite::{ask_for_repair, repair_asked_at},
    repair::{self, Unfit},
    space::Space,
};

pub fn run(repository: &Path, channel: &mut Channel, from_copy: bool) -> Result<Outcome> {
    let offer = from_copy.then(|| copy::receive_offer(channel)).transpose()?;
    let _lock =
        link::wait_for(fs::File::create(runtime_dir().join("repair.lock"))?, channel, "Another repair is running.")?;
    let known = history::current(repository)?;
    if let Some(offer) = offer.as_ref().filter(|offer| offer.repository_id != known.repository_id)
        && !known.repository_id.is_empty()
    {
        bail!(
            "the copy is of another borg repository, with the ID {:.64}, so nothing was changed.",
            offer.repository_id
        );
    }
    // The history takes no note of segments while there is no config, so that comes first.
    let has_no_config = known.integrity.has(DamageKind::ConfigMissing);
    let mut changed = has_no_config && history::last_config(repository, &known)?.is_some();
    changed = changed && history::put_back(repository, &known)?;

    let verified = verify::on_request(repository, channel)?;
    let damaged = history::current(repository)?.damaged_segments();
    if let Some(unrecorded) = verified.damaged_segments.iter().find(|found| !damaged.contains_key(&found.segment)) {
        // Either the copier has put it back just now, or the server cannot write to the volume.
        history::update(repository, |history| Ok(history.verify_wanted_at.replace(Timestamp::now()))).with_context(
            || {
                let resize = layout::plugin_command(repository, "resize");
                format!(
                    "the segment {} {}, and was not repaired. If the volume is full, run `{resize} SIZE` first",
                    unrecorded.segment, unrecorded.fault
                )
            },
        )?;
    }
    let named: Vec<u64> = verified.damaged_segments.iter().map(|found| found.segment).collect();
    match offer {
        Some(offer) => changed |= take_from_copy(repository, channel, offer)?,
        None => wait_for_copier(repository, channel)?,
    }
    if is_mending_due(repository, &history::current(repository)?, true)? {
        changed |= alone(repository, channel, |channel| mend(repository, &mut Audience::Plugin(channel), true))?;
    }
    // The segments of a commit that was lost have not been read yet.
    let is_unread = history::current(repository)?.verify_wanted_at.is_some();
    let verified = if is_unread { verify::on_request(repository, channel)? } else { verified };
    let after = history::current(repository)?;
    let damaged: BTreeSet<u64> = damaged.into_keys().chain(named).collect();
    let repaired_segments: Vec<u64> =
        damaged.into_iter().filter(|number| !after.damaged_segments().contains_key(number)).collect();
    Ok(Outcome {
        changed: changed || !repaired_segments.is_empty(),
        repaired_segments,
        segments: verified.segments,
        bytes: verified.bytes,
        ..if is_unread && verified.trouble.is_some() { verified } else { verify::describe(repository, &after) }
    })
}

/// Returns whether it has put the config back.
fn take_from_copy(repository: &Path, channel: &mut Channel, offer: Inventory) -> Result<bool> {
    let (history, staging) =
        (history::current(repository)?, Staging(layout::own(repository, REPAIR_DIRECTORY).join("incoming")));
    let (damaged, lacks_config) = (history.damaged_segments(), history.integrity.has(DamageKind::ConfigMissing));
    let is_wanted = |file: &Entry| {
        file.segment().map_or(lacks_config && file.name == "config", |number| damaged.contains_key(&number))
    };
    let wanted = |offer: &Inventory| {
        let needed: u64 =
            offer.files.iter().filter(|file| is_wanted(file) && !staging.has(file)).map(|file| file.bytes).sum();
        Space::expect_free(repository, needed)?;
        Ok(offer.files.iter().enumerate().filter(|(_, file)| is_wanted(file)).map(|(position, _)| position).collect())
    };
    let (offer, _) = copy::receive(channel, offer, &staging, wanted)?;
    let files: Vec<SegmentFile> = offer.segments().filter_map(SegmentFile::of_entry).collect();
    let newest_shared = repair::newest_shared(repository, &files)?;

    let mut unfit: BTreeMap<u64, String> = damaged.keys().map(|number| (*number, "is not there".to_owned())).collect();
    for entry in offer.files.iter().filter(|file| is_wanted(file)) {
        let draft = staging.path(entry);
        let Some(file) = SegmentFile::of_entry(entry) else {
            put_config_back(repository, &draft)?;
            continue;
        };
        let outcome = match offer.hashes.get(&file.number) {
            Some(recorded) if entries::hash_if_intact(&draft)?.as_ref() != Some(recorded) => Err(Unfit::Damaged),
            _ => repair::put_back(repository, &draft, &file, newest_shared)?,
        };
        match outcome {
            Ok(()) => unfit.remove(&file.number),
            Err(cause) => unfit.insert(file.number, cause.to_string()),
        };
    }
    unless_missing(fs::remove_dir_all(&staging.0))?;
    for (number, cause) in unfit {
        Audience::Plugin(channel).warn(&format!("the copy's segment {number} {cause}."))?;
    }
    Ok(lacks_config && config::exists(repository))
}

fn put_config_back(repository: &Path, draft: &Path) -> Result<()> {
    if Config::read(repository)?.is_some() {
        disk::move_file(
            &repository.join("config"),
            &history::set_aside_at(repository, Timestamp::now()).join("config"),
        )?;
    }
    disk::move_file(draft, &repository.join("config")).context("cannot put the config back")?;
    history::update(repository, |history| {
        history.verify_wanted_at = Some(Timestamp::now());
        Ok(())
    })
}

/// Returns once the copier has tried every damaged segment, or cannot work.
fn wait_for_copier(repository: &Path, channel: &mut Channel) -> Result<()> {
    ask_for_repair()?;
    loop {
        let history = history::current(repository)?;
        let status = offsite::status(repository, &history, false)?;
        let has_failed = |number: &u64| {
            status.report.repair_asked_at == repair_asked_at() && status.report.unrepaired.contains(number)
        };
        if status.settings.is_none()
            || status.copier != CopierState::Running
            || history.damaged_segments().keys().all(has_failed)
        {
            return Ok(());
        }
        if let Some(problem) = status.current_problem() {
            return Audience::Plugin(channel)
                .warn(&format!("the off-site copy cannot be used now. {}", problem.message));
        }
        channel.send(&Message::Notice(Notice::Waiting("The copier is downloading the segments.".to_owned())))?;
        thread::sleep(Duration::from_millis(500));
    }
}

/// Whether [`mend`] has anything to do.
pub fn is_mending_due(repository: &Path, history: &History, puts_back: bool) -> Result<bool> {
    let lacks_index =
        || Ok::<_, anyhow::Error>(history.last_commit().is_some() && segments::index(repository)?.is_none());
    // A new index would hide a segment that is still missing.
    let wants_check = history.awaits_check() || (!history.is_damaged() && (history.needs_new_index || lacks_index()?));
    Ok(wants_check || (puts_back && can_put_back(repository, history)?))
}

/// Only while a commit is lost does this list the segments.
pub fn can_put_back(repository: &Path, history: &History) -> Result<bool> {
    Ok(history.integrity.has(DamageKind::ConfigMissing)
        || (history.damaged_segments().is_empty() && history::lacks_only_its_commit(repository, history)?))
}

/// Makes again what needs no copy: the index and, with `puts_back`, the config and the entry that ends a commit. No client
/// may be connected. Returns whether it has changed anything.
pub fn mend(repository: &Path, audience: &mut Audience<'_>, puts_back: bool) -> Result<bool> {
    let mut changed = false;
    // Only with the config does a lost commit show.
    for _ in [DamageKind::ConfigMissing, DamageKind::CommitLost] {
        let history = history::update(repository, |history| Ok(history.clone()))?;
        if puts_back && can_put_back(repository, &history)? && history::put_back(repository, &history)? {
            changed = true;
            history::update(repository, |history| Ok(history.verify_wanted_at.replace(Timestamp::now())))?;
        }
    }
    let history = history::current(repository)?;
    // A commit counts as back only once the index leads to its manifest.
    let awaits_index = changed && history.integrity.has(DamageKind::CommitLost) && history.lacks_no_segment();
    if awaits_index || is_mending_due(repository, &history, false)? {
        Check::default().by_borg(repository, audience)?;
        changed = true;
    }
    Ok(changed)
}
