//! Finds out what the archives lack.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader},
    process::Command,
};

use anyhow::{Context, Result, bail};
use borg_contract::values::archive_path::ArchivePath;
use serde::Deserialize;

use super::name::{Archive, Kind};
use crate::borg::{
    client::{self, Client, location},
    failure::PermanentError,
    finding::Finding,
    item::unquote,
    log::Entry,
};

/// What one archive lacks.
#[derive(Default)]
pub struct Loss {
    pub is_gone: bool,
    /// Whether files are missing from its list, so that not even their names are known.
    pub lacks_items: bool,
    /// The files that are listed, but lack some of their content. Borg's log spells them for people.
    pub files: BTreeSet<String>,
}

/// By archive.
pub type Losses = BTreeMap<String, Loss>;

#[derive(Deserialize)]
struct Info {
    archives: Vec<Counted>,
}

#[derive(Deserialize)]
struct Counted {
    name: String,
    stats: Stats,
}

#[derive(Deserialize)]
struct Stats {
    nfiles: u64,
}

/// The command that compares the archives with the chunks that the repository has. It works in an append-only session.
pub fn check_command(client: &Client) -> Command {
    let mut check = client.command("check");
    check.args(["--archives-only", "--info"]);
    check
}

/// Runs a [`check_command`], and adds what it finds to `losses`. Returns whether borg has found nothing that does harm.
pub fn check(client: &Client, borg: &mut Command, losses: &mut Losses) -> Result<bool> {
    let (mut archive, mut is_unauthenticated, mut has_orphans) = (String::new(), false, false);
    let log = client::run_visiting(borg, |entry| match entry {
        Entry::Found(Finding::Archive(name)) => archive = name,
        Entry::Found(Finding::LostFile(file)) => {
            let path = file.strip_prefix(&format!("{archive}: ")).unwrap_or(&file);
            losses.entry(archive.clone()).or_default().files.insert(path.to_owned());
        }
        Entry::Found(Finding::LostItems) => losses.entry(archive.clone()).or_default().lacks_items = true,
        Entry::Found(Finding::LostArchive) => losses.entry(archive.clone()).or_default().is_gone = true,
        Entry::Found(Finding::Unauthenticated) => is_unauthenticated = true,
        Entry::Found(Finding::Orphans) => has_orphans = true,
        _ => {}
    })?;
    let log = client.unless_failed(log)?;
    if is_unauthenticated {
        bail!(PermanentError(client.subject.unauthenticated()));
    }
    Ok(log.code == 0 || (has_orphans && log.unrecognised.count == 0))
}

/// Adds the complete archives of schedules that list fewer files than they were made with. An earlier
/// `borg check --repair` drops the files of a lost part of the list, and leaves no other trace of that.
pub fn count_files(client: &Client, losses: &mut Losses) -> Result<()> {
    let Info { archives } = client.ask(client.command("info").arg("--glob-archives=*"))?;
    let is_complete = |name: &str| Archive::parse(name).is_some_and(|archive| archive.kind == Kind::Whole);
    for Counted { name, stats } in archives.into_iter().filter(|archive| is_complete(&archive.name)) {
        if survey(client, client.command("list").arg(location(&name)))?.files < stats.nfiles {
            losses.entry(name).or_default().lacks_items = true;
        }
    }
    Ok(())
}

/// The files in which borg has replaced lost content with zeros. A checkpoint can have a part of a file too.
pub fn broken_files(client: &Client, archive: &str) -> Result<Vec<ArchivePath>> {
    Ok(survey(client, client.command("list").args(["--consider-part-files", &location(archive)]))?.broken)
}

#[derive(Default)]
struct Survey {
    /// As in borg's own count, a file with several hard links counts once.
    files: u64,
    broken: Vec<ArchivePath>,
}

fn survey(client: &Client, list: &mut Command) -> Result<Survey> {
    let (log, survey) = client::run(list.arg("--format={mode}\t{health}\t{bpath!a}{NUL}"), |items| {
        let mut survey = Survey::default();
        for record in BufReader::new(items).split(0) {
            let record = String::from_utf8(record?)?;
            let [mode, health, path] = Vec::from_iter(record.split('\t')).try_into().ok().context(UNREADABLE)?;
            survey.files += u64::from(mode.starts_with('-'));
            if health == "broken" {
                survey.broken.push(ArchivePath::from_bytes(&unquote(path).context(UNREADABLE)?)?);
            }
        }
        Ok(survey)
    })?;
    client.unless_warned(log).and(survey)
}

const UNREADABLE: &str = "Borg's list of files cannot be read";
