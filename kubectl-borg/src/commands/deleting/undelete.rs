use anyhow::Result;
use borg_crds::repository::StoredRepository;
use clap::Args;

use crate::{
    cluster::{ConnectionFlags, change::ChangeFlags},
    server::undeletion::Undeletion,
};

#[derive(Args)]
#[command(after_help = "You can safely interrupt this command at any point and run it again.

Examples:
  kubectl borg undelete photos
  kubectl borg undelete photos -n a-deleted-namespace
  kubectl borg undelete photos --volume pvc-1234 --new-name photos-old")]
pub struct Undelete {
    /// The repository's name
    name: String,
    /// The retained PersistentVolume to use, if the repository has several
    #[arg(long)]
    volume: Option<String>,
    /// Bring the retained PersistentVolume back as a repository of this name, without an off-site copy or an external address
    #[arg(long, value_name = "NEW_NAME", requires = "volume")]
    new_name: Option<String>,
    /// Give up on a lost PVC, and start again with an empty volume
    #[arg(long, conflicts_with = "volume")]
    start_empty: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Undelete {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let (mut id, mut is_confirmed) = (cluster.repository(&self.name)?, false);
        let undeletion =
            Undeletion { volume: self.volume, start_empty: self.start_empty, yes: self.yes, change: &self.change };
        if let Some(name) = &self.new_name {
            let target = cluster.repository(name)?;
            is_confirmed = undeletion.hand_over(&cluster, &id, &target).await?;
            if self.change.is_dry() {
                return self.change.report(
                    name,
                    None::<&StoredRepository>,
                    &format!("Undeleted {} as {name}.", id.name),
                );
            }
            id = target;
        }
        let (resource, outcome) = undeletion.run(&cluster, id.clone(), is_confirmed).await?;
        self.change.report(&id.name, resource.as_ref(), &outcome)
    }
}
