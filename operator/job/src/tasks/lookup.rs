//! Finds the archive that a restore asks for.

use std::collections::BTreeSet;

use anyhow::Result;
use borg_crds::contract::job::{ArchiveChoice, JobReport};
use jiff::Timestamp;

use super::extract::{fold_items, target_holds_data};
use crate::{
    archives::name::{Archive, Kind, Listing},
    borg::{
        client::{Client, literal},
        failure::PermanentError,
    },
    container::runtime_dir,
};

pub fn run(url: &str, choice: &ArchiveChoice, report: &mut JobReport) -> Result<()> {
    report.target_holds_data = target_holds_data();
    let client = Client::new(url, None, &runtime_dir())?;
    let listing = client.ask(client.command("list").arg("--consider-checkpoints"))?;
    let Chosen { name, warning } = choose(&listing, choice, Timestamp::now()).map_err(PermanentError)?;
    // The items are added up here, because `borg info` would first index every archive of the repository.
    let (bytes, files) = fold_items(&client, &name, (0, 0), |(bytes, files), item| (bytes + item.size, files + 1))?;
    (report.original_bytes, report.files) = (Some(bytes), Some(files));
    let mut list = client.command("list");
    let alone: Listing =
        client.ask(list.args(["--format={comment}", &format!("--glob-archives={}", literal(&name))]))?;
    // An archive that was made by hand can have any comment, so a comment that does not parse is ignored.
    report.reader = alone.archives.first().and_then(|archive| serde_json::from_str(&archive.comment).ok());
    (report.archive, report.message) = (Some(name), warning.unwrap_or_default());
    Ok(())
}

#[derive(Debug)]
struct Chosen {
    name: String,
    warning: Option<String>,
}

fn choose(listing: &Listing, choice: &ArchiveChoice, now: Timestamp) -> Result<Chosen, String> {
    if let Some(name) = &choice.archive {
        return choose_by_name(listing, name);
    }
    let scheduled = listing.scheduled();
    let whole = || scheduled.iter().filter(|archive| archive.kind == Kind::Whole);
    let all: Vec<&str> = whole().map(|archive| &*archive.series).collect::<BTreeSet<_>>().into_iter().collect();
    let series = match (choice.series.as_deref(), all.as_slice()) {
        (_, []) => {
            return Err(format!(
                "The repository has no complete archive of any schedule. To restore another archive, name it with \
                 --archive. The latest archives are: {}.",
                latest(listing)
            ));
        }
        (Some(series), _) if all.contains(&series) => series,
        (None, [only]) => only,
        (series, _) => {
            let cause = series.map_or("archives of several schedules".to_owned(), |series| {
                format!("no complete archive of the schedule {series}")
            });
            return Err(format!(
                "The repository has {cause}. Pass one of these as the schedule's name: {}.",
                all.join(", ")
            ));
        }
    };
    let own = || whole().filter(|archive| archive.series == series);
    let misdated = own().rfind(|archive| archive.is_from_the_future(now)).map(|archive| {
        format!("The archive {} is dated in the future, so it is restored only if --archive names it.", archive.name)
    });
    let dated = || own().filter(|archive| !archive.is_from_the_future(now));
    let Some(oldest) = dated().next() else { return Err(misdated.unwrap_or_default()) };
    let chosen = dated().rfind(|archive| choice.before.is_none_or(|time| archive.time <= time));
    let chosen = chosen
        .ok_or_else(|| format!("No complete archive is as old as --before asks for. The oldest is {}.", oldest.name))?;
    let is_hold = |archive: &&Archive| matches!(archive.kind, Kind::Hold(_)) && archive.series == series;
    let held = scheduled.iter().filter(is_hold).rfind(|hold| hold.time < chosen.time).map(|hold| {
        let larger = hold.of_kind(Kind::Whole).name;
        format!(
            "The source shrank sharply before this archive was made, so files that you need may be missing. Pass \
             --archive {larger} to restore the last archive from before it shrank."
        )
    });
    let warnings: Vec<String> = misdated.into_iter().chain(held).collect();
    Ok(Chosen { name: chosen.name.clone(), warning: (!warnings.is_empty()).then(|| warnings.join(" ")) })
}

fn choose_by_name(listing: &Listing, name: &str) -> Result<Chosen, String> {
    if !listing.archives.iter().any(|listed| listed.name == name) {
        return Err(format!("The repository has no archive {name}. The latest archives are: {}.", latest(listing)));
    }
    let warning = match Archive::parse(name) {
        Some(hold @ Archive { kind: Kind::Hold(_), .. }) => {
            return Err(format!(
                "The archive {name} only marks a hold, and has none of your files. To restore the held archive, pass \
                 --archive {}.",
                hold.of_kind(Kind::Whole).name
            ));
        }
        Some(Archive { kind: Kind::Whole, .. }) | None => None,
        Some(_) => Some(format!("The archive {name} is not a complete backup, and may lack files.")),
    };
    Ok(Chosen { name: name.to_owned(), warning })
}

fn latest(listing: &Listing) -> String {
    let names: Vec<&str> = listing.archives.iter().rev().take(5).map(|listed| &*listed.name).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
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
    fn the_newest_complete_archive_of_the_series_is_chosen() {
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
