//! Finds an archive, and extracts it into a claim.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, ErrorKind, Read},
    os::unix::fs::MetadataExt,
    path::Path,
};

use anyhow::{Context, Result, bail};
use borg_crds::schedule::order::{Choice, DATA_DIR, Report};
use borg_storage::disk;
use rustix::process::getuid;
use serde::Deserialize;

use super::{
    Hopeless,
    archives::{Archive, Listing},
    backup::{MARKER, Measured},
    client::{self, Client, Tally},
};
use crate::{layout, session::tell};

pub fn inspect(url: &str, choice: &Choice, report: &mut Report) -> Result<()> {
    #[derive(Deserialize)]
    struct Info {
        archives: Vec<Measured>,
    }
    // What cannot be looked into may well hold data.
    let entries = disk::entries(Path::new(DATA_DIR));
    report.target_holds_data =
        !entries.is_ok_and(|entries| entries.iter().all(|entry| entry.file_name() == "lost+found"));

    let client = Client::new(url, &layout::runtime_dir())?;
    let (ending, listing) = client::run_for_json::<Listing>(client.command("list").arg("--consider-checkpoints"))?;
    ending.unless_failed()?;
    let name = choose(&listing.context("borg listed nothing")?, choice).map_err(Hopeless)?;
    let (ending, info) = client::run_for_json::<Info>(client.command("info").arg(location(&name)))?;
    ending.unless_failed()?;
    let archive = info.and_then(|mut info| info.archives.pop()).context("borg described no archive")?;
    report.original_bytes = Some(archive.stats.original_size);
    report.files = Some(archive.stats.nfiles);
    report.reader = serde_json::from_str(&archive.comment).ok();
    report.archive = Some(name);
    Ok(())
}

fn choose(listing: &Listing, choice: &Choice) -> Result<String, String> {
    let whole: Vec<Archive> = listing.scheduled().into_iter().filter(|archive| archive.is_whole).collect();
    if let Some(name) = &choice.archive {
        let latest: Vec<&str> = listing.archives.iter().rev().take(5).map(|listed| &*listed.name).collect();
        let is_there = listing.archives.iter().any(|listed| listed.name == *name);
        let missing = || format!("The repository has no archive {name}. Its latest are: {}.", latest.join(", "));
        return is_there.then(|| name.clone()).ok_or_else(missing);
    }
    let all: Vec<&str> = whole.iter().map(|archive| &*archive.series).collect::<BTreeSet<_>>().into_iter().collect();
    let series = match (choice.series.as_deref(), all.as_slice()) {
        (_, []) => {
            return Err("The repository has no whole archive of any schedule. Name one with --archive.".to_owned());
        }
        (Some(series), _) if all.contains(&series) => series,
        (None, [only]) => only,
        (series, _) => {
            let cause = series.map_or("several schedules".to_owned(), |series| format!("no schedule {series}"));
            return Err(format!("The repository has archives of {cause}. Name one of: {}.", all.join(", ")));
        }
    };
    let mut own = whole.iter().filter(|archive| archive.series == series);
    let oldest = own.clone().next().map_or("", |oldest| &oldest.name);
    let chosen = own.rfind(|archive| choice.before.is_none_or(|time| archive.time <= time));
    chosen.map(|archive| archive.name.clone()).ok_or_else(|| format!("No archive is that old. The oldest is {oldest}."))
}

pub fn run(url: &str, archive: &str, report: &mut Report) -> Result<()> {
    let client = Client::new(url, &layout::runtime_dir())?;
    let mut excludes = vec![format!("--exclude=pf:{MARKER}")];
    // The volume's root belongs to root, and borg would fail on its mode.
    excludes.extend((!getuid().is_root()).then(|| "--exclude=re:^\\.$".to_owned()));
    tell(&format!("Extracting {archive}"));
    let mut extract = client.command("extract");
    extract
        .current_dir(DATA_DIR)
        .args(["--numeric-ids", "--sparse", "--progress"])
        .args(&excludes)
        .arg(location(archive));
    let ending = client::run_quietly(&mut extract)?.unless_failed()?;

    let mut list = client.command("list");
    let (listed, differences) = client::run(list.arg("--json-lines").args(&excludes).arg(location(archive)), compare)?;
    listed.unless_failed()?;
    let Differences { missing, other_owner } = differences?;
    let (failed, uid) = (ending.failed_files, getuid().as_raw());
    let lost_content = ending.code >= 102 && failed.count > 0;
    if missing.count > 0 || lost_content {
        let example = if failed.count > 0 { &failed.first } else { &missing.first };
        bail!(Hopeless(format!(
            "Files that could not be restored as user {uid}: {}, such as {example}. \
             Give a larger claim, or another user with --run-as.",
            missing.count.max(failed.count)
        )));
    }
    let mut notes = Vec::new();
    if other_owner.count > 0 {
        notes.push(format!(
            "Files that did not get their owner or group back, since user {uid} may not set it: {}, such as {}. \
             With --run-as 0 they would.",
            other_owner.count, other_owner.first
        ));
    }
    if failed.count > 0 {
        notes.push(format!("Attributes that could not be set: {}, such as {}.", failed.count, failed.first));
    }
    report.message = notes.join(" ");
    Ok(())
}

#[derive(Default)]
struct Differences {
    missing: Tally,
    other_owner: Tally,
}

/// Borg says nothing when it may not set an owner, so each file is looked at.
fn compare(items: impl Read) -> Result<Differences> {
    #[derive(Deserialize)]
    struct Item {
        path: String,
        uid: u32,
        gid: u32,
    }
    let mut differences = Differences::default();
    for line in BufReader::new(items).lines() {
        let Item { path, uid, gid } = serde_json::from_str(&line?)?;
        match fs::symlink_metadata(Path::new(DATA_DIR).join(&path)) {
            Ok(found) if (found.uid(), found.gid()) != (uid, gid) => differences.other_owner.add(&path),
            // Borg lists a name that is not UTF-8 with question marks.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.contains('?') => differences.missing.add(&path),
            _ => {}
        }
    }
    Ok(differences)
}

/// Borg takes braces for placeholders.
fn location(archive: &str) -> String {
    format!("::{}", archive.replace('{', "{{").replace('}', "}}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_newest_whole_archive_of_the_series_is_chosen() {
        let names = [
            "shop.db.2026-01-01T03-00-00Z",
            "shop.db.2026-01-02T03-00-00Z",
            "shop.db.2026-01-03T03-00-00Z.partial",
            "shop.db-2.2026-01-04T03-00-00Z",
            "by-hand",
        ];
        let archives: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        let listing = json!({"repository": {"id": ""}, "encryption": {"mode": ""}, "archives": archives});
        let listing: Listing = serde_json::from_value(listing).unwrap();
        let chosen = |choice| choose(&listing, &serde_json::from_value(choice).unwrap());

        assert_eq!(chosen(json!({"series": "shop.db"})).unwrap(), names[1]);
        assert_eq!(chosen(json!({"series": "shop.db", "before": "2026-01-02T00:00:00Z"})).unwrap(), names[0]);
        assert_eq!(chosen(json!({"series": "shop.db", "archive": "by-hand"})).unwrap(), "by-hand");
        assert!(chosen(json!({"series": "shop.db", "before": "2025-01-01T00:00:00Z"})).unwrap_err().contains(names[0]));
        assert!(chosen(json!({})).unwrap_err().ends_with("shop.db, shop.db-2."));
    }
}
