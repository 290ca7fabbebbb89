use anyhow::{Result, anyhow, bail};
use borg_contract::values::{bucket::parse_id, size::Size};
use clap::Args;

use crate::{
    server::offsite::bucket::BucketFlags,
    terminal::{
        output::{self, time_and_age},
        prompt,
    },
};

#[derive(Args)]
#[command(after_help = "Each volume writes under an ID of its own, and only that volume lets its checkpoints expire. \
After a restore or a purge they therefore stay until you forget them. A volume that is still copying starts again with \
a full copy. Nothing can be forgotten while it is locked.

Examples:
  kubectl borg offsite forget s3://backups/photos 5f0c9d2e7ab14c68")]
pub struct Forget {
    #[command(flatten)]
    bucket: BucketFlags,
    /// The volume, as the column VOLUME of `offsite list` shows it
    #[arg(value_name = "ID", value_parser = parse_id)]
    volume: String,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
}

impl Forget {
    pub fn run(self) -> Result<()> {
        let (volume, url) = (&self.volume, &self.bucket.url);
        let (bucket, catalog) = self.bucket.open()?;
        let Some(bytes) = catalog.volumes().get(volume.as_str()).copied() else {
            bail!("there is no volume {volume} in {url}. See the column VOLUME of `{}`.", self.bucket.command("list"));
        };
        let (own, others): (Vec<_>, Vec<_>) =
            catalog.checkpoints.iter().partition(|listed| listed.checkpoint.position.volume == *volume);
        let size = Size(bytes).approximate();
        let mut consequence =
            format!("This permanently deletes the {size} that the volume {volume} has stored in {url}.");
        if let Some(newest) = own.last() {
            let time = jiff::Timestamp::from_second(newest.time.as_second())?;
            consequence += &format!(" The newest of its {} checkpoints is from {}.", own.len(), time_and_age(time));
            if !others.iter().any(|listed| listed.checkpoint.complete) {
                consequence += " No complete checkpoint will be left.";
            }
        }
        prompt::confirm_by_name(&consequence, volume, self.yes)?;
        catalog.forget(&bucket, volume).map_err(|error| match error.is_refusal() {
            true => anyhow!(
                "the volume {volume} is still locked, or the credentials may not delete. {error} Every checkpoint that \
                 is still listed is whole. Run this command again when the locks have ended."
            ),
            false => self.bucket.explain(&error),
        })?;
        output::result(&format!("Deleted the volume {volume} from {url} ({size})."))
    }
}
