use anyhow::Result;
use borg_contract::names::RESTORE_FROM;
use borg_crds::names::{MetadataExt, OFFSITE_RELEASE, OFFSITE_SYNC};
use clap::Args;

use crate::{
    cluster::{
        ConnectionFlags,
        change::{ChangeFlags, warn_if_managed},
    },
    server::serving,
};

#[derive(Args)]
#[command(
    after_help = "The checkpoints stay in the bucket and no longer expire, and their locks are no longer renewed. \
`offsite set` with the same URL carries on where the copy stopped.

Examples:
  kubectl borg offsite unset photos"
)]
pub struct Unset {
    /// The repository's name
    name: String,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Unset {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let (id, name) = (cluster.repository(&self.name)?, &self.name);
        let mut objects = cluster.find(&id).await?;
        self.change.ensure_operator(&cluster).await?;
        warn_if_managed(objects.live_resource());
        let earlier = self.change.edit_repository(&cluster, &mut objects, |spec, resource| {
            [OFFSITE_SYNC, OFFSITE_RELEASE, RESTORE_FROM].into_iter().for_each(|name| resource.remove_annotation(name));
            Ok(spec.offsite.take())
        });
        let outcome = match earlier.await? {
            Some(earlier) => {
                format!("{name} is no longer copied to {}. Nothing in the bucket was deleted.", earlier.url)
            }
            None => format!("{name} has no off-site copy."),
        };
        if let Some(mut waiter) = self.change.waiter() {
            objects.resource = Some(serving::until_ready(&cluster, &id, &mut waiter).await?);
        }
        self.change.report(name, objects.resource.as_ref(), &outcome)
    }
}
