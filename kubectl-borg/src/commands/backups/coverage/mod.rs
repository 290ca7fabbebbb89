mod namespaces;
mod repositories;
mod sources;

use std::{cmp::Reverse, collections::BTreeSet, process::ExitCode};

use anyhow::{Result, bail};
use borg_cluster::{client::Namespaced, workloads::coverage::State};
use borg_crds::{names::MetadataExt, repository::StoredRepository, schedule::StoredSchedule};
use clap::Args;
use k8s_openapi::api::core::v1::{self, PersistentVolumeClaim};
use kube::{Api, api::ListParams};
use serde::Serialize;

use self::{
    namespaces::{Namespace, describe_drill, severity},
    repositories::Repository,
    sources::{Kind, Row},
};
use crate::{
    cluster::{ApiError, Cluster, ConnectionFlags, IfPermitted, Presence},
    terminal::{
        NEEDS_ATTENTION,
        output::{self, Column, Format, OutputFlags, ago, or_none},
    },
};

const PROBLEMS_ON_A_SCREEN: usize = 5;
const NAMES_IN_A_LINE: usize = 10;

#[derive(Args)]
#[command(
    after_help = "The command exits with 3 if a PVC has no backup or no schedule that runs regularly, if the backups or \
drills of a PVC, a dump or a namespace's objects are in trouble, or if a repository or its off-site copy needs attention. The \
annotation borg.kopf.dev/coverage=Ignore excuses a PVC that has no such schedule.

Examples:
  kubectl borg coverage -n shop
  kubectl borg coverage -A
  kubectl borg coverage -A -o json"
)]
pub struct Coverage {
    /// Show a row for each namespace, the worst first; with -o wide, a row for each source
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    #[command(flatten)]
    output: OutputFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    /// The PVCs.
    items: Vec<&'a Row>,
    dumps: Vec<&'a Row>,
    objects: Vec<&'a Row>,
    repositories: &'a [Repository],
    namespaces: &'a [Namespace],
    /// With -A, the namespaces that have neither a PVC nor a schedule. They do not count as a problem.
    other_namespaces: &'a [String],
    problems: &'a [String],
    summary: &'a str,
}

const COLUMNS: [Column<Row>; 9] = [
    ("NAMESPACE", false, |row| row.namespace.clone()),
    ("SOURCE", false, |row| match row.kind {
        Kind::Claim => row.name.clone(),
        Kind::MissingClaim => "<missing PVC>".to_owned(),
        Kind::Dump => "<dump>".to_owned(),
        Kind::Objects => "<objects>".to_owned(),
    }),
    ("STATE", false, |row| format!("{:?}", row.state)),
    ("SCHEDULE", false, |row| or_none(row.schedule.as_ref())),
    ("LAST BACKUP", false, |row| or_none(row.last_success.map(ago))),
    ("LAST DRILL", false, |row| describe_drill(row.restorable, row.last_drill)),
    ("OFFSITE", false, |row| or_none(row.offsite_text.as_ref())),
    ("REPOSITORY", true, |row| or_none(row.repository.as_ref())),
    ("LOCKED UNTIL", true, |row| or_none(row.locked_until.map(|time| format!("{time:.0}")))),
];

impl Coverage {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        let cluster = connection.connect().await?;
        let (claims, schedules, resources, operator) = tokio::join!(
            self.list::<PersistentVolumeClaim>(&cluster),
            self.list::<StoredSchedule>(&cluster),
            self.list::<StoredRepository>(&cluster),
            Presence::look(&cluster)
        );
        let (claims, schedules, mut resources) = (claims?, schedules?, resources.if_permitted()?.unwrap_or_default());
        if !self.all_namespaces {
            resources = repositories::with_destinations(&cluster, resources, &schedules).await?;
        }
        let repositories = Vec::from_iter(resources.into_iter().filter_map(Repository::of));
        let mut rows = sources::rows(&claims, &schedules);
        repositories::add_to(&mut rows, &repositories);
        if rows.is_empty() && !self.all_namespaces && matches!(cluster.namespace_object().await, Ok(None)) {
            bail!(ApiError::NoNamespace(cluster.namespace));
        }
        let (operator, namespaces) = (operator?, namespaces::summarise(&rows));
        let others = self.other_namespaces(&cluster, &namespaces, &repositories, &operator).await?;
        let problems = Vec::from_iter(operator.trouble().into_iter().chain(problems(&rows, &repositories)));
        let summary = self.summary(&cluster, &rows, &namespaces, problems.len());

        let of_kind = |kind| Vec::from_iter(rows.iter().filter(|row| row.kind == kind));
        let report = Report {
            items: of_kind(Kind::Claim),
            dumps: of_kind(Kind::Dump),
            objects: of_kind(Kind::Objects),
            repositories: &repositories,
            namespaces: &namespaces,
            other_namespaces: &others,
            problems: &problems,
            summary: &summary,
        };
        let names = report.items.iter().map(|row| format!("persistentvolumeclaim/{}", row.name));
        if output::print_structured(self.output.output, &report, names)? {
            problems.iter().for_each(|problem| output::warning(problem));
        } else {
            rows.sort_by_key(|row| Reverse(severity(row.state)));
            self.print(&rows, &namespaces, &others, &problems, &summary)?;
        }
        Ok(if problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(NEEDS_ATTENTION) })
    }

    async fn list<K: Namespaced>(&self, cluster: &Cluster) -> Result<Vec<K>, ApiError> {
        let api = if self.all_namespaces { Api::all(cluster.client.clone()) } else { cluster.api() };
        Ok(cluster.call(api.list(&ListParams::default())).await?.items)
    }

    /// Without those of Kubernetes, of the operator and of repositories.
    async fn other_namespaces(
        &self,
        cluster: &Cluster,
        known: &[Namespace],
        repositories: &[Repository],
        operator: &Presence,
    ) -> Result<Vec<String>> {
        if !self.all_namespaces {
            return Ok(Vec::new());
        }
        let all = cluster
            .call(Api::<v1::Namespace>::all(cluster.client.clone()).list_metadata(&ListParams::default()))
            .await
            .if_permitted()?;
        let mut told = BTreeSet::from_iter(
            known.iter().map(|one| one.name.clone()).chain(repositories.iter().map(|one| one.id().namespace)),
        );
        told.extend(operator.deployment().and_then(|found| found.metadata.namespace.clone()));
        let names =
            all.into_iter().flatten().filter(|found| !found.is_deleting()).map(|found| found.name_str().to_owned());
        Ok(names.filter(|name| !name.starts_with("kube-") && !told.contains(name)).collect())
    }

    fn print(
        &self,
        rows: &[Row],
        namespaces: &[Namespace],
        others: &[String],
        problems: &[String],
        summary: &str,
    ) -> Result<()> {
        let is_brief = self.all_namespaces && self.output.output != Some(Format::Wide);
        if is_brief {
            self.output.print_list(namespaces, |row| row.name.clone(), &namespaces::COLUMNS)?;
        } else {
            self.output.print_list(rows, |row| row.name.clone(), COLUMNS.split_at((!self.all_namespaces).into()).1)?;
        }
        if !others.is_empty() {
            let more = others
                .len()
                .checked_sub(NAMES_IN_A_LINE + 1)
                .map(|more| format!(" and {} more", more + 1))
                .unwrap_or_default();
            let (shown, _) = others.split_at(others.len().min(NAMES_IN_A_LINE));
            output::note(&format!(
                "These namespaces have no PVC, and nothing saves their objects: {}{more}.",
                shown.join(", ")
            ));
        }
        let (shown, rest) =
            problems.split_at(if is_brief { problems.len().min(PROBLEMS_ON_A_SCREEN) } else { problems.len() });
        shown.iter().for_each(|problem| output::warning(problem));
        if !rest.is_empty() {
            output::note(&format!("To see the other {} problems, pass -o wide, or -n with a namespace.", rest.len()));
        }
        (if self.output.no_headers { output::progress } else { output::result })(summary)
    }

    fn summary(&self, cluster: &Cluster, rows: &[Row], namespaces: &[Namespace], problems: usize) -> String {
        let is_trouble = |state: State| severity(state) > Some(State::Covered);
        let (unit, states) = match self.all_namespaces {
            true => ("namespaces", Vec::from_iter(namespaces.iter().map(|one| one.state))),
            false => ("sources", Vec::from_iter(rows.iter().map(|row| row.state))),
        };
        let (place, counted) = (
            if self.all_namespaces { "the cluster" } else { &cluster.namespace },
            states.iter().filter_map(|state| severity(*state)).count(),
        );
        let has_objects =
            |namespace: &str| rows.iter().any(|row| row.namespace == namespace && row.kind == Kind::Objects);
        let lacks_objects = rows.iter().any(|row| row.state == State::Covered && !has_objects(&row.namespace));
        let uncopied = rows.iter().any(|row| row.state == State::Covered && row.offsite != Some(true));
        match (states.into_iter().filter(|state| is_trouble(*state)).count(), problems) {
            (0, 0) if counted == 0 => {
                format!("No application in {place} has a PVC that needs a backup, and nothing is backed up.")
            }
            (0, 0) if lacks_objects => format!(
                "Every PVC and dump in {place} is backed up, but not all objects are, which `kubectl borg protect` would save."
            ),
            (0, 0) if uncopied => {
                format!("Everything in {place} is backed up, but not all of it is known to have an off-site copy.")
            }
            (0, 0) => format!("Everything in {place} is backed up and has an off-site copy."),
            (0, _) => format!("Not everything in {place} is safe: the operator or a repository needs attention."),
            (count, _) => format!(
                "Not everything in {place} is safe: {count} of its {counted} {unit} need{} attention.",
                if count == 1 { "s" } else { "" }
            ),
        }
    }
}

/// The worst is first. A repository's problem is told once.
fn problems(rows: &[Row], repositories: &[Repository]) -> Vec<String> {
    let of_repositories = Vec::from_iter(repositories.iter().flat_map(|one| one.problems.clone()));
    let mut troubled = Vec::from_iter(
        rows.iter()
            .filter_map(|row| Some((row, row.problems.first()?)))
            .filter(|(_, problem)| !of_repositories.contains(problem)),
    );
    troubled.sort_by_key(|(row, _)| Reverse(row.state));
    let of_rows = Vec::from_iter(troubled.into_iter().map(|(row, problem)| format!("{}: {problem}", row.subject())));
    [of_repositories, of_rows].concat()
}
