use anyhow::Result;
use borg_contract::{offsite::Protection, values::size::Size};
use borg_storage::offsite::{Catalog, Choice, Listed, bucket::LockMode};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    server::offsite::bucket::BucketFlags,
    terminal::output::{self, Column, OutputFlags, distance},
};

#[derive(Args)]
#[command(after_help = "The times \
are those at which the bucket stored each checkpoint, and cannot be forged. Checkpoints that were overwritten or \
deleted are listed too, as long as the bucket has their versions.

Examples:
  kubectl borg offsite list s3://backups/photos --endpoint https://s3.example")]
pub struct List {
    #[command(flatten)]
    bucket: BucketFlags,
    #[command(flatten)]
    output: OutputFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    id: String,
    time: Timestamp,
    volume: String,
    sequence: u64,
    complete: bool,
    bytes: u64,
    transaction: u64,
    repository_id: String,
}

const COLUMNS: [Column<Row>; 8] = [
    ("CHECKPOINT", false, |row| row.id.clone()),
    ("TIME", false, |row| format!("{:.0}", row.time)),
    ("AGE", false, |row| distance(row.time)),
    ("STATE", false, |row| if row.complete { "Complete" } else { "Incomplete" }.to_owned()),
    ("SIZE", false, |row| Size(row.bytes).approximate()),
    ("VOLUME", false, |row| row.volume.clone()),
    ("TRANSACTION", true, |row| row.transaction.to_string()),
    ("REPOSITORY ID", true, |row| format!("{:.64}", row.repository_id)),
];

impl List {
    pub fn run(self) -> Result<()> {
        let (bucket, catalog) = self.bucket.open()?;
        let rows: Vec<Row> = catalog.checkpoints.iter().map(Row::from).collect();
        self.output.print_list(&rows, |row| row.id.clone(), &COLUMNS)?;
        let prefixes = Vec::from_iter(
            catalog
                .prefixes()
                .into_iter()
                .map(|prefix| format!("  {}/{prefix}", self.bucket.url.to_string().trim_end_matches('/'))),
        );
        if !prefixes.is_empty() {
            output::note(&format!(
                "These prefixes have checkpoints. To see those, name one of them:\n{}",
                prefixes.join("\n")
            ));
        }
        match catalog.choose(&Choice::Newest) {
            Err(_) if rows.is_empty() && !prefixes.is_empty() => {}
            Err(cause) if rows.is_empty() && catalog.tampering.is_empty() => output::note(&cause.to_string()),
            Err(cause) => output::warning(&format!("a restore needs --at or --checkpoint. {cause}")),
            Ok(_) => {}
        }
        if let Some(newest) = catalog.checkpoints.last() {
            let lock = catalog
                .lock_of(&bucket, newest)
                .map_err(|error| self.bucket.explain(&error))?
                .filter(|lock| lock.until > bucket.now());
            let protection = Protection { lock: LockMode::as_setting(lock.map(|lock| lock.mode)), liftable: None };
            let until = lock.map(|lock| format!(" The newest checkpoint is locked until {:.0}.", lock.until));
            output::note(&format!("{protection}{}", until.unwrap_or_default()));
        }
        if let Some((_, oldest)) = catalog.archived.first() {
            output::warning(&format!(
                "{} earlier checkpoints, from {oldest:.0} on, are in an archive storage class. They are listed once the provider has restored them.",
                catalog.archived.len()
            ));
        }
        self.note_leftovers(&catalog);
        Ok(())
    }

    fn note_leftovers(&self, catalog: &Catalog) {
        let has_checkpoint =
            |volume: &str| catalog.checkpoints.iter().any(|listed| listed.checkpoint.position.volume == volume);
        for (volume, bytes) in catalog.volumes().into_iter().filter(|(volume, _)| !has_checkpoint(volume)) {
            output::note(&format!(
                "The volume {volume} has {} there, but no checkpoint. Unless its first copy is still under way, delete \
                 that with `{} {volume}`.",
                Size(bytes).approximate(),
                self.bucket.command("forget")
            ));
        }
    }
}

impl From<&Listed> for Row {
    fn from(Listed { id, time, checkpoint }: &Listed) -> Self {
        Self {
            id: id.clone(),
            time: *time,
            volume: checkpoint.position.volume.clone(),
            sequence: checkpoint.position.sequence,
            complete: checkpoint.complete,
            bytes: checkpoint.bytes,
            transaction: checkpoint.transaction,
            repository_id: checkpoint.repository_id.clone(),
        }
    }
}
