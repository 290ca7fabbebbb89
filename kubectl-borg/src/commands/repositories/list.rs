use anyhow::Result;
use clap::Args;

use crate::{
    cluster::{ConnectionFlags, repository::summary::Summary},
    terminal::output::{self, Column, OutputFlags, UNKNOWN, ago, distance, or_none},
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg list
  kubectl borg list -A -o wide")]
pub struct List {
    /// List the repositories in all namespaces, including deleted namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: OutputFlags,
}

const COLUMNS: [Column<Summary>; 14] = [
    ("NAMESPACE", false, |row| row.namespace.clone()),
    ("NAME", false, |row| row.name.clone()),
    ("STATE", false, Summary::describe_state),
    ("STORAGE", false, |row| or_none(row.storage.as_ref())),
    ("USED", false, |row| row.used.clone().unwrap_or_else(|| UNKNOWN.to_owned())),
    ("LAST WRITE", false, last_write),
    ("KEYS", false, |row| row.key_count.to_string()),
    ("PURGE", false, |row| or_none(row.purge_at)),
    ("AGE", false, |row| or_none(row.created_at.map(distance))),
    ("CLASS", true, |row| or_none(row.storage_class_name.as_ref())),
    ("VOLUME", true, |row| or_none(row.volume_name.as_ref())),
    ("URL", true, |row| row.url.clone()),
    ("EXTERNAL", true, |row| or_none(row.external.as_ref())),
    ("OFFSITE", true, Summary::describe_offsite),
];

fn last_write(row: &Summary) -> String {
    let time = row.last_write.map_or_else(|| if row.used.is_some() { "never" } else { UNKNOWN }.to_owned(), ago);
    if row.stale == Some(true) { format!("{time} (stale)") } else { time }
}

impl List {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let rows: Vec<Summary> = cluster.list(self.all_namespaces).await?.iter().flat_map(Summary::all).collect();
        if rows.is_empty() {
            let place = if self.all_namespaces {
                "any namespace".to_owned()
            } else {
                format!("the namespace {}", cluster.namespace)
            };
            output::note(&format!("There is no repository in {place}."));
        }
        let [_, within_namespace @ ..] = &COLUMNS;
        let columns: &[_] = if self.all_namespaces { &COLUMNS } else { within_namespace };
        self.output.print_list(&rows, |row| output::resource_name(&row.name), columns)
    }
}
