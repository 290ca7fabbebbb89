use anyhow::Result;
use clap::Args;
use serde::Serialize;

use crate::{
    cluster::ConnectionFlags,
    output::{self, Column, OutputFlags},
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg keys photos
  kubectl borg keys photos -o json")]
pub struct Keys {
    /// The repository's name
    name: String,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Serialize)]
struct Row {
    fingerprint: String,
    r#type: String,
    comment: String,
    key: String,
}

const COLUMNS: [Column<Row>; 4] = [
    ("FINGERPRINT", false, |row| row.fingerprint.clone()),
    ("TYPE", false, |row| row.r#type.clone()),
    ("COMMENT", false, |row| row.comment.clone()),
    ("KEY", true, |row| row.key.clone()),
];

impl Keys {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let snapshot = cluster.find(&cluster.repository(&self.name)?).await?;
        let keys = snapshot.declared().map(|saved| saved.spec.keys()).unwrap_or_default();
        for rejected in &keys.rejected {
            output::warning(&format!("left out: {rejected}"));
        }
        if keys.valid.is_empty() {
            output::note(&format!("No key has access. Add one with `{} KEY`.", cluster.command("add-key", &self.name)));
        }
        let rows = keys.valid.iter().map(|key| Row {
            fingerprint: key.fingerprint().to_owned(),
            r#type: key.algorithm().to_owned(),
            comment: key.comment().to_owned(),
            key: key.bare(),
        });
        self.output.print_list(&rows.collect::<Vec<_>>(), |row| row.fingerprint.clone(), &COLUMNS)
    }
}
