use anyhow::{Result, bail};
use borg_contract::values::{
    keys::{Access, Grant, KeyList},
    period::{Period, after, parse_time},
};
use clap::Args;
use jiff::Timestamp;

use crate::{
    cluster::{ConnectionFlags, change::ChangeFlags},
    local::key_input,
    server::keys,
    terminal::prompt,
};

#[derive(Args)]
#[command(after_help = "You can also pass lines from another borg server's authorized_keys file. Their --append-only \
and expiry-time options are kept.

Examples:
  kubectl borg add-key photos colleague.pub --expires 90d
  ssh web cat .ssh/id_ed25519.pub | kubectl borg add-key photos - --append-only")]
pub struct AddKey {
    /// The repository's name
    name: String,
    /// A public key file, the key's text, or - for standard input
    #[arg(value_name = "KEY")]
    keys: Vec<String>,
    /// Make the key append-only: data that it deletes stays on the volume, and the deletion can be rolled back
    #[arg(long)]
    append_only: bool,
    /// When the key stops working: a duration such as 90d, or a date such as 2027-06-01
    #[arg(long, value_name = "WHEN", value_parser = expiry)]
    expires: Option<Timestamp>,
    #[command(flatten)]
    change: ChangeFlags,
}

impl AddKey {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let mut grants = if self.keys.is_empty() {
            prompt::ask("Public key, or the path of its file", "KEY", |key| {
                key_input::read_grants(&[key.to_owned()]).map_err(|error| format!("{error:#}"))
            })?
        } else {
            key_input::read_grants(&self.keys)?
        };
        for grant in &mut grants {
            grant.access = if self.append_only { Access::AppendOnly } else { grant.access };
            grant.expires = self.expires.or(grant.expires);
            key_input::ensure_unexpired(grant)?;
        }
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let renews = self.expires.is_some();
        let (objects, outcome) =
            keys::edit(&cluster, &id, &self.change, |spec| keys::add(spec, &grants, renews)).await?;
        let has = |list: &KeyList, asked: &Grant| list.grant(&asked.key).is_some_and(|has| has.access <= asked.access);
        keys::until_in_force(&cluster, &id, &self.change, |list| grants.iter().all(|asked| has(list, asked))).await?;
        self.change.report(&id.name, objects.resource.as_ref(), &outcome)
    }
}

fn expiry(text: &str) -> Result<Timestamp> {
    let now = Timestamp::from_second(Timestamp::now().as_second())?;
    let time = match parse_time(text) {
        Some(time) => time,
        None if text.contains(['-', '/', '.']) => {
            bail!("that is not a date. Use the form 2027-06-01 or 2027-06-01T12:00:00Z.")
        }
        None => match text.parse::<Period>()?.length() {
            Some(length) => Timestamp::from_second(after(now, length).as_second())?,
            None => bail!(
                "leave out --expires for a key that never expires. To clear an existing key's expiry, remove the key \
                 and add it again."
            ),
        },
    };
    if time <= now {
        bail!("{time} is in the past. Give a later date, or use `kubectl borg remove-key` to revoke the key now.");
    }
    Ok(time)
}
