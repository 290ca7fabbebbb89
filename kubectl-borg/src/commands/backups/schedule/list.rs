use anyhow::Result;
use borg_crds::schedule::StoredSchedule;
use clap::Args;
use kube::{Api, api::ListParams};

use crate::{
    cluster::{ConnectionFlags, schedule::summary::Summary},
    terminal::output::{self, Column, OutputFlags, ago, or_none, yes_or_no},
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg schedule list -A")]
pub struct List {
    /// List the schedules of all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: OutputFlags,
}

const COLUMNS: [Column<Summary>; 10] = [
    ("NAMESPACE", false, |row| row.namespace.clone()),
    ("NAME", false, |row| row.known_as.clone()),
    ("STATE", false, |row| row.state.clone()),
    ("SCHEDULE", false, |row| or_none(row.schedule.as_ref())),
    ("LAST RUN", false, |row| or_none(row.last_run)),
    ("LAST SUCCESS", false, |row| or_none(row.last_success.map(ago))),
    ("NEXT RUN", false, |row| or_none(row.next_run)),
    ("BACKED UP", false, |row| yes_or_no(row.backed_up)),
    ("SOURCE", true, |row| or_none(row.source.as_ref())),
    ("REPOSITORY", true, |row| or_none(row.repository.as_ref())),
];

impl List {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let api = if self.all_namespaces { Api::all(cluster.client.clone()) } else { cluster.api() };
        let rows: Vec<Summary> =
            cluster.call(api.list(&ListParams::default())).await?.iter().map(Summary::of).collect();
        if rows.is_empty() {
            output::note(&format!(
                "There is no schedule in {}.",
                if self.all_namespaces { "any namespace" } else { &cluster.namespace }
            ));
        }
        let columns = COLUMNS.split_at((!self.all_namespaces).into()).1;
        self.output.print_list(&rows, |row| output::name_of::<StoredSchedule>(&row.name), columns)
    }
}
