//! `repair`: finds the damage, and puts back what the server, the plugin's copy or the off-site copy has.

use std::{collections::BTreeMap, fs, path::Path, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use borg_contract::{
    integrity::DamageKind,
    offsite::CopierState,
    problem::Problem,
    reason::Reason,
    safeguards::RESIZE,
    upkeep::{
        channel::{Channel, Message, Notice},
        inventory::{Entry, Inventory},
        outcome::{DamagedSegment, Outcome},
    },
};
use borg_job::container::runtime_dir;
use borg_storage::{
    checkpoint::SegmentFile,
    export,
    export::Staging,
    format::{config, config::Config, disk, disk::unless_missing, entries, inventory},
};
use jiff::Timestamp;

use super::{alone, audience::Audience, link, mend, offsite, verify};
use crate::volume::{
    history::{self, History},
    layout,
    leftovers::REPAIR_DIRECTORY,
    offsite::{ask_for_repair, repair_asked_at},
    repair::{self, Unfit},
    space::Space,
};

pub fn run(repository: &Path, channel: &mut Channel, from_copy: bool) -> Result<Outcome> {
    let offer = from_copy.then(|| export::receive_offer(channel)).transpose()?;
    let lock = fs::File::create(runtime_dir().join("repair.lock"))?;
    let _lock = link::wait_for(lock, channel, "Another repair is running.")?;
    let known = history::current(repository)?;
    offer.iter().try_for_each(|offer| expect_same_repository(offer, &known))?;
    // The history takes no note of segments while there is no config, so that comes first.
    let lacks_config = known.integrity.has(DamageKind::ConfigMissing);
    let mut changed =
        lacks_config && history::last_config(repository, &known)?.is_some() && history::put_back(repository, &known)?;

    if let Some(offer) = &offer
        && history::current(repository)?.has_shrunk()
    {
        repair::note_shortened(repository, &Vec::from_iter(offer.segments().filter_map(inventory::as_segment)))?;
    }
    let found = verify::on_request(repository, channel)?.damaged_segments;
    expect_recorded(repository, &found)?;
    match offer {
        Some(offer) => changed |= take_from_copy(repository, channel, offer)?,
        None => wait_for_copier(repository, channel)?,
    }
    if mend::is_due(repository, &history::current(repository)?, true)? {
        changed |= alone(repository, channel, |channel| mend::run(repository, &mut Audience::Plugin(channel), true))?;
    }
    let left = match history::current(repository)? {
        // The segments of a commit that was lost have not been read yet.
        history if history.verify_wanted_at.is_some() => verify::on_request(repository, channel)?,
        history => verify::describe(repository, &history),
    };
    let is_back = |number: &u64| left.damaged_segments.iter().all(|damaged| damaged.segment != *number);
    let repaired_segments: Vec<u64> = found.iter().map(|damaged| damaged.segment).filter(is_back).collect();
    Ok(Outcome { changed: changed || !repaired_segments.is_empty(), repaired_segments, ..left })
}

fn expect_same_repository(offer: &Inventory, history: &History) -> Result<()> {
    let id = &offer.repository_id;
    ensure!(
        history.repository_id.is_empty() || *id == history.repository_id,
        "the copy is of another borg repository, with the ID {id:.64}, so nothing was changed."
    );
    Ok(())
}

/// If the history lacks a damaged segment, either the copier has put it back just now, or the volume cannot be written.
fn expect_recorded(repository: &Path, found: &[DamagedSegment]) -> Result<()> {
    let recorded = history::current(repository)?.damaged_segments();
    let Some(DamagedSegment { segment, fault }) = found.iter().find(|found| !recorded.contains_key(&found.segment))
    else {
        return Ok(());
    };
    history::want_verify(repository).with_context(|| {
        Problem::new(Reason::SegmentsDamaged, format!("the segment {segment} {fault}, and was not repaired"))
            .remedy("If the volume is full", &[RESIZE])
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
    let (offer, _) = export::receive(channel, offer, &staging, wanted)?;
    let files: Vec<SegmentFile> = offer.segments().filter_map(inventory::as_segment).collect();
    let newest_shared = repair::newest_shared(repository, &files)?;

    let mut unfit: BTreeMap<u64, String> = damaged.keys().map(|number| (*number, "is not there".to_owned())).collect();
    for entry in offer.files.iter().filter(|file| is_wanted(file)) {
        let draft = staging.path(entry);
        let Some(file) = inventory::as_segment(entry) else {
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
    history::want_verify(repository)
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
