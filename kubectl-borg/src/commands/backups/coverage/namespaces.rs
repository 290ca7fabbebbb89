//! Sums up the sources of each namespace, so that a whole cluster fits on a screen.

use std::{cmp::Reverse, collections::BTreeMap};

use borg_cluster::workloads::coverage::State;
use jiff::Timestamp;
use serde::Serialize;

use super::sources::{Kind, Row};
use crate::terminal::output::{Column, ago, or_none};

/// This is printed by `-o json`, so its fields are a public format. Each time is the earliest among the namespace's
/// sources, and absent if one of them has none.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Namespace {
    pub name: String,
    /// That of its worst source.
    pub state: State,
    claims: Count,
    dumps: Count,
    objects: Count,
    last_success: Option<Timestamp>,
    last_drill: Option<Timestamp>,
    restorable: Option<bool>,
    offsite: Option<bool>,
    locked_until: Option<Timestamp>,
    #[serde(skip)]
    offsite_text: Option<String>,
}

/// Without the sources that are ignored.
#[derive(Serialize)]
struct Count {
    covered: usize,
    total: usize,
}

pub const COLUMNS: [Column<Namespace>; 8] = [
    ("NAMESPACE", false, |row| row.name.clone()),
    ("STATE", false, |row| format!("{:?}", row.state)),
    ("PVCS", false, |row| row.claims.describe()),
    ("DUMPS", false, |row| row.dumps.describe()),
    ("OBJECTS", false, |row| row.objects.describe()),
    ("LAST BACKUP", false, |row| or_none(row.last_success.map(ago))),
    ("LAST DRILL", false, |row| describe_drill(row.restorable, row.last_drill)),
    ("OFFSITE", false, |row| or_none(row.offsite_text.as_ref())),
];

pub fn describe_drill(restorable: Option<bool>, time: Option<Timestamp>) -> String {
    match restorable {
        Some(false) => "failed".to_owned(),
        _ => or_none(time.map(|time| format!("passed {}", ago(time)))),
    }
}

/// Higher is worse.
pub fn severity(state: State) -> Option<State> {
    Some(state).filter(|state| *state != State::Ignored)
}

/// The worst is first.
pub fn summarise(rows: &[Row]) -> Vec<Namespace> {
    let mut groups = BTreeMap::<&str, Vec<&Row>>::new();
    rows.iter().for_each(|row| groups.entry(&row.namespace).or_default().push(row));
    let mut all = Vec::from_iter(groups.into_iter().map(|(name, rows)| Namespace::of(name, rows)));
    all.sort_by_key(|namespace| Reverse(severity(namespace.state)));
    all
}

impl Namespace {
    fn of(name: &str, mut rows: Vec<&Row>) -> Self {
        rows.retain(|row| row.state != State::Ignored);
        let count = |kinds: &[Kind]| {
            let own = || rows.iter().filter(|row| kinds.contains(&row.kind));
            Count { covered: own().filter(|row| row.state == State::Covered).count(), total: own().count() }
        };
        // A failure outranks what is unknown, which outranks a success.
        let rank = |truth: Option<bool>| truth.map_or(1, |is_so| if is_so { 2 } else { 0 });
        let least_copied = rows.iter().min_by_key(|row| rank(row.offsite));
        Self {
            name: name.to_owned(),
            state: rows.iter().map(|row| row.state).max().unwrap_or(State::Ignored),
            claims: count(&[Kind::Claim, Kind::MissingClaim]),
            dumps: count(&[Kind::Dump]),
            objects: count(&[Kind::Objects]),
            last_success: rows.iter().map(|row| row.last_success).min().flatten(),
            last_drill: rows.iter().map(|row| row.last_drill).min().flatten(),
            restorable: rows.iter().map(|row| row.restorable).min_by_key(|truth| rank(*truth)).flatten(),
            offsite: least_copied.and_then(|row| row.offsite),
            locked_until: rows.iter().map(|row| row.locked_until).min().flatten(),
            offsite_text: least_copied.and_then(|row| row.offsite_text.clone()),
        }
    }
}

impl Count {
    fn describe(&self) -> String {
        or_none((self.total > 0).then(|| format!("{}/{}", self.covered, self.total)))
    }
}
