use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Result, bail};
use borg_cluster::{client, client::Namespaced, plan::RepositoryObjects, workloads::selection::holds_application_data};
use borg_contract::names::RepositoryId;
use borg_crds::{
    names::{COVERAGE, MetadataExt, RESTORING},
    schedule::{BACKED_UP, RESTORABLE, ScheduleSpec, StoredSchedule},
};
use clap::Args;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, api::ListParams};
use serde::{Serialize, Serializer};

use crate::{
    cluster::{
        ApiError, Cluster, ConnectionFlags, IfPermitted, Presence, repository::summary::Summary, schedule::summary,
    },
    terminal::{
        NEEDS_ATTENTION, output,
        output::{Column, OutputFlags, UNKNOWN, ago, or_none},
    },
};

#[derive(Args)]
#[command(after_help = "The command exits with 3 if a PVC has no schedule that runs regularly, or if its backups or \
drills are in trouble. The annotation borg.kopf.dev/coverage=Ignore excuses a PVC that has no such schedule.

Examples:
  kubectl borg coverage -n shop
  kubectl borg coverage -A")]
pub struct Coverage {
    /// List the PVCs of all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: OutputFlags,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
enum State {
    Covered,
    NoBackupYet,
    Ignored,
    Failing,
    /// The PVC's schedule is suspended, or has no cron schedule.
    NotScheduled,
    Uncovered,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    name: String,
    state: State,
    schedule: Option<String>,
    #[serde(serialize_with = "as_text")]
    repository: Option<RepositoryId>,
    last_success: Option<Timestamp>,
    last_drill: Option<Timestamp>,
    restorable: Option<bool>,
    /// The repository's condition `Offsite`. `None` if it has no off-site copy yet, or the user may not read it.
    offsite: Option<bool>,
    #[serde(skip)]
    offsite_text: Option<String>,
    problems: Vec<String>,
}

const COLUMNS: [Column<Row>; 8] = [
    ("NAMESPACE", false, |row| row.namespace.clone()),
    ("PVC", false, |row| row.name.clone()),
    ("STATE", false, |row| format!("{:?}", row.state)),
    ("SCHEDULE", false, |row| or_none(row.schedule.as_ref())),
    ("LAST BACKUP", false, |row| or_none(row.last_success.map(ago))),
    ("LAST DRILL", false, |row| match row.restorable {
        Some(false) => "failed".to_owned(),
        _ => or_none(row.last_drill.map(|time| format!("passed {}", ago(time)))),
    }),
    ("OFFSITE", false, |row| or_none(row.offsite_text.as_ref())),
    ("REPOSITORY", true, |row| or_none(row.repository.as_ref())),
];

impl Coverage {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        let cluster = connection.connect().await?;
        let (claims, schedules, operator) = tokio::try_join!(
            self.list::<PersistentVolumeClaim>(&cluster),
            self.list(&cluster),
            Presence::look(&cluster)
        )?;
        let mut rows: Vec<Row> = claims
            .iter()
            .filter(|claim| holds_application_data(claim))
            .map(|claim| Row::of(claim, &schedules))
            .collect();
        add_offsite(&cluster, &mut rows).await?;
        if rows.is_empty() {
            if !self.all_namespaces && matches!(cluster.namespace_object().await, Ok(None)) {
                bail!(ApiError::NoNamespace(cluster.namespace));
            }
            output::note(&format!(
                "No application has a PVC in {}.",
                if self.all_namespaces { "any namespace" } else { &cluster.namespace }
            ));
        }
        let columns = COLUMNS.split_at((!self.all_namespaces).into()).1;
        self.output.print_list(&rows, |row| format!("persistentvolumeclaim/{}", row.name), columns)?;
        let of_rows =
            rows.iter().filter_map(|row| Some(format!("{}/{}: {}", row.namespace, row.name, row.problems.first()?)));
        let problems: Vec<String> = operator.trouble().into_iter().chain(of_rows).collect();
        problems.iter().for_each(|problem| output::warning(problem));
        Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(NEEDS_ATTENTION) })
    }

    async fn list<K: Namespaced>(&self, cluster: &Cluster) -> Result<Vec<K>> {
        let api = if self.all_namespaces { Api::all(cluster.client.clone()) } else { cluster.api() };
        Ok(cluster.call(api.list(&ListParams::default())).await?.items)
    }
}

impl Row {
    /// Where several schedules back the PVC up, the row shows the one that does it best.
    fn of(claim: &PersistentVolumeClaim, schedules: &[StoredSchedule]) -> Self {
        let (namespace, name) = (claim.metadata.namespace.clone().unwrap_or_default(), claim.name_str());
        let own = schedules.iter().filter(|schedule| {
            schedule.metadata.namespace == claim.metadata.namespace
                && schedule.spec().is_ok_and(|spec| reads(spec, name))
        });
        let best = own.map(|schedule| (judge(schedule), schedule)).min_by_key(|((state, _), _)| *state);
        let uncovered = format!(
            "No schedule backs it up. Create one with `kubectl borg schedule create NAME -n {namespace} --claim {name} --to \
             REPOSITORY --cron @daily`, or excuse it with `kubectl annotate pvc {name} -n {namespace} {COVERAGE}=Ignore`."
        );
        let unfinished = format!(
            "No selector selects it, because its restore has not been seen to finish. Repeat the restore, or run `kubectl \
             annotate pvc {name} -n {namespace} {RESTORING}-` if it is complete."
        );
        let uncovered = if claim.annotation(RESTORING).is_some() { unfinished } else { uncovered };
        let (verdict, schedule) = best.unzip();
        let (state, problems) = match verdict.unwrap_or((State::Uncovered, vec![uncovered])) {
            (state, _) if state > State::Failing && claim.annotation(COVERAGE) == Some("Ignore") => {
                (State::Ignored, Vec::new())
            }
            verdict => verdict,
        };
        let status = schedule.and_then(StoredSchedule::status);
        Self {
            schedule: schedule.map(|schedule| {
                schedule.parent().map_or(schedule.name_str().to_owned(), |parent| format!("{parent}/{name}"))
            }),
            repository: schedule.and_then(StoredSchedule::repository),
            offsite: None,
            offsite_text: None,
            last_success: status.and_then(|status| status.last_success),
            last_drill: status.and_then(|status| Some(status.last_drill.as_ref()?.finish_time)),
            restorable: status.and_then(|status| status.truth_of(RESTORABLE)),
            name: name.to_owned(),
            namespace,
            state,
            problems,
        }
    }
}

fn as_text<S: Serializer>(id: &Option<RepositoryId>, serializer: S) -> Result<S::Ok, S::Error> {
    id.as_ref().map(ToString::to_string).serialize(serializer)
}

/// A PVC is covered whatever the state of the off-site copy, which is up to the repository's owner.
async fn add_offsite(cluster: &Cluster, rows: &mut [Row]) -> Result<()> {
    let repositories: BTreeSet<RepositoryId> = rows.iter().filter_map(|row| row.repository.clone()).collect();
    for id in repositories {
        let resource = cluster.call(client::resource(&cluster.client, &id)).await.if_permitted()?.flatten();
        let summary = Summary::all(&RepositoryObjects { resource, ..RepositoryObjects::empty(id.clone()) }).pop();
        for row in rows.iter_mut().filter(|row| row.repository.as_ref() == Some(&id)) {
            row.offsite = summary.as_ref().and_then(|summary| summary.offsite);
            row.offsite_text = Some(summary.as_ref().map_or(UNKNOWN.to_owned(), Summary::describe_offsite));
        }
    }
    Ok(())
}

/// Whether the PVC is the source, or is mounted by the dump.
fn reads(spec: &ScheduleSpec, claim: &str) -> bool {
    let mut of_dump =
        spec.source.iter().flat_map(|source| &source.volumes).flat_map(|volume| &volume.persistent_volume_claim);
    spec.claim_name() == Some(claim) || of_dump.any(|volume| volume.claim_name == claim)
}

fn judge(schedule: &StoredSchedule) -> (State, Vec<String>) {
    let (id, spec, status) =
        (schedule.id(), schedule.spec().cloned().unwrap_or_default(), schedule.status().cloned().unwrap_or_default());
    let problems = summary::problems(&status);
    let idle =
        |cause: &str, command: String| (State::NotScheduled, vec![format!("Its schedule {cause}. Run {command}.")]);
    match status.truth_of(BACKED_UP) {
        _ if spec.suspend => idle("is suspended", id.command("resume", "")),
        _ if matches!(spec.timetable(), Ok(None)) => idle("runs only once", id.command("set", " --cron @daily")),
        _ if !problems.is_empty() => (State::Failing, problems),
        Some(true) => (State::Covered, problems),
        _ => (State::NoBackupYet, problems),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn schedule(namespace: &str, suspend: bool, conditions: &[(&str, &str)]) -> StoredSchedule {
        let condition = |(kind, status): &(&str, &str)| json!({"type": kind, "status": status, "reason": "", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let conditions: Vec<Value> = [("Ready", "True")].iter().chain(conditions).map(condition).collect();
        let spec = json!({"destination": {"name": "main"}, "passphraseSecretRef": {"name": "p"}, "schedule": "@daily",
            "suspend": suspend, "source": {"claimName": "data"}});
        let metadata = json!({"name": "db", "namespace": namespace});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"conditions": conditions}}))
            .unwrap()
    }

    #[test]
    fn only_a_working_schedule_of_its_own_namespace_covers_a_pvc() {
        let state = |annotation: &str, schedules: &[StoredSchedule]| {
            let claim =
                json!({"metadata": {"name": "data", "namespace": "shop", "annotations": {COVERAGE: annotation}}});
            Row::of(&serde_json::from_value(claim).unwrap(), schedules).state
        };
        let good = [(BACKED_UP, "True")];
        let failing = || schedule("shop", false, &[(BACKED_UP, "True"), (RESTORABLE, "False")]);
        assert_eq!(state("", &[schedule("other", false, &good)]), State::Uncovered);
        assert_eq!(state("", &[schedule("shop", true, &good)]), State::NotScheduled);
        assert_eq!(state("", &[schedule("shop", false, &[])]), State::NoBackupYet);
        assert_eq!(state("", &[failing(), schedule("shop", false, &good)]), State::Covered);
        assert_eq!([state("Ignore", &[]), state("Ignore", &[failing()])], [State::Ignored, State::Failing]);
    }
}
