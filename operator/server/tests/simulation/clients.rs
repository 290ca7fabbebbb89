//! What schedules and other clients do.

use borg_server::integrity::{Archives, Observation, Sign};

use crate::{
    borg::{Archive, Error},
    world::{Outcome, Stopped, World},
};

const KEEP: usize = 2;

impl World {
    /// Begins a session, and returns the archives.
    fn connect(&mut self) -> Outcome<Vec<Archive>> {
        self.scan()?;
        self.write_commit_again()?;
        self.step()?;
        let opened = self.volume.repository.open().and_then(|()| self.volume.repository.manifest());
        self.unless_met(opened).map(|(_, archives)| archives)
    }

    fn write(&mut self, before: &[Archive], archives: Vec<Archive>) -> Outcome {
        self.step()?;
        self.volume.repository.commit(before, archives, &mut self.clock);
        self.finish_session()
    }

    fn finish_session(&mut self) -> Outcome {
        self.step()?;
        self.volume.repository.open().map_err(|_| Stopped)?;
        self.scan_as(true)
    }

    pub fn init(&mut self) -> Outcome {
        self.volume.repository.has_config = true;
        self.write(&[], Vec::new())
    }

    /// A schedule's run: a backup, and then retention and a compaction.
    pub fn run(&mut self, chunks: Vec<u32>) -> Outcome {
        let before = self.connect()?;
        let archive = Archive { id: self.clock as u64, chunks };
        let all = [before.clone(), vec![archive.clone()]].concat();
        self.write(&before, all.clone())?;
        if self.volume.state.archives() == Some(Archives::Unchecked) && !self.volume.repository.indexes_all_of(&archive)
        {
            return self.unless_met(Err(Error::NotFound));
        }
        if self.volume.state.is_damaged() {
            return Err(Stopped);
        }
        self.oracle.reported_complete(&self.volume.repository, &archive);
        if all.len() > KEEP {
            self.oracle.removed_something(!self.report().damage.is_empty());
            self.write(&all, all[all.len() - KEEP..].to_vec())?;
            self.compact()?;
        }
        Ok(())
    }

    /// Any client may ask for this at any time.
    pub fn compact(&mut self) -> Outcome {
        self.connect()?;
        if self.volume.state.is_damaged() {
            return Err(Stopped);
        }
        self.oracle.removed_something(!self.report().damage.is_empty());
        self.step()?;
        let compacted = self.volume.repository.compact(&mut self.clock);
        self.unless_met(compacted)?;
        self.finish_session()
    }

    /// A client with its own borg deletes an archive. That erases nothing.
    pub fn delete(&mut self, choice: usize) -> Outcome {
        let before = self.connect()?;
        let id = before.get(choice % before.len().max(1)).ok_or(Stopped)?.id;
        self.write(&before, before.iter().filter(|archive| archive.id != id).cloned().collect())
    }

    /// A restore or a drill.
    pub fn extract(&mut self, choice: usize) -> Outcome {
        let archives = self.connect()?;
        let extracted = self.volume.repository.extract(archives.get(choice % archives.len().max(1)).ok_or(Stopped)?);
        self.unless_met(extracted)
    }

    /// `borg check --repair` by a client with full access, which the server only sees the result of.
    pub fn repair_behind_the_servers_back(&mut self) -> Outcome {
        self.scan()?;
        let repository = &mut self.volume.repository;
        if !repository.has_config || repository.segments.is_empty() || repository.outdated_index().is_some() {
            return Err(Stopped);
        }
        repository.cut_out_damage(&mut self.clock);
        repository.index = None;
        repository.open().unwrap();
        self.scan()
    }

    /// What the Job of `schedule repair` does, or a user with the passphrase.
    pub fn repair_archives(&mut self) -> Outcome {
        self.scan()?;
        let opened = self.volume.repository.open();
        self.unless_met(opened)?;
        let (before, has_manifest) = match self.volume.repository.manifest() {
            Err(Error::NotFound) => (Vec::new(), false),
            found => (self.unless_met(found)?.1, true),
        };
        let mut whole = Vec::new();
        for archive in &before {
            match self.volume.repository.extract(archive) {
                Err(Error::NotFound) => {}
                extracted => whole.push(self.unless_met(extracted).map(|()| archive.clone())?),
            }
        }
        if whole != before || !has_manifest {
            self.observe(&[Observation::Met(Sign::LostChunk)])?;
            self.write(&before, whole)?;
        }
        Ok(())
    }
}
