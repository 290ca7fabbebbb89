mod flags;
mod local;
mod namespace;

use anyhow::{Result, bail};
use borg_contract::{
    job::{ArchiveChoice, RestoreWish},
    names::restored_claim,
    values::text::is_dotted_name,
};

pub use self::flags::Restore;
use crate::{
    cluster::{
        ConnectionFlags,
        restore::{Destination, fence},
        schedule::origin::Maker,
    },
    terminal::{UsageError, output},
};

impl Restore {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        if self.how.path.iter().any(|path| path.is_root()) {
            self.how.path.clear();
        }
        let stem =
            self.name.as_ref().map(Maker::short_name).or(self.how.origin.route.from.as_ref().map(|from| &*from.name));
        let claim = self.to_claim.clone().unwrap_or_else(|| restored_claim(stem.unwrap_or_default()));
        if !claim.starts_with(char::is_alphanumeric) || !is_dotted_name(&claim) || claim.len() > 253 {
            bail!(UsageError(format!(
                "\"{claim}\" is not a valid name for a PVC. Use at most 253 lower-case letters, digits and hyphens."
            )));
        }
        self.how.origin.route.read_passphrase()?;
        let cluster = connection.connect().await?;
        if self.all {
            return self.restore_namespace(&cluster).await;
        }
        if let Some(maker) = &mut self.name {
            maker.resolve(&cluster, &self.how.origin.route).await?;
        }
        let schedule = self.how.origin.schedule(&cluster, self.name.as_ref()).await?;
        let of_schedule = schedule.as_ref().and_then(|own| own.spec().ok()?.claim_name().map(str::to_owned));
        let mut wish = RestoreWish {
            of: self.name.as_ref().and_then(|maker| maker.claim.clone()).or(of_schedule),
            ..RestoreWish::default()
        };
        if self.to_dir.is_none() {
            wish.into = Some(claim.clone());
            wish.of = if fence::readers(&cluster, &claim).await?.is_empty() { wish.of } else { wish.into.clone() };
        }
        let choice = ArchiveChoice {
            restore: Some(wish),
            ..self.how.origin.choice(&cluster, self.name.as_ref(), &self.how.path)
        };
        if let Some(directory) = &self.to_dir {
            return self.restore_locally(&cluster, schedule.as_ref(), choice, directory).await;
        }
        let destination = Destination { claim, choice, original: None };
        let Some(done) = self.how.restore_into_claim(&cluster, schedule.as_ref(), &destination).await? else {
            return Ok(());
        };
        if output::print_structured(self.how.output, &done, [format!("persistentvolumeclaim/{}", done.claim)])? {
            return Ok(());
        }
        output::result(&done.to_string())
    }
}
