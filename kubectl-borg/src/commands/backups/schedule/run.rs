use anyhow::{Result, bail};
use clap::{ArgAction, Args};

use crate::{
    cluster::{
        ConnectionFlags, Deadline, Presence,
        schedule::{
            following,
            following::{Follower, ensure_backups},
        },
    },
    terminal::{output, output::Format},
};

#[derive(Args)]
#[command(
    after_help = "The run continues in the cluster if you interrupt this command. With a selector, the PVCs are \
backed up one after the other, and the command fails if any of them fails.

Examples:
  kubectl borg schedule run db"
)]
pub struct Run {
    /// The schedule's name, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: String,
    /// Follow the log, and exit with the result
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    #[arg(default_value_t = true, default_missing_value = "true", hide_possible_values = true)]
    wait: bool,
    /// How long to wait, such as 10m [default: until the run's deadline]
    #[arg(long, value_name = "DURATION", value_parser = Deadline::parse)]
    timeout: Option<Deadline>,
    /// Print the run in this format, and its log on standard error
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

impl Run {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let name = &cluster.schedule_meant(&self.name).await?;
        if cluster.schedule(name).await?.spec().is_ok_and(|spec| spec.is_access_only()) {
            bail!("the BorgBackupSchedule {name} has no source, so there is nothing to run.");
        }
        if let Some(trouble) = Presence::of_operator(&cluster).await?.trouble() {
            bail!("{trouble}");
        }
        let deadline = self.timeout.unwrap_or_default();
        let (schedule, request) = following::request(&cluster, name, &deadline).await?;
        let has_selector = schedule.has_selector();
        if !self.wait {
            return output::result(&match has_selector {
                true => "Requested a run for each selected PVC.".to_owned(),
                false => format!("Requested a run. Its Job will be named {}.", schedule.job_for(&request)),
            });
        }
        let runs = Follower { deadline, output: self.output }.follow_all(&cluster, &schedule, &request).await?;
        let archives = runs.iter().filter_map(|one| one.run.archive.clone());
        match runs.first() {
            Some(only) if !has_selector => output::print_structured(self.output, &only.run, archives)?,
            _ => output::print_structured(self.output, &output::List { items: &runs }, archives)?,
        };
        ensure_backups(&schedule, &runs)
    }
}
