use std::process::ExitCode;

use anyhow::Result;
use borg_cluster::plan::RepositoryObjects;
use borg_contract::{
    problem::Problem,
    reason::Reason,
    server::ServerStatus,
    space::UsedSpace,
    values::{keys::Key, period::after, size::Size},
};
use borg_crds::{
    names::MetadataExt,
    repository::{State, VolumeProtection, condition},
};
use clap::Args;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;

use crate::{
    cluster::{
        Cluster, ConnectionFlags, Presence,
        repository::{safeguards, space, summary::Summary},
        waiting,
    },
    server::{offsite::state::State as OffsiteState, tunnel},
    terminal::{
        NEEDS_ATTENTION,
        output::{self, Format, UNKNOWN, or_none, time_and_age},
    },
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg status photos
  kubectl borg status photos -o json")]
pub struct Status {
    /// The repository's name
    name: String,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    #[serde(flatten)]
    summary: Summary,
    volume_protection: Option<VolumeProtection>,
    /// `None` if the server is down, or the user has no permission to reach it.
    server: Option<ServerStatus>,
    /// What uses the space. `None` like `server`.
    space: Option<UsedSpace>,
    /// The repository's PersistentVolumes that have no PVC. Empty if the user may not see PersistentVolumes.
    retained_volumes: Vec<String>,
    retained_bytes: u64,
    conditions: Vec<Condition>,
    problems: Vec<String>,
}

impl Status {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let objects = cluster.find(&id).await?;
        let Some(summary) = Summary::all(&objects).into_iter().next() else {
            return Err(cluster.not_found(&id).await);
        };
        let (server, operator) = tokio::join!(tunnel::server_status(&cluster, &id), Presence::look(&cluster));
        let status = objects.resource.as_ref().and_then(|resource| resource.status()).cloned().unwrap_or_default();
        let ready = status.condition(condition::READY).cloned();
        let mut report = Report {
            summary,
            volume_protection: status.volume_protection,
            space: server.as_ref().ok().map(ServerStatus::used_space),
            server: server.ok(),
            retained_volumes: objects.retained_volumes().map(|volume| volume.name_str().to_owned()).collect(),
            retained_bytes: objects.retained_size().0,
            conditions: status.conditions,
            problems: Vec::from_iter(operator?.trouble()),
        };
        report.take_servers_figures(&objects);
        report.problems.extend(problems(&cluster, &objects, &report));
        if let Some(state) = OffsiteState::of(&cluster, &objects, report.server.as_ref()) {
            report.summary.offsite = state.healthy;
            // An old server is a problem by itself, and the condition Ready repeats what holds up a restore.
            let is_repeated = |ready: &Condition| {
                ready.status == "False" && (ready.reason == state.reason || ready.reason == Reason::Restoring)
            };
            let is_told = state.reason == Reason::ServerTooOld || ready.as_ref().is_some_and(is_repeated);
            report.problems.extend((state.healthy == Some(false) && !is_told).then_some(state.message));
        }

        if !output::print_structured(self.output, &report, [output::resource_name(&id.name)])? {
            output::print_fields(report.rows(&cluster))?;
        }
        Ok(if report.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(NEEDS_ATTENTION) })
    }
}

fn problems(cluster: &Cluster, objects: &RepositoryObjects, report: &Report) -> Vec<String> {
    let command = |verb: &str| cluster.command(verb, &objects.id.name);
    let undelete = command("undelete");
    let state = match (report.summary.state, &objects.resource) {
        (State::Ready, _) => None,
        (_, Some(resource)) => Some(waiting::progress(resource).to_owned()),
        (State::Purging, None) => Some("The data is being erased.".to_owned()),
        (State::Orphaned, None) => Some(format!(
            "The data has no BorgBackupRepository and is never purged automatically. To bring the repository back, \
             run `{undelete}`."
        )),
        (_, None) => Some(format!("The repository is deleted. To bring it back, run `{undelete}`.")),
    };
    let conditions = report.conditions.iter().filter(|found| match found.type_.as_str() {
        condition::KEYS_VALID => found.status == "False",
        condition::EXPOSED => found.status == "False",
        condition::STALE => found.status == "True" && report.summary.stale == Some(true),
        condition::RESIZING => Reason::of(&found.reason).is_failed_resize(),
        // These are used only if the server cannot be reached, because its own answer is more recent.
        condition::FULL => found.status == "True" && report.server.is_none(),
        condition::VERIFIED => {
            (found.status == "False" || found.reason == Reason::ServerTooOld) && report.server.is_none()
        }
        condition::UNDO_WINDOW => {
            found.status == "False" && found.reason != Reason::ServerTooOld && report.server.is_none()
        }
        _ => false,
    });
    let server = report.server.as_ref();
    let render = |problem: Problem| problem.render(&command);
    let damage = server.and_then(|server| server.care.gate().ok()?.integrity.trouble()).map(render);
    let full = server.and_then(ServerStatus::lack_of_space).map(render);
    let of_safeguards = server.into_iter().flat_map(|server| safeguards::problems(cluster, objects, server));
    let of_conditions = conditions.map(|found| found.message.clone());
    state.into_iter().chain(damage).chain(of_conditions).chain(full).chain(of_safeguards).collect()
}

impl Report {
    /// Prefers the server's figures, which are more recent than those that the operator put in the status.
    fn take_servers_figures(&mut self, objects: &RepositoryObjects) {
        let (Some(server), summary) = (&self.server, &mut self.summary) else { return };
        let stale_after = objects.declared().and_then(|saved| saved.spec.stale_after?.length());
        if server.last_write.zip(stale_after).is_some_and(|(time, length)| after(time, length) > Timestamp::now()) {
            summary.stale = Some(false);
        }
        summary.full = Some(server.full);
        let care = server.care.gate().ok();
        summary.verified = care.and_then(|care| care.integrity.is_verified());
        summary.last_write = server.last_write;
        let newest = care.and_then(|care| care.offsite.report.newest.as_ref());
        summary.last_checkpoint_time = newest.map(|newest| newest.time);
        summary.offsite_protection = care.and_then(|care| care.offsite.protection());
        summary.used_bytes = server.used_bytes.try_into().ok();
        summary.used = Some(server.describe_usage(server.used_bytes));
    }

    fn rows(&self, cluster: &Cluster) -> Vec<(&'static str, String)> {
        let summary = &self.summary;
        let host_key = summary.host_key.as_deref().and_then(|key| Key::from_entry(key).ok());
        let mut rows = vec![
            ("Name", summary.name.clone()),
            ("Namespace", summary.namespace.clone()),
            ("State", summary.state.to_string()),
            ("URL", summary.url.clone()),
            ("Host key", or_none(host_key.as_ref().map(Key::fingerprint))),
            ("Keys", summary.key_count.to_string()),
            ("Storage", or_none(summary.storage.as_ref())),
            ("Capacity", or_none(summary.capacity.as_ref())),
            ("Class", or_none(summary.storage_class_name.as_ref())),
            ("Volume", or_none(summary.volume_name.as_ref())),
        ];
        rows.extend(
            self.volume_protection.map(|protection| ("Protection", describe_protection(protection).to_owned())),
        );
        if !self.retained_volumes.is_empty() {
            let (names, size) = (self.retained_volumes.join(", "), Size(self.retained_bytes).approximate());
            let [undelete, purge] = ["undelete", "purge"].map(|verb| cluster.command(verb, &summary.name));
            let ways = format!(
                "to get one back under another name, run `{undelete} --volume VOLUME --new-name NEW_NAME`; to erase one, run \
                 `{purge} --volume VOLUME`"
            );
            rows.push(("Retained", format!("{names}; {size} in total, not counted by any ResourceQuota; {ways}")));
        }
        rows.extend(summary.external.as_ref().map(|endpoint| ("External", endpoint.to_string())));
        let last_write = match (summary.last_write, &self.server) {
            (Some(time), _) => time_and_age(time),
            (None, Some(server)) if server.awaits_restore() => UNKNOWN.to_owned(),
            (None, Some(server))
                if !server.initialized && server.care.gate().is_ok_and(|care| care.safeguards.undo_bytes > 0) =>
            {
                format!(
                    "a client has deleted the repository; to get it back, run `{}`",
                    cluster.command("rollback", &summary.name)
                )
            }
            (None, Some(server)) if !server.initialized && summary.verified != Some(false) => {
                "never; borg init has not run".to_owned()
            }
            (None, _) => if summary.used.is_some() { "never" } else { UNKNOWN }.to_owned(),
        };
        rows.extend([("Last write", last_write), ("Used", summary.used.clone().unwrap_or_else(|| UNKNOWN.to_owned()))]);
        if let Some(server) = &self.server {
            let size = |bytes| Size(bytes).approximate();
            rows.extend(space::rows(server, &|verb| cluster.command(verb, &summary.name)));
            let care = server.care.gate().ok();
            let checked = care.and_then(|care| care.integrity.checked_at);
            rows.extend(checked.map(|time| ("Checked", time_and_age(time))));
            let set = cluster.command("set", &summary.name);
            rows.extend(care.iter().flat_map(|care| safeguards::rows(care.safeguards, &set)));
            rows.extend([
                ("Quota", size(server.quota_bytes)),
                ("Disk", format!("{} free of {}", size(server.disk_free_bytes), size(server.disk_bytes))),
                ("Sessions", server.sessions.to_string()),
            ]);
        }
        let offsite = summary.offsite_url.as_ref().map(|url| format!("{url}; {}", summary.describe_offsite()));
        rows.push(("Off-site", or_none(offsite)));
        rows.push(("Grace period", or_none(summary.grace_period.as_ref())));
        rows.extend(summary.purge_at.map(|time| ("Purge", time.to_string())));
        let doubt = self.server.as_ref().and_then(|server| server.care.gate().ok()?.integrity.doubt());
        rows.extend(doubt.map(|doubt| ("Note", cluster.render(&summary.name, &doubt))));
        let resizing = self.conditions.iter().filter(|found| found.type_ == condition::RESIZING);
        let notes = resizing.filter(|found| !found.message.is_empty() && !self.problems.contains(&found.message));
        rows.extend(notes.map(|found| ("Note", found.message.clone())));
        rows.extend(self.problems.iter().map(|problem| ("Problem", problem.clone())));
        rows
    }
}

fn describe_protection(protection: VolumeProtection) -> &'static str {
    match protection {
        VolumeProtection::On => "on; the PersistentVolume is kept if the PVC or the namespace is deleted",
        VolumeProtection::Off => "off; deleting the PVC or the namespace can erase the data",
        VolumeProtection::Pending => "pending; no PersistentVolume is bound yet",
    }
}
