use anyhow::{Result, bail};
use borg_crds::{
    keys::{Key, KeyList, looks_like_key},
    text::printable,
};
use clap::Args;

use crate::{
    change::ChangeFlags,
    cluster::ConnectionFlags,
    key_edit,
    key_input::{self, describe, expand_home},
    prompt,
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg remove-key photos colleague.pub
  kubectl borg remove-key photos old-laptop")]
pub struct RemoveKey {
    /// The repository's name
    name: String,
    /// A fingerprint, a comment, or a public key as a file, as text, or - for standard input
    #[arg(value_name = "KEY", required = true)]
    keys: Vec<String>,
    /// Go ahead even if no key is left
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

#[derive(Debug)]
enum Target {
    Fingerprint(String),
    Comment(String),
    /// The very text of an entry that is no key.
    Entry(String, anyhow::Error),
}

/// What a removal came to.
#[derive(Debug, Default)]
struct Removal {
    fingerprints: Vec<String>,
    lines: Vec<String>,
}

impl RemoveKey {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let mut targets = Vec::new();
        for argument in &self.keys {
            targets.extend(Target::parse(argument)?);
        }
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let mut is_confirmed = self.yes || self.change.is_dry();
        let (snapshot, removal) = key_edit::edit(&cluster, &id, &self.change, |entries| {
            let had_access = !KeyList::parse(entries).valid.is_empty();
            let removal = remove(entries, &targets)?;
            if had_access && KeyList::parse(entries).valid.is_empty() {
                prompt::confirm(&format!("That is the last key, so nobody could reach {}.", id.name), is_confirmed)?;
                is_confirmed = true;
            }
            Ok(removal)
        })
        .await?;
        let is_removed = |key: &Key| removal.fingerprints.iter().any(|removed| removed == key.fingerprint());
        key_edit::until_in_force(&cluster, &id, &self.change, |list| !list.valid.iter().any(is_removed)).await?;
        self.change.report(&id.name, snapshot.resource.as_ref(), &removal.lines.join("\n"))
    }
}

impl Target {
    fn parse(argument: &str) -> Result<Vec<Self>> {
        let text = argument.trim();
        if let Some(hash) = text.strip_prefix("SHA256:") {
            let hash = hash.trim_end_matches('=');
            if hash.len() != 43 {
                bail!("that fingerprint is cut short or too long. Copy one from `kubectl borg keys`.");
            }
            return Ok(vec![Self::Fingerprint(format!("SHA256:{}", printable(hash)))]);
        }
        let is_file = expand_home(argument).metadata().is_ok_and(|found| !found.is_dir());
        if argument != "-" && !is_file && !looks_like_key(argument) {
            return Ok(vec![Self::Comment(printable(text))]);
        }
        Ok(match key_input::read(argument) {
            Ok(keys) => keys.iter().map(|key| Self::Fingerprint(key.fingerprint().to_owned())).collect(),
            Err(error) => vec![Self::Entry(text.to_owned(), error)],
        })
    }
}

fn remove(entries: &mut Vec<String>, targets: &[Target]) -> Result<Removal> {
    let list = KeyList::parse(entries);
    let keys: Vec<Option<Key>> = entries.iter().map(|entry| Key::from_entry(entry).ok()).collect();
    let mut removal = Removal::default();
    let mut broken: Vec<usize> = Vec::new();
    for target in targets {
        match target {
            Target::Fingerprint(fingerprint) => removal.fingerprints.push(fingerprint.clone()),
            Target::Entry(text, error) => {
                match list.rejected.iter().find(|r| entries.get(r.index).is_some_and(|e| e.trim() == text)) {
                    Some(rejected) => broken.push(rejected.index),
                    None => bail!("{error:#}"),
                }
            }
            Target::Comment(comment) => {
                let mut matches: Vec<&Key> = keys.iter().flatten().filter(|key| key.comment() == comment).collect();
                matches.sort_by_key(|key| key.fingerprint());
                matches.dedup_by_key(|key| key.fingerprint());
                let rejected = list.rejected.iter().filter(|rejected| rejected.comment == *comment);
                match (matches.as_slice(), rejected.map(|rejected| rejected.index).collect::<Vec<_>>()) {
                    _ if comment.is_empty() => bail!("the key to remove is empty. See `kubectl borg keys`."),
                    ([], none) if none.is_empty() => {
                        bail!(
                            "no key has the comment \"{comment}\", and no file has that name. See `kubectl borg keys`."
                        )
                    }
                    ([], indices) => broken.extend(indices),
                    ([key], none) if none.is_empty() => removal.fingerprints.push(key.fingerprint().to_owned()),
                    (several, indices) => {
                        let keys = several.iter().map(|key| format!("\n  {}", describe(key)));
                        let others =
                            indices.iter().map(|index| format!("\n  authorizedKeys[{index}], which is no key"));
                        let matches: String = keys.chain(others).collect();
                        bail!("several entries have that comment. Give a fingerprint, or an entry's text:{matches}");
                    }
                }
            }
        }
    }
    for fingerprint in &removal.fingerprints {
        removal.lines.push(match list.valid.iter().find(|key| key.fingerprint() == fingerprint) {
            Some(key) => format!("Removed: {}", describe(key)),
            None => format!("Not authorized: {fingerprint}"),
        });
    }
    removal.lines.extend(broken.iter().map(|index| format!("Removed: authorizedKeys[{index}], which was no key")));
    let stays = |index: usize, key: &Option<Key>| match key {
        Some(key) => !removal.fingerprints.iter().any(|removed| removed == key.fingerprint()),
        None => !broken.contains(&index),
    };
    let numbered = entries.drain(..).zip(&keys).enumerate();
    *entries = numbered.filter(|(index, (_, key))| stays(*index, key)).map(|(_, (entry, _))| entry).collect();
    Ok(removal)
}

#[cfg(test)]
mod tests {
    use ssh_key::{PublicKey, public::Ed25519PublicKey};

    use super::*;

    fn key(seed: u8, comment: &str) -> String {
        PublicKey::new(Ed25519PublicKey([seed; 32]).into(), comment).to_openssh().unwrap()
    }

    fn after_removing(entries: &[String], argument: &str) -> Result<Vec<String>> {
        let mut entries = entries.to_vec();
        remove(&mut entries, &Target::parse(argument)?).map(|_| entries)
    }

    #[test]
    fn a_key_that_is_listed_twice_goes_twice() {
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
    fn a_broken_entry_goes_by_its_comment_or_its_text() {
        let entries = [key(1, "laptop"), "ssh-ed25519 AAAA... desk".to_owned()];
        for argument in ["desk", "ssh-ed25519 AAAA... desk"] {
            assert_eq!(after_removing(&entries, argument).unwrap(), [key(1, "laptop")]);
        }
    }
}
