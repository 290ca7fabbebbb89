//! Finds an archive, and extracts it into a claim.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, ErrorKind},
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
    backup::MARKER,
    client::{self, Client, Tally},
};
use crate::{layout, notes::tell};

pub fn inspect(url: &str, choice: &Choice, report: &mut Report) -> Result<()> {
    // What cannot be looked into may well hold data.
    let entries = disk::entries(Path::new(DATA_DIR));
    report.target_holds_data =
        !entries.is_ok_and(|entries| entries.iter().all(|entry| entry.file_name() == "lost+found"));

    let client = Client::new(url, &layout::runtime_dir())?;
    let (ending, listing) = client::run_for_json::<Listing>(client.command("list").arg("--consider-checkpoints"))?;
    ending.unless_failed()?;
    let name = choose(&listing.context("borg listed nothing")?, choice).map_err(Hopeless)?;
    // `borg info` would first index every archive of the repository.
    let (bytes, files) = fold_items(&client, &name, (0, 0), |(bytes, files), item| (bytes + item.size, files + 1))?;
    (report.original_bytes, report.files) = (Some(bytes), Some(files));
    let mut list = client.command("list");
    let (_, alone) =
        client::run_for_json::<Listing>(list.args(["--format={comment}", &format!("--glob-archives={name}")]))?;
    report.reader = alone.and_then(|alone| serde_json::from_str(&alone.archives.first()?.comment).ok());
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

    let Differences { missing, other_owner } = fold_items(&client, archive, Differences::default(), Differences::with)?;
    let (failed, attributes, uid) = (ending.failed_files, ending.failed_attributes, getuid().as_raw());
    if missing.count > 0 || failed.count > 0 {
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
    if attributes.count > 0 {
        notes.push(format!("Attributes that could not be set: {}, such as {}.", attributes.count, attributes.first));
    }
    report.message = notes.join(" ");
    Ok(())
}

#[derive(Default)]
struct Differences {
    missing: Tally,
    other_owner: Tally,
}

impl Differences {
    /// Borg says nothing when it may not set an owner, so each file is looked at.
    fn with(mut self, Item { path, uid, gid, .. }: Item) -> Self {
        match fs::symlink_metadata(Path::new(DATA_DIR).join(&path)) {
            // A volume's root that was root's stays so, and the kubelet sets its group.
            Ok(_) if path == "." && uid == 0 => {}
            Ok(found) if (found.uid(), found.gid()) != (uid, gid) => self.other_owner.add(&path),
            // Borg lists a name that is not UTF-8 with question marks.
            Err(error) if error.kind() == ErrorKind::NotFound && !path.contains('?') => self.missing.add(&path),
            _ => {}
        }
        self
    }
}

#[derive(Deserialize)]
struct Item {
    path: String,
    uid: u32,
    gid: u32,
    size: i64,
}

/// Goes through the archive's items in constant memory.
fn fold_items<T>(client: &Client, archive: &str, start: T, add: impl Fn(T, Item) -> T) -> Result<T> {
    let mut list = client.command("list");
    list.args(["--json-lines", &format!("--exclude=pf:{MARKER}"), &location(archive)]);
    let (ending, sum) = client::run(&mut list, |items| {
        BufReader::new(items).lines().try_fold(start, |sum, line| anyhow::Ok(add(sum, serde_json::from_str(&line?)?)))
    })?;
    ending.unless_failed().and(sum)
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
