use anyhow::{Result, bail};
use borg_contract::values::{
    keys::{Access, Grant, Key, KeyList},
    period::{Period, after, parse_time},
};
use borg_crds::repository::RepositorySpec;
use clap::Args;
use jiff::Timestamp;

use super::{key_edit, key_input};
use crate::{
    cluster::{ConnectionFlags, change::ChangeFlags},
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
            key_input::expect_unexpired(grant)?;
        }
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let renews = self.expires.is_some();
        let (objects, outcome) = key_edit::edit(&cluster, &id, &self.change, |spec| add(spec, &grants, renews)).await?;
        let has = |list: &KeyList, asked: &Grant| list.grant(&asked.key).is_some_and(|has| has.access <= asked.access);
        key_edit::until_in_force(&cluster, &id, &self.change, |list| grants.iter().all(|asked| has(list, asked)))
            .await?;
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

/// Adds the keys to the spec, and returns a line about each. A key that is already there never gets wider access,
/// and its expiry is only extended if `renews` is set.
pub(super) fn add(spec: &mut RepositorySpec, grants: &[Grant], renews: bool) -> Result<String> {
    let present = spec.keys();
    let mut lines = Vec::new();
    for asked in grants {
        let before = present.grant(&asked.key);
        let mut merged = Vec::from_iter(before.cloned());
        asked.clone().merge_into(&mut merged);
        for mut grant in merged {
            grant.expires = if renews { asked.expires } else { grant.expires };
            key_input::expect_unexpired(&grant)?;
            let outcome = match before {
                Some(before) if *before == grant => "Already authorized",
                Some(_) => "Changed",
                None => "Added",
            };
            if before != Some(&grant) {
                spec.remove_key_entries(|entry| Key::from_entry(entry).is_ok_and(|key| key.is_same(&grant.key)));
                spec.add_key_entry(&grant);
            }
            let is_narrower = (grant.access, grant.expires) != (asked.access, asked.expires);
            let hint =
                if is_narrower { ". To give this key more access, remove it first and then add it again." } else { "" };
            lines.push(format!("{outcome}: {grant}{hint}"));
        }
    }
    key_input::check_limits(spec)?;
    Ok(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use ssh_key::{PublicKey, public::Ed25519PublicKey};

    use super::*;

    #[test]
    fn adding_again_narrows_access_and_only_a_renewal_extends_the_expiry() {
        let key = Key::from_entry(&PublicKey::new(Ed25519PublicKey([1; 32]).into(), "").to_openssh().unwrap()).unwrap();
        let (soon, later) = (expiry("1d").ok(), expiry("2d").ok());
        let mut spec = RepositorySpec::default();
        for (access, expires, renews, expected) in [
            (Access::Full, None, false, (Access::Full, None)),
            (Access::AppendOnly, soon, false, (Access::AppendOnly, soon)),
            (Access::Full, None, false, (Access::AppendOnly, soon)),
            (Access::Full, later, false, (Access::AppendOnly, soon)),
            (Access::Full, later, true, (Access::AppendOnly, later)),
        ] {
            add(&mut spec, &[Grant { key: key.clone(), access, expires }], renews).unwrap();
            let grant = spec.keys().valid.remove(0);
            assert_eq!(((grant.access, grant.expires), spec.key_entries().count()), (expected, 1));
        }
    }
}
