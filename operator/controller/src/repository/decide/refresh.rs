//! Brings a changed Secret into the running pod.
//!
//! The kubelet refreshes mounts about once a minute, but at once when an annotation of the pod changes.

use std::time::Duration;

use borg_cluster::{
    client::serving_pod,
    plan::{Action, Step},
};
use borg_contract::{
    offsite::OFFSITE_FILE,
    safeguards::SAFEGUARDS_FILE,
    server::{AUTHORIZED_KEYS_FILE, SCHEDULE_KEYS_FILE, SETTINGS_FILE, authorized_keys_digest},
    values::{period::after, text::sha256},
};
use borg_crds::names::MetadataExt;
use jiff::Timestamp;

use crate::{
    access::{host_key, secret_file},
    repository::observe::Observed,
};

/// An annotation on the pod: the Secret's resourceVersion at the last refresh, and the time of that refresh.
const REFRESHED: &str = "borg.kopf.dev/refreshed";
/// The kubelet's own copy of the Secret can lag behind the annotation.
const REPEAT_AFTER: Duration = Duration::from_secs(3);

pub fn step(observed: &Observed) -> Option<Step> {
    let pod = serving_pod(&observed.pods)?;
    let version = observed.objects.own(&observed.objects.secret)?.metadata.resource_version.as_deref()?;
    let told = pod.annotation(REFRESHED).and_then(|told| told.split_once(' '));
    let told_at = told.filter(|(told, _)| *told == version).and_then(|(_, time)| time.parse::<Timestamp>().ok());
    let is_due = match (&observed.server, told_at) {
        (Some(_), _) if !server_lags(observed) => false,
        (Some(_), Some(time)) => after(time, REPEAT_AFTER) <= observed.now,
        // An unreachable server cannot confirm the refresh, so annotate its pod only once.
        (None, Some(_)) => false,
        (_, None) => true,
    };
    is_due
        .then(|| Action::RefreshPod.edit(pod, |pod| pod.annotate(REFRESHED, format!("{version} {}", observed.now))))?
}

/// Whether the server reports keys or settings that differ from those in the Secret.
pub fn server_lags(observed: &Observed) -> bool {
    let (Some(server), Some(host_key)) = (&observed.server, host_key(&observed.objects)) else { return false };
    let text = |name| String::from_utf8_lossy(secret_file(&observed.objects, name).unwrap_or_default());
    server.host_key != host_key
        || server.keys_digest != authorized_keys_digest(&text(AUTHORIZED_KEYS_FILE))
        || server.schedule_keys_digest != authorized_keys_digest(&text(SCHEDULE_KEYS_FILE))
        || server.settings != serde_json::from_str(&text(SETTINGS_FILE)).unwrap_or_default()
        || server.care.gate().is_ok_and(|care| {
            care.safeguards.settings != serde_json::from_str(&text(SAFEGUARDS_FILE)).unwrap_or_default()
                || care.offsite.settings_digest != sha256(&text(OFFSITE_FILE))
        })
}
