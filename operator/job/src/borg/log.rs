//! Classifies the lines of borg's log. An unrecognised line is counted separately, and is never assumed to be harmless.

use std::{ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf};

use borg_contract::notice::{NoticeCode, RolledBack};
use serde::Deserialize;
use serde_bytes::ByteBuf;

use super::finding::Finding;

const CHANGED: i32 = 100;
const VANISHED: i32 = 107;
/// Borg's exit code when there were warnings of several kinds.
const MIXED: i32 = 1;

/// One line of `--log-json`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    name: String,
    levelname: String,
    msgid: Option<String>,
    /// Bytes, because borg writes a file name that is not UTF-8 with escapes that no string can hold.
    message: Option<ByteBuf>,
    current: Option<u64>,
    total: Option<u64>,
    status: Option<String>,
    path: Option<ByteBuf>,
    /// Only the image's launcher, `deploy/borg`, writes this.
    matched_excludes: Option<Vec<String>>,
}

/// What the caller should do with a line after [`Log::read`] has classified it.
#[derive(Debug, PartialEq)]
pub enum Entry {
    Show(String),
    Extracted {
        done: u64,
        total: u64,
    },
    /// A line of `--list`. The path has `?` for each byte that is not UTF-8.
    Listed {
        status: String,
        path: Vec<u8>,
    },
    Found(Finding),
    Nothing,
}

/// A summary of one borg command's log, and its exit code.
#[derive(Debug, Default)]
pub struct Log {
    /// 128 plus the signal's number if borg was killed.
    pub code: i32,
    pub changed_files: Tally,
    pub vanished_files: Tally,
    /// Files that were replaced while borg was opening them. The archive has neither the old nor the new file.
    pub replaced_files: Tally,
    /// Files that could not be read, or written.
    pub failed_files: Tally,
    /// Files whose owner, mode or times could not be set.
    pub failed_attributes: Tally,
    pub failed_extended_attributes: Tally,
    pub unrecognised: Tally,
    /// The patterns of `borg create` that have left something out.
    pub matched_excludes: Option<Vec<String>>,
    pub is_compaction_withheld: bool,
    pub has_undo_window: bool,
    pub rollback: Option<RolledBack>,
    pub is_repository_full: bool,
    pub is_repository_damaged: bool,
    pub has_unchecked_archives: bool,
    /// Whether borg has met a loss that only the passphrase shows: a chunk that is zeroed or fails its authentication.
    pub has_met_a_loss: bool,
    /// The last line from the server or from ssh.
    pub last_notice: String,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub count: usize,
    pub first: String,
    /// The first file's name, as the file system has it.
    pub first_path: PathBuf,
}

impl Tally {
    /// `example` is a file's name, or a message that begins with one.
    pub fn add(&mut self, example: &[u8]) {
        if self.count == 0 {
            let end = example.windows(2).position(|pair| pair == b": ").unwrap_or(example.len());
            self.first_path = OsString::from_vec(example.iter().take(end).copied().collect()).into();
            self.first = readable(example);
        }
        self.count += 1;
    }

    /// The count in words, such as "1 file" or "3 files".
    pub fn files(&self) -> String {
        format!("{} {}", self.count, if self.count == 1 { "file" } else { "files" })
    }
}

impl Log {
    pub fn read(&mut self, raw: &[u8]) -> Entry {
        let as_it_is = |_| Line { message: Some(ByteBuf::from(raw)), ..Line::default() };
        let line: Line = serde_json::from_slice(raw).unwrap_or_else(as_it_is);
        self.matched_excludes = line.matched_excludes.or(self.matched_excludes.take());
        if let (Some("extract"), Some(done), Some(total)) = (line.msgid.as_deref(), line.current, line.total) {
            return Entry::Extracted { done, total };
        }
        if let ("file_status", Some(status), Some(path)) = (line.r#type.as_str(), line.status, line.path) {
            return Entry::Listed { status, path: path.into_vec() };
        }
        let bytes = original_bytes(line.message.as_deref().map_or(&[], Vec::as_slice));
        let text = readable(&bytes);
        if text.trim().is_empty() || line.r#type.starts_with("progress_") || line.r#type.starts_with("question_") {
            return Entry::Nothing;
        }
        if line.name == "borg.archive" && line.msgid.is_none() {
            match Finding::parse(&text) {
                Some(finding) => return self.read_finding(finding, &line.levelname, &bytes),
                None if line.levelname == "INFO" => return Entry::Nothing,
                None => {}
            }
        }
        self.has_met_a_loss |= match line.msgid.as_deref() {
            Some("BackupError" | "DecompressionError") => true,
            // The server itself sees a wrong checksum of a segment, which a copy can still repair.
            Some("IntegrityError") => {
                ["MAC Authentication failed", "id verification failed"].iter().any(|words| text.contains(words))
            }
            _ => false,
        };
        match (line.name.as_str(), line.msgid.as_deref()) {
            // `--info` makes the server say this at each commit.
            (_, None) if text.starts_with("Remote: Storage quota: ") => return Entry::Nothing,
            // Borg brings its index up to date with the last commit, as after a crash.
            ("borg.repository", None) if text.starts_with("Remote: Replaying segments") => {}
            // Borg relays the server's and ssh's stderr through this logger, so a file name cannot fake a notice.
            ("root", None) if text.starts_with("Remote: ") => return self.read_notice(text),
            ("borg.cache" | "borg.locking", None) => {}
            ("borg.xattr", None) => self.failed_extended_attributes.add(&bytes),
            (_, Some("Repository.DoesNotExist")) => return Entry::Nothing,
            (_, Some("FileChangedWarning")) => self.changed_files.add(&bytes),
            (_, Some("BackupFileNotFoundError")) => self.vanished_files.add(&bytes),
            (_, Some("BackupRaceConditionError")) => self.replaced_files.add(&bytes),
            (_, Some(kind)) if kind.starts_with("Backup") && text.contains(": attrs: [Errno ") => {
                self.failed_attributes.add(&bytes);
            }
            (_, Some(kind)) if kind.starts_with("Backup") => self.failed_files.add(&bytes),
            // The traceback follows.
            (_, Some("Exception")) => return Entry::Nothing,
            _ => {
                let cause = exception_of(&text).unwrap_or(&text);
                self.unrecognised.add(cause.as_bytes());
                return Entry::Show(cause.to_owned());
            }
        }
        Entry::Show(text)
    }

    /// A finding is a doubt too, for every caller but the one that has asked for findings.
    fn read_finding(&mut self, finding: Finding, level: &str, message: &[u8]) -> Entry {
        if level != "INFO" && !matches!(finding, Finding::Orphans | Finding::Summary) {
            self.unrecognised.add(message);
        }
        Entry::Found(finding)
    }

    fn read_notice(&mut self, text: String) -> Entry {
        if NoticeCode::CompactionWithheld.is_in(&text) {
            (self.is_compaction_withheld, self.has_undo_window) = (true, NoticeCode::UndoWindow.is_in(&text));
            return Entry::Nothing;
        }
        if NoticeCode::ArchivesUnchecked.is_in(&text) {
            self.has_unchecked_archives = true;
            return Entry::Nothing;
        }
        if let Some(rollback) = RolledBack::parse(&text) {
            self.rollback = Some(rollback);
            return Entry::Nothing;
        }
        self.is_repository_full |= NoticeCode::Full.is_in(&text);
        self.is_repository_damaged |= NoticeCode::Damaged.is_in(&text);
        self.last_notice.clone_from(&text);
        Entry::Show(text)
    }

    /// Why the archive of a `borg create` may be incomplete, or `None` if it is complete. Files that were deleted
    /// during the backup do not count as missing.
    pub fn doubt_about_archive(&self) -> Option<String> {
        let (changed, vanished) = (self.changed_files.count > 0, self.vanished_files.count > 0);
        let explained_code = match (changed, vanished) {
            (false, false) => 0,
            (true, false) => CHANGED,
            (false, true) => VANISHED,
            (true, true) => MIXED,
        };
        let warnings = [&self.failed_files, &self.failed_attributes, &self.replaced_files, &self.unrecognised];
        self.doubt(&warnings, self.code == explained_code)
    }

    /// Why a `borg extract` may have missed files, or `None` if it wrote all of them.
    pub fn doubt_about_extraction(&self) -> Option<String> {
        let has_attribute_warnings = self.failed_attributes.count + self.failed_extended_attributes.count > 0;
        let warnings = [&self.failed_files, &self.vanished_files, &self.replaced_files, &self.unrecognised];
        self.doubt(&warnings, self.code == 0 || has_attribute_warnings)
    }

    fn doubt(&self, warnings: &[&Tally], is_code_explained: bool) -> Option<String> {
        let warning =
            warnings.iter().find(|tally| tally.count > 0).map(|tally| format!("borg warned: {}", tally.first));
        let code = || format!("borg exited with the code {}, which its log does not explain", self.code);
        warning.or_else(|| (!is_code_explained).then(code))
    }
}

/// The line of a Python traceback that names the error.
fn exception_of(text: &str) -> Option<&str> {
    let (_, frames) = text.rsplit_once("Traceback (most recent call last):")?;
    frames.lines().find(|line| !line.is_empty() && !line.starts_with(' '))
}

/// Python represents a byte that is not UTF-8 as the surrogate U+DC00 plus that byte. This reverses that.
pub fn original_bytes(mut message: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(message.len());
    loop {
        let (byte, rest) = match message {
            [0xed, high @ (0xb2 | 0xb3), low, rest @ ..] => ((high << 6) | (low & 0x3f), rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
        message = rest;
    }
}

/// Bytes that are not UTF-8 are shown as in `B\xfccher`.
fn readable(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

#[cfg(test)]
pub mod tests {
    use std::{fs, os::unix::ffi::OsStrExt};

    use super::*;

    fn text_of(name: &str) -> String {
        fs::read_to_string(format!("{}/src/borg/recorded/{name}.log", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    fn replay(text: &str) -> Log {
        let mut lines = text.lines();
        let mut log = Log { code: lines.next_back().unwrap().parse().unwrap(), ..Log::default() };
        lines.for_each(|line| drop(log.read(line.as_bytes())));
        log
    }

    /// The log of the image's Borg for one of the cases in the script `recorded/record`.
    pub fn recorded(name: &str) -> Log {
        replay(&text_of(name))
    }

    #[test]
    fn a_live_source_a_notice_and_a_damaged_cache_leave_an_archive_complete() {
        for name in ["clean", "notice", "changed", "vanished", "changed-and-vanished", "damaged-cache"] {
            assert_eq!(recorded(name).doubt_about_archive(), None, "{name}");
        }
    }

    #[test]
    fn an_unreadable_file_is_found_whatever_its_name() {
        for log in ["latin1", "changed-and-unreadable"].map(recorded) {
            assert_eq!(log.failed_files.first_path.as_os_str().as_bytes(), b"B\xfccher");
            assert!(log.doubt_about_archive().unwrap().contains("B\\xfccher: dir_open: [Errno 13]"));
        }
    }

    #[test]
    fn a_warning_that_is_not_known_is_a_doubt_even_with_the_code_0() {
        assert!(recorded("lost-hints").doubt_about_archive().unwrap().contains("hints file missing"));
        assert_eq!(recorded("lost-hints").unrecognised.count, 1);
        assert!(replay("not JSON\n0").doubt_about_archive().unwrap().contains("not JSON"));
        let replaced = text_of("vanished").replace("BackupFileNotFoundError", "BackupRaceConditionError");
        assert!(replay(&replaced).doubt_about_archive().is_some());
    }

    #[test]
    fn an_exit_code_that_the_log_does_not_explain_is_a_doubt() {
        for (name, code) in [("clean", 105), ("clean", 1), ("changed", 1), ("vanished", 100)] {
            let doubt = Log { code, ..recorded(name) }.doubt_about_archive().unwrap();
            assert!(doubt.contains(&format!("the code {code}")), "{name}");
        }
    }

    #[test]
    fn a_file_name_cannot_pose_as_a_notice_or_a_lesser_warning() {
        for name in
            ["[compaction-withheld]", "[repository-full]", "[repository-damaged]", "Remote: a", "a: attrs: [Errno 1]"]
        {
            let log = replay(&text_of("latin1").replace("B\\udcfccher", name));
            assert!(log.doubt_about_archive().is_some(), "{name}");
            assert!(!log.is_compaction_withheld && !log.is_repository_full && !log.is_repository_damaged);
        }
        assert!(replay(&text_of("notice").replace("This ssh key", "[repository-damaged]")).is_repository_damaged);
    }

    #[test]
    fn an_extraction_may_lack_attributes_and_nothing_else() {
        assert_eq!(recorded("attributes").doubt_about_extraction(), None);
        for log in [recorded("unwritable"), recorded("vanished"), Log { code: 104, ..recorded("clean") }] {
            assert!(log.doubt_about_extraction().is_some(), "{log:?}");
        }
    }

    #[test]
    fn a_traceback_is_cut_down_to_its_error() {
        assert_eq!(recorded("full-cache").unrecognised.first, "OSError: [Errno 28] No space left on device");
    }
}
