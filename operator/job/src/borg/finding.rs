//! What `borg check --info` says about the archives. It has only sentences for that.

#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// The findings that follow are about this archive.
    Archive(String),
    /// The archive's name, a colon, a space, and the file's path.
    LostFile(String),
    /// A part of the archive's list of files is lost, and with it the names of those files.
    LostItems,
    LostArchive,
    LostManifest,
    /// A repair would delete this archive.
    Unauthenticated,
    /// Chunks that no archive names, as after a read error in a backup. They do no harm, but make the check fail.
    Orphans,
    /// The last line of a check that has failed.
    Summary,
}

impl Finding {
    pub fn parse(message: &str) -> Option<Self> {
        if let Some((name, _)) = message.strip_prefix("Analyzing archive ").and_then(|rest| rest.rsplit_once(" (")) {
            return Some(Self::Archive(name.to_owned()));
        }
        // A file can have any name, so this comes before the others.
        let of_file = [": New missing file chunk detected (", ": Previously missing file chunk is still missing ("];
        if let Some((file, _)) = of_file.iter().find_map(|words| message.rsplit_once(words)) {
            return Some(Self::LostFile(file.to_owned()));
        }
        // Borg announces the deletion even if it is only checking.
        if message.starts_with("Archive TAM authentication issue") || message.starts_with("This archive will ") {
            Some(Self::Unauthenticated)
        } else if message.starts_with("Archive metadata block ") {
            Some(Self::LostArchive)
        } else if message.starts_with("Repository manifest ") {
            Some(Self::LostManifest)
        } else if message.ends_with(" orphaned objects found!") {
            Some(Self::Orphans)
        } else if message == "Archive consistency check complete, problems found." {
            Some(Self::Summary)
        } else {
            message.contains(" [chunk: ").then_some(Self::LostItems)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Finding::*, *};

    #[test]
    fn each_finding_of_borg_1_4_is_recognised_whatever_a_file_is_called() {
        let missing = "New missing file chunk detected (Byte 0-9, Chunk ab). Replacing with all-zero chunk.";
        for (message, expected) in [
            ("Analyzing archive a (b) (1/2)", Some(Archive("a (b)".to_owned()))),
            (&format!("a: x [chunk: y: {missing}"), Some(LostFile("a: x [chunk: y".to_owned()))),
            ("item metadata chunk missing [chunk: 000000_ab]", Some(LostItems)),
            ("Archive metadata block ab is missing!", Some(LostArchive)),
            ("Archive TAM authentication issue for archive a: Data integrity error", Some(Unauthenticated)),
            ("3 orphaned objects found!", Some(Orphans)),
            ("Repository manifest not found!", Some(LostManifest)),
            ("Rebuilding missing manifest", None),
        ] {
            assert_eq!(Finding::parse(message), expected, "{message}");
        }
    }
}
