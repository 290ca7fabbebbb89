//! Takes over the history of a repository that an import or a restore brings.

use std::collections::BTreeMap;

use anyhow::Result;
use borg_contract::upkeep::outcome::Fault;

use super::{History, file};
use crate::{
    integrity::Observation,
    volume::{Volume, configs},
};

pub struct Arrival<'a> {
    /// The text of its history. Empty for a repository that no server has exported.
    pub history: &'a str,
    pub configs: &'a BTreeMap<String, String>,
    pub has_lost_data: bool,
    /// Every segment has been read, and these are damaged.
    pub faults: &'a [(u64, Fault)],
}

impl History {
    /// Call this in a change. `install` puts the repository in its place, once what is known about it is stored.
    pub fn take_over(
        &mut self,
        volume: &Volume,
        arrival: &Arrival<'_>,
        install: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        match arrival.history {
            "" => self.reset(),
            json => *self = file::from_checkpoint(volume, json).unwrap_or_else(|| Self::after_its_loss(volume.now())),
        }
        self.rollback.take_if(|rollback| !rollback.is_finished);
        (self.present, self.is_append_only_present, self.is_guarded_present) = Default::default();
        self.observe(&Observation::Arrived { has_lost_data: arrival.has_lost_data }, volume.now());
        self.observe(&Observation::Faults(arrival.faults), volume.now());
        file::store(volume, self)?;
        arrival.configs.iter().try_for_each(|(repokey, text)| configs::keep(volume, repokey, text))?;
        install()?;
        self.compare(volume)?;
        let now = volume.now();
        self.observe(&Observation::Verified { started_at: now, intact: &[], is_index_damaged: false }, now);
        Ok(())
    }
}
