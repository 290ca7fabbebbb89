//! What users were promised. This shares no code with the product, and knows what really happened.

use std::{collections::BTreeMap, time::Duration};

use jiff::{Timestamp, tz::TimeZone};

const THIRTY_DAYS: Duration = Duration::from_hours(30 * 24);

/// The flags of retention that the user has given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wish {
    pub keep: Option<u32>,
    pub hourly: Option<u32>,
    pub daily: Option<u32>,
    pub monthly: Option<u32>,
    pub yearly: Option<u32>,
    pub zone: Option<&'static str>,
}

/// What is on a volume.
#[derive(Clone, Copy, Debug)]
pub struct Data {
    pub claim: &'static str,
    /// Differs for each PVC that is ever created.
    pub volume: u32,
    /// A PVC that is restored to the end has that of its archive.
    pub source: u32,
    pub files: u64,
    pub is_half: bool,
    pub fails_check: bool,
}

#[derive(Clone, Debug)]
pub struct Backup {
    pub time: Timestamp,
    pub wish: Wish,
    pub data: Data,
    pub has_all_paths: bool,
    /// Set once a backup has followed that may be a blank one.
    precious_until: Option<Timestamp>,
}

/// The complete archives of one repository, by name.
#[derive(Clone, Default)]
pub struct Ledger(pub BTreeMap<String, Backup>);

impl Ledger {
    pub fn add(&mut self, name: &str, time: Timestamp, wish: Wish, data: Data, has_all_paths: bool) {
        if let Some(last) = self.0.values_mut().next_back() {
            let is_replaced = last.data.volume != data.volume && last.data.source != data.source;
            if is_replaced || data.files * 4 < last.data.files {
                last.precious_until = Some(time + THIRTY_DAYS);
            }
        }
        self.0.insert(name.to_owned(), Backup { time, wish, data, has_all_paths, precious_until: None });
    }

    /// `guarded` is the archive that passed a drill before drills began to fail.
    pub fn remove(&mut self, gone: &[String], guarded: Option<&String>, now: Timestamp) -> Result<(), String> {
        for (name, backup) in self.0.iter().filter(|(name, _)| gone.contains(name)) {
            if self.keeps(backup.wish, name) {
                return Err(format!("{name} is removed while its own rules keep it: {:?}", backup.wish));
            }
            if backup.precious_until > Some(now) {
                return Err(format!("{name} is removed within 30 days of a change of its source"));
            }
            if guarded == Some(name) {
                return Err(format!("{name} is removed, although it is the last that passed a drill"));
            }
        }
        self.0.retain(|name, _| !gone.contains(name));
        Ok(())
    }

    /// A person has confirmed that only `wish` counts.
    pub fn overrule(&mut self, gone: &[String], wish: Wish) -> Result<(), String> {
        if let Some(name) = gone.iter().find(|name| self.keeps(wish, name)) {
            return Err(format!("{name} is removed while the present rules keep it"));
        }
        self.0.retain(|name, _| !gone.contains(name));
        self.0.values_mut().for_each(|backup| backup.precious_until = None);
        Ok(())
    }

    /// After a run under nothing but `--keep`, in a history in which no drill has failed.
    pub fn ensure_expiry(&self, wish: Wish, now: Timestamp) -> Result<(), String> {
        let (Some(keep), None, None, None, None) = (wish.keep, wish.hourly, wish.daily, wish.monthly, wish.yearly)
        else {
            return Ok(());
        };
        let mut older = self.0.iter().rev().skip(keep as usize);
        match older.find(|(_, backup)| {
            backup.wish == wish && backup.precious_until.is_none() && backup.time + 2 * THIRTY_DAYS < now
        }) {
            Some((name, _)) => Err(format!("{name} has not expired")),
            None => Ok(()),
        }
    }

    /// Judges what a restore that names no archive puts into the PVC `claim`.
    pub fn ensure_right_archive(&self, name: &str, claim: &str, is_new: bool, now: Timestamp) -> Result<(), String> {
        let backup = self.0.get(name).ok_or(format!("a restore chooses {name}, which is not complete"))?;
        let earlier = || self.0.range(..name.to_owned()).map(|(_, earlier)| earlier);
        let is_fuller = |earlier: &Backup| earlier.data.claim == claim && earlier.has_all_paths;
        let fault = match backup.data {
            data if data.claim != claim => "another PVC's data",
            data if data.is_half => "half of a restore",
            _ if is_new && !backup.has_all_paths && earlier().any(is_fuller) => "only some paths",
            _ if earlier().any(|earlier| earlier.precious_until > Some(now)) => "a blank volume in place of data",
            _ => return Ok(()),
        };
        Err(format!("a restore of {claim} chooses {name}, and so gives {fault}"))
    }

    /// The least that the flags promise. A period rule may keep more, because it skips what is kept anyway.
    fn keeps(&self, wish: Wish, name: &str) -> bool {
        let Some(own) = self.0.get(name) else { return false };
        let newer = Vec::from_iter(self.0.values().filter(|other| other.time > own.time));
        let zone = wish.zone.map_or(TimeZone::UTC, |name| TimeZone::get(name).unwrap());
        let period = |backup: &Backup, depth: usize| {
            let time = zone.to_datetime(backup.time);
            [time.year(), time.month().into(), time.day().into(), time.hour().into()][..depth].to_vec()
        };
        let is_default = Wish { zone: None, ..wish } == Wish::default();
        let rules =
            [(wish.yearly, 1), (wish.monthly, 2), (wish.daily.or(is_default.then_some(14)), 3), (wish.hourly, 4)];
        newer.len() < wish.keep.unwrap_or(20) as usize
            || rules.into_iter().filter_map(|(count, depth)| Some((count?, depth))).any(|(count, depth)| {
                let mut later = Vec::from_iter(newer.iter().map(|other| period(other, depth)));
                later.dedup();
                !later.contains(&period(own, depth)) && later.len() < count as usize
            })
    }
}
