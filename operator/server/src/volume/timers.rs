//! Where the background verify and the server's own compaction stand, and when each is due.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use borg_contract::{
    safeguards::Obstacle,
    values::period::{after, is_in_the_future},
};
use borg_job::container::runtime_dir;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{history::History, layout, record_file};

/// A repository that was never checked does not wait for a whole period.
const FIRST_VERIFY: Duration = Duration::from_hours(24);

pub trait Record: DeserializeOwned + Serialize {
    fn path(repository: &Path) -> PathBuf;

    fn read(repository: &Path) -> io::Result<Option<Self>> {
        record_file::read(&Self::path(repository))
    }

    fn write(&self, repository: &Path) -> io::Result<()> {
        record_file::write(&Self::path(repository), self)
    }

    fn remove(repository: &Path) -> io::Result<()> {
        record_file::remove(&Self::path(repository))
    }
}

/// How far the background verify has got, so that it goes on there after a restart.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VerifyProgress {
    pub started_at: Timestamp,
    pub next_segment: u64,
    pub done_bytes: u64,
    pub total_bytes: u64,
}

/// The server's last compaction or, before the first, the beginning of the undo window.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct LastCompaction {
    pub time: Timestamp,
    /// The commit that it ended with.
    pub transaction: Option<u64>,
}

/// These two are kept off the volume, so that they can be recorded on a full disk.
#[derive(Deserialize, Serialize)]
pub struct VerifyFailure {
    pub cause: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Hindrance {
    pub obstacle: Obstacle,
    pub retry_at: Timestamp,
}

impl Record for VerifyProgress {
    fn path(repository: &Path) -> PathBuf {
        layout::own(repository, "verify.json")
    }
}

impl Record for LastCompaction {
    fn path(repository: &Path) -> PathBuf {
        layout::own(repository, "compaction.json")
    }
}

impl Record for VerifyFailure {
    fn path(_: &Path) -> PathBuf {
        runtime_dir().join("verify-failure")
    }
}

impl Record for Hindrance {
    fn path(_: &Path) -> PathBuf {
        runtime_dir().join("compaction-hindrance")
    }
}

impl VerifyProgress {
    /// `None` also if another verify or a check has read everything since.
    pub fn current(repository: &Path, history: &History) -> io::Result<Option<Self>> {
        Ok(Self::read(repository)?.filter(|progress| history.last_read_at() < Some(progress.started_at)))
    }
}

/// `None` for an empty repository.
pub fn verify_due(
    history: &History,
    every: Duration,
    progress: Option<&VerifyProgress>,
    now: Timestamp,
) -> Option<Timestamp> {
    let regular = match history.last_read_at() {
        Some(last) => due_after(last, every, now),
        None => due_after(history.watched_since()?, every.min(FIRST_VERIFY), now),
    };
    [regular].into_iter().chain(history.verify_wanted_at).chain(progress.map(|progress| progress.started_at)).min()
}

/// `None` unless a client has committed since. Older data may be the only good copy while the repository is in trouble.
pub fn compaction_due(history: &History, window: Duration, last: &LastCompaction, now: Timestamp) -> Option<Timestamp> {
    let first_commit = history.first_commit_after(last.transaction).filter(|_| !history.is_in_trouble())?;
    Some(due_after(last.time, window, now).max(first_commit.min(now)))
}

/// A time that a wrong clock has recorded must not put the next one off.
fn due_after(last: Timestamp, period: Duration, now: Timestamp) -> Timestamp {
    if is_in_the_future(last, now) { Timestamp::UNIX_EPOCH } else { after(last, period) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const WEEK: Duration = Duration::from_hours(7 * 24);

    fn day(number: i64) -> Timestamp {
        Timestamp::from_second(number * 86_400).unwrap()
    }

    fn history(fields: Value) -> History {
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_verify_is_due_a_period_after_the_last_and_sooner_if_there_is_doubt() {
        for (fields, expected) in [
            (json!({}), None),
            (json!({"wholeSince": day(1)}), Some(2)),
            (json!({"wholeSince": day(1), "readAt": day(3)}), Some(10)),
            (json!({"wholeSince": day(1), "integrity": {"checkedAt": day(4)}}), Some(11)),
            (json!({"wholeSince": day(1), "readAt": day(3), "verifyWantedAt": day(4)}), Some(4)),
            (json!({"wholeSince": day(1), "readAt": day(900)}), Some(0)),
        ] {
            assert_eq!(verify_due(&history(fields.clone()), WEEK, None, day(5)), expected.map(day), "{fields}");
        }
    }

    #[test]
    fn a_compaction_is_due_once_in_a_window_if_a_client_has_committed_and_nothing_is_wrong() {
        let last = LastCompaction { time: day(1), transaction: Some(5) };
        let point = |transaction, on| json!({"transaction": transaction, "time": day(on), "keys": [], "segments": 1, "repokey": "", "appendOnly": false});
        let due = |fields| compaction_due(&history(fields), WEEK, &last, day(40));
        assert_eq!(due(json!({"points": [point(5, 1)]})), None);
        assert_eq!(due(json!({"points": [point(5, 1), point(7, 2)]})), Some(day(8)));
        assert_eq!(due(json!({"points": [point(5, 1), point(7, 30), point(9, 31)]})), Some(day(30)));
        assert_eq!(due(json!({"points": [point(7, 2)], "integrity": {"historyLostAt": day(2)}})), None);
    }
}
