//! The Secret: the host key, `authorized_keys`, and the settings that change without a restart.

use borg_cluster::{
    deletion::Stage,
    plan::{Action, Step},
    workloads::claims::requested_size,
};
use borg_contract::{
    names::RepositoryId,
    offsite::OFFSITE_FILE,
    safeguards::SAFEGUARDS_FILE,
    server::{
        AUTHORIZED_KEYS_FILE, HOST_KEY_FILE, NAMESPACE_FILE, SCHEDULE_KEYS_FILE, SETTINGS_FILE, Settings,
        authorized_keys, public_host_key,
    },
    values::keys::Grant,
};
use borg_crds::{
    names::{MetadataExt, child_metadata},
    repository::{RepositorySpec, ScheduleKey},
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::json;

use super::{ChildSlot, offsite};
use crate::{
    access::{self, new_key},
    repository::observe::Observed,
};

pub fn step(observed: &Observed, spec: &RepositorySpec, stage: &Stage) -> Option<Step> {
    let objects = &observed.objects;
    let of_schedules: Vec<Grant> =
        access::keys(objects, &observed.schedules).iter().filter_map(ScheduleKey::grant).collect();
    let keys_file = |grants: &[Grant]| {
        authorized_keys(&objects.id, if offsite::withholds_keys(observed, spec) { &[] } else { grants }).into_bytes()
    };
    let size = spec.size().max(objects.own_claim().and_then(requested_size));
    let settings = Settings { storage_bytes: size.map(|size| size.0), notice: notice(&objects.id, stage) };
    let fill = |secret: &mut Secret| {
        secret.mark_for(&objects.id);
        let host_key = existing_host_key(secret).or_else(new_key);
        let files = [
            (HOST_KEY_FILE, host_key.unwrap_or_default()),
            (AUTHORIZED_KEYS_FILE, keys_file(&spec.keys().valid)),
            (SCHEDULE_KEYS_FILE, keys_file(&of_schedules)),
            (NAMESPACE_FILE, objects.id.namespace.clone().into_bytes()),
            (SETTINGS_FILE, json!(settings).to_string().into_bytes()),
        ];
        let data = secret.data.get_or_insert_default();
        data.extend(files.map(|(name, bytes)| (name.to_owned(), ByteString(bytes))));
        data.remove(SAFEGUARDS_FILE);
        let safeguards = spec.safeguards().map(|safeguards| json!(safeguards).to_string().into_bytes());
        data.extend(safeguards.map(|json| (SAFEGUARDS_FILE.to_owned(), ByteString(json))));
        // A spec that is saved on the PVC can be forged, so it never points the copier elsewhere.
        if let Some(resource) = objects.resource.as_ref().filter(|resource| resource.spec().is_ok()) {
            data.remove(OFFSITE_FILE);
            let settings = spec.offsite.as_ref().map(|spec| json!(offsite::settings(resource, spec)).to_string());
            data.extend(settings.map(|json| (OFFSITE_FILE.to_owned(), ByteString(json.into_bytes()))));
        }
    };
    match ChildSlot::of(objects, &objects.secret) {
        ChildSlot::Free => {
            let mut secret = Secret { metadata: child_metadata(&objects.id), ..Secret::default() };
            fill(&mut secret);
            Some(Action::CreateChild.create(secret))
        }
        ChildSlot::Ours(secret) => Action::UpdateChild.edit(secret, fill),
        ChildSlot::Inherited(secret) => Action::TakeOver.edit(secret, fill),
        ChildSlot::Taken => None,
    }
}

fn notice(id: &RepositoryId, stage: &Stage) -> Option<String> {
    let undelete = format!("`kubectl borg undelete {} -n {}`", id.name, id.namespace);
    match stage {
        Stage::Deleted { purge_at: Some(time) } => {
            Some(format!("This repository is deleted and will be purged at {time}. To keep it, run {undelete}."))
        }
        Stage::Orphaned => Some(format!(
            "The BorgBackupRepository was deleted, but its data is kept. To bring it back, run {undelete}."
        )),
        _ => None,
    }
}

/// Our own host key, or else one that an earlier operator stored under another name, so that clients see no change.
fn existing_host_key(secret: &Secret) -> Option<Vec<u8>> {
    let files = secret.data.iter().flatten();
    let usable = files.filter(|(name, bytes)| name.contains("host") && public_host_key(&bytes.0).is_some());
    usable.max_by_key(|(name, _)| (*name == HOST_KEY_FILE, name.contains("ed25519"))).map(|(_, bytes)| bytes.0.clone())
}
