//! When the newest archive may be the wrong one to restore, so that only a person can choose.

use std::fmt;

use jiff::Timestamp;

use super::{
    choice::RestoreWish,
    reading::{ArchiveEntry, ArchiveState},
};
use crate::values::text::printable;

#[derive(Debug, PartialEq)]
pub struct Doubt<'a> {
    cause: Cause<'a>,
    chosen: &'a str,
    /// The archives that may be the right ones instead.
    others: Vec<&'a str>,
}

#[derive(Debug, PartialEq)]
enum Cause<'a> {
    Held,
    /// `found` is `None` for a dump.
    OtherSource {
        found: Option<&'a str>,
        meant: &'a str,
    },
    FewerPaths,
    LiveDatabase,
}

const MAX_OTHERS: usize = 3;

impl<'a> Doubt<'a> {
    /// `archives` is oldest first. `makes_whole` is true if the files of `chosen` will be all that a PVC has.
    pub fn about(
        chosen: &'a ArchiveEntry,
        archives: &'a [ArchiveEntry],
        wish: &'a RestoreWish,
        makes_whole: bool,
        now: Timestamp,
    ) -> Option<Self> {
        let series = || archives.iter().filter(|archive| archive.schedule == chosen.schedule);
        let complete = || series().filter(|archive| archive.state == ArchiveState::Complete);
        let doubt = |cause, others: Vec<&'a ArchiveEntry>| {
            let others = others.into_iter().take(MAX_OTHERS).map(|other| other.name.as_str()).collect();
            Self { cause, chosen: &chosen.name, others }
        };
        let own_archive = |claim: &str| complete().rfind(|archive| archive.claim_name() == Some(claim));
        let meant = wish.into.as_deref().filter(|target| own_archive(target).is_some()).or(wish.of.as_deref());
        if let Some(meant) = meant.filter(|meant| chosen.description.is_some() && chosen.claim_name() != Some(meant)) {
            let cause = Cause::OtherSource { found: chosen.claim_name(), meant };
            return Some(doubt(cause, Vec::from_iter(own_archive(meant))));
        }
        let is_held =
            |archive: &&ArchiveEntry| archive.time < chosen.time && archive.held_until.is_some_and(|until| now < until);
        let held = Vec::from_iter(series().filter(is_held));
        if !held.is_empty() {
            return Some(doubt(Cause::Held, held));
        }
        if chosen.state == ArchiveState::LiveDatabase {
            return Some(doubt(
                Cause::LiveDatabase,
                Vec::from_iter(complete().rfind(|archive| archive.time < chosen.time)),
            ));
        }
        if !makes_whole {
            return None;
        }
        let description = chosen.description.as_ref()?;
        let has_more = |archive: &&ArchiveEntry| {
            let is_earlier = archive.time < chosen.time && archive.claim_name() == chosen.claim_name();
            is_earlier && archive.description.as_ref().is_some_and(|earlier| !description.covers(earlier))
        };
        complete().rfind(has_more).map(|fuller| doubt(Cause::FewerPaths, vec![fuller]))
    }
}

impl fmt::Display for Doubt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.cause {
            Cause::Held => {
                "was made after the source had shrunk sharply or been replaced, so it may lack your data".into()
            }
            Cause::OtherSource { found, meant } => {
                let found = found.map_or("a dump".to_owned(), |name| format!("of the PVC {}", printable(name)));
                format!("is {found}, and not of the PVC {meant}")
            }
            Cause::LiveDatabase => {
                "has a database whose files changed while they were read, so it may be corrupt".into()
            }
            Cause::FewerPaths => "has fewer paths than an earlier one, so it would give only a part of the PVC".into(),
        };
        write!(f, "The archive {} {cause}. Choose one yourself. Pass ", self.chosen)?;
        let other = match self.cause {
            Cause::Held if self.others.len() > 1 => "before one such change",
            Cause::Held => "from before that",
            Cause::OtherSource { .. } => "of that PVC",
            Cause::FewerPaths => "with the other paths",
            Cause::LiveDatabase => "without that doubt",
        };
        self.others.iter().try_for_each(|name| write!(f, "--archive {name} for the last archive {other}, or "))?;
        write!(f, "--archive {} to restore this one anyway.", self.chosen)
    }
}
