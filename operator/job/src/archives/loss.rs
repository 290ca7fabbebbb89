//! Finds out what the archives lack.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader},
    process::Command,
};

use anyhow::{Context, Result, bail};
use borg_contract::values::archive_path::ArchivePath;
use serde::Deserialize;

use super::name::{Archive, looks_complete};
use crate::{
    borg::{
        client::{self, Client, location},
        failure::PermanentError,
        finding::Finding,
        item::unquote,
        log::Entry,
    },
    container::tell,
};

const UNREADABLE: &str = "Borg's list of files cannot be read";
/// A checkpoint leaves parts of a file in an archive, which borg hides but checks.
const WITH_PARTS: &str = "--consider-part-files";

/// What one archive lacks.
#[derive(Default)]
pub struct Loss {
    pub is_gone: bool,
    /// Whether files are missing from its list, so that not even their names are known.
    pub lacks_items: bool,
    /// The files that are listed, but lack some of their content.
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
    let mut lacks_manifest = false;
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
        Entry::Found(Finding::LostManifest) => lacks_manifest = true,
        _ => {}
    })?;
    let log = client.unless_failed(log)?;
    if is_unauthenticated {
        let subject = &client.subject;
        bail!(PermanentError(if lacks_manifest {
            subject.unauthenticated_without_manifest()
        } else {
            subject.unauthenticated()
        }));
    }
    if lacks_manifest {
        tell(
            "Lost: the list of archives. Borg makes it again from those that are left, so an archive that is lost too \
             is neither named nor counted",
        );
    }
    Ok(log.code == 0 || (has_orphans && log.unrecognised.count == 0))
}

/// Lists every archive, which only works once borg's check has no complaint. That check misses what an earlier repair has
/// left: a file with zeros whose chunks a later backup has stored again, and a list that is shorter than it was.
pub fn survey_all(client: &Client, losses: &mut Losses) -> Result<()> {
    let Info { archives } = client.ask(client.command("info").args([WITH_PARTS, "--glob-archives=*"]))?;
    for Counted { name, stats } in archives {
        let Survey { files, broken } = survey(client, &name)?;
        let is_complete = Archive::parse(&name).is_some() && looks_complete(&name);
        let loss = losses.entry(name).or_default();
        loss.lacks_items |= is_complete && files < stats.nfiles;
        loss.files = broken.iter().map(ArchivePath::to_string).collect();
    }
    losses.retain(|_, loss| loss.is_gone || loss.lacks_items || !loss.files.is_empty());
    Ok(())
}

#[derive(Debug, Default, PartialEq)]
pub struct Survey {
    /// As in borg's own count, a file with several hard links counts once.
    files: u64,
    /// The files in which borg has replaced lost content with zeros. A hard link comes before the file that it leads to,
    /// because `borg recreate` fails if it has to hand broken content on.
    pub broken: Vec<ArchivePath>,
}

pub fn survey(client: &Client, archive: &str) -> Result<Survey> {
    let mut list = client.command("list");
    list.args([WITH_PARTS, "--format={mode}\t{health}\t{bpath!a}\t{path!a}\t{source!a}{NUL}", &location(archive)]);
    let (log, survey) = client::run(&mut list, |items| Survey::read(BufReader::new(items)))?;
    client.unless_warned(log).and(survey)
}

impl Survey {
    fn read(items: impl BufRead) -> Result<Self> {
        let (mut survey, mut sources) = (Self::default(), BTreeSet::new());
        for record in items.split(0) {
            let record = String::from_utf8(record?)?;
            let [mode, health, bytes, path, source] =
                Vec::from_iter(record.split('\t')).try_into().ok().context(UNREADABLE)?;
            survey.files += u64::from(mode.starts_with('-'));
            if health == "broken" || (mode.starts_with('h') && sources.contains(source)) {
                sources.insert(path.to_owned());
                survey.broken.push(ArchivePath::from_bytes(&unquote(bytes).context(UNREADABLE)?)?);
            }
        }
        survey.broken.reverse();
        Ok(survey)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_hard_link_to_a_broken_file_is_broken_and_comes_before_it() {
        let items = [
            ("-", "broken", "a", ""),
            ("-", "healthy", "b", ""),
            ("h", "healthy", "c", "a"),
            ("h", "healthy", "d", "b"),
            ("l", "healthy", "e", "a"),
        ];
        let list = items
            .map(|(kind, health, path, source)| format!("{kind}rw\t{health}\t'{path}'\t'{path}'\t'{source}'\0"))
            .concat();
        let broken = [b"c", b"a"].map(|path| ArchivePath::from_bytes(path).unwrap()).into();
        assert_eq!(Survey::read(list.as_bytes()).unwrap(), Survey { files: 2, broken });
    }
}
