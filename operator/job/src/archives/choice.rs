//! Chooses the archive that a restore, a drill or `ls` asks for.

use std::{collections::BTreeSet, process::Command};

use anyhow::{Context, Result, bail};
use borg_contract::{
    job::{ArchiveChoice, JobReport, description::Description, doubt::Doubt, reading::FileEntry},
    values::archive_path::ArchivePath,
};
use jiff::Timestamp;

use super::name::{Archive, Kind, Listing, looks_complete};
use crate::{
    borg::{
        client::{self, Client, literal},
        failure::{MISSING, PermanentError},
        item,
    },
    source::sqlite,
};

/// Returns the archive's name. The report gets that too, and a warning if the archive may not be the one that is wanted.
pub(crate) fn find(client: &Client, choice: &ArchiveChoice, report: &mut JobReport) -> Result<String> {
    find_among_all(client, choice, report).map(|(name, _)| name)
}

/// Like [`find`], but also returns the list that it has chosen from.
pub(crate) fn find_among_all(
    client: &Client,
    choice: &ArchiveChoice,
    report: &mut JobReport,
) -> Result<(String, Listing)> {
    let glob = choice.namespace.as_ref().map_or("*".to_owned(), |namespace| format!("{namespace}.*"));
    let (log, listing) = client::run_for_json::<Listing>(&mut list(client, &glob))?;
    let is_intact = !log.is_repository_damaged;
    report.is_repository_empty = log.code == MISSING && is_intact;
    client.unless_warned(log)?;
    let Some(listing) = listing else { bail!("Borg's list of archives could not be parsed") };
    report.has_no_archive = is_intact && choice.series.as_ref().is_some_and(|series| has_no_files(&listing, series));
    let Chosen { name, warning } = choose(&listing, choice, Timestamp::now()).map_err(PermanentError)?;
    (report.archive, report.message) = (Some(name.clone()), warning.unwrap_or_default());
    Ok((name, listing))
}

/// Whether the series has no archive, or only archives that are known to be empty.
fn has_no_files(listing: &Listing, series: &str) -> bool {
    let mut own = listing.archives.iter().filter(|listed| listed.name.starts_with(&format!("{series}.")));
    own.all(|listed| Archive::parse(&listed.name).is_some_and(|archive| archive.kind == Kind::Empty))
}

pub(crate) fn list(client: &Client, glob: &str) -> Command {
    let mut list = client.command("list");
    list.args(["--consider-checkpoints", &format!("--glob-archives={}", literal(glob))]);
    list
}

/// Reading a comment takes a request for each archive, so `glob` should match few.
pub(crate) fn list_with_comments(client: &Client, glob: &str) -> Command {
    let mut list = list(client, glob);
    list.arg("--format={comment}");
    list
}

/// Returns the comment of `archive`. Fails if a restore has chosen it by default, and it is in doubt.
pub(crate) fn review(client: &Client, choice: &ArchiveChoice, archive: &str, makes_whole: bool) -> Result<String> {
    let wish = if choice.archive.is_none() { choice.restore.as_ref() } else { None };
    let series =
        if wish.is_some() { Archive::parse(archive).map(|chosen| format!("{}.*", chosen.series)) } else { None };
    let listing = client.ask::<Listing>(&mut list_with_comments(client, series.as_deref().unwrap_or(archive)));
    let listing = match series {
        Some(_) => listing.with_context(|| {
            format!("To do without the other archives, which cannot all be read, pass --archive {archive}")
        })?,
        None => listing?,
    };
    let entries = listing.entries();
    let chosen = entries.iter().find(|entry| entry.name == archive);
    match chosen
        .zip(wish)
        .and_then(|(chosen, wish)| Doubt::about(chosen, &entries, wish, makes_whole, Timestamp::now()))
    {
        Some(doubt) => bail!(PermanentError(doubt.to_string())),
        None => Ok(comment_in(listing, archive)),
    }
}

pub(crate) fn comment(client: &Client, archive: &str) -> Result<String> {
    Ok(comment_in(client.ask(&mut list_with_comments(client, archive))?, archive))
}

fn comment_in(listing: Listing, archive: &str) -> String {
    listing.archives.into_iter().find(|listed| listed.name == archive).map(|own| own.comment).unwrap_or_default()
}

/// An exact restore removes what the archive lacks. That is right only if it is known why the archive lacks it.
pub(crate) fn description_for_exact_restore(archive: &str, comment: &str) -> Result<Description, PermanentError> {
    let refuse = |cause: &str| {
        PermanentError(format!(
            "The archive {archive} {cause}, so --exact cannot tell which files to remove. Restore it with --merge, \
             or into a new PVC with --to-claim NEW_NAME."
        ))
    };
    if Archive::parse(archive).is_none() || !looks_complete(archive) {
        return Err(refuse("is not known to be complete"));
    }
    Description::parse(comment).ok_or_else(|| refuse("does not record the paths and excludes that it was made with"))
}

/// Like [`item::for_each`], but fails at the end if the archive has nothing at one of the paths.
pub(crate) fn for_each_wanted(
    client: &Client,
    archive: &str,
    paths: &[ArchivePath],
    mut visit: impl FnMut(FileEntry) -> Result<()>,
) -> Result<()> {
    // A restore may have to remove the log of a database that has none in the archive.
    let is_log_of = |log: &ArchivePath, database: &ArchivePath| {
        sqlite::LOGS.iter().any(|suffix| sqlite::beside(database.as_path(), suffix) == log.as_path())
    };
    let is_log = |path: &ArchivePath| paths.iter().any(|other| is_log_of(path, other));
    let mut unseen: Vec<&ArchivePath> = paths.iter().filter(|path| !path.is_root() && !is_log(path)).collect();
    item::for_each(client, archive, paths, |item| {
        unseen.retain(|path| !item.path.as_path().starts_with(path.as_path()));
        visit(item)
    })?;
    match unseen.first() {
        Some(path) => bail!(PermanentError(format!(
            "The archive {archive} has no {path}. Paths are relative to the root of the source, as `kubectl borg ls` \
             prints them. An older archive may have it: choose one with --before or --archive."
        ))),
        None => Ok(()),
    }
}

#[derive(Debug)]
pub struct Chosen {
    pub name: String,
    warning: Option<String>,
}

pub fn choose(listing: &Listing, choice: &ArchiveChoice, now: Timestamp) -> Result<Chosen, String> {
    if let Some(name) = &choice.archive {
        return choose_by_name(listing, name);
    }
    let scheduled = listing.scheduled();
    let whole = || scheduled.iter().filter(|archive| archive.has_whole_source());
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
    let is_hold = |archive: &&Archive| archive.held_until() > Some(now) && archive.series == series;
    let held = scheduled.iter().filter(is_hold).rfind(|hold| hold.time < chosen.time).map(|hold| {
        let larger =
            scheduled.iter().find(|held| hold.protects(held)).cloned().unwrap_or(hold.of_kind(Kind::Whole)).name;
        format!(
            "The source shrank sharply or was replaced before this archive was made, so files that you need may be \
             missing. Pass --archive {larger} for the last archive from before that."
        )
    });
    let is_skipped = |archive: &&Archive| {
        (archive.kind, &*archive.series) == (Kind::Damaged, series)
            && choice.before.is_none_or(|time| archive.time <= time)
    };
    let damaged = scheduled.iter().rfind(is_skipped).filter(|archive| archive.time > chosen.time).map(|archive| {
        format!("The newer archive {} has lost files, so it is restored only if --archive names it.", archive.name)
    });
    let warnings: Vec<String> = misdated.into_iter().chain(held).chain(damaged).chain(live_warning(chosen)).collect();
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
        archive if looks_complete(name) => archive.as_ref().and_then(live_warning),
        _ => Some(format!("The archive {name} is not a complete backup, and may lack files.")),
    };
    Ok(Chosen { name: name.to_owned(), warning })
}

fn live_warning(archive: &Archive) -> Option<String> {
    (archive.kind == Kind::Live)
        .then(|| format!("A database in the archive {} changed while it was read, and may be corrupt.", archive.name))
}

fn latest(listing: &Listing) -> String {
    let names: Vec<&str> = listing.archives.iter().rev().take(5).map(|listed| &*listed.name).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn listing(names: &[&str]) -> Listing {
        let archives: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
        let listing = json!({"repository": {"id": ""}, "encryption": {"mode": ""}, "archives": archives});
        serde_json::from_value(listing).unwrap()
    }

    fn chosen(names: &[&str], choice: serde_json::Value) -> Result<Chosen, String> {
        choose(&listing(names), &serde_json::from_value(choice).unwrap(), "2026-02-01T00:00:00Z".parse().unwrap())
    }

    #[test]
    fn any_archive_that_may_have_files_counts_as_an_archive() {
        let has_none = |suffix: &str| {
            has_no_files(
                &listing(&["shop.db-2.2026-01-01T03-00-00Z", &format!("shop.db.2026-01-01T03-00-00Z{suffix}")]),
                "shop.db",
            )
        };
        assert_eq!(
            [".empty.partial", "", ".partial", ".checkpoint", ".renamed"].map(has_none),
            [true, false, false, false, false]
        );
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
    fn an_exact_restore_needs_a_complete_archive_that_describes_itself() {
        let (name, comment) =
            ("shop.db.2026-01-01T03-00-00Z", r#"{"version":1,"paths":[],"excludes":[],"excludeCaches":false}"#);
        assert!(description_for_exact_restore(name, comment).is_ok());
        assert!(description_for_exact_restore(name, r#"{"uid":1,"gid":1,"groups":[]}"#).is_err());
        assert!(description_for_exact_restore(&format!("{name}.partial"), comment).is_err());
        assert!(description_for_exact_restore("by-hand", comment).is_err());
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
        let repaired = [names[0], "shop.db.2026-01-02T03-00-00Z.damaged"];
        assert!(chosen(&repaired, json!({})).unwrap().warning.unwrap().contains(repaired[1]));
    }
}
