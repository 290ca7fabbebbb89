//! The names of a schedule's archives: `NAMESPACE.SCHEDULE.TIME`, plus a suffix unless the archive is complete.

use std::sync::Arc;

use borg_contract::{
    job::{
        HoldCause, Rules,
        description::{Continuation, Description},
        reading::{ArchiveEntry, ArchiveState},
    },
    names::{ARCHIVE_TIME, LIVE_SUFFIX, PARTIAL_SUFFIX},
    values::period::is_in_the_future,
};
use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde::{Deserialize, Serialize};

const CHECKPOINT: &str = ".checkpoint";
const BEFORE_RESTORE: &str = ".before-restore";
const DAMAGED: &str = ".damaged";
const HELD_UNTIL: &str = ".held-until-";

/// The output of `borg list --json`.
#[derive(Deserialize)]
pub struct Listing {
    pub repository: Repository,
    pub encryption: Encryption,
    pub archives: Vec<Listed>,
}

#[derive(Deserialize)]
pub struct Repository {
    pub id: String,
}

#[derive(Deserialize)]
pub struct Encryption {
    pub mode: String,
}

#[derive(Deserialize)]
pub struct Listed {
    pub name: String,
    /// When borg began the archive, in UTC.
    #[serde(default)]
    pub start: DateTime,
    /// Empty unless `--format` asks for it.
    #[serde(default)]
    pub comment: String,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Kind {
    /// A complete archive: its run verified that it has every file of the source.
    Whole,
    /// Every archive starts as partial, and stays partial unless its run verifies that it is complete.
    Partial,
    /// It has every file, but those of a database changed while they were read.
    Live,
    /// What a restore has overwritten. It is restored only by name.
    BeforeRestore,
    /// It was complete, until data was lost and a repair took those files out of it.
    Damaged,
    /// An archive without files. Retention counts these separately, so that they never displace a partial archive.
    Empty,
    /// A checkpoint that borg left behind in an interrupted run.
    Checkpoint,
    /// Not a backup: an empty archive that protects the complete archive of the same series and time from retention,
    /// until the given time.
    Hold(Timestamp),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Archive {
    pub name: String,
    pub series: String,
    pub time: Timestamp,
    pub kind: Kind,
    /// Absent unless the archive's comment was listed, and is a description.
    pub description: Option<Arc<Description>>,
    /// Means something only for a hold.
    pub hold_cause: HoldCause,
}

/// The comment of a hold.
#[derive(Default, Deserialize, Serialize)]
struct HoldComment {
    version: u32,
    reason: HoldCause,
}

impl Archive {
    pub fn new(series: &str, time: Timestamp, kind: Kind) -> Self {
        let suffix = match kind {
            Kind::Whole => String::new(),
            Kind::Partial => PARTIAL_SUFFIX.to_owned(),
            Kind::Live => LIVE_SUFFIX.to_owned(),
            Kind::BeforeRestore => BEFORE_RESTORE.to_owned(),
            Kind::Damaged => DAMAGED.to_owned(),
            Kind::Empty => format!(".empty{PARTIAL_SUFFIX}"),
            Kind::Checkpoint => CHECKPOINT.to_owned(),
            Kind::Hold(until) => format!("{HELD_UNTIL}{}", until.strftime(ARCHIVE_TIME)),
        };
        Self {
            name: format!("{series}.{}{suffix}", time.strftime(ARCHIVE_TIME)),
            series: series.to_owned(),
            time,
            kind,
            description: None,
            hold_cause: HoldCause::default(),
        }
    }

    /// The archive of the same series and time that is of `kind`.
    pub fn of_kind(&self, kind: Kind) -> Self {
        Self { description: self.description.clone(), ..Self::new(&self.series, self.time, kind) }
    }

    /// `None` for any name that no run could have made.
    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(4, '.');
        let series = format!("{}.{}", parts.next()?, parts.next()?);
        let whole = Self::new(&series, parse_time(parts.next()?)?, Kind::Whole);
        let suffix = name.strip_prefix(&whole.name)?;
        let unnumbered = suffix.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        if unnumbered.strip_prefix(PARTIAL_SUFFIX).unwrap_or(unnumbered) == CHECKPOINT {
            return Some(Self { name: name.to_owned(), kind: Kind::Checkpoint, ..whole });
        }
        let hold = suffix.strip_prefix(HELD_UNTIL).and_then(parse_time).map(Kind::Hold);
        let kinds = [Kind::Whole, Kind::Partial, Kind::Live, Kind::BeforeRestore, Kind::Damaged, Kind::Empty]
            .into_iter()
            .chain(hold);
        kinds.map(|kind| whole.of_kind(kind)).find(|archive| archive.name == name)
    }

    /// Whether the rules of retention apply to it. A damaged or live archive may still have the only copy of every other file.
    pub fn is_backup(&self) -> bool {
        matches!(self.kind, Kind::Whole | Kind::Live | Kind::Damaged)
    }

    fn lacks_no_file(&self) -> bool {
        self.has_whole_source() || self.kind == Kind::BeforeRestore
    }

    /// Whether a run has made it of every file of the source.
    pub fn has_whole_source(&self) -> bool {
        matches!(self.kind, Kind::Whole | Kind::Live)
    }

    pub fn comment(&self) -> serde_json::Result<String> {
        match self.kind {
            Kind::Hold(_) => serde_json::to_string(&HoldComment { version: 1, reason: self.hold_cause }),
            _ => serde_json::to_string(&self.description.as_deref()),
        }
    }

    /// `None` unless this is a hold.
    pub fn held_until(&self) -> Option<Timestamp> {
        if let Kind::Hold(until) = self.kind { Some(until) } else { None }
    }

    /// Whether this hold is on `other`.
    pub fn protects(&self, other: &Self) -> bool {
        other.is_backup() && (other.time, &other.series) == (self.time, &self.series)
    }

    /// What a PVC continues once this archive has been restored into it. `all` is oldest first.
    pub fn continuation(&self, all: &[Self]) -> Option<Continuation> {
        if !self.lacks_no_file() {
            return None;
        }
        let claim = self.description.as_ref()?.claim.as_ref()?;
        let newest = all.iter().rfind(|other| other.kind == Kind::Whole && other.series == self.series);
        let supersedes = newest.filter(|newest| newest.time > self.time).map(|newest| newest.name.clone());
        Some(Continuation { series: self.series.clone(), lineage: claim.lineage().to_owned(), supersedes })
    }

    pub fn rules(&self) -> Option<&Rules> {
        self.description.as_ref()?.rules.as_ref()
    }

    /// True if a clock was wrong when the archive was made, or is wrong now. The archive's real age is then unknown.
    pub fn is_from_the_future(&self, now: Timestamp) -> bool {
        is_in_the_future(self.time, now)
    }
}

/// Whether nothing in the name of any client's archive says that it may lack files.
pub fn looks_complete(name: &str) -> bool {
    match Archive::parse(name) {
        Some(archive) => archive.lacks_no_file(),
        None => !name.ends_with(DAMAGED) && !name.contains(CHECKPOINT),
    }
}

/// The name of any archive once it has lost files. `None` if its name already says that it is not complete.
pub fn as_damaged(name: &str, taken: &[String]) -> Option<String> {
    if !looks_complete(name) {
        return None;
    }
    // The result must still be a name of its series.
    let own = Archive::parse(name).map(|archive| archive.of_kind(Kind::Whole).name);
    let name = own.as_deref().unwrap_or(name);
    let numbered = (2..).map(|number| format!("{name}.{number}{DAMAGED}"));
    [format!("{name}{DAMAGED}")].into_iter().chain(numbered).find(|marked| !taken.contains(marked))
}

fn parse_time(text: &str) -> Option<Timestamp> {
    Offset::UTC.to_timestamp(DateTime::strptime(ARCHIVE_TIME, text).ok()?).ok()
}

impl Listing {
    /// The archives that were made by runs of any schedule, oldest first.
    pub fn scheduled(&self) -> Vec<Archive> {
        let mut archives: Vec<Archive> = self.archives.iter().filter_map(Listed::archive).collect();
        archives.sort_by_key(|archive| archive.time);
        archives
    }

    /// Every archive as users see it, oldest first.
    pub fn entries(&self) -> Vec<ArchiveEntry> {
        let mut entries = entries(&self.scheduled());
        let by_hand = self.archives.iter().filter(|listed| Archive::parse(&listed.name).is_none());
        entries.extend(by_hand.map(|listed| ArchiveEntry {
            name: listed.name.clone(),
            time: Offset::UTC.to_timestamp(listed.start).unwrap_or_default(),
            state: ArchiveState::Unknown,
            schedule: None,
            held_until: None,
            description: Description::parse(&listed.comment),
        }));
        entries.sort_by_key(|entry| entry.time);
        entries
    }
}

impl Listed {
    fn archive(&self) -> Option<Archive> {
        let archive = Archive::parse(&self.name)?;
        Some(match archive.kind {
            Kind::Hold(_) => {
                let HoldComment { reason, .. } = serde_json::from_str(&self.comment).unwrap_or_default();
                Archive { hold_cause: reason, ..archive }
            }
            _ => Archive { description: Description::parse(&self.comment).map(Arc::new), ..archive },
        })
    }
}

/// A hold gets no entry, and is shown with the archive that it protects.
pub fn entries(archives: &[Archive]) -> Vec<ArchiveEntry> {
    let holds = Vec::from_iter(archives.iter().filter_map(|hold| Some((hold, hold.held_until()?))));
    let entry = |archive: &Archive| {
        let state = match archive.kind {
            Kind::Hold(_) => return None,
            Kind::Whole => ArchiveState::Complete,
            Kind::Partial | Kind::Checkpoint => ArchiveState::Partial,
            Kind::Live => ArchiveState::LiveDatabase,
            Kind::BeforeRestore => ArchiveState::BeforeRestore,
            Kind::Damaged => ArchiveState::Damaged,
            Kind::Empty => ArchiveState::Empty,
        };
        Some(ArchiveEntry {
            name: archive.name.clone(),
            time: archive.time,
            state,
            schedule: Some(archive.series.clone()),
            held_until: holds.iter().filter(|(hold, _)| hold.protects(archive)).map(|(_, until)| *until).max(),
            description: archive.description.as_deref().cloned(),
        })
    };
    archives.iter().filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_runs_own_names_are_recognised() {
        let read = |name: &str| Archive::parse(name).map(|archive| (archive.series, archive.kind));
        for (suffix, kind) in [
            ("", Kind::Whole),
            (".partial", Kind::Partial),
            (".damaged", Kind::Damaged),
            (".empty.partial", Kind::Empty),
            (".checkpoint.2", Kind::Checkpoint),
            (".partial.checkpoint", Kind::Checkpoint),
            (".held-until-2027-01-25T03-00-09Z", Kind::Hold("2027-01-25T03:00:09Z".parse().unwrap())),
        ] {
            assert_eq!(read(&format!("shop.db-2.2026-12-25T03-00-00Z{suffix}")), Some(("shop.db-2".to_owned(), kind)));
        }
        for by_hand in [
            "shop.db",
            "shop.db.manual",
            "shop.db.2026-12-25T03:00:00",
            "shop.db.2026-12-25T03-00-00Z.keep",
            "shop.db.2026-12-25T03-00-00Z.held-until-spring",
            "shop.db.2026-1-2T03-00-00Z",
        ] {
            assert_eq!(read(by_hand), None, "{by_hand}");
        }
    }

    #[test]
    fn an_archive_is_marked_as_damaged_once_and_under_a_name_that_is_free() {
        let taken = ["daily.damaged".to_owned()];
        let marked = ["a", "daily", "daily.damaged", "a.checkpoint"].map(|name| as_damaged(name, &taken));
        assert_eq!(marked.each_ref().map(Option::as_deref), [Some("a.damaged"), Some("daily.2.damaged"), None, None]);
    }
}
