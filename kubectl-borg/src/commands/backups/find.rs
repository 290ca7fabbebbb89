use std::{collections::BTreeMap, io::BufRead};

use anyhow::{Result, bail};
use borg_contract::{
    job::reading::{ArchiveEntry, ArchiveState, FileType, Match, Question},
    names::ARCHIVE_TIME,
    values::{archive_path::ArchivePath, size::Size},
};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cluster::{
        Cluster, ConnectionFlags,
        schedule::{
            jobs::{Reader, each_line},
            origin::{Maker, Origin},
        },
    },
    terminal::output::{self, Column, OutputFlags, or_none},
};

/// Their names go into the URL of a request.
const ARCHIVES_IN_A_QUESTION: usize = 100;
const MAX_VERSIONS: usize = 100_000;
const MAX_COMMANDS: usize = 5;

#[derive(Args)]
#[command(mut_arg("archive", |flag| flag.help("Search only the archive of this name")))]
#[command(mut_arg("before", |flag| flag.help("Search only the archives made up to this time, date or age, such as 3d")))]
#[command(after_help = "Each row is one version of a file's content. Its state is Current if the newest complete \
archive has it, Replaced if that archive has another version, and otherwise Deleted. With -o json, each version also has \
all of its archives, and the command that restores it. The command fails if nothing matches.

Examples:
  kubectl borg find web-data 'invoice-*.pdf'
  kubectl borg find volumes /html/uploads --before 30d")]
pub struct Find {
    /// The schedule that made the archives, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: Maker,

    /// A name or a path at any depth, or from the root if it begins with /; *, ** and ? work as in borg's sh: patterns
    pattern: String,

    #[command(flatten)]
    origin: Origin,

    #[command(flatten)]
    output: OutputFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    path: ArchivePath,
    claim: Option<String>,
    state: State,
    size: u64,
    mtime: Timestamp,
    /// Oldest first.
    archives: Vec<String>,
    restore_command: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum State {
    Current,
    Replaced,
    Deleted,
}

/// By series and path, and then by content. Each version has its size, its time and the positions of its archives.
type Sightings = BTreeMap<(Option<String>, ArchivePath), BTreeMap<String, (u64, Timestamp, Vec<usize>)>>;

const COLUMNS: [Column<Version>; 8] = [
    ("PATH", false, |row| row.path.to_string()),
    ("STATE", false, |row| format!("{:?}", row.state)),
    ("SIZE", false, |row| Size(row.size).approximate()),
    ("MODIFIED", false, |row| format!("{:.0}", row.mtime)),
    ("ARCHIVES", false, |row| row.archives.len().to_string()),
    ("LAST ARCHIVE", false, |row| or_none(row.archives.last())),
    ("FIRST ARCHIVE", true, |row| or_none(row.archives.first())),
    ("PVC", true, |row| or_none(row.claim.as_ref())),
];

impl Find {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.origin.route.read_passphrase()?;
        let cluster = connection.connect().await?;
        let schedule = self.origin.key_owner(&cluster, &mut self.name).await?;
        let search = async |reader: &Reader<'_>| {
            let (mut archives, id) = (reader.archives().await?.0, self.name.id(&cluster.namespace));
            archives.retain(|archive| archive.is_of(&id));
            Ok((self.search(reader, &archives).await?, archives))
        };
        let (sightings, archives) = self.origin.with_reader(&cluster, schedule.as_ref(), search).await?;
        let found = versions(sightings, &archives, |archive, path| self.restore_command(&cluster, archive, path));
        if found.is_empty() {
            let count = archives.iter().filter(|archive| self.origin.admits(archive)).count();
            bail!(
                "no file matches {} in the {count} archives of {}. To match a part of a name, put * around it.",
                self.pattern,
                self.name
            );
        }
        self.output.print_list(&found, |version| version.path.to_string(), &COLUMNS)?;
        let files = found.chunk_by(|one, other| (&one.claim, &one.path) == (&other.claim, &other.path));
        let deleted = Vec::from_iter(files.filter_map(<[_]>::last).filter(|last| last.state == State::Deleted));
        for Version { path, archives, restore_command, .. } in deleted.iter().take(MAX_COMMANDS) {
            output::note(&format!(
                "The last archive that has {path} is {}. To get it back, run `{restore_command}`.",
                or_none(archives.last())
            ));
        }
        if deleted.len() > MAX_COMMANDS {
            output::note(&format!(
                "{} more files are deleted. --path also takes a directory.",
                deleted.len() - MAX_COMMANDS
            ));
        }
        Ok(())
    }

    async fn search(&self, reader: &Reader<'_>, archives: &[ArchiveEntry]) -> Result<Sightings> {
        let typed = self.pattern.trim_start_matches("./").trim_end_matches('/');
        let pattern = typed.strip_prefix('/').map_or_else(|| format!("**/{typed}"), str::to_owned);
        // A file's state comes from the newest archive, also where the flags leave that out.
        let is_wanted = |(position, archive): &(usize, &ArchiveEntry)| {
            self.origin.admits(archive) || newest(archives, &archive.schedule) == Some(*position)
        };
        let (wanted, mut sightings) = (Vec::from_iter(archives.iter().enumerate().filter(is_wanted)), Sightings::new());
        for batch in wanted.chunks(ARCHIVES_IN_A_QUESTION) {
            let places = BTreeMap::from_iter(
                batch.iter().map(|(position, one)| (one.name.clone(), (*position, one.schedule.clone()))),
            );
            let question = Question::Find { archives: places.keys().cloned().collect(), pattern: pattern.clone() };
            let collect = move |answer: &mut dyn BufRead| {
                each_line(answer, |found: Match| match places.get(&found.archive) {
                    _ if sightings.len() > MAX_VERSIONS => {
                        bail!("more than {MAX_VERSIONS} files match. Use a narrower pattern.")
                    }
                    Some((position, series)) => {
                        record(&mut sightings, *position, series.clone(), found);
                        Ok(())
                    }
                    None => bail!("the pod's answer is malformed."),
                })?;
                Ok(sightings)
            };
            (sightings, _) = reader.ask(question, collect).await?;
        }
        let is_admitted = |position: &usize| archives.get(*position).is_some_and(|archive| self.origin.admits(archive));
        sightings.retain(|_, versions| versions.values().any(|(.., positions)| positions.iter().any(is_admitted)));
        Ok(sightings)
    }

    fn restore_command(&self, cluster: &Cluster, archive: &ArchiveEntry, path: &ArchivePath) -> String {
        let is_of_child = archive.schedule != Some(self.name.id(&cluster.namespace).series());
        let claim = match archive.claim_name() {
            Some(claim) if is_of_child => format!("/{claim}"),
            _ => String::new(),
        };
        let quoted = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
        let from = self.origin.route.repository(cluster).map(|id| format!(" --from {id}")).unwrap_or_default();
        // A name that begins with a hyphen must not be taken for a flag.
        let path = format!("{}{path}", if path.as_bytes().starts_with(b"-") { "./" } else { "" });
        format!(
            "{}{from} --archive {} --path {} --to-dir restored-{}",
            cluster.command("restore", &quoted(&format!("{}{claim}", self.name))),
            quoted(&archive.name),
            quoted(&path),
            archive.time.strftime(ARCHIVE_TIME)
        )
    }
}

fn record(sightings: &mut Sightings, position: usize, series: Option<String>, Match { file, content, .. }: Match) {
    // Borg has the content of a file with hard links only under its first name.
    let identity = match file.r#type {
        FileType::Directory => return,
        FileType::File => content,
        FileType::SymbolicLink => file.link_target.unwrap_or_default(),
        FileType::HardLink | FileType::Special => format!("{} {}", file.size, file.mtime),
    };
    let (_, mtime, positions) = sightings.entry((series, file.path)).or_default().entry(identity).or_insert((
        file.size,
        file.mtime,
        Vec::new(),
    ));
    *mtime = file.mtime.max(*mtime);
    positions.push(position);
}

/// The position of the series' newest archive that shows whether a file still exists.
fn newest(archives: &[ArchiveEntry], series: &Option<String>) -> Option<usize> {
    let has_all = |state| matches!(state, ArchiveState::Complete | ArchiveState::LiveDatabase | ArchiveState::Empty);
    archives.iter().rposition(|archive| archive.schedule == *series && has_all(archive.state))
}

/// The versions of one file are together, oldest first.
fn versions(
    sightings: Sightings,
    archives: &[ArchiveEntry],
    command: impl Fn(&ArchiveEntry, &ArchivePath) -> String,
) -> Vec<Version> {
    let mut all = Vec::new();
    for ((series, path), found) in sightings {
        let mut found = Vec::from_iter(found.into_values());
        found.iter_mut().for_each(|(.., positions)| positions.sort_unstable());
        found.sort_by_key(|(.., positions)| positions.last().copied());
        let newest = newest(archives, &series);
        let is_current = |positions: &[usize]| positions.last().copied() >= newest;
        let exists = found.iter().any(|(.., positions)| is_current(positions));
        for (size, mtime, positions) in found {
            let own = Vec::from_iter(positions.iter().filter_map(|position| archives.get(*position)));
            let Some(last) = own.last() else { continue };
            let state = if is_current(&positions) {
                State::Current
            } else if exists {
                State::Replaced
            } else {
                State::Deleted
            };
            let (claim, restore_command) = (last.claim_name().map(str::to_owned), command(last, &path));
            let archives = own.iter().map(|archive| archive.name.clone()).collect();
            all.push(Version { path: path.clone(), claim, state, size, mtime, archives, restore_command });
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_file_is_deleted_only_if_a_complete_archive_lacks_it() {
        let archive =
            |(name, state)| json!({"name": name, "time": Timestamp::UNIX_EPOCH, "state": state, "schedule": "shop.db"});
        let archives = [("0", "Complete"), ("1", "Complete"), ("2", "Complete"), ("3", "Partial")].map(archive);
        let archives: Vec<ArchiveEntry> = serde_json::from_value(json!(archives)).unwrap();
        let mut sightings = Sightings::new();
        for (position, path, content) in
            [(1, "gone", "a"), (0, "gone", "a"), (2, "kept", "a"), (1, "kept", "b"), (0, "kept", "a")]
        {
            let file = json!({"path": path, "type": "File", "mode": "", "uid": 0, "gid": 0, "size": 1, "mtime": Timestamp::UNIX_EPOCH});
            let found = serde_json::from_value(json!({"archive": "", "file": file, "content": content})).unwrap();
            record(&mut sightings, position, Some("shop.db".to_owned()), found);
        }
        let found = versions(sightings, &archives, |archive, _| archive.name.clone());
        let found = Vec::from_iter(
            found
                .iter()
                .map(|one| format!("{} {:?} {} {}", one.path, one.state, one.archives.concat(), one.restore_command)),
        );
        assert_eq!(found, ["gone Deleted 01 1", "kept Replaced 1 1", "kept Current 02 2"]);
    }
}
