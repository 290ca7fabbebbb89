//! Sums up the children of a schedule with a selector.

use borg_contract::reason::Reason;
use borg_crds::{
    names::MetadataExt,
    repository::condition,
    schedule::{ARCHIVES_HELD, ARCHIVES_VANISHED, BACKED_UP, RESTORABLE, ScheduleStatus, SelectedClaim},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::{
    runtime::conditions::ConditionValue,
    schedule::{
        decide::selected::{child_for, selected},
        observe::Observed,
    },
};

/// Each selected PVC, and its child's status if there is one.
pub struct Children<'a>(Vec<(SelectedClaim, Option<&'a ScheduleStatus>)>);

impl<'a> Children<'a> {
    /// `None` if the schedule has no selector.
    pub fn of(observed: &'a Observed) -> Option<Self> {
        observed.spec.claim_selector()?;
        let claims = selected(observed).unwrap_or_default().into_iter();
        let describe = |claim| {
            let (child, name) = (child_for(observed, claim), claim.name_str());
            (
                SelectedClaim { name: name.to_owned(), schedule: observed.id.child(name).name },
                child.and_then(|child| child.status()),
            )
        };
        Some(Self(claims.map(describe).collect()))
    }

    pub fn claims(&self) -> Vec<SelectedClaim> {
        self.0.iter().map(|(claim, _)| claim.clone()).collect()
    }

    /// The time since which every PVC has been backed up.
    pub fn last_success(&self) -> Option<Timestamp> {
        self.0.iter().map(|(_, status)| (*status)?.last_success).min()?
    }

    pub fn next_run(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(|(_, status)| (*status)?.next_run).min()
    }

    pub fn backed_up(&self) -> ConditionValue {
        let trouble =
            |status: &'a ScheduleStatus| status.holds(condition::STALLED).or(with_status(status, BACKED_UP, "False"));
        match self.affected("without a current backup", trouble) {
            Some(message) => ConditionValue::new(false, "ClaimNotBackedUp", message),
            None if self.all_hold(BACKED_UP) => {
                ConditionValue::new(true, "RunCompleted", "Every selected PVC is backed up.")
            }
            None => ConditionValue::new(None, Reason::NoRunYet, "Not every selected PVC has been backed up yet."),
        }
    }

    pub fn archives_held(&self) -> ConditionValue {
        let held = self.affected("with held archives", |status| status.holds(ARCHIVES_HELD));
        let first = self.0.iter().find_map(|(_, status)| (*status)?.held_archives.first());
        held.zip(first).map_or(ConditionValue::new(false, "NoneHeld", ""), |(message, first)| {
            ConditionValue::new(true, first.reason, message)
        })
    }

    pub fn archives_vanished(&self) -> ConditionValue {
        match self.affected("with vanished archives", |status| status.holds(ARCHIVES_VANISHED)) {
            Some(message) => ConditionValue::new(true, "DeletedByOthers", message),
            None => ConditionValue::new(false, "NoneVanished", ""),
        }
    }

    pub fn restorable(&self) -> Option<ConditionValue> {
        self.0.iter().find_map(|(_, status)| (*status)?.condition(RESTORABLE))?;
        Some(match self.affected("whose drill has failed", |status| with_status(status, RESTORABLE, "False")) {
            Some(message) => ConditionValue::new(false, "DrillFailed", message),
            None if self.all_hold(RESTORABLE) => {
                ConditionValue::new(true, "DrillPassed", "Every selected PVC has passed its last drill.")
            }
            None => ConditionValue::new(None, "NoDrillYet", "Not every selected PVC has had a drill yet."),
        })
    }

    fn all_hold(&self, kind: &str) -> bool {
        !self.0.is_empty() && self.0.iter().all(|(_, status)| status.is_some_and(|status| status.holds(kind).is_some()))
    }

    /// A message that counts the PVCs for which `trouble` finds a condition, and quotes the first of those.
    fn affected(&self, what: &str, trouble: impl Fn(&'a ScheduleStatus) -> Option<&'a Condition>) -> Option<String> {
        let found: Vec<_> =
            self.0.iter().filter_map(|(claim, status)| Some((&claim.name, trouble((*status)?)?))).collect();
        let (name, first) = found.first()?;
        Some(format!("Selected PVCs {what}: {} of {}. One is {name}: {}", found.len(), self.0.len(), first.message))
    }
}

fn with_status<'a>(status: &'a ScheduleStatus, kind: &str, value: &str) -> Option<&'a Condition> {
    status.condition(kind).filter(|found| found.status == value)
}
