//! Decides when to delete the copies of a repository's passphrase. A copy is kept while it may still decrypt some data.

use borg_cluster::{
    deletion::records::{Deletion, Protection, Record},
    plan::{Action, RepositoryObjects, Step},
    workloads::{claims::volume_name, passphrase_copy::PassphraseCopy},
};
use borg_contract::server::ServerStatus;
use borg_crds::names::MetadataExt;
use k8s_openapi::api::core::v1::{PersistentVolume, Secret};

pub fn step(objects: &RepositoryObjects, server: Option<&ServerStatus>, copies: &[Secret]) -> Option<Step> {
    if objects.is_paused() {
        return None;
    }
    copies.iter().filter(|secret| !secret.is_deleting()).find_map(|secret| {
        let copy = PassphraseCopy::of(secret).filter(|copy| !copy.outlives_purge)?;
        let may_be_exported = server.is_some_and(|server| server.exported != Some(false));
        if may_be_exported && objects.own_claim().and_then(volume_name) == Some(&copy.volume) {
            return Action::UpdateRecord
                .edit(secret, |secret| PassphraseCopy { outlives_purge: true, ..copy }.write(secret));
        }
        let volume = objects.volumes.iter().find(|volume| volume.name_str() == copy.volume)?;
        is_being_erased(objects, volume).then(|| Action::UpdateRecord.delete(secret.clone()))
    })
}

/// A purge does not erase a PV whose original reclaim policy is Retain. Records on a restored object do not count
/// either, because the original may still exist.
fn is_being_erased(objects: &RepositoryObjects, volume: &PersistentVolume) -> bool {
    let record = match objects.own_claim() {
        Some(claim) if objects.bound_volume() == Some(volume) => Deletion::original(claim),
        _ => Deletion::original(volume),
    };
    let is_erasable = Protection::original(volume).is_some_and(|original| original.reclaim_policy != "Retain");
    is_erasable && !volume.is_paused() && matches!(record, Some(Deletion::Purging { .. }))
}

#[cfg(test)]
mod tests {
    use borg_cluster::plan::Write;
    use serde_json::json;

    use super::*;
    use crate::testing::{parse, running};

    fn copy(volume: &str, outlives_purge: bool) -> Secret {
        PassphraseCopy { volume: volume.to_owned(), outlives_purge, ..PassphraseCopy::default() }.secret("system", "p")
    }

    fn repository(policy: &str, record: Option<Deletion>) -> RepositoryObjects {
        let mut objects = running(json!({"storage": "1Gi"})).objects;
        let claim = objects.claim.as_mut().unwrap();
        claim.spec.as_mut().unwrap().volume_name = Some("pv".to_owned());
        record.inspect(|record| record.write(claim));
        let spec = json!({"claimRef": {"uid": claim.uid_str()}});
        let mut volume: PersistentVolume = parse(json!({"metadata": {"name": "pv", "uid": "v"}, "spec": spec}));
        Protection { reclaim_policy: policy.to_owned() }.write(&mut volume);
        objects.volumes = vec![volume];
        objects
    }

    #[test]
    fn a_copy_is_deleted_only_with_the_last_data_that_it_decrypts() {
        let purging = || Some(Deletion::Purging { requested: true });
        let write = |objects: RepositoryObjects, copy| step(&objects, None, &[copy]).map(|step| step.write);
        assert!(matches!(write(repository("Delete", purging()), copy("pv", false)), Some(Write::Delete(_))));
        assert_eq!(write(repository("Delete", None), copy("pv", false)), None);
        assert_eq!(write(repository("Retain", purging()), copy("pv", false)), None);
        assert_eq!(write(repository("Delete", purging()), copy("pv", true)), None);
        assert_eq!(write(repository("Delete", purging()), copy("earlier", false)), None);
    }

    #[test]
    fn a_copy_outlives_the_purge_unless_the_server_knows_that_nothing_was_exported() {
        let is_noted = |exported| {
            let server = ServerStatus { exported, ..ServerStatus::default() };
            step(&repository("Delete", None), Some(&server), &[copy("pv", false)]).is_some()
        };
        assert_eq!([Some(false), Some(true), None].map(is_noted), [false, true, true]);
    }
}
