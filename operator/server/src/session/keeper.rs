//! The default undo window's part in a session: it keeps what the client removes, and gives way to what the client stores.

use std::fs::File;

use anyhow::{Context, Result};
use borg_job::container::tell;

use super::request::Request;
use crate::{
    history::mistakes,
    volume::{Volume, kept, space::Space, undo_data, usage::Usage},
};

pub struct Keeper {
    volume: Volume,
    /// False once nothing is left that could give way.
    watches_room: bool,
    /// The repository's size with all that this client has sent, and the size that it may reach beside the window's data.
    bytes_and_room: Option<(u64, u64)>,
    /// The lock on the window's data, from a compaction until it is settled.
    compacting: Option<File>,
}

impl Keeper {
    pub fn new(volume: &Volume) -> Self {
        Self { volume: volume.clone(), watches_room: true, bytes_and_room: None, compacting: None }
    }

    /// Call this before borg gets the request, which has that `length`. `may_remove` is false if borg would remove nothing.
    pub fn prepare_for(&mut self, request: &Request, length: usize, may_remove: bool) -> Result<()> {
        if request.stores_data() {
            return self.make_room(length as u64);
        }
        let threshold = request.compaction_threshold();
        let removes = may_remove && (threshold.is_some() || request.calls("destroy"));
        if removes && self.volume.safeguards()?.has_default_window() {
            self.settle()?;
            self.compacting = Some(undo_data::lock(&self.volume)?);
            let obstacle = match threshold {
                Some(threshold) => mistakes::keep_before_compaction(&self.volume, threshold)?,
                None => mistakes::keep_before_deletion(&self.volume)?,
            };
            obstacle.iter().for_each(|obstacle| tell(&obstacle.consequence()));
            (self.watches_room, self.bytes_and_room) = (true, None);
        }
        Ok(())
    }

    /// Call this once borg has answered every request so far.
    pub fn settle(&mut self) -> Result<()> {
        let Some(_lock) = self.compacting.take() else { return Ok(()) };
        kept::settle(&self.volume).context("cannot record what the undo window keeps")
    }

    fn make_room(&mut self, length: u64) -> Result<()> {
        if !self.watches_room {
            return Ok(());
        }
        self.settle()?;
        let (bytes, room) = match &mut self.bytes_and_room {
            Some(known) => known,
            unknown => unknown.insert((Usage::of(&self.volume)?.committed_bytes, 0)),
        };
        *bytes += length;
        if bytes > room {
            *room = Space::fit(&self.volume, *bytes)?;
            self.watches_room = Usage::of(&self.volume)?.yielding_bytes > 0;
        }
        Ok(())
    }
}
