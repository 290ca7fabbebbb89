//! `repair`: finds the damage, and puts back what the server, the plugin's copy or the off-site copy has.

use borg_contract::integrity::REPAIR_FROM_EXPORT;
use borg_job::container::tell;

use self::segment::Unfit;
use crate::{
    history::As,
    integrity::{Observation, Sign},
    volume::{Volume, set_aside},
};
pub(crate) mod commit;
pub(super) mod rebuild;
pub(super) mod segment;

use std::{collections::BTreeMap, fs, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use borg_contract::{
    offsite::CopierState,
    problem::Problem,
    reason::Reason,
    safeguards::RESIZE,
    upkeep::{
        channel::{Channel, Notice},
        inventory::{Entry, Inventory},
        outcome::{DamagedSegment, Outcome},
    },
};
use borg_storage::{
    checkpoint::SegmentFile,
    export,
    export::Staging,
    format::{config, disk::unless_missing, entries, inventory},
};

use super::{alone, audience::Audience, link, offsite, verify};
use crate::{
    history,
    history::History,
    volume::{
        leftovers::REPAIR_DIRECTORY,
        offsite::{ask_for_repair, repair_asked_at},
        space::Space,
    },
};

pub(super) fn run(volume: &Volume, channel: &mut Channel, from_copy: bool) -> Result<Outcome> {
    let offer = from_copy.then(|| export::receive_offer(channel)).transpose()?;
    let lock = fs::File::create(volume.runtime("repair.lock"))?;
    let _lock = link::wait_for(lock, channel, "Another repair is running.")?;
    let known = history::read(volume, As::Now)?;
    offer.iter().try_for_each(|offer| ensure_same_repository(offer, &known))?;
    // The history takes no note of segments while there is no config, so that comes first.
    let mut changed = rebuild::restore_config(volume)?;

    if let Some(offer) = &offer
        && history::read(volume, As::Now)?.integrity.has_shrunk()
    {
        segment::note_shortened(volume, &Vec::from_iter(offer.segments().filter_map(inventory::as_segment)))?;
    }
    let found = verify::on_request(volume, channel)?.damaged_segments;
    ensure_recorded(volume, &found)?;
    match offer {
        Some(offer) => changed |= take_from_copy(volume, channel, offer)?,
        None => {
            ask_for_repair(volume)?;
            wait_for_copier(volume, &mut Audience::Plugin(channel))?;
        }
    }
    if rebuild::next(volume, &history::refresh(volume)?)?.is_some() {
        changed |= alone(volume, channel, |channel| rebuild::run(volume, &mut Audience::Plugin(channel)))?;
    }
    let history = history::refresh(volume)?;
    explain_what_is_left(volume, &history, &mut Audience::Plugin(channel))?;
    // The segments of a commit that was lost have not been read yet.
    let is_unread = history.integrity.suspected_at().is_some() || history.integrity.has_unread_files();
    let left = if is_unread { verify::on_request(volume, channel)? } else { verify::describe(volume, &history) };
    let is_back = |number: &u64| left.damaged_segments.iter().all(|damaged| damaged.segment != *number);
    let repaired_segments: Vec<u64> = found.iter().map(|damaged| damaged.segment).filter(is_back).collect();
    Ok(Outcome { changed: changed || !repaired_segments.is_empty(), repaired_segments, ..left })
}

/// Gets a lost commit back before a client's write erases its segments. The caller must not have the gate.
pub(crate) fn before_a_client(volume: &Volume, history: &History) -> Result<()> {
    if commit::that_may_come_back(volume, history)?.is_some() {
        wait_for_copier(volume, &mut Audience::Log)?;
        if commit::write_again(volume)? {
            tell("The repository had lost its last commit, and the server has put it back.");
        }
    }
    Ok(())
}

/// The advice for these two would otherwise be to repair again.
fn explain_what_is_left(volume: &Volume, history: &History, audience: &mut Audience<'_>) -> Result<()> {
    if history.integrity.lacks_config() {
        let problem = Problem::new(Reason::ConfigMissing, "the server has no copy of the repository's config.");
        audience.notify(Notice::Warning(problem.remedy("To take it from an export", &[REPAIR_FROM_EXPORT])))?;
    } else if let Some(lost) = history.integrity.lost_commit() {
        audience.warn(&format!(
            "the lost commit cannot be written again, because its segments have changed too. The segments that were \
             left when the loss was found are in {} in the server's pod.",
            set_aside::at(volume, lost.found_at).display()
        ))?;
    }
    Ok(())
}

fn ensure_same_repository(offer: &Inventory, history: &History) -> Result<()> {
    let id = &offer.repository_id;
    ensure!(
        history.repository_id.is_empty() || *id == history.repository_id,
        "the copy is of another borg repository, with the ID {id:.64}, so nothing was changed."
    );
    Ok(())
}

/// If the history lacks a damaged segment, either the copier has put it back just now, or the volume cannot be written.
fn ensure_recorded(volume: &Volume, found: &[DamagedSegment]) -> Result<()> {
    let recorded = history::read(volume, As::Now)?.integrity.damaged_segments();
    let Some(DamagedSegment { segment, fault }) = found.iter().find(|found| !recorded.contains_key(&found.segment))
    else {
        return Ok(());
    };
    history::observe(volume, &[Observation::Met(Sign::BadSegment)]).map(drop).with_context(|| {
        Problem::new(Reason::SegmentsDamaged, format!("the segment {segment} {fault}, and was not repaired"))
            .remedy("If the volume is full", &[RESIZE])
    })
}

/// Returns whether it has put the config back.
fn take_from_copy(volume: &Volume, channel: &mut Channel, offer: Inventory) -> Result<bool> {
    let (history, staging) = (history::read(volume, As::Now)?, Staging(volume.own(REPAIR_DIRECTORY).join("incoming")));
    let (damaged, lacks_config) = (history.integrity.damaged_segments(), history.integrity.lacks_config());
    let is_wanted = |file: &Entry| {
        file.segment().map_or(lacks_config && file.name == "config", |number| damaged.contains_key(&number))
    };
    let wanted = |offer: &Inventory| {
        let needed: u64 =
            offer.files.iter().filter(|file| is_wanted(file) && !staging.has(file)).map(|file| file.bytes).sum();
        Space::ensure_free(volume, needed)?;
        Ok(offer.files.iter().enumerate().filter(|(_, file)| is_wanted(file)).map(|(position, _)| position).collect())
    };
    let (offer, _) = export::receive(channel, offer, &staging, wanted)?;
    let files: Vec<SegmentFile> = offer.segments().filter_map(inventory::as_segment).collect();
    let newest_shared = segment::newest_shared(volume, &files)?;

    let mut unfit: BTreeMap<u64, String> = damaged.keys().map(|number| (*number, "is not there".to_owned())).collect();
    for entry in offer.files.iter().filter(|file| is_wanted(file)) {
        let draft = staging.path(entry);
        let Some(file) = inventory::as_segment(entry) else {
            rebuild::put_config_back(volume, &fs::read(&draft)?)?;
            continue;
        };
        let outcome = match offer.hashes.get(&file.number) {
            Some(recorded) if entries::hash_if_intact(&draft)?.as_ref() != Some(recorded) => Err(Unfit::Damaged),
            _ => segment::put_back(volume, &draft, &file, newest_shared)?,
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
    Ok(lacks_config && config::exists(&volume.repository))
}

/// Returns once the copier has tried every damaged segment, or cannot work.
fn wait_for_copier(volume: &Volume, audience: &mut Audience<'_>) -> Result<()> {
    loop {
        let history = history::read(volume, As::Now)?;
        let status = offsite::status(volume, &history, false)?;
        let has_failed = |number: &u64| {
            status.report.repair_asked_at == repair_asked_at(volume) && status.report.unrepaired.contains(number)
        };
        if status.settings.is_none()
            || status.copier != CopierState::Running
            || history.integrity.damaged_segments().keys().all(has_failed)
        {
            return Ok(());
        }
        if let Some(problem) = status.current_problem() {
            return audience.warn(&format!("the off-site copy cannot be used now. {}", problem.message));
        }
        audience.notify(Notice::Waiting("The copier is downloading the segments.".to_owned()))?;
        thread::sleep(Duration::from_millis(500));
    }
}
