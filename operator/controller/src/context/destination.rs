//! Decides which schedules a change of their repository concerns. Every backup and every new schedule changes the
//! repository's status, so waking all of them each time would take work that grows with the square of their number.

use std::collections::HashSet;

use borg_crds::repository::{RepositoryStatus, StoredRepository};
use kube::core::ObjectMeta;

#[derive(Debug, PartialEq)]
pub enum Concerned {
    All,
    /// Those whose keys have been accepted or dropped, as `NAMESPACE/NAME`.
    Only(HashSet<String>),
}

impl Concerned {
    pub fn by(before: Option<&StoredRepository>, after: &StoredRepository) -> Self {
        let Some(before) = before.filter(|before| common_to_all(before) == common_to_all(after)) else {
            return Self::All;
        };
        let [before, after] = [before, after].map(|resource| {
            let keys = resource.status().into_iter().flat_map(|status| &status.schedules);
            HashSet::<_>::from_iter(keys.map(|known| (&known.schedule, &known.key)))
        });
        Self::Only(before.symmetric_difference(&after).map(|(schedule, _)| (*schedule).clone()).collect())
    }

    pub fn includes(&self, schedule: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(schedules) => schedules.contains(schedule),
        }
    }
}

/// The resource without its keys, its figures, and the conditions' messages, of which a schedule repeats only that of
/// damage. The generation stands for the spec.
fn common_to_all(resource: &StoredRepository) -> (ObjectMeta, Option<RepositoryStatus>) {
    let without_figures = |status: &RepositoryStatus| {
        let mut conditions = status.conditions.clone();
        conditions.iter_mut().filter(|one| status.damage() != Some(one)).for_each(|one| one.message.clear());
        RepositoryStatus {
            conditions,
            schedules: Vec::new(),
            keys_digest: None,
            // Its presence tells whether the repository is known to be empty.
            used_bytes: status.used_bytes.map(|_| 0),
            used: None,
            undo_bytes: None,
            last_write: None,
            offsite: None,
            ..status.clone()
        }
    };
    (ObjectMeta { resource_version: None, ..resource.metadata.clone() }, resource.status().map(without_figures))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::parse;

    fn repository(generation: u8, status: &Value) -> StoredRepository {
        let metadata = json!({"name": "photos", "generation": generation, "resourceVersion": status.to_string()});
        parse(json!({"metadata": metadata, "spec": {"storage": "1Gi"}, "status": status}))
    }

    fn concerned(before: &Value, after: &Value) -> Concerned {
        Concerned::by(Some(&repository(1, before)), &repository(1, after))
    }

    fn condition(kind: &str, status: &str, message: &str) -> Value {
        let time = "2026-01-01T00:00:00Z";
        json!({"conditions": [{"type": kind, "status": status, "reason": "R", "message": message, "lastTransitionTime": time}]})
    }

    #[test]
    fn a_backup_wakes_no_schedule() {
        let backed_up = json!({"usedBytes": 9, "used": "9 (1%)", "lastWrite": "2026-01-01T00:00:00Z"});
        assert_eq!(concerned(&json!({"usedBytes": 1}), &backed_up), Concerned::Only(HashSet::new()));
        let [less, more] = ["1Mi", "2Mi"].map(|kept| condition("UndoWindow", "True", kept));
        assert_eq!(concerned(&less, &more), Concerned::Only(HashSet::new()));
    }

    #[test]
    fn a_key_wakes_its_own_schedule() {
        let keys = |keys: [(&str, &str); 3]| json!({"schedules": keys.map(|(name, key)| json!({"schedule": name, "key": key, "access": "Full"}))});
        let before = keys([("a/same", "1"), ("a/dropped", "2"), ("a/replaced", "3")]);
        let concerned = concerned(&before, &keys([("a/same", "1"), ("a/new", "4"), ("a/replaced", "5")]));
        let woken = ["a/same", "a/dropped", "a/replaced", "a/new"].map(|schedule| concerned.includes(schedule));
        assert_eq!(woken, [false, true, true, true]);
    }

    #[test]
    fn what_every_schedule_depends_on_wakes_them_all() {
        let nothing = json!({});
        for status in [json!({"usedBytes": 0}), json!({"repositoryId": "1"}), condition("Ready", "False", "")] {
            assert_eq!(concerned(&nothing, &status), Concerned::All, "{status}");
        }
        let [one, two] = ["1 file", "2 files"].map(|damaged| condition("Verified", "False", damaged));
        assert_eq!(concerned(&one, &two), Concerned::All);
        assert_eq!(Concerned::by(Some(&repository(1, &nothing)), &repository(2, &nothing)), Concerned::All);
        assert_eq!(Concerned::by(None, &repository(1, &nothing)), Concerned::All);
    }
}
