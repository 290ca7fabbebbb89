use anyhow::Result;
use borg_contract::job::JobRequest;
use clap::Args;

use crate::{
    cluster::{
        ConnectionFlags, Deadline,
        schedule::jobs::{Access, JobSlot},
    },
    terminal::{output, prompt},
};

#[derive(Args)]
#[command(after_help = "When Borg 1.2.4 or older renames or recreates an archive, the archive loses its valid \
authentication, and newer versions then refuse the whole repository. A forged archive looks the same, so this command \
first lists the affected archives and asks you to confirm. It then runs `borg upgrade --archives-tam`, which changes \
no file in any archive.

Examples:
  kubectl borg schedule authenticate db --dry-run
  kubectl borg schedule authenticate db")]
pub struct Authenticate {
    /// A schedule that backs up to the repository
    name: String,
    /// List the archives, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// How long to wait, such as 10m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = Deadline::parse)]
    timeout: Option<Deadline>,
}

impl Authenticate {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let name = &cluster.schedule_meant(&self.name).await?;
        let schedule = cluster.schedule(name).await?;
        let access = Access::of(&schedule)?;
        let repository = access.spec.repository(&cluster.namespace);
        let slot = JobSlot::new(
            &cluster,
            format!("{}-borg-auth", schedule.id().name),
            format!("`schedule authenticate` for {name}"),
            self.timeout.clone().unwrap_or_default(),
        );
        access.obtain(&cluster, &slot.deadline).await?;
        let perform = async |confirmed: Option<String>| {
            let is_read_only = confirmed.is_none();
            let request = JobRequest::Authenticate { backup: schedule.backup_request(&access.spec), confirmed };
            let job = slot.start(access.plain_builder(&cluster, &request).await?, is_read_only).await?;
            let report = slot.follow(&job).await;
            slot.clean_up().await.and(report)
        };

        let Some(listed) = perform(None).await?.unauthenticated else {
            return output::result(&format!("Every archive of {repository} is authenticated."));
        };
        if self.dry_run {
            return output::result("The archives above would be authenticated (dry run).");
        }
        prompt::confirm(
            "This marks the archives above as authentic. Go ahead only if you know that each of them was renamed or \
             recreated by one of your own clients. If you do not recognise an archive, first delete it with that old \
             client.",
            self.yes,
        )?;
        perform(Some(listed)).await?;
        output::result(&format!("Every archive of {repository} is authenticated now."))
    }
}
