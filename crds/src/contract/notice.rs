//! Notices that a server prints to a client and that a Job acts on. Each has a code, so that its wording can change.

/// A server of format version 1 sends no code, and is recognised by this sentence or by [`VERSION_1_FULL`].
pub(crate) const VERSION_1_COMPACTION_WITHHELD: &str =
    "The repository has append-only clients, so `kubectl borg compact` is up to its owner.";
const VERSION_1_FULL: &str =
    "The repository has run out of space. Run `borg prune` and then `borg compact`, or `kubectl borg resize`.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoticeCode {
    Full,
    /// The session is served append-only, so a schedule's compaction would do nothing.
    CompactionWithheld,
    Damaged,
}

impl NoticeCode {
    fn code(self) -> &'static str {
        match self {
            Self::Full => "[repository-full]",
            Self::CompactionWithheld => "[compaction-withheld]",
            Self::Damaged => "[repository-damaged]",
        }
    }

    /// The line to send.
    pub fn line(self, message: &str) -> String {
        format!("{} {message}", self.code())
    }

    pub fn is_in(self, line: &str) -> bool {
        line.contains(self.code())
            || match self {
                Self::Full => line.contains(VERSION_1_FULL),
                Self::CompactionWithheld => line.contains(VERSION_1_COMPACTION_WITHHELD),
                Self::Damaged => false,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::{NoticeCode::*, *};

    #[test]
    fn a_notice_is_recognised_by_its_code_or_by_its_released_sentence() {
        let found = |line: &str| [Full, CompactionWithheld, Damaged].map(|code| code.is_in(line));
        assert_eq!(found("Remote: [repository-full] Any words."), [true, false, false]);
        assert_eq!(found("Remote: [compaction-withheld] Any words."), [false, true, false]);
        assert_eq!(found(&Damaged.line("Any words.")), [false, false, true]);
        assert_eq!(found(&format!("Remote: {VERSION_1_FULL}")), [true, false, false]);
        assert_eq!(found(&format!("Remote: {VERSION_1_COMPACTION_WITHHELD}")), [false, true, false]);
        assert_eq!(found("Remote: This ssh key expires soon."), [false; 3]);
    }
}
