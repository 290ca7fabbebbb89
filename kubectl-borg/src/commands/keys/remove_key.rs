use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use borg_contract::values::{
    keys::{Grant, Key, KeyList, looks_like_key, parse_any_keys},
    text::printable,
};
use borg_crds::repository::{RepositorySpec, key_list};
use clap::Args;
use jiff::Timestamp;

use crate::{
    cluster::{ConnectionFlags, change::ChangeFlags, repository::command_line},
    local::{files::expand_home, key_input},
    server::keys,
    terminal::prompt,
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg remove-key photos colleague.pub
  kubectl borg remove-key photos old-laptop")]
pub struct RemoveKey {
    /// The repository's name
    name: String,
    /// The key to remove: its fingerprint, its comment, a public key file, the key's text, or - for standard input
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Do not ask for confirmation before removing the last key
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

#[derive(Debug)]
enum Target {
    Fingerprint(String),
    /// A key's comment, or the exact text of an invalid entry. `otherwise` is the error to show if nothing matches.
    Text {
        text: String,
        otherwise: String,
    },
}

/// The fingerprints that must lose access, and the lines to print.
#[derive(Debug, Default)]
struct Removal {
    fingerprints: Vec<String>,
    lines: Vec<String>,
}

/// An entry in the spec's list of keys. `key` is `None` if the entry is not a valid key.
struct Entry {
    text: String,
    key: Option<Key>,
    comment: String,
}

impl RemoveKey {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let list_keys = command_line(connection, "keys", &self.name);
        let mut targets = Vec::new();
        for argument in &self.keys {
            targets.extend(Target::parse(argument, &list_keys)?);
        }
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let mut is_confirmed = self.yes || self.change.is_dry();
        let (objects, removal) = keys::edit(&cluster, &id, &self.change, |spec| {
            let has_access =
                |spec: &RepositorySpec| spec.keys().valid.iter().any(|key| !key.is_expired(Timestamp::now()));
            let had_access = has_access(spec);
            let removal = remove(spec, &targets)?;
            if had_access && !has_access(spec) {
                prompt::confirm(
                    &format!(
                        "This removes the last key, so you will not be able to connect to {} until you add another.",
                        id.name
                    ),
                    is_confirmed,
                )?;
                is_confirmed = true;
            }
            Ok(removal)
        })
        .await?;
        let is_removed = |grant: &Grant| removal.fingerprints.iter().any(|removed| removed == grant.key.fingerprint());
        keys::until_in_force(&cluster, &id, &self.change, |list| !list.valid.iter().any(is_removed)).await?;
        self.change.report(&id.name, objects.resource.as_ref(), &removal.lines.join("\n"))
    }
}

impl Target {
    /// `list_keys` is the command that error messages suggest.
    fn parse(argument: &str, list_keys: &str) -> Result<Vec<Self>> {
        let text = argument.trim();
        if let Some(hash) = text.strip_prefix("SHA256:") {
            let hash = hash.trim_end_matches('=');
            if hash.len() != 43 {
                bail!("that fingerprint is too short or too long. Copy it from the output of `{list_keys}`.");
            }
            return Ok(vec![Self::Fingerprint(format!("SHA256:{}", printable(hash)))]);
        }
        let is_file = expand_home(argument).metadata().is_ok_and(|found| !found.is_dir());
        let otherwise = if argument == "-" || is_file || looks_like_key(argument) {
            match key_input::read(argument).and_then(|(origin, bytes)| parse_any_keys(&bytes).context(origin)) {
                Ok(keys) => {
                    return Ok(keys.iter().map(|key| Self::Fingerprint(key.fingerprint().to_owned())).collect());
                }
                Err(error) => format!("{error:#}"),
            }
        } else {
            format!(
                "no key has the comment \"{}\", and no file has that name. To list the keys, run `{list_keys}`.",
                printable(text)
            )
        };
        Ok(vec![Self::Text { text: text.to_owned(), otherwise }])
    }
}

impl Entry {
    fn new(text: &str) -> Self {
        let KeyList { mut valid, mut rejected } = key_list(&[text.to_owned()], &[]);
        let key = valid.pop().map(|grant| grant.key);
        let comment = key.as_ref().map(|key| key.comment().to_owned()).or(rejected.pop().map(|entry| entry.comment));
        Self { text: text.to_owned(), key, comment: comment.unwrap_or_default() }
    }

    /// The fingerprint, so that duplicates of a key compare equal, or the text if the entry is not a valid key.
    fn identity(&self) -> &str {
        self.key.as_ref().map_or(&self.text, Key::fingerprint)
    }

    fn describe(&self) -> String {
        self.key.as_ref().map_or_else(|| format!("an invalid key entry {}", self.comment), Key::describe)
    }
}

fn remove(spec: &mut RepositorySpec, targets: &[Target]) -> Result<Removal> {
    let entries: Vec<Entry> = spec.key_entries().map(|text| Entry::new(text)).collect();
    let mut removal = Removal::default();
    let mut to_remove: Vec<&str> = Vec::new();
    for target in targets {
        let identity = match target {
            Target::Fingerprint(fingerprint) => fingerprint.as_str(),
            Target::Text { text, otherwise } => only_match(&entries, text)?.with_context(|| otherwise.clone())?,
        };
        let entry = entries.iter().find(|entry| entry.identity() == identity);
        let line = entry
            .map_or_else(|| format!("Not authorized: {identity}"), |entry| format!("Removed: {}", entry.describe()));
        removal.lines.push(line);
        removal.fingerprints.extend(entry.is_none_or(|entry| entry.key.is_some()).then(|| identity.to_owned()));
        to_remove.push(identity);
    }
    spec.remove_key_entries(|text| to_remove.contains(&Entry::new(text).identity()));
    Ok(removal)
}

/// The identity of the entry whose comment or full text is `text`. Fails if several different entries match.
fn only_match<'a>(entries: &'a [Entry], text: &str) -> Result<Option<&'a str>> {
    let comment = printable(text);
    let is_match = |entry: &&Entry| entry.text.trim() == text || (!comment.is_empty() && entry.comment == comment);
    let matches: BTreeMap<&str, &Entry> =
        entries.iter().filter(is_match).map(|entry| (entry.identity(), entry)).collect();
    if matches.len() > 1 {
        let listing: String = matches.values().map(|entry| format!("\n  {}", entry.describe())).collect();
        bail!(
            "several entries have that comment. Pass the fingerprint or the full text of the one to remove:{listing}"
        );
    }
    Ok(matches.into_keys().next())
}

#[cfg(test)]
mod tests {
    use ssh_key::{PublicKey, public::Ed25519PublicKey};

    use super::*;

    fn key(seed: u8, comment: &str) -> String {
        PublicKey::new(Ed25519PublicKey([seed; 32]).into(), comment).to_openssh().unwrap()
    }

    fn after_removing(entries: &[String], argument: &str) -> Result<Vec<String>> {
        let mut spec = RepositorySpec { authorized_keys: entries.to_vec(), ..RepositorySpec::default() };
        remove(&mut spec, &Target::parse(argument, "kubectl borg keys photos")?).map(|_| spec.authorized_keys)
    }

    #[test]
    fn every_entry_of_a_duplicated_key_is_removed() {
        let entries = [key(1, "laptop"), key(2, "desk"), key(1, "old name")];
        for argument in ["laptop", "old name", &key(1, "")] {
            assert_eq!(after_removing(&entries, argument).unwrap(), [key(2, "desk")]);
        }
    }

    #[test]
    fn an_ambiguous_comment_lists_its_matches() {
        let error = after_removing(&[key(1, "me"), key(2, "me")], "me").unwrap_err().to_string();
        assert_eq!(error.matches("SHA256:").count(), 2);
    }

    #[test]
    fn a_mistyped_comment_is_an_error_and_an_absent_key_is_not() {
        let entries = [key(1, "laptop")];
        assert!(after_removing(&entries, "lapotp").is_err());
        assert_eq!(after_removing(&entries, &key(2, "")).unwrap(), entries);
    }

    #[test]
    fn an_invalid_entry_is_removed_by_its_comment_or_its_text() {
        let entries = [key(1, "laptop"), "ssh-ed25519 AAAA... desk".to_owned()];
        for argument in ["desk", "ssh-ed25519 AAAA... desk"] {
            assert_eq!(after_removing(&entries, argument).unwrap(), [key(1, "laptop")]);
        }
    }
}
