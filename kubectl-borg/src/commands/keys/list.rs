use anyhow::Result;
use borg_contract::values::keys::Access;
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cluster::{ConnectionFlags, repository::summary},
    server::tunnel,
    terminal::output::{self, Column, OutputFlags, UNKNOWN, ago, or_none},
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
#[serde(rename_all = "camelCase")]
struct Row {
    fingerprint: String,
    r#type: String,
    comment: String,
    key: String,
    access: Access,
    expires: Option<Timestamp>,
    expired: bool,
    last_used: Option<Timestamp>,
    /// False if the server could not be reached. An empty `last_used` then means "unknown" and not "never".
    last_used_known: bool,
}

const COLUMNS: [Column<Row>; 7] = [
    ("FINGERPRINT", false, |row| row.fingerprint.clone()),
    ("TYPE", true, |row| row.r#type.clone()),
    ("ACCESS", false, |row| format!("{:?}", row.access)),
    ("EXPIRES", false, |row| if row.expired { "expired".to_owned() } else { or_none(row.expires) }),
    ("LAST USED", false, |row| match row.last_used {
        Some(time) => ago(time),
        None => if row.last_used_known { "never" } else { UNKNOWN }.to_owned(),
    }),
    ("COMMENT", false, |row| row.comment.clone()),
    ("KEY", true, |row| row.key.clone()),
];

impl Keys {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let (objects, server) = tokio::join!(cluster.find(&id), tunnel::server_status(&cluster, &id));
        let server = server.ok();
        let keys = summary::all_keys(&objects?);
        for rejected in &keys.rejected {
            output::warning(&format!("an entry in the list of keys is ignored: {rejected}"));
        }
        if keys.valid.is_empty() {
            output::note(&format!(
                "No key has access to {}. Add one with `{} KEY`.",
                self.name,
                cluster.command("add-key", &self.name)
            ));
        }
        let rows = keys.valid.iter().map(|grant| Row {
            fingerprint: grant.key.fingerprint().to_owned(),
            r#type: grant.key.algorithm().to_owned(),
            comment: grant.key.comment().to_owned(),
            key: grant.key.bare(),
            access: grant.access,
            expires: grant.expires,
            expired: grant.is_expired(Timestamp::now()),
            last_used: server.as_ref().and_then(|server| server.keys_last_used.get(grant.key.fingerprint()).copied()),
            last_used_known: server.is_some(),
        });
        self.output.print_list(&rows.collect::<Vec<_>>(), |row| row.fingerprint.clone(), &COLUMNS)
    }
}
