//! Copies a generated passphrase to the operator's namespace, so that it survives deletion of the schedule's namespace.

use borg_cluster::{
    deletion::Stage,
    plan::{Action, Step},
    workloads::{
        claims::volume_name,
        passphrase_copy::{PassphraseCopy, generated},
    },
};
use borg_crds::names::{MetadataExt, PASSPHRASE_ORIGIN};
use k8s_openapi::api::core::v1::Secret;

use crate::{access::access, schedule::observe::Observed};

/// A tenant can make any number of Secrets look generated, and must not fill the operator's namespace with them.
const MAX_COPIES_FROM_ONE_NAMESPACE: usize = 10;

pub fn step(observed: &Observed) -> Option<Step> {
    if location(observed).is_some() {
        return None;
    }
    let wanted = wanted(observed)?;
    let is_from_here = |copy: &PassphraseCopy| copy.namespace_uid == observed.namespace_uid;
    let count = observed.passphrase_copies.iter().filter_map(PassphraseCopy::of).filter(is_from_here).count();
    (count < MAX_COPIES_FROM_ONE_NAMESPACE).then(|| Action::UpdateRecord.create(wanted))
}

/// The copy as NAMESPACE/NAME, if it exists.
pub fn location(observed: &Observed) -> Option<String> {
    let name = wanted(observed)?.metadata.name;
    let copy = observed.passphrase_copies.iter().find(|copy| copy.metadata.name == name)?;
    Some(format!("{}/{}", copy.metadata.namespace.as_ref()?, copy.name_str()))
}

/// The copy is made without waiting for the first run to end, because the namespace could be deleted before then.
fn wanted(observed: &Observed) -> Option<Secret> {
    let (destination, secret) = (&observed.destination, observed.passphrase.as_ref()?);
    if observed.spec.is_access_only() || Stage::of(destination) == Stage::Purging {
        return None;
    }
    access(destination, &observed.id.namespace)?;
    let claim = destination.own_claim()?;
    let reported = || destination.resource.as_ref()?.status()?.repository_id.as_deref();
    let copy = PassphraseCopy {
        version: PassphraseCopy::VERSION,
        repository_id: observed.schedule.pinned_repository().or_else(reported)?.to_owned(),
        repository_namespace: destination.id.namespace.clone(),
        repository_name: destination.id.name.clone(),
        volume: volume_name(claim)?.to_owned(),
        namespace: observed.id.namespace.clone(),
        namespace_uid: observed.namespace_uid.clone(),
        // Format version 1 did not annotate the Secret and did not record exports, so an export may exist.
        outlives_purge: secret.annotation(PASSPHRASE_ORIGIN).is_none(),
    };
    Some(
        copy.secret(
            observed.operator_namespace.as_ref()?,
            generated(secret, observed.spec.passphrase_secret_ref.key())?,
        ),
    )
}
