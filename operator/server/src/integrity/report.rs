//! Puts a state into words, for the operator, the plugin and the clients.

use borg_contract::{
    integrity::{Damage, DamageKind, Integrity},
    values::period::whole_second,
};
use jiff::Timestamp;

use super::{
    consequences::Chore,
    state::{Archives, BadSegments, Check, Loss, State},
};

const MAX_NAMED: usize = 6;
const NO_SEGMENTS: &str = "All of the repository's segments are gone from its volume.";
const NO_CONFIG: &str =
    "The repository's config file is missing or damaged, but its segments (data files) still exist.";
const SHRUNK: &str = "A segment (data file) of the repository is missing or has changed its size.";
const FAILED_CHECK: &str = "borg has found damage in the repository's segments or index.";
const UNCONFIRMED: &str = "The segments (data files) that were known to be damaged are intact again, but only a check \
    can tell whether anything else is missing.";
const SUSPECTED: &str = "Damaged data was met in the repository, so the server is verifying every segment (data file).";
const LACKING: &str = "The repository has lost data, so its archives may lack files. Borg takes the lost data for \
    stored, so new archives can lack it too until the archives are repaired.";

impl State {
    pub fn report(&self) -> Integrity {
        let Some(watch) = self.watch() else { return Integrity::default() };
        let mut found = match self {
            Self::Damaged(_, loss) => findings(loss),
            Self::Suspect(_, time) => vec![(DamageKind::Suspected, SUSPECTED.to_owned(), *time)],
            _ => Vec::new(),
        };
        if watch.archives == Archives::Lacking {
            found.push((DamageKind::ArchivesUnproven, LACKING.to_owned(), watch.whole_since));
        }
        let damage = |(kind, finding, time)| Damage { kind, finding, found_at: whole_second(time) };
        Integrity {
            checked_at: if found.is_empty() { watch.passed_at.map(whole_second) } else { None },
            damage: found.into_iter().map(damage).collect(),
            history_lost_at: None,
            awaits_check: self.has_bad_segments() && self.chores().contains(&Chore::Check),
            has_unchecked_archives: watch.archives == Archives::Unchecked,
        }
    }
}

/// In the order in which they must be dealt with.
fn findings(loss: &Loss) -> Vec<(DamageKind, String, Timestamp)> {
    let commit = loss.commit.as_ref().map(|lost| {
        let finding = format!(
            "The repository has lost its commit {}, so borg falls back to an earlier one, and the latest backup may \
             be missing.",
            lost.number
        );
        (DamageKind::CommitLost, finding, lost.found_at)
    });
    // The lost commit may be all that is missing.
    let is_more = |bad: &&BadSegments| bad.shortfall.is_some() || !bad.named.is_empty() || bad.check == Check::Failed;
    let segments = loss.segments.as_ref().filter(|bad| commit.is_none() || is_more(bad));
    let all = [
        loss.repository.map(|time| (DamageKind::RepositoryMissing, NO_SEGMENTS.to_owned(), time)),
        loss.config.map(|time| (DamageKind::ConfigMissing, NO_CONFIG.to_owned(), time)),
        commit,
        segments.map(|bad| (DamageKind::SegmentsDamaged, describe(bad), bad.found_at)),
    ];
    all.into_iter().flatten().collect()
}

fn describe(bad: &BadSegments) -> String {
    let mut parts: Vec<String> =
        bad.named.iter().take(MAX_NAMED).map(|(number, fault)| format!("{number} {fault}")).collect();
    let more = bad.named.len().saturating_sub(MAX_NAMED);
    parts.extend((more > 0).then(|| format!("{more} more {} damaged", if more == 1 { "is" } else { "are" })));
    match parts.as_slice() {
        [] if bad.check == Check::Failed => FAILED_CHECK.to_owned(),
        [] if bad.has_every_byte() => UNCONFIRMED.to_owned(),
        [] => SHRUNK.to_owned(),
        [only] => format!("The repository's segment (data file) {only}."),
        [earlier @ .., last] => format!("The repository's segment (data file) {}, and {last}.", earlier.join(", ")),
    }
}
