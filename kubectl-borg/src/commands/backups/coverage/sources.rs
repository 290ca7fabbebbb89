//! How well each PVC, each dump and each namespace's objects are backed up.

use borg_cluster::workloads::{
    coverage::{State, judge},
    restoring,
    selection::holds_application_data,
};
use borg_contract::names::RepositoryId;
use borg_crds::{
    names::{COVERAGE, MetadataExt, SCRATCH},
    schedule::{RESTORABLE, StoredSchedule},
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use serde::{Serialize, Serializer};

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    #[serde(skip)]
    pub kind: Kind,
    pub namespace: String,
    /// That of the PVC, or else that of the schedule.
    pub name: String,
    pub state: State,
    pub schedule: Option<String>,
    #[serde(serialize_with = "as_text")]
    pub repository: Option<RepositoryId>,
    pub last_success: Option<Timestamp>,
    pub last_drill: Option<Timestamp>,
    pub restorable: Option<bool>,
    /// The repository's condition `Offsite`. `None` if it has no off-site copy yet, or the user may not read it.
    pub offsite: Option<bool>,
    /// Until when the newest checkpoint of that copy is locked.
    pub locked_until: Option<Timestamp>,
    #[serde(skip)]
    pub offsite_text: Option<String>,
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Claim,
    /// A schedule whose PVC is gone.
    MissingClaim,
    Dump,
    Objects,
}

pub fn rows(claims: &[PersistentVolumeClaim], schedules: &[StoredSchedule]) -> Vec<Row> {
    let claims = Vec::from_iter(claims.iter().filter(|claim| holds_application_data(claim)));
    let without_claim = |schedule: &StoredSchedule| {
        let spec = schedule.spec().ok()?;
        let is_source = |claim: &&PersistentVolumeClaim| {
            claim.metadata.namespace == schedule.metadata.namespace && spec.claim_name() == Some(claim.name_str())
        };
        if spec.own_source().is_none() || claims.iter().any(is_source) {
            return None;
        }
        let kind = match spec.claim_name() {
            Some(_) => Kind::MissingClaim,
            None if spec.saves_objects() => Kind::Objects,
            None => Kind::Dump,
        };
        // A dump that was meant to run once is no trouble unless that run is.
        let verdict = match (spec.timetable(), schedule.status().map(|status| status.problems(Timestamp::now()))) {
            (Ok(None), Some(problems)) => (if problems.is_empty() { State::Ignored } else { State::Failing }, problems),
            _ => judge(schedule, None, Timestamp::now()),
        };
        let id = schedule.id();
        Some(Row::new(kind, &id.namespace, id.known_as(), verdict, Some(schedule)))
    };
    claims.iter().map(|claim| Row::of(claim, schedules)).chain(schedules.iter().filter_map(without_claim)).collect()
}

impl Row {
    /// Where several schedules back the PVC up, the row shows the one that does it best.
    fn of(claim: &PersistentVolumeClaim, schedules: &[StoredSchedule]) -> Self {
        let (namespace, name) = (claim.metadata.namespace.clone().unwrap_or_default(), claim.name_str());
        let own = schedules.iter().filter(|schedule| {
            schedule.metadata.namespace == claim.metadata.namespace
                && schedule.spec().is_ok_and(|spec| spec.read_claims().any(|read| read == name))
        });
        let source =
            |schedule: &StoredSchedule| schedule.spec().is_ok_and(|spec| spec.claim_name().is_some()).then_some(claim);
        let best = own
            .map(|schedule| (judge(schedule, source(schedule), Timestamp::now()), schedule))
            .min_by_key(|((state, _), _)| *state);
        let uncovered = format!(
            "No schedule backs it up. Back the namespace up with `kubectl borg protect {namespace}`, or create one with \
             `kubectl borg schedule create NAME -n {namespace} --claim {name} --to \
             REPOSITORY --cron @daily`, or excuse it with `kubectl annotate pvc {name} -n {namespace} {COVERAGE}=Ignore`."
        );
        let scratch = format!(
            "It is a scratch copy from a restore. Delete it, or let a selector select it with `kubectl annotate pvc {name} \
             -n {namespace} {SCRATCH}-`."
        );
        let uncovered =
            restoring::unfinished(claim).or(claim.annotation(SCRATCH).map(|_| scratch)).unwrap_or(uncovered);
        let (verdict, schedule) = best.unzip();
        let verdict = match verdict.unwrap_or((State::Uncovered, vec![uncovered])) {
            (state, _) if state > State::Failing && claim.annotation(COVERAGE) == Some("Ignore") => {
                (State::Ignored, Vec::new())
            }
            verdict => verdict,
        };
        Self::new(Kind::Claim, &namespace, name, verdict, schedule)
    }

    /// The source as messages name it.
    pub fn subject(&self) -> String {
        let prefix = match self.kind {
            Kind::Claim => "",
            Kind::Dump => "The dump ",
            Kind::MissingClaim | Kind::Objects => "The schedule ",
        };
        format!("{prefix}{}/{}", self.namespace, self.name)
    }

    fn new(
        kind: Kind,
        namespace: &str,
        name: &str,
        (state, problems): (State, Vec<String>),
        schedule: Option<&StoredSchedule>,
    ) -> Self {
        let status = schedule.and_then(StoredSchedule::current_status);
        let restorable = status.and_then(|status| status.truth_of(RESTORABLE));
        Self {
            kind,
            schedule: schedule.map(|schedule| schedule.id().known_as().to_owned()),
            locked_until: None,
            repository: schedule.and_then(StoredSchedule::repository),
            offsite: None,
            offsite_text: None,
            last_success: status.and_then(|status| status.last_success),
            last_drill: restorable.and(status).and_then(|status| Some(status.last_drill.as_ref()?.finish_time)),
            restorable,
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            state,
            problems,
        }
    }
}

fn as_text<S: Serializer>(id: &Option<RepositoryId>, serializer: S) -> Result<S::Ok, S::Error> {
    id.as_ref().map(ToString::to_string).serialize(serializer)
}

#[cfg(test)]
mod tests {
    use borg_crds::schedule::BACKED_UP;
    use serde_json::{Value, json};

    use super::*;

    fn schedule(namespace: &str, suspend: bool, conditions: &[(&str, &str)]) -> StoredSchedule {
        let condition = |(kind, status): &(&str, &str)| json!({"type": kind, "status": status, "reason": "", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let conditions: Vec<Value> = [("Ready", "True")].iter().chain(conditions).map(condition).collect();
        let spec = json!({"destination": {"name": "main"}, "passphraseSecretRef": {"name": "p"}, "schedule": "@daily",
            "suspend": suspend, "source": {"claimName": "data"}});
        let metadata = json!({"name": "db", "namespace": namespace});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec, "status": {"conditions": conditions, "lastBackup": {"claimUid": "u"}}}))
            .unwrap()
    }

    #[test]
    fn only_a_working_schedule_of_its_own_namespace_covers_a_pvc() {
        let state = |annotation: &str, schedules: &[StoredSchedule]| {
            let claim = json!({"metadata": {"name": "data", "namespace": "shop", "uid": "u", "annotations": {COVERAGE: annotation}}});
            Row::of(&serde_json::from_value(claim).unwrap(), schedules).state
        };
        let good = [(BACKED_UP, "True")];
        let failing = || schedule("shop", false, &[(BACKED_UP, "True"), (RESTORABLE, "False")]);
        assert_eq!(state("", &[schedule("other", false, &good)]), State::Uncovered);
        assert_eq!(state("", &[schedule("shop", true, &good)]), State::NotScheduled);
        assert_eq!(state("", &[schedule("shop", false, &[])]), State::NoBackupYet);
        assert_eq!(state("", &[failing(), schedule("shop", false, &good)]), State::Covered);
        assert_eq!([state("Ignore", &[]), state("Ignore", &[failing()])], [State::Ignored, State::Failing]);
    }
}
