//! The names of a schedule's archives: `NAMESPACE.SCHEDULE.TIME`.

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use serde::Deserialize;

/// No colons, which would trouble file names and borg's own `::`.
const TIME: &str = "%Y-%m-%dT%H-%M-%SZ";
/// Marks an archive that lacks files which could not be read.
pub const PARTIAL: &str = ".partial";

/// What `borg list --json` gives.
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
    /// Only where it is asked for.
    #[serde(default)]
    pub comment: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Archive {
    pub name: String,
    pub series: String,
    pub time: Timestamp,
    /// False for a partial archive or a checkpoint.
    pub is_whole: bool,
}

impl Archive {
    pub fn new(series: &str, time: Timestamp) -> Self {
        Self { name: format!("{series}.{}", time.strftime(TIME)), series: series.to_owned(), time, is_whole: true }
    }

    /// `None` for any name that no run could have made.
    pub fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(4, '.');
        let series = format!("{}.{}", parts.next()?, parts.next()?);
        let time = Offset::UTC.to_timestamp(DateTime::strptime(TIME, parts.next()?).ok()?).ok()?;
        let whole = Self::new(&series, time);
        let suffix = name.strip_prefix(&whole.name)?;
        let is_checkpoint = suffix.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == ".checkpoint";
        (suffix.is_empty() || suffix == PARTIAL || is_checkpoint).then(|| Self {
            name: name.to_owned(),
            is_whole: suffix.is_empty(),
            ..whole
        })
    }
}

impl Listing {
    /// Those that runs have made, oldest first.
    pub fn scheduled(&self) -> Vec<Archive> {
        let mut archives: Vec<Archive> =
            self.archives.iter().filter_map(|listed| Archive::parse(&listed.name)).collect();
        archives.sort_by_key(|archive| archive.time);
        archives
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_runs_own_names_are_recognised() {
        let read = |name| Archive::parse(name).map(|archive| (archive.series, archive.is_whole));
        assert_eq!(read("shop.db-2.2026-12-25T03-00-00Z"), Some(("shop.db-2".to_owned(), true)));
        for unfinished in ["shop.db.2026-12-25T03-00-00Z.partial", "shop.db.2026-12-25T03-00-00Z.checkpoint.2"] {
            assert_eq!(read(unfinished), Some(("shop.db".to_owned(), false)));
        }
        for by_hand in [
            "shop.db",
            "shop.db.manual",
            "shop.db.2026-12-25T03:00:00",
            "shop.db.2026-12-25T03-00-00Z.keep",
            "shop.db.2026-1-2T03-00-00Z",
        ] {
            assert_eq!(read(by_hand), None, "{by_hand}");
        }
    }
}
