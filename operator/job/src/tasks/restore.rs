//! Finds an archive, and extracts it into a PVC.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader, ErrorKind},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use anyhow::{Context, Result, bail};
use borg_crds::contract::job::{Choice, DATA_DIR, Report};
use borg_storage::format::disk;
use jiff::Timestamp;
use rustix::process::getuid;

use crate::{
    archives::{
        name::{Archive, Kind, Listing},
        series::MARKER,
    },
    borg::{
        client::{self, Client, literal, location},
        failure::Hopeless,
        item::Item,
        log::Tally,
    },
    container::{runtime_dir, tell},
};

pub fn inspect(url: &str, choice: &Choice, report: &mut Report) -> Result<()> {
    // What cannot be looked into may well hold data.
    let entries = disk::entries(Path::new(DATA_DIR));
    report.target_holds_data =
        !entries.is_ok_and(|entries| entries.iter().all(|entry| entry.file_name() == "lost+found"));

    let client = Client::new(url, None, &runtime_dir())?;
    let listing = client.ask(client.command("list").arg("--consider-checkpoints"))?;
    let Chosen { name, warning } = choose(&listing, choice, Timestamp::now()).map_err(Hopeless)?;
    // `borg info` would first index every archive of the repository.
    let (bytes, files) = fold_items(&client, &name, (0, 0), |(bytes, files), item| (bytes + item.size, files + 1))?;
    (report.original_bytes, report.files) = (Some(bytes), Some(files));
    let mut list = client.command("list");
    let alone: Listing =
        client.ask(list.args(["--format={comment}", &format!("--glob-archives={}", literal(&name))]))?;
    // An archive that was made by hand has any comment.
    report.reader = alone.archives.first().and_then(|archive| serde_json::from_str(&archive.comment).ok());
    (report.archive, report.message) = (Some(name), warning.unwrap_or_default());
    Ok(())
}

#[derive(Debug)]
struct Chosen {
    name: String,
    warning: Option<String>,
}

fn choose(listing: &Listing, choice: &Choice, now: Timestamp) -> Result<Chosen, String> {
    if let Some(name) = &choice.archive {
        return choose_by_name(listing, name);
    }
    let scheduled = listing.scheduled();
    let whole = || scheduled.iter().filter(|archive| archive.kind == Kind::Whole);
    let all: Vec<&str> = whole().map(|archive| &*archive.series).collect::<BTreeSet<_>>().into_iter().collect();
    let series = match (choice.series.as_deref(), all.as_slice()) {
        (_, []) => {
            return Err(format!(
                "The repository has no whole archive of any schedule. Name another with --archive. Its latest are: {}.",
                latest(listing)
            ));
        }
        (Some(series), _) if all.contains(&series) => series,
        (None, [only]) => only,
        (series, _) => {
            let cause = series.map_or("several schedules".to_owned(), |series| format!("no schedule {series}"));
            return Err(format!("The repository has archives of {cause}. Name one of: {}.", all.join(", ")));
        }
    };
    let own = || whole().filter(|archive| archive.series == series);
    let misdated = own().rfind(|archive| archive.is_from_the_future(now)).map(|archive| {
        format!("The archive {} is dated in the future, so it is restored only if --archive names it.", archive.name)
    });
    let dated = || own().filter(|archive| !archive.is_from_the_future(now));
    let Some(oldest) = dated().next() else { return Err(misdated.unwrap_or_default()) };
    let chosen = dated().rfind(|archive| choice.before.is_none_or(|time| archive.time <= time));
    let chosen = chosen.ok_or_else(|| format!("No archive is that old. The oldest is {}.", oldest.name))?;
    let is_hold = |archive: &&Archive| matches!(archive.kind, Kind::Hold(_)) && archive.series == series;
    let held = scheduled.iter().filter(is_hold).rfind(|hold| hold.time < chosen.time).map(|hold| {
        let larger = hold.of_kind(Kind::Whole).name;
        format!("The source shrank before this archive was made. --archive {larger} restores what it had until then.")
    });
    let warnings: Vec<String> = misdated.into_iter().chain(held).collect();
    Ok(Chosen { name: chosen.name.clone(), warning: (!warnings.is_empty()).then(|| warnings.join(" ")) })
}

fn choose_by_name(listing: &Listing, name: &str) -> Result<Chosen, String> {
    if !listing.archives.iter().any(|listed| listed.name == name) {
        return Err(format!("The repository has no archive {name}. Its latest are: {}.", latest(listing)));
    }
    let warning = match Archive::parse(name) {
        Some(hold @ Archive { kind: Kind::Hold(_), .. }) => {
            return Err(format!("{name} only marks a hold. Pass --archive {}.", hold.of_kind(Kind::Whole).name));
        }
        Some(Archive { kind: Kind::Whole, .. }) | None => None,
        Some(_) => Some(format!("The archive {name} is not a whole backup, and may lack files.")),
    };
    Ok(Chosen { name: name.to_owned(), warning })
}

fn latest(listing: &Listing) -> String {
    let names: Vec<&str> = listing.archives.iter().rev().take(5).map(|listed| &*listed.name).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

pub fn run(url: &str, archive: &str, report: &mut Report) -> Result<()> {
    let client = Client::new(url, None, &runtime_dir())?;
    tell(&format!("Extracting {archive}"));
    let mut extract = client.command("extract");
    extract.current_dir(DATA_DIR).args(["--numeric-ids", "--sparse", "--progress", &format!("--exclude=pf:{MARKER}")]);
    // Borg would make the parents that an archive lacks with the mode 700, which locks the application out.
    extract.arg("--umask=022");
    // The volume's root belongs to root, and borg would fail on its mode.
    extract.args((!getuid().is_root()).then_some("--exclude=re:^\\.$"));
    let log = client.unless_failed(client::run_quietly(extract.arg(location(archive)))?)?;

    let Differences { missing, other_owner } = fold_items(&client, archive, Differences::default(), Differences::with)?;
    let (failed, uid) = (&log.failed_files, getuid().as_raw());
    if missing.count > 0 || failed.count > 0 {
        let example = if failed.count > 0 { &failed.first } else { &missing.first };
        bail!(Hopeless(format!(
            "Files that could not be restored as user {uid}: {}, such as {example}. \
             Give a larger PVC, or another user with --run-as.",
            missing.count.max(failed.count)
        )));
    }
    if let Some(doubt) = log.doubt_about_extraction() {
        bail!("Files may be missing, because {doubt}.");
    }
    let mut notes = Vec::new();
    if other_owner.count > 0 {
        notes.push(format!(
            "Files that did not get their owner or group back, since user {uid} may not set it: {}, such as {}. \
             With --run-as 0 they would.",
            other_owner.count, other_owner.first
        ));
    }
    for attributes in [&log.failed_attributes, &log.failed_extended_attributes].iter().filter(|tally| tally.count > 0) {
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
        match fs::symlink_metadata(Path::new(DATA_DIR).join(OsStr::from_bytes(&path))) {
            // A volume's root that was root's stays so, and the kubelet sets its group.
            Ok(_) if path == b"." && uid == 0 => {}
            Ok(found) if (found.uid(), found.gid()) != (uid, gid) => self.other_owner.add(&path),
            // A directory that has its own mode back can shut this user out.
            Err(error) if error.kind() != ErrorKind::PermissionDenied => self.missing.add(&path),
            _ => {}
        }
        self
    }
}

/// Goes through the archive's items in constant memory.
fn fold_items<T>(client: &Client, archive: &str, start: T, add: impl Fn(T, Item) -> T) -> Result<T> {
    let mut list = client.command("list");
    list.args([Item::FORMAT, &format!("--exclude=pf:{MARKER}"), &location(archive)]);
    let (log, sum) = client::run(&mut list, |items| {
        BufReader::new(items).split(0).try_fold(start, |sum, record| {
            anyhow::Ok(add(sum, Item::parse(&record?).context("Borg's list of files cannot be read")?))
        })
    })?;
    client.unless_warned(log).and(sum)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn chosen(names: &[&str], choice: serde_json::Value) -> Result<Chosen, String> {
        let archives: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        let listing = json!({"repository": {"id": ""}, "encryption": {"mode": ""}, "archives": archives});
        let now = "2026-02-01T00:00:00Z".parse().unwrap();
        choose(&serde_json::from_value(listing).unwrap(), &serde_json::from_value(choice).unwrap(), now)
    }

    #[test]
    fn the_newest_whole_archive_of_the_series_is_chosen() {
        let names = [
            "shop.db.2026-01-01T03-00-00Z",
            "shop.db.2026-01-02T03-00-00Z",
            "shop.db.2026-01-03T03-00-00Z.partial",
            "shop.db-2.2026-01-04T03-00-00Z",
            "by-hand",
        ];
        let chosen = |choice| chosen(&names, choice).map(|chosen| chosen.name);
        assert_eq!(chosen(json!({"series": "shop.db"})).unwrap(), names[1]);
        assert_eq!(chosen(json!({"series": "shop.db", "before": "2026-01-02T00:00:00Z"})).unwrap(), names[0]);
        assert_eq!(chosen(json!({"series": "shop.db", "archive": "by-hand"})).unwrap(), "by-hand");
        assert!(chosen(json!({"series": "shop.db", "before": "2025-01-01T00:00:00Z"})).unwrap_err().contains(names[0]));
        assert!(chosen(json!({})).unwrap_err().ends_with("shop.db, shop.db-2."));
    }

    #[test]
    fn an_archive_from_the_future_is_restored_only_by_name() {
        let names = ["shop.db.2026-01-01T03-00-00Z", "shop.db.2031-01-01T03-00-00Z"];
        let newest = chosen(&names, json!({})).unwrap();
        assert_eq!(newest.name, names[0]);
        assert!(newest.warning.unwrap().contains(names[1]));
        assert!(chosen(&names[1..], json!({})).unwrap_err().contains("dated in the future"));
        assert_eq!(chosen(&names, json!({"archive": names[1]})).unwrap().name, names[1]);
    }

    #[test]
    fn a_restore_says_when_a_fuller_archive_exists() {
        let names = [
            "shop.db.2026-01-01T03-00-00Z",
            "shop.db.2026-01-01T03-00-00Z.held-until-2026-02-01T03-00-00Z",
            "shop.db.2026-01-02T03-00-00Z",
            "shop.db.2026-01-03T03-00-00Z.partial",
        ];
        assert!(chosen(&names, json!({})).unwrap().warning.unwrap().contains(&format!("--archive {} ", names[0])));
        assert!(chosen(&names, json!({"archive": names[3]})).unwrap().warning.unwrap().contains("may lack files"));
        assert!(chosen(&names, json!({"archive": names[1]})).unwrap_err().contains("only marks a hold"));
    }
}
