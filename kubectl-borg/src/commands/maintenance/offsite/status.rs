use std::process::ExitCode;

use anyhow::Result;
use borg_contract::{
    offsite::{CheckpointSummary, CopierReport, ObjectLock, OffsiteSpec, OffsiteStatus, Protection},
    values::size::Size,
};
use clap::Args;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    cluster::ConnectionFlags,
    server::{
        offsite::{copier, state::State},
        tunnel,
    },
    terminal::{
        NEEDS_ATTENTION, output,
        output::{Format, UNKNOWN, distance, or_none, time_and_age},
    },
};

#[derive(Args)]
#[command(after_help = "This shows what the repository's copier reports. `offsite list` reads the bucket itself.

Examples:
  kubectl borg offsite status photos
  kubectl borg offsite status photos -o json")]
pub struct Status {
    /// The repository's name
    name: String,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// This is printed by `-o json`, so its fields are a public format. Those that only the server knows can be null.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    url: String,
    keep: String,
    lock: ObjectLock,
    lock_liftable: Option<bool>,
    #[serde(flatten)]
    state: State,
    volume: Option<String>,
    checkpoints: Option<u64>,
    newest_checkpoint: Option<CheckpointSummary>,
    held_checkpoints: Vec<String>,
    lag_seconds: Option<i64>,
    stored_bytes: Option<u64>,
    restored_from: Option<CheckpointSummary>,
}

impl Status {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let objects = cluster.find(&id).await?;
        let spec = copier::spec_of(&cluster, &objects)?;
        let server = tunnel::server_status(&cluster, &id).await;
        let state = State::of(&cluster, &objects, server.as_ref().ok());
        let state = state.ok_or_else(|| anyhow::anyhow!("{} has no off-site copy.", id.name))?;
        let live = server.as_ref().ok().and_then(|server| Some(server.care.gate().ok()?.offsite));
        let reported = objects.resource.as_ref().and_then(|resource| resource.status()?.offsite.as_ref()?.protection);
        let report = Report::new(&spec, state, live, reported);
        if !output::print_structured(self.output, &report, [output::resource_name(&id.name)])? {
            output::print_fields(report.rows(&spec, live))?;
        }
        if let Err(error) = &server {
            output::warning(&format!("the server cannot be asked: {error:#}"));
        }
        let is_unknown = server.is_err() && report.state.healthy.is_none();
        Ok(if report.state.healthy == Some(false) || is_unknown { NEEDS_ATTENTION.into() } else { ExitCode::SUCCESS })
    }
}

impl Report {
    fn new(spec: &OffsiteSpec, state: State, live: Option<&OffsiteStatus>, reported: Option<Protection>) -> Self {
        let copier: Option<&CopierReport> =
            live.map(|status| &status.report).filter(|report| !report.volume.is_empty());
        let protection = live.and_then(OffsiteStatus::protection).or(reported);
        Self {
            url: spec.url.clone(),
            keep: copier.and_then(|report| report.keep.clone()).unwrap_or_else(|| spec.keep()).to_string(),
            lock: protection.map_or(spec.lock(), |protection| protection.lock),
            lock_liftable: protection.and_then(|protection| protection.liftable),
            state,
            volume: copier.map(|report| report.volume.clone()),
            checkpoints: copier.map(|report| report.checkpoints),
            newest_checkpoint: copier.and_then(|report| report.newest.clone()),
            held_checkpoints: copier.map(|report| report.held.clone()).unwrap_or_default(),
            lag_seconds: copier.and(live).map(|status| status.lag_seconds(Timestamp::now())),
            stored_bytes: copier.map(|report| report.stored_bytes),
            restored_from: live.and_then(|status| status.origin.clone()?.checkpoint),
        }
    }

    fn rows(&self, spec: &OffsiteSpec, live: Option<&OffsiteStatus>) -> Vec<(&'static str, String)> {
        let describe = |checkpoint: &CheckpointSummary| {
            let time = time_and_age(Timestamp::from_second(checkpoint.time.as_second()).unwrap_or(checkpoint.time));
            format!("{}, {time}{}", checkpoint.id, if checkpoint.complete { "" } else { ", incomplete" })
        };
        let known = |value: Option<String>| match value {
            Some(value) if self.volume.is_some() => value,
            _ => UNKNOWN.to_owned(),
        };
        let mut rows = vec![
            ("URL", self.url.clone()),
            ("Endpoint", spec.endpoint.clone().unwrap_or_else(|| "Amazon S3".to_owned())),
            ("State", self.state.reason.clone()),
            ("Keep", self.keep.clone()),
            ("Lock", format!("{:?}", self.lock)),
            ("Volume", known(self.volume.clone())),
            ("Checkpoints", known(self.checkpoints.map(|count| count.to_string()))),
            ("Newest", known(Some(or_none(self.newest_checkpoint.as_ref().map(describe))))),
            ("Lag", known(live.map(|status| status.behind_since.map_or("none".to_owned(), distance)))),
            ("Size", known(self.stored_bytes.map(|bytes| Size(bytes).approximate()))),
        ];
        rows.extend(
            live.and_then(|status| status.report.progress)
                .map(|progress| ("Progress", copier::describe_progress(progress))),
        );
        rows.extend(live.and_then(|status| status.report.read_back_at).map(|time| ("Read back", format!("{time:.0}"))));
        rows.extend(self.held_checkpoints.iter().map(|id| ("Held", id.clone())));
        rows.extend(self.restored_from.as_ref().map(|checkpoint| ("Restored from", describe(checkpoint))));
        rows.push((if self.state.healthy == Some(false) { "Problem" } else { "Note" }, self.state.message.clone()));
        rows
    }
}
