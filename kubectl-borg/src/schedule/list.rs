use anyhow::Result;
use borg_cluster::workloads::selection;
use borg_crds::{
    names::MetadataExt,
    repository::condition,
    schedule::{BACKED_UP, Phase, RESTORABLE, ScheduleSpec, StoredSchedule},
};
use clap::Args;
use jiff::Timestamp;
use kube::{Api, api::ListParams};
use serde::Serialize;

use crate::{
    cluster::ConnectionFlags,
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

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespace: String,
    pub name: String,
    pub state: String,
    pub source: Option<String>,
    pub repository: Option<String>,
    pub schedule: Option<String>,
    /// `None` while the BackedUp condition is unknown or absent.
    pub backed_up: Option<bool>,
    /// `None` while the Restorable condition is unknown or absent.
    pub restorable: Option<bool>,
    /// The schedule whose selector this one was created for.
    pub parent: Option<String>,
    pub last_run: Option<Phase>,
    pub last_success: Option<Timestamp>,
    pub next_run: Option<Timestamp>,
}

impl Summary {
    pub fn of(schedule: &StoredSchedule) -> Self {
        let (spec, status) = (schedule.spec().ok(), schedule.status().cloned().unwrap_or_default());
        let source = |spec: &ScheduleSpec| match (&spec.source.as_ref()?.dump, spec.claim_selector()) {
            (Some(dump), _) => Some(format!("dump/{}", dump.image.as_ref()?)),
            (_, Some(selector)) => Some(format!("selector/{{{}}}", selection::describe(selector))),
            _ => Some(format!("claim/{}", spec.claim_name()?)),
        };
        Self {
            namespace: schedule.id().namespace,
            name: schedule.name_str().to_owned(),
            state: status.condition(condition::SCHEDULING_ACTIVE).map_or("Pending", |found| &found.reason).to_owned(),
            source: spec.and_then(source),
            repository: schedule.repository().map(|id| id.to_string()),
            schedule: spec.and_then(|spec| spec.schedule.clone()),
            backed_up: status.truth_of(BACKED_UP),
            restorable: status.truth_of(RESTORABLE),
            parent: schedule.parent().map(str::to_owned),
            last_run: status.current_backups.last().map(|run| run.phase),
            last_success: status.last_success,
            next_run: status.next_run,
        }
    }
}

const COLUMNS: [Column<Summary>; 10] = [
    ("NAMESPACE", false, |row| row.namespace.clone()),
    ("NAME", false, |row| row.name.clone()),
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
