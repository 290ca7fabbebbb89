use anyhow::Result;
use borg_crds::keys::{Key, KeyList};
use clap::Args;

use crate::{
    change::ChangeFlags,
    cluster::ConnectionFlags,
    key_edit,
    key_input::{self, describe},
    prompt,
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg add-key photos colleague.pub
  ssh web-1 cat .ssh/id_ed25519.pub | kubectl borg add-key photos -")]
pub struct AddKey {
    /// The repository's name
    name: String,
    /// A public key as a file, as text, or - for standard input
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    #[command(flatten)]
    change: ChangeFlags,
}

impl AddKey {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let keys = if self.keys.is_empty() {
            prompt::ask("Public key, or its file", "KEY", |key| {
                key_input::read(key).map_err(|error| format!("{error:#}"))
            })?
        } else {
            key_input::read_all(&self.keys)?
        };
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let (snapshot, outcome) = key_edit::edit(&cluster, &id, &self.change, |entries| add(entries, &keys)).await?;
        key_edit::until_in_force(&cluster, &id, &self.change, |list| keys.iter().all(|key| list.contains(key))).await?;
        self.change.report(&id.name, snapshot.resource.as_ref(), &outcome)
    }
}

/// Appends the keys that are new, and says what became of each.
fn add(entries: &mut Vec<String>, keys: &[Key]) -> Result<String> {
    let present = KeyList::parse(entries);
    entries.extend(keys.iter().filter(|key| !present.contains(key)).map(Key::to_string));
    key_input::check_limits(entries)?;
    let outcome = |key| if present.contains(key) { "Already authorized" } else { "Added" };
    Ok(keys.iter().map(|key| format!("{}: {}", outcome(key), describe(key))).collect::<Vec<_>>().join("\n"))
}
