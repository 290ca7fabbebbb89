//! The decisions in filling a PVC, against a cluster that accepts every write.

use borg_cluster::plan::Write;
use borg_contract::names::ScheduleId;
use borg_crds::{
    Lenient,
    names::{ARCHIVE, FILLED_VOLUME, IF_NO_ARCHIVE, MetadataExt, PINNED_REPOSITORY},
};
use k8s_openapi::{api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::Time};
use serde_json::{Value, json};

use super::{
    decide::{Next, next, outcome},
    objects::Content,
    observe::{Observed, Storage},
};
use crate::testing::{IMAGE, parse, running};

const NOW: &str = "2026-03-01T12:00:00Z";

fn condition(kind: &str, status: &str, reason: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason, "message": "", "lastTransitionTime": NOW})
}

/// A PVC that allows an empty volume, once its lookup has started.
fn looking_up() -> Observed {
    let source = json!({"apiGroup": "kopf.dev", "kind": "BorgBackupSchedule", "name": "db"});
    let metadata = json!({"name": "data", "namespace": "home", "uid": "c1", "annotations": {IF_NO_ARCHIVE: "Empty"}});
    let spec = json!({"destination": {"name": "photos"}, "passphraseSecretRef": {"name": "p"}, "source": {"claimName": "data"}});
    let mut observed = Observed {
        claim: parse(
            json!({"metadata": metadata, "spec": {"accessModes": ["ReadWriteOnce"], "dataSourceRef": source}}),
        ),
        id: ScheduleId::new("home", "db"),
        schedule: Some(parse(
            json!({"metadata": {"name": "db", "namespace": "home"}, "spec": spec, "status": {"hasAccess": true}}),
        )),
        destination: running(json!({"storage": "1Gi"})).objects,
        image: IMAGE.to_owned(),
        storage: Some(Storage::default()),
        now: NOW.parse().unwrap(),
        ..Observed::default()
    };
    observed.report_repository("Unknown", "NotChecked");
    assert_eq!(observed.settle(), "LookingUp");
    observed
}

impl Observed {
    /// Returns the reason for which it waits.
    fn settle(&mut self) -> &'static str {
        for _ in 0..20 {
            let step = match next(self) {
                Next::Write(step) => step,
                Next::Wait { reason, .. } => return reason,
                Next::Rest => return "Rest",
            };
            let mut object = step.write.object().clone();
            let metadata = object.metadata_mut();
            metadata.uid = metadata.uid.clone().or(metadata.name.clone());
            metadata.deletion_timestamp = matches!(step.write, Write::Delete(_)).then_some(Time(self.now));
            self.absorb(object);
        }
        panic!("it does not settle");
    }

    fn report_repository(&mut self, verified: &str, reason: &str) {
        let status = json!({"usedBytes": 0, "conditions": [condition("Verified", verified, reason)]});
        self.destination.resource.as_mut().unwrap().status = Some(Lenient::Valid(parse(status)));
    }

    fn end(&mut self, job: fn(&mut Self) -> &mut Option<Job>, ending: &str, report: &Value) {
        let job = job(self).as_mut().unwrap();
        job.status = Some(parse(json!({"conditions": [condition(ending, "True", "")]})));
        let owners = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": job.name_str(), "uid": job.uid_str()}]);
        let container =
            json!({"name": "borg", "state": {"terminated": {"exitCode": 0, "message": report.to_string()}}});
        self.pods =
            vec![parse(json!({"metadata": {"ownerReferences": owners}, "status": {"containerStatuses": [container]}}))];
    }

    fn provision(&mut self, claim_uid: &str) {
        let staging = self.staging.as_mut().unwrap();
        staging.spec.as_mut().unwrap().volume_name = Some("pv".to_owned());
        staging.status = Some(parse(json!({"phase": "Bound"})));
        self.storage.as_mut().unwrap().volume =
            Some(parse(json!({"metadata": {"name": "pv"}, "spec": {"claimRef": {"uid": claim_uid}}})));
    }

    fn volume_is_for(&self) -> String {
        json!(self.storage.as_ref().unwrap().volume)["spec"]["claimRef"]["uid"].as_str().unwrap().to_owned()
    }
}

#[test]
fn only_proof_that_there_is_no_archive_gives_an_empty_volume() {
    let starts_empty = |report: Value, change: fn(&mut Observed)| {
        let mut observed = looking_up();
        observed.end(|observed| &mut observed.lookup, "Failed", &report);
        change(&mut observed);
        observed.settle();
        observed.staging.as_ref().and_then(Content::of).is_some_and(|content| content.archive.is_none())
    };
    let (unlisted, uninitialised) = (json!({"hasNoArchive": true}), json!({"isRepositoryEmpty": true}));
    assert!(starts_empty(unlisted.clone(), |_| ()));
    assert!(starts_empty(uninitialised.clone(), |_| ()));

    assert!(!starts_empty(json!({"isPassphraseWrong": true}), |_| ()));
    assert!(!starts_empty(json!("a report that cannot be read"), |_| ()));
    assert!(!starts_empty(unlisted.clone(), |observed| observed.claim.remove_annotation(IF_NO_ARCHIVE)));
    assert!(!starts_empty(unlisted, |observed| observed.claim.annotate(ARCHIVE, "named")));
    assert!(!starts_empty(uninitialised.clone(), |observed| observed.report_repository("False", "RepositoryMissing")));
    assert!(!starts_empty(uninitialised.clone(), |observed| observed.report_repository("Unknown", "ServerTooOld")));
    assert!(!starts_empty(uninitialised, |observed| {
        let pin = format!("{} id", observed.destination.id.url());
        observed.schedule.as_mut().unwrap().annotate(PINNED_REPOSITORY, pin);
    }));
}

#[test]
fn the_volume_is_handed_over_only_after_a_complete_restore() {
    let mut observed = looking_up();
    observed.end(
        |observed| &mut observed.lookup,
        "Complete",
        &json!({"archive": "a", "message": "The source shrank."}),
    );
    assert_eq!(observed.settle(), "Restoring");
    assert_eq!(outcome(&observed), ("Restored the archive a. The source shrank.".to_owned(), true));
    let staging = observed.staging.as_ref().unwrap().uid_str().to_owned();
    observed.provision(&staging);
    observed.end(|observed| &mut observed.extraction, "Failed", &json!({}));
    assert_eq!((observed.settle(), observed.volume_is_for()), ("RestoreFailed", staging));

    observed.end(|observed| &mut observed.extraction, "Complete", &json!({}));
    assert_eq!((observed.settle(), observed.volume_is_for()), ("Binding", "c1".to_owned()));
    assert_eq!(observed.claim.annotation(FILLED_VOLUME), Some("pv"));
}

#[test]
fn a_forged_annotation_takes_no_volume_from_another_claim() {
    let mut observed = looking_up();
    observed.end(|observed| &mut observed.lookup, "Complete", &json!({"archive": "a"}));
    observed.settle();
    observed.provision("of another tenant");
    observed.claim.annotate(FILLED_VOLUME, "pv");
    observed.settle();
    assert_eq!(observed.volume_is_for(), "of another tenant");
}

#[test]
fn a_deleted_staging_pvc_is_not_kept_by_its_job() {
    let mut observed = looking_up();
    observed.end(|observed| &mut observed.lookup, "Complete", &json!({"archive": "a"}));
    observed.settle();
    observed.staging.as_mut().unwrap().metadata.deletion_timestamp = Some(Time(observed.now));
    observed.settle();
    assert!(observed.extraction.unwrap().is_deleting());
}

#[test]
fn without_rights_on_volumes_it_says_so() {
    assert_eq!(Observed { storage: None, ..looking_up() }.settle(), "NotPermitted");
}
