use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Result, bail};
use borg_cluster::{
    client,
    client::Namespaced,
    plan::RepositoryObjects,
    workloads::{
        coverage::{State, judge},
        restoring,
        selection::holds_application_data,
    },
};
use borg_contract::names::RepositoryId;
use borg_crds::{
    names::{COVERAGE, MetadataExt, SCRATCH},
    repository::condition,
    schedule::{RESTORABLE, StoredSchedule},
};
use clap::Args;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Api, api::ListParams};
use serde::{Serialize, Serializer};

use crate::{
    cluster::{ApiError, Cluster, ConnectionFlags, IfPermitted, Presence, repository::summary::Summary},
    terminal::{
        NEEDS_ATTENTION, output,
        output::{Column, OutputFlags, UNKNOWN, ago, or_none},
    },
};

#[derive(Args)]
#[command(
    after_help = "The command exits with 3 if a PVC has no backup or no schedule that runs regularly, if backups, \
dumps or drills are in trouble, or if a schedule's repository is full or its off-site copy is failing. The annotation borg.kopf.dev/coverage=Ignore excuses a PVC that has no such schedule.

Examples:
  kubectl borg coverage -n shop
  kubectl borg coverage -A"
)]
pub struct Coverage {
    /// List the PVCs of all namespaces
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: OutputFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
struct Report<'a> {
    items: &'a [Row],
    problems: &'a [String],
}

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
        let mut others = problems_without_row(&schedules, &claims);
        others.extend(add_repositories(&cluster, &mut rows, &schedules).await?);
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
        let of_rows =
            rows.iter().filter_map(|row| Some(format!("{}/{}: {}", row.namespace, row.name, row.problems.first()?)));
        let problems: Vec<String> = operator.trouble().into_iter().chain(of_rows).chain(others).collect();
        let name = |row: &Row| format!("persistentvolumeclaim/{}", row.name);
        if !output::print_structured(
            self.output.output,
            &Report { items: &rows, problems: &problems },
            rows.iter().map(name),
        )? {
            self.output.print_list(&rows, name, columns)?;
        }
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
                && schedule.spec().is_ok_and(|spec| spec.read_claims().any(|read| read == name))
        });
        let source =
            |schedule: &StoredSchedule| schedule.spec().is_ok_and(|spec| spec.claim_name().is_some()).then_some(claim);
        let best = own
            .map(|schedule| (judge(schedule, source(schedule), Timestamp::now()), schedule))
            .min_by_key(|((state, _), _)| *state);
        let uncovered = format!(
            "No schedule backs it up. Create one with `kubectl borg schedule create NAME -n {namespace} --claim {name} --to \
             REPOSITORY --cron @daily`, or excuse it with `kubectl annotate pvc {name} -n {namespace} {COVERAGE}=Ignore`."
        );
        let scratch = format!(
            "It is a scratch copy from a restore. Delete it, or let a selector select it with `kubectl annotate pvc {name} \
             -n {namespace} {SCRATCH}-`."
        );
        let uncovered =
            restoring::unfinished(claim).or(claim.annotation(SCRATCH).map(|_| scratch)).unwrap_or(uncovered);
        let (verdict, schedule) = best.unzip();
        let (state, problems) = match verdict.unwrap_or((State::Uncovered, vec![uncovered])) {
            (state, _) if state > State::Failing && claim.annotation(COVERAGE) == Some("Ignore") => {
                (State::Ignored, Vec::new())
            }
            verdict => verdict,
        };
        let status = schedule.and_then(StoredSchedule::current_status);
        let restorable = status.and_then(|status| status.truth_of(RESTORABLE));
        Self {
            schedule: schedule.map(|schedule| {
                schedule.parent().map_or(schedule.name_str().to_owned(), |parent| format!("{parent}/{name}"))
            }),
            repository: schedule.and_then(StoredSchedule::repository),
            offsite: None,
            offsite_text: None,
            last_success: status.and_then(|status| status.last_success),
            last_drill: restorable.and(status).and_then(|status| Some(status.last_drill.as_ref()?.finish_time)),
            restorable,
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

/// The problems of dumps that mount no PVC or only covered ones, and of schedules whose PVC is gone.
fn problems_without_row(schedules: &[StoredSchedule], claims: &[PersistentVolumeClaim]) -> Vec<String> {
    let problem = |schedule: &StoredSchedule| {
        let (id, spec) = (schedule.id(), schedule.spec().ok()?);
        let is_source = |claim: &PersistentVolumeClaim| {
            claim.metadata.namespace == schedule.metadata.namespace && spec.claim_name() == Some(claim.name_str())
        };
        spec.own_source().filter(|_| !claims.iter().any(|claim| is_source(claim) && holds_application_data(claim)))?;
        // A dump that was meant to run once is no trouble unless that run is.
        let problems = match (spec.timetable(), schedule.status()) {
            (Ok(None), Some(status)) => status.problems(Timestamp::now()),
            _ => judge(schedule, None, Timestamp::now()).1,
        };
        Some(format!(
            "The {} {id}: {}",
            if spec.claim_name().is_some() { "schedule" } else { "dump" },
            problems.first()?
        ))
    };
    schedules.iter().filter_map(problem).collect()
}

/// Gives the rows what is known of their repositories, and returns the problems of the repositories without a row.
async fn add_repositories(cluster: &Cluster, rows: &mut [Row], schedules: &[StoredSchedule]) -> Result<Vec<String>> {
    let writers = schedules.iter().filter(|schedule| schedule.spec().is_ok_and(|spec| !spec.is_access_only()));
    let mut others = Vec::new();
    for id in BTreeSet::from_iter(writers.filter_map(StoredSchedule::repository)) {
        let resource = cluster.call(client::resource(&cluster.client, &id)).await.if_permitted()?.flatten();
        let conditions = resource.iter().filter_map(|resource| resource.status()).flat_map(|status| &status.conditions);
        let mut problems =
            Vec::from_iter(conditions.filter_map(|found| match (found.type_.as_str(), found.status.as_str()) {
                (condition::FULL, "True") => Some(format!("The repository {id} is full. {}", found.message)),
                (condition::OFFSITE, "False") => {
                    Some(format!("The off-site copy of {id} is failing. {}", found.message))
                }
                _ => None,
            }));
        let summary = Summary::all(&RepositoryObjects { resource, ..RepositoryObjects::empty(id.clone()) }).pop();
        let mut is_told = false;
        for row in rows.iter_mut().filter(|row| row.repository.as_ref() == Some(&id)) {
            row.offsite = summary.as_ref().and_then(|summary| summary.offsite);
            row.offsite_text = Some(summary.as_ref().map_or(UNKNOWN.to_owned(), Summary::describe_offsite));
            if row.state == State::Covered && !problems.is_empty() {
                (row.state, row.problems, is_told) = (State::Failing, problems.clone(), true);
            }
        }
        others.extend(problems.drain(usize::from(is_told)..));
    }
    Ok(others)
}

#[cfg(test)]
mod tests {
    use borg_crds::schedule::BACKED_UP;
    use serde_json::{Value, json};

    use super::*;

    fn schedule(namespace: &str, suspend: bool, conditions: &[(&str, &str)]) -> StoredSchedule {
        let condition = |(kind, status): &(&str, &str)| json!({"type": kind, "status": status, "reason": "", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let conditions: Vec<Value> = [("Ready", "True")].iter().chain(conditions).map(condition).collect();
        let spec = json!({"destination": {"name": "main"}, "passphraseSecretRef": {"name": "p"}, "schedule": "@daily",
            "suspend": suspend, "source": {"claimName": "data"}});
        let metadata = json!({"name": "db", "namespace": namespace});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"conditions": conditions, "lastBackup": {"claimUid": "u"}}}))
            .unwrap()
    }

    #[test]
    fn only_a_working_schedule_of_its_own_namespace_covers_a_pvc() {
        let state = |annotation: &str, schedules: &[StoredSchedule]| {
            let claim = json!({"metadata": {"name": "data", "namespace": "shop", "uid": "u", "annotations": {COVERAGE: annotation}}});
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
