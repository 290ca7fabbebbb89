//! Lists the files that make up a repository at its last commit.

use std::{fs, fs::File, io, path::Path};

use anyhow::{Context, Result, bail};
use borg_contract::upkeep::inventory::{Entry, Inventory};

use super::{
    config::Config,
    disk::{is_checksum, modified, unless_missing},
    hints::Hints,
    index::{NeededSegments, read_array},
    listing::{self, SegmentFile},
    salvage, segments,
};

pub(crate) const CONFIG: &str = "config";
const ATTIC_MAGIC: [u8; 8] = *b"ATTICSEG";
const PLAIN_FILES: [&str; 4] = [CONFIG, "README", "nonce", "transactions"];
const INDEX_FILES: [&str; 3] = ["index", "hints", "integrity"];

pub fn read(repository: &Path) -> Result<Inventory> {
    let place = repository.display();
    let unreadable = || format!("cannot read {place}");
    if !fs::metadata(repository).with_context(unreadable)?.is_dir() {
        bail!("{place} is not a directory. Specify the directory that holds borg's `config` and `data`.");
    }
    let config = Config::read(repository).with_context(unreadable)?;
    let version = config.as_ref().map(|config| config.get("version")).unwrap_or_default();
    if version == "2" || repository.join("config/version").exists() {
        bail!("{place} is a Borg 2 repository, but only Borg 1 repositories are supported.");
    }
    let Some(config) = config.filter(|config| version == "1" && !config.get("id").is_empty()) else {
        bail!("{place} is not a borg repository. Specify the directory that holds borg's `config` and `data`.");
    };
    let committed = listing::committed(repository).with_context(unreadable)?;
    let index = segments::index(repository).with_context(unreadable)?;
    let Some(last) = committed.last().filter(|last| index.as_ref().is_none_or(|i| i.number <= last.number)) else {
        bail!(
            "{place} is missing its last commit, so it is damaged or was only partly copied. Run `borg check` on \
                 it."
        );
    };

    let mut files = Vec::new();
    let transaction = index.map_or(last.number, |index| index.number);
    let index_files = INDEX_FILES.map(|kind| format!("{kind}.{transaction}"));
    for name in PLAIN_FILES.map(str::to_owned).into_iter().chain(index_files) {
        let metadata = unless_missing(fs::metadata(repository.join(&name))).with_context(unreadable)?;
        files.extend(metadata.map(|metadata| entry(name, &metadata)));
    }
    files.reserve_exact(committed.len());
    files.extend(committed.iter().map(|file| Entry { name: file.name(), bytes: file.bytes, modified: file.modified }));
    let size_of = |number| listing::size_among(&committed, number);
    let lost_segment = match Hints::read(repository, last.number) {
        Some(hints) => hints.needed_segments().find(|number| size_of(*number).is_none()),
        None => {
            let needs =
                NeededSegments::read(&repository.join(format!("index.{}", last.number))).with_context(unreadable)?;
            needs.unwrap_or_default().unmet(size_of).first().copied()
        }
    };
    let is_salvaged = salvage::is_marked(repository).with_context(unreadable)?;
    Ok(Inventory { repository_id: config.get("id"), files, lost_segment, is_salvaged, ..Inventory::default() })
}

/// Fails, and says why, if borg could not open or read the repository, although its files are all there.
pub(crate) fn ensure_borg_1(repository: &Path) -> Result<()> {
    let (place, config) = (repository.display(), Config::read(repository)?.context("the config has vanished")?);
    for name in ["segments_per_dir", "max_segment_size"] {
        if !config.get(name).parse::<u64>().is_ok_and(|value| value > 0) {
            bail!("borg cannot open {place}, because its config has no valid {name}. Take the config from a copy.");
        }
    }
    // An upgrade that was interrupted leaves segments of both formats.
    let is_attic = |file: &SegmentFile| {
        io::Result::Ok(read_array(&mut File::open(file.path_in(repository))?)? == Some(ATTIC_MAGIC))
    };
    // A segment that cannot be read is reported when it is sent.
    if listing::all(repository)?.iter().any(|file| is_attic(file).unwrap_or(false)) {
        bail!(
            "{place} is in the format of Attic, which borg cannot open. Convert it with `borg upgrade`, and use the result."
        );
    }
    Ok(())
}

/// The other side chooses the file names, so reject any name that could point outside the repository.
pub(crate) fn validate(inventory: &Inventory) -> Result<()> {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_valid = |name: &str| match (name.strip_prefix("data/"), name.split_once('.')) {
        (Some(rest), _) => rest.split_once('/').is_some_and(|(a, b)| is_number(a) && is_number(b)),
        (None, Some((kind, number))) => INDEX_FILES.contains(&kind) && is_number(number),
        (None, None) => PLAIN_FILES.contains(&name),
    };
    if !inventory.files.iter().all(|file| is_valid(&file.name))
        || !inventory.files.iter().any(|file| file.name == CONFIG)
        || !inventory.configs.keys().all(|name| is_checksum(name))
    {
        bail!("the files that were offered are not those of a borg repository");
    }
    Ok(())
}

pub(crate) fn entry(name: String, metadata: &fs::Metadata) -> Entry {
    Entry { name, bytes: metadata.len(), modified: modified(metadata) }
}

/// `None` unless this file is a segment.
pub fn as_segment(file: &Entry) -> Option<SegmentFile> {
    let directory = file.name.split('/').nth(1)?.parse().ok()?;
    Some(SegmentFile { directory, number: file.segment()?, bytes: file.bytes, modified: file.modified })
}

pub(crate) fn is_in(file: &Entry, directory: &Path) -> bool {
    fs::metadata(directory.join(&file.name)).is_ok_and(|metadata| metadata.len() == file.bytes)
}
