//! Notices that a server prints to a client and that a Job acts on. Each has a code, so that its wording can change.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoticeCode {
    Full,
    /// The session is served append-only, so a schedule's compaction would do nothing.
    CompactionWithheld,
    Damaged,
    /// The archives may name chunks that are gone, which borg would take for stored.
    ArchivesUnchecked,
    /// The session is served append-only, and the server compacts by itself.
    UndoWindow,
    /// See [`RolledBack`].
    RolledBack,
}

impl NoticeCode {
    fn code(self) -> &'static str {
        match self {
            Self::Full => "[repository-full]",
            Self::CompactionWithheld => "[compaction-withheld]",
            Self::Damaged => "[repository-damaged]",
            Self::ArchivesUnchecked => "[archives-unchecked]",
            Self::UndoWindow => "[undo-window]",
            Self::RolledBack => "[rolled-back]",
        }
    }

    /// The line to send.
    pub fn line(self, message: &str) -> String {
        format!("{} {message}", self.code())
    }

    pub fn is_in(self, line: &str) -> bool {
        line.contains(self.code())
    }
}

/// The repository's last rollback. It tells a schedule that the archives it knew are gone at the owner's wish.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct RolledBack {
    /// When the repository was rolled back.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The time of the transaction that it was rolled back to.
    #[schemars(with = "String")]
    pub to: Timestamp,
}

impl RolledBack {
    pub fn line(self) -> String {
        NoticeCode::RolledBack.line(&format!("At {} the repository was rolled back to {}", self.at, self.to))
    }

    pub fn parse(line: &str) -> Option<Self> {
        if !NoticeCode::RolledBack.is_in(line) {
            return None;
        }
        let mut times = line.split_whitespace().filter_map(|word| word.parse().ok());
        Some(Self { at: times.next()?, to: times.next()? })
    }
}

#[cfg(test)]
mod tests {
    use super::{
        NoticeCode::{CompactionWithheld, Damaged, Full},
        *,
    };

    #[test]
    fn a_rollback_is_read_as_it_was_sent() {
        let sent = RolledBack { at: "2027-01-02T00:00:00.5Z".parse().unwrap(), to: Timestamp::UNIX_EPOCH };
        assert_eq!(RolledBack::parse(&format!("Remote: {}", sent.line())), Some(sent));
        assert_eq!(RolledBack::parse(&format!("Remote: From {} to {}", sent.at, sent.to)), None);
    }

    #[test]
    fn a_notice_is_recognised_by_its_code() {
        let found = |line: &str| [Full, CompactionWithheld, Damaged].map(|code| code.is_in(line));
        assert_eq!(found("Remote: [repository-full] Any words."), [true, false, false]);
        assert_eq!(found("Remote: [compaction-withheld] Any words."), [false, true, false]);
        assert_eq!(found(&Damaged.line("Any words.")), [false, false, true]);
        assert_eq!(found("Remote: This ssh key expires soon."), [false; 3]);
    }
}
