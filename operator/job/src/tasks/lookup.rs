//! Finds the archive that a restore asks for, and reports what the restore needs to know about it.

use anyhow::Result;
use borg_crds::contract::job::{ArchiveChoice, JobReport};

use crate::{archives::choice, borg::client::Client, container::runtime_dir, target};

pub fn run(url: &str, wanted: &ArchiveChoice, report: &mut JobReport) -> Result<()> {
    report.target_holds_data = target::holds_data();
    let client = Client::new(url, None, &runtime_dir())?;
    let archive = choice::find(&client, wanted, report)?;
    let comment = choice::comment_of(&client, &archive)?;
    if wanted.is_for_exact_restore {
        choice::description_for_exact_restore(&archive, &comment)?;
    }
    // An archive that was made by hand can have any comment, so a comment that does not parse is ignored.
    report.reader = serde_json::from_str(&comment).ok();
    // The items are added up here, because `borg info` would first index every archive of the repository.
    let (mut bytes, mut files) = (0_i64, 0);
    choice::for_each_wanted(&client, &archive, &wanted.paths, |item| {
        (bytes, files) = (bytes.saturating_add_unsigned(item.size), files + 1);
        Ok(())
    })?;
    (report.original_bytes, report.files) = (Some(bytes), Some(files));
    Ok(())
}
