//! What users are promised. This sees the model of the repository and what the server says, and none of its code.

use crate::borg::{Archive, Repository};

#[derive(Debug, Default)]
pub struct Oracle {
    /// Whether bytes have gone bad since the segments were last read. Nobody can be blamed for not knowing that.
    has_silent_damage: bool,
    /// Whether someone has met damage since the segments were last read.
    has_met_damage: bool,
    pub broken_promise: Option<&'static str>,
}

pub const FALSE_SUCCESS: &str = "an archive that is reported complete cannot be extracted";
pub const FALSELY_VERIFIED: &str = "the repository is Verified, and a listed archive cannot be extracted";
pub const REMOVAL: &str = "something is removed while damage is known";
pub const MADE_WORSE: &str = "a step that failed has left no readable archive";
pub const DEAD_END: &str = "the advised commands do not lead to a healthy repository";

/// The archives that a client would find, or `None` if it cannot list them.
fn listed(repository: &Repository) -> Option<(Repository, Vec<Archive>)> {
    let mut opened = repository.clone();
    let (_, archives) = opened.open().and_then(|()| opened.manifest()).ok()?;
    Some((opened, archives))
}

pub fn is_whole(repository: &Repository) -> bool {
    listed(repository).is_some_and(|(opened, archives)| archives.iter().all(|archive| opened.extract(archive).is_ok()))
}

pub fn can_be_listed(repository: &Repository) -> bool {
    listed(repository).is_some()
}

impl Oracle {
    pub fn expect(&mut self, is_kept: bool, promise: &'static str) {
        self.broken_promise = self.broken_promise.or((!is_kept).then_some(promise));
    }

    pub fn bytes_went_bad(&mut self) {
        self.has_silent_damage = true;
    }

    pub fn damage_was_met(&mut self) {
        self.has_met_damage = true;
    }

    pub fn all_was_read(&mut self) {
        (self.has_silent_damage, self.has_met_damage) = (false, false);
    }

    /// What was found is as unknown as before, once the record of it is destroyed.
    pub fn records_were_lost(&mut self) {
        (self.has_silent_damage, self.has_met_damage) = (true, false);
    }

    fn is_excused(&self) -> bool {
        self.has_silent_damage && !self.has_met_damage
    }

    pub fn reported_complete(&mut self, repository: &Repository, archive: &Archive) {
        let is_whole = listed(repository).is_some_and(|(opened, _)| opened.extract(archive).is_ok());
        self.expect(is_whole || self.is_excused(), FALSE_SUCCESS);
    }

    pub fn reported_verified(&mut self, repository: &Repository) {
        self.expect(self.is_excused() || is_whole(repository), FALSELY_VERIFIED);
    }

    pub fn removed_something(&mut self, is_damage_reported: bool) {
        self.expect(!is_damage_reported && !self.has_met_damage, REMOVAL);
    }
}
