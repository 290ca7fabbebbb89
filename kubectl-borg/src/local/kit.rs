//! The recovery kit: one file with what a disaster would take along with the cluster. Nothing is ever dropped from it.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use borg_storage::format::disk::{self, unless_missing};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::files::expand_home;

const VERSION: u32 = 1;
const HEADER: &str =
    "# The recovery kit of kubectl borg. It has passphrases: keep a copy somewhere safe, outside the cluster.\n";

#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Kit {
    version: u32,
    #[serde(default)]
    repositories: Vec<Entry>,
    /// What a user or a later release has added.
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// One Borg repository. Two can have had the same name.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub cluster: String,
    /// As NAMESPACE/NAME.
    pub name: String,
    /// Absent if the repository was still empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added: Option<Timestamp>,
    /// Both lists have the present one last.
    pub passphrases: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub offsite: Vec<Address>,
    /// The size of its volume, for a restore from a bucket that this machine cannot reach.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<String>,
    /// The namespace that `protect` backs up to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protects: Option<Protected>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Address {
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The certificate of a private authority that has signed the endpoint's, in PEM format.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authority: Option<String>,
}

/// The labels decide what a namespace's users may do, so they are kept here, and never read from an archive.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Protected {
    pub namespace: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
}

pub fn path(given: Option<&Path>) -> PathBuf {
    let usual = || {
        let directory = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        directory.unwrap_or_else(|| expand_home("~/.config")).join("kubectl-borg/recovery-kit.yaml")
    };
    given.map_or_else(usual, expand_home)
}

impl Kit {
    /// A missing file is an empty kit.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let bytes = unless_missing(fs::read(path))?.unwrap_or_default();
            let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
            ensure!(!is_malformed, "it is not text in UTF-8");
            if text.trim().is_empty() {
                return Ok(Self { version: VERSION, ..Self::default() });
            }
            // The parser's own message would quote the file.
            let kit: Self = serde_saphyr::from_str(&text).map_err(|error| {
                let line = error.location().map(|place| format!(" in line {}", place.line()));
                anyhow::anyhow!("it has a mistake{}", line.unwrap_or_default())
            })?;
            ensure!(
                kit.version == VERSION,
                "it has the version {}, which needs another release of the plugin",
                kit.version
            );
            Ok(kit)
        };
        read().with_context(|| format!("cannot read the recovery kit {}", path.display()))
    }

    /// Returns once `entry` is safely on the disk.
    pub fn record(path: &Path, entry: Entry) -> Result<()> {
        let unwritable = || format!("cannot write the recovery kit {}", path.display());
        // The kit may be a link to a safer place.
        let path = &path.canonicalize().or_else(|_| std::path::absolute(path)).with_context(unwritable)?;
        let directory = path.parent().unwrap_or(path);
        disk::create_directory(directory).with_context(unwritable)?;
        let lock = File::create(path.with_added_extension("lock")).with_context(unwritable)?;
        lock.lock().with_context(unwritable)?;
        let mut kit = Self::read(path)?;
        kit.add(entry);
        let text = serde_saphyr::to_string(&kit)?;
        let write = || {
            let mut draft = tempfile::NamedTempFile::new_in(directory)?;
            write!(draft, "{HEADER}{text}")?;
            disk::sync_file(draft.as_file())?;
            draft.persist(path)?;
            disk::sync_directory(directory)
        };
        write().with_context(unwritable)
    }

    fn add(&mut self, new: Entry) {
        let Some(known) = self.repositories.iter_mut().rfind(|known| known.is_same(&new)) else {
            return self.repositories.push(new);
        };
        known.repository_id = known.repository_id.take().or(new.repository_id);
        known.storage = new.storage.or(known.storage.take());
        known.protects = new.protects.or(known.protects.take());
        make_last(&mut known.passphrases, new.passphrases);
        make_last(&mut known.offsite, new.offsite);
    }

    /// The latest entry for each place that `namespace` is backed up to. Those of `cluster` hide those of others.
    pub fn protecting(&self, namespace: &str, cluster: Option<&str>) -> Vec<&Entry> {
        let all = || {
            self.repositories
                .iter()
                .rev()
                .filter(|entry| entry.protects.as_ref().is_some_and(|own| own.namespace == namespace))
        };
        let mut found: Vec<&Entry> = Vec::from_iter(all().find(|entry| Some(entry.cluster.as_str()) == cluster));
        if found.is_empty() {
            for entry in all() {
                let place =
                    |entry: &Entry| (entry.name.clone(), entry.offsite.last().map(|address| address.url.clone()));
                if found.iter().all(|known| place(known) != place(entry)) {
                    found.push(entry);
                }
            }
        }
        found
    }

    /// The entries with a passphrase that are the most likely to be of the repository `wanted`, each passphrase once.
    pub fn fitting(&self, wanted: &Entry) -> Vec<&Entry> {
        // An entry from before the first backup has no ID, but a later one can link the ID to its bucket.
        let same = self.repositories.iter().filter(|entry| entry.fit(wanted) == Some(Fit::Id));
        let offsite = same.chain([wanted]).flat_map(|entry| entry.offsite.clone()).collect();
        let wanted = &Entry { offsite, ..wanted.clone() };
        let usable = || self.repositories.iter().filter(|entry| !entry.passphrases.is_empty());
        let best = usable().filter_map(|entry| entry.fit(wanted)).max();
        let mut fitting: Vec<&Entry> = Vec::new();
        for entry in usable().filter(|entry| best.is_some() && entry.fit(wanted) == best) {
            if fitting.iter().all(|other| other.passphrases.last() != entry.passphrases.last()) {
                fitting.push(entry);
            }
        }
        fitting
    }
}

/// What an entry and a repository have in common, from the least to the most telling.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Fit {
    Name,
    ClusterAndName,
    Bucket,
    Id,
}

impl Entry {
    /// A passphrase that is generated for an empty repository begins an entry of its own.
    fn is_same(&self, new: &Self) -> bool {
        let may_be_same = match (&self.repository_id, &new.repository_id) {
            (Some(own), Some(other)) => own == other,
            (own, _) => {
                let is_known = new.passphrases.iter().any(|passphrase| self.passphrases.contains(passphrase));
                is_known || (own.is_none() && (self.passphrases.is_empty() || new.passphrases.is_empty()))
            }
        };
        may_be_same && (&self.cluster, &self.name) == (&new.cluster, &new.name)
    }

    fn fit(&self, wanted: &Self) -> Option<Fit> {
        if let Some((own, other)) = self.repository_id.as_ref().zip(wanted.repository_id.as_ref()) {
            return (own == other).then_some(Fit::Id);
        }
        if self.offsite.iter().any(|own| wanted.offsite.iter().any(|other| own.url == other.url)) {
            return Some(Fit::Bucket);
        }
        (self.name == wanted.name).then_some(if self.cluster == wanted.cluster {
            Fit::ClusterAndName
        } else {
            Fit::Name
        })
    }
}

fn make_last<T: PartialEq>(list: &mut Vec<T>, new: Vec<T>) {
    for item in new {
        list.retain(|known| *known != item);
        list.push(item);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    fn entry(cluster: &str, id: Option<&str>, passphrases: &[&str]) -> Entry {
        let passphrases = passphrases.iter().map(|text| (*text).to_owned()).collect();
        Entry {
            cluster: cluster.to_owned(),
            name: "shop/main".to_owned(),
            repository_id: id.map(str::to_owned),
            passphrases,
            ..Entry::default()
        }
    }

    fn found(kit: &Kit, wanted: &Entry) -> String {
        Vec::from_iter(kit.fitting(wanted).iter().map(|entry| entry.passphrases.join("+"))).join(" ")
    }

    #[test]
    fn nothing_is_dropped_and_the_most_telling_fit_wins() {
        let mut kit = Kit::default();
        kit.add(entry("a", None, &["first"]));
        kit.add(entry("a", None, &["second"]));
        kit.add(entry("b", None, &["other"]));
        assert_eq!(found(&kit, &entry("a", Some("1"), &[])), "first second");
        assert_eq!(found(&kit, &entry("new", Some("1"), &[])), "first second other");
        kit.add(entry("a", Some("1"), &["first"]));
        kit.add(entry("a", Some("1"), &["changed"]));
        assert_eq!(found(&kit, &entry("new", Some("1"), &[])), "first+changed");
        assert_eq!(found(&kit, &entry("a", Some("2"), &[])), "second");
        assert_eq!(found(&kit, &Entry { name: "shop/else".to_owned(), ..entry("a", None, &[]) }), "");
    }

    #[test]
    fn any_passphrase_comes_back_from_a_private_file_however_that_is_saved() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("new/kit.yaml");
        let odd = ["0012e4", "1e10", "null", "no", " a: b # c ", "two\nlines\n", "ü\t\"'"];
        Kit::record(&path, entry("a", None, &odd)).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, 0o600);
        let text = fs::read_to_string(&path).unwrap() + "note: mine\n";
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in [format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16] {
            fs::write(&path, saved).unwrap();
            Kit::record(&path, entry("b", None, &["new"])).unwrap();
            let kit = Kit::read(&path).unwrap();
            assert_eq!(
                (&kit.repositories[0].passphrases, &kit.other["note"]),
                (&odd.map(str::to_owned).to_vec(), &"mine".into())
            );
        }
    }

    #[test]
    fn a_kit_that_cannot_be_read_is_left_alone_and_not_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in ["version: 2\n", "version: 1\nrepositories:\n- passphrases: [hunter2\n  x: {", "hunter2"] {
            fs::write(&file, text).unwrap();
            let error = format!("{:#}", Kit::record(file.path(), entry("a", None, &["new"])).unwrap_err());
            assert!(!error.contains("hunter2"), "{error}");
            assert_eq!(fs::read_to_string(&file).unwrap(), text);
        }
    }
}
