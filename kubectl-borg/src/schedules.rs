//! What the commands on schedules have in common.

use std::{fs::File, io, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use borg_crds::{
    repository::{condition, reason, validate_name},
    schedule::{Destination, ScheduleId, ScheduleStatus, SecretKey, StoredSchedule, order},
    text::is_plain_name,
};
use k8s_openapi::{
    ByteString,
    api::core::v1::{PodSecurityContext, Secret},
};

use crate::{
    cluster::Cluster,
    files::{expand_home, read_bounded},
    waiting::{self, Waiter},
};

const MAX_PASSPHRASE_BYTES: usize = 4096;
/// The operator looks again at what it does not watch within this time.
const STALL_IS_FINAL: Duration = Duration::from_secs(7);

impl Cluster {
    pub async fn schedule(&self, name: &str) -> Result<StoredSchedule> {
        ScheduleId::validate_name(name).map_err(|cause| anyhow!(cause))?;
        self.get(name).await?.with_context(|| {
            format!(
                "the namespace {} has no schedule {name}. See `kubectl borg schedule list`, or check -n.",
                self.namespace
            )
        })
    }
}

/// Waits until `is_done` holds for the present generation. A stall that lasts ends the wait.
pub async fn until(
    cluster: &Cluster,
    name: &str,
    waiter: &mut Waiter,
    is_done: impl Fn(&ScheduleStatus) -> bool,
) -> Result<StoredSchedule> {
    loop {
        let schedule = cluster.schedule(name).await?;
        let status = schedule.current_status();
        if status.is_some_and(&is_done) {
            return Ok(schedule);
        }
        let ready = status.and_then(|status| status.condition(condition::READY));
        let mut cause = ready.map_or(waiting::UNSEEN, |ready| &ready.message).to_owned();
        if let Some((status, stalled)) = status.and_then(|status| Some((status, status.holds(condition::STALLED)?))) {
            // `schedule create` may make the Secret only once the schedule has access.
            let is_early = stalled.reason == reason::SECRET_MISSING && !status.has_access;
            if !is_early && waiter.has_lasted(&cause, STALL_IS_FINAL) {
                bail!("{name} is stalled. {cause}");
            }
        } else if status.is_some_and(|status| status.holds(condition::READY).is_some()) {
            "A run is still going.".clone_into(&mut cause);
        } else {
            cause.extend(waiting::complaint_about(cluster, &schedule.id().cache()).await);
        }
        waiter.pause(&cause).await?;
    }
}

/// Reads `NAME` or `NAMESPACE/NAME`.
pub fn destination(text: &str) -> Result<Destination> {
    let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    validate_name(name)?;
    if !namespace.is_none_or(is_plain_name) {
        bail!("write a repository as NAME or as NAMESPACE/NAME");
    }
    Ok(Destination { name: name.to_owned(), namespace: namespace.map(str::to_owned) })
}

/// Reads `UID` or `UID:GID`.
pub fn user(text: &str) -> Result<PodSecurityContext> {
    let (uid, gid) = text.split_once(':').unwrap_or((text, text));
    let [Some(uid), Some(gid)] = [uid, gid].map(|id| id.parse::<i32>().ok().filter(|id| *id >= 0)) else {
        bail!("write a user as a number, or with a group as in 999:999");
    };
    Ok(PodSecurityContext { run_as_user: Some(uid.into()), run_as_group: Some(gid.into()), ..Default::default() })
}

/// Reads the file, or for `-` standard input.
pub fn read_passphrase(path: &Path) -> Result<String> {
    let bytes =
        if path == "-" { read_bounded(io::stdin()) } else { File::open(expand_home(path)).and_then(read_bounded) };
    let passphrase = order::passphrase(&bytes.with_context(|| format!("cannot read {}", path.display()))?);
    if passphrase.is_empty() || passphrase.len() > MAX_PASSPHRASE_BYTES || passphrase.contains(['\0', '\n']) {
        bail!("{} is no passphrase. It must hold one line, of at most {MAX_PASSPHRASE_BYTES} bytes.", path.display());
    }
    Ok(passphrase)
}

pub fn passphrase_secret(cluster: &Cluster, reference: &SecretKey, passphrase: &str) -> Secret {
    let data = Some([(reference.key().to_owned(), ByteString(passphrase.into()))].into());
    Secret { metadata: cluster.metadata(&reference.name), data, ..Secret::default() }
}
