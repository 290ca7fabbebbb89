use std::process::ExitCode;

use anyhow::Result;
use borg_contract::{job::Rules, values::size::Size};
use borg_crds::schedule::{DrillResult, Phase, Run, ScheduleSpec, ScheduleStatus, StoredSchedule};
use clap::Args;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;

use crate::{
    cluster::{
        ConnectionFlags, Presence,
        schedule::{lookup, summary::Summary},
    },
    terminal::{
        NEEDS_ATTENTION, output,
        output::{Format, or_none, time_and_age, yes_or_no},
    },
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg schedule status db")]
pub struct Status {
    /// The schedule's name, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: String,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    #[serde(flatten)]
    summary: Summary,
    current_backups: &'a [Run],
    conditions: &'a [Condition],
    last_drill: Option<&'a DrillResult>,
    /// With a selector, the child schedule of each PVC.
    children: Vec<Summary>,
    problems: Vec<String>,
}

impl Status {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<ExitCode> {
        let cluster = connection.connect().await?;
        self.name = cluster.schedule_meant(&self.name).await?;
        let (schedule, operator) = tokio::try_join!(cluster.schedule(&self.name), Presence::look(&cluster))?;
        let status = schedule.status().cloned().unwrap_or_default();
        let mut children = lookup::workers(&cluster, &schedule).await?;
        children.retain(|worker| *worker != schedule);
        let problems = if children.is_empty() {
            status.problems(Timestamp::now())
        } else {
            problems_with_children(&status, &children)
        };
        let report = Report {
            children: children.iter().map(Summary::of).collect(),
            last_drill: status.last_drill.as_ref(),
            summary: Summary::of(&schedule),
            current_backups: &status.current_backups,
            conditions: &status.conditions,
            problems: operator.trouble().into_iter().chain(problems).collect(),
        };
        if !output::print_structured(self.output, &report, [output::name_of::<StoredSchedule>(&schedule.id().name)])? {
            report.print(&schedule.spec().cloned().unwrap_or_default(), &status)?;
        }
        Ok(if report.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(NEEDS_ATTENTION) })
    }
}

/// The children are asked themselves, because the parent's conditions follow theirs a moment later.
fn problems_with_children(status: &ScheduleStatus, children: &[StoredSchedule]) -> Vec<String> {
    let own = status.unready();
    let of_child = |child: &StoredSchedule| {
        let claim = child.spec().ok().and_then(ScheduleSpec::claim_name).unwrap_or_default().to_owned();
        let found = child
            .status()
            .cloned()
            .unwrap_or_default()
            .problems(Timestamp::now())
            .into_iter()
            .filter(|problem| Some(problem) != own.as_ref());
        found.map(|problem| format!("The PVC {claim}: {problem}")).collect::<Vec<_>>()
    };
    own.iter().cloned().chain(children.iter().flat_map(of_child)).collect()
}

impl Report<'_> {
    fn print(&self, spec: &ScheduleSpec, status: &ScheduleStatus) -> Result<()> {
        let summary = &self.summary;
        let when =
            summary.schedule.as_ref().map(|line| format!("{line} in {}", spec.time_zone.as_deref().unwrap_or("UTC")));
        let Rules { keep, retention, recent_days, .. } = spec.rules();
        let periods = serde_json::json!(retention);
        let periods = periods.as_object().into_iter().flatten().map(|(period, count)| format!(", {count} {period}"));
        let days = (recent_days > 0).then(|| format!(", and the last of each of the last {recent_days} days"));
        let mut rows = vec![
            ("Name", summary.known_as.clone()),
            ("Namespace", summary.namespace.clone()),
            ("State", summary.state.clone()),
            ("Source", or_none(summary.source.as_ref())),
            ("Repository", or_none(summary.repository.as_ref())),
            ("Schedule", when.unwrap_or_else(|| "once".to_owned())),
            ("Keeps", format!("the last {keep}{}", String::from_iter(periods.chain(days)))),
            ("Last success", or_none(summary.last_success.map(time_and_age))),
            ("Next run", or_none(summary.next_run)),
        ];
        rows.extend(spec.is_cloned().then(|| ("Method", "Clone".to_owned())));
        rows.extend(summary.parent.clone().map(|parent| ("Parent", parent)));
        rows.extend(self.last_drill.map(|drill| {
            (
                "Last drill",
                format!("{} at {}", if drill.passed { "passed" } else { "failed" }, time_and_age(drill.finish_time)),
            )
        }));
        rows.extend(status.held_archives.iter().map(|held| ("Held", format!("{} until {}", held.archive, held.until))));
        rows.extend(status.vanished_archives.iter().map(|archive| ("Vanished", archive.clone())));
        rows.extend(
            status.passphrase_copy.as_ref().map(|copy| ("Passphrase", format!("a copy is in the Secret {copy}"))),
        );
        let latest = self.current_backups.last().filter(|run| run.phase != Phase::Failed && !run.message.is_empty());
        rows.extend(latest.map(|run| ("Note", run.message.clone())));
        rows.extend(self.problems.iter().map(|problem| ("Problem", problem.clone())));
        output::print_fields(rows)?;
        if !self.children.is_empty() {
            output::result("")?;
            let titles =
                ["SOURCE", "SCHEDULE", "STATE", "BACKED UP", "LAST SUCCESS", "NEXT RUN"].map(str::to_owned).into();
            return output::print_table([titles].into_iter().chain(self.children.iter().map(cells_of_child)));
        }
        if self.current_backups.is_empty() {
            return Ok(());
        }
        output::result("")?;
        let titles = ["JOB", "SCHEDULED", "PHASE", "TOOK", "SIZE", "ADDED", "ARCHIVE"].map(str::to_owned).into();
        output::print_table([titles].into_iter().chain(self.current_backups.iter().map(|run| cells(run, status))))
    }
}

fn cells_of_child(child: &Summary) -> Vec<String> {
    let (last_success, next_run) = (or_none(child.last_success.map(output::ago)), or_none(child.next_run));
    vec![
        or_none(child.source.as_ref()),
        child.known_as.clone(),
        child.state.clone(),
        yes_or_no(child.backed_up),
        last_success,
        next_run,
    ]
}

fn cells(run: &Run, status: &ScheduleStatus) -> Vec<String> {
    let size = |bytes: Option<i64>| or_none(bytes.map(|bytes| Size(bytes.unsigned_abs()).approximate()));
    let took = run.start_time.zip(run.finish_time).map(|(start, end)| format!("{:#}", end.duration_since(start)));
    let is_removed =
        status.current_backups.iter().flat_map(|run| &run.removed).any(|gone| Some(gone) == run.archive.as_ref());
    let archive = format!("{}{}", or_none(run.archive.as_ref()), if is_removed { " (removed)" } else { "" });
    let (original, added) = (size(run.original_bytes), size(run.deduplicated_bytes));
    vec![
        run.job.clone(),
        run.scheduled_time.to_string(),
        run.phase.to_string(),
        or_none(took),
        original,
        added,
        archive,
    ]
}
