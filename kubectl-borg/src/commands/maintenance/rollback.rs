use std::time::Duration;

use anyhow::{Context, Result, ensure};
use borg_cluster::client;
use borg_contract::{
    names::RepositoryId,
    upkeep::{
        outcome::{Attribution, DeletedRepository, Outcome, Transaction, replay_remedy},
        task::Task,
    },
    values::{keys::KeyList, size::Size},
};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use tokio::time::timeout;

use crate::{
    cluster::{Cluster, ConnectionFlags, repository::summary, waiting::Waiter},
    server::{
        tunnel,
        upkeep::{UpkeepFlags, confirmed_at},
    },
    terminal::{
        output::{self, Column, OutputFlags},
        prompt,
    },
};

/// The operator asks each server for its status four times a minute.
const OPERATOR_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Args)]
#[command(after_help = "Without --to, this lists the transactions since the last compaction, and the earlier ones \
that the undo window keeps. A rollback does not delete the \
transactions after the one you choose: it sets them aside on the volume.

Examples:
  kubectl borg rollback photos
  kubectl borg rollback photos --to 41")]
pub struct Rollback {
    /// The repository's name
    name: String,
    /// The transaction to roll back to; the repokey from that time is restored too
    #[arg(long, value_name = "TRANSACTION")]
    to: Option<u64>,
    /// Erase the data that was set aside by earlier rollbacks and repairs, or after lost commits
    #[arg(long, conflicts_with = "to")]
    discard: bool,
    /// Use the transactions of the repository that a client has deleted as a whole [default: if there is no other]
    #[arg(long, conflicts_with = "discard")]
    deleted: bool,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    /// Do not print the table's header
    #[arg(long)]
    no_headers: bool,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    transaction: u64,
    time: Timestamp,
    keys: Vec<String>,
    has_other_repokey: bool,
    added_bytes: Option<u64>,
    has_deleted: Option<bool>,
    #[serde(skip)]
    author: String,
}

const COLUMNS: [Column<Row>; 7] = [
    ("TRANSACTION", false, |row| row.transaction.to_string()),
    ("TIME", false, |row| row.time.to_string()),
    ("ADDED", false, |row| row.added_bytes.map_or(output::UNKNOWN.to_owned(), |bytes| Size(bytes).approximate())),
    ("DELETED", false, |row| output::yes_or_no(row.has_deleted)),
    ("REPOKEY", false, |row| if row.has_other_repokey { "earlier" } else { "current" }.to_owned()),
    ("KEY", false, |row| row.author.clone()),
    ("FINGERPRINT", true, |row| row.keys.join(",")),
];

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RolledBack {
    transaction: u64,
    set_aside_bytes: u64,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Discarded {
    freed_bytes: u64,
}

impl Rollback {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let keys = summary::all_keys(&cluster.find(&id).await?);
        let seen = self.upkeep.perform(&cluster, &id, Task::Inspect).await?;
        if self.discard {
            return self.discard(&cluster, &id, &seen).await;
        }
        self.deleted |= seen.repository_id.is_empty() && seen.deleted.is_some();
        let listing = cluster.command("rollback", &id.name) + if self.deleted { " --deleted" } else { "" };
        let transactions = self.transactions(&cluster, &seen)?;
        let find = |number: Option<u64>| {
            let found = transactions.iter().find(|transaction| Some(transaction.number) == number);
            found.with_context(|| {
                format!(
                    "there is no transaction with that number to roll back to. To list them, run \
                     `{listing}`."
                )
            })
        };
        if self.to.is_some() {
            return self.roll_back(&cluster, &id, &keys, &seen, find(self.to)?).await;
        }
        self.list(&keys, &seen, transactions)?;
        if !prompt::is_interactive() || self.upkeep.output.is_some() {
            output::note(&format!("To roll back to one of these transactions, run `{listing} --to TRANSACTION`."));
            return Ok(());
        }
        let question = "Transaction to return to (leave empty to cancel)";
        match prompt::ask_or_skip(question, |answer| find(answer.parse().ok()))? {
            Some(target) => self.roll_back(&cluster, &id, &keys, &seen, target).await,
            None => Ok(()),
        }
    }

    fn transactions<'a>(&self, cluster: &Cluster, seen: &'a Outcome) -> Result<&'a [Transaction]> {
        let Some(DeletedRepository { deleted_at, until, transactions, .. }) = &seen.deleted else {
            ensure!(!self.deleted, "the undo window of {} keeps no deleted repository.", self.name);
            return Ok(&seen.transactions);
        };
        let kept = format!(
            "A client deleted the whole repository at {deleted_at:.0}. It is kept until {until:.0}, unless a backup needs its space."
        );
        if self.deleted {
            output::note(&kept);
            return Ok(transactions);
        }
        output::note(&format!("{kept} To get it back, run `{} --deleted`.", cluster.command("rollback", &self.name)));
        Ok(&seen.transactions)
    }

    fn list(&self, keys: &KeyList, seen: &Outcome, transactions: &[Transaction]) -> Result<()> {
        let row = |Transaction { number, act, has_other_repokey, added_bytes, has_deleted }: &Transaction| Row {
            added_bytes: *added_bytes,
            has_deleted: *has_deleted,
            transaction: *number,
            time: act.time,
            keys: act.keys.clone(),
            has_other_repokey: *has_other_repokey,
            author: author(keys, act),
        };
        let rows: Vec<Row> = transactions.iter().map(row).collect();
        let output = OutputFlags { output: self.upkeep.output, no_headers: self.no_headers };
        output.print_list(&rows, |row| row.transaction.to_string(), &COLUMNS)?;
        if let Some([before, deletion]) =
            transactions.array_windows().rfind(|[_, later]| later.has_deleted == Some(true))
        {
            output::note(&format!(
                "The last deletion is in transaction {}. To undo it, roll back to {}, the one before it.",
                deletion.number, before.number
            ));
        }
        if let Some(change) = &seen.repokey_change {
            output::note(&format!("The repokey was replaced at {}, by {}.", change.time, author(keys, change)));
        }
        Ok(())
    }

    async fn roll_back(
        &self,
        cluster: &Cluster,
        id: &RepositoryId,
        keys: &KeyList,
        seen: &Outcome,
        target: &Transaction,
    ) -> Result<()> {
        let (name, time) = (&id.name, target.act.time);
        let deleted = if self.deleted { seen.deleted.as_ref() } else { None };
        let later: Vec<&Transaction> = deleted
            .map_or(&seen.transactions, |deleted| &deleted.transactions)
            .iter()
            .filter(|other| other.number > target.number)
            .collect();
        let repokey = if target.has_other_repokey {
            " The repokey from that time is restored too, so use the passphrase from that time."
        } else {
            ""
        };
        let is_replaced = deleted.is_some() && !seen.repository_id.is_empty();
        let replaced =
            if is_replaced { " It also sets aside the whole repository that was made after the deletion." } else { "" };
        let deletion = if target.has_deleted == Some(true) {
            " That transaction has deleted data itself, which stays deleted."
        } else {
            ""
        };
        let consequence = format!(
            "This rolls {id} back to {time}, and sets aside {} later transaction{}.{replaced}{repokey}{deletion}",
            later.len(),
            if later.len() == 1 { "" } else { "s" }
        );
        prompt::confirm_by_name(&consequence, name, self.yes)?;

        let confirmed_at = if self.yes { None } else { confirmed_at(seen) };
        let task = Task::Rollback { transaction: target.number, of_deleted: self.deleted, confirmed_at };
        let done = self.upkeep.perform(cluster, id, task).await?;
        let outcome = if done.changed {
            // Schedules must not go on vouching for archives that are gone. If the operator is down, they say that instead.
            let patience = self.upkeep.timeout.unwrap_or(Duration::MAX).min(OPERATOR_PATIENCE);
            let _ = timeout(patience, until_schedules_know(cluster, id)).await;
            let (size, remedy) = (
                Size(done.bytes).approximate(),
                replay_remedy(deleted.map_or(&seen.repository_id, |deleted| &deleted.repository_id)),
            );
            format!("Rolled {name} back to {time}, and set aside {size} of later data.{repokey}\n{remedy}")
        } else {
            format!("{name} is already at transaction {}.", target.number)
        };
        self.upkeep.report(id, &RolledBack { transaction: target.number, set_aside_bytes: done.bytes }, &outcome)?;
        let repokey_change = if target.has_other_repokey { seen.repokey_change.as_ref() } else { None };
        let acts = later.iter().map(|later| &later.act).chain(repokey_change);
        let suspects: Vec<&String> = acts.flat_map(|act| &act.keys).collect();
        for grant in keys.valid.iter().filter(|grant| suspects.iter().any(|key| *key == grant.key.fingerprint())) {
            output::note(&format!("The key {grant} wrote after that time, and still has access."));
        }
        Ok(())
    }

    async fn discard(&self, cluster: &Cluster, id: &RepositoryId, seen: &Outcome) -> Result<()> {
        let size = Size(seen.set_aside_bytes).approximate();
        let consequence = format!("This permanently erases the {size} of data that the server of {id} has set aside.");
        prompt::confirm_by_name(&consequence, &id.name, self.yes || seen.set_aside_bytes == 0)?;
        let freed = self.upkeep.perform(cluster, id, Task::Discard).await?.bytes;
        self.upkeep.report(id, &Discarded { freed_bytes: freed }, &format!("Freed {}.", Size(freed).approximate()))
    }
}

fn author(keys: &KeyList, act: &Attribution) -> String {
    let name = |fingerprint: &String| match keys.by_fingerprint(fingerprint).map(|grant| grant.key.comment()) {
        Some("") => fingerprint.clone(),
        Some(comment) => comment.to_owned(),
        None => format!("{fingerprint} (removed)"),
    };
    if act.keys.is_empty() { "<server>".to_owned() } else { act.keys.iter().map(name).collect::<Vec<_>>().join(" or ") }
}

/// Returns once the operator has put the last rollback into the repository's status, which is where schedules learn of it.
async fn until_schedules_know(cluster: &Cluster, id: &RepositoryId) -> Result<()> {
    let mut waiter = Waiter::new(Duration::MAX);
    loop {
        let resource = cluster.call(client::resource(&cluster.client, id)).await?;
        let status = resource.as_ref().and_then(|resource| resource.status());
        let Some(status) = status.filter(|status| !status.schedules.is_empty()) else { return Ok(()) };
        if status.last_rollback == tunnel::server_status(cluster, id).await?.last_rollback {
            return Ok(());
        }
        waiter.pause("The operator has not told the schedules of the rollback yet.").await?;
    }
}
