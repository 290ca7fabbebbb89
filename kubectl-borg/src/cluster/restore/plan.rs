//! Which archive each PVC of a namespace gets.

use std::collections::BTreeMap;

use borg_contract::{
    job::{
        HOLD, RestoreWish,
        description::DescribedClaim,
        doubt::Doubt,
        reading::{ArchiveEntry, ArchiveState},
    },
    names::{ScheduleId, restored_claim},
    values::{
        period::{after, is_in_the_future},
        text::printable,
    },
};
use jiff::Timestamp;

#[derive(Debug, Default)]
pub struct Plan<'a> {
    /// For each PVC, its newest complete archive.
    pub claims: BTreeMap<&'a str, (&'a DescribedClaim, &'a ArchiveEntry)>,
    /// The newest dump of each schedule, by the name of the PVC that it gets.
    pub dumps: BTreeMap<String, &'a ArchiveEntry>,
    /// What may be a PVC's data, and cannot be restored by this command.
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
    /// The sentence that says where --archive can be passed, with a space before it.
    where_to_choose: &'a str,
}

pub fn plan<'a>(
    archives: &'a [ArchiveEntry],
    namespace: &str,
    before: Option<Timestamp>,
    now: Timestamp,
    where_to_choose: &'a str,
) -> Plan<'a> {
    let is_own = |archive: &&ArchiveEntry| {
        archive.schedule.as_ref().is_some_and(|series| ScheduleId::of_series(series).namespace == namespace)
            && before.is_none_or(|time| archive.time <= time)
            && archive.state != ArchiveState::BeforeRestore
            && !archive.has_objects()
    };
    let mut own: Vec<&ArchiveEntry> = archives.iter().filter(is_own).collect();
    // In the maps below, a later entry replaces an earlier one.
    own.sort_by_key(|archive| (Worth::of(archive, now), archive.time));
    let best_of_series =
        BTreeMap::from_iter(own.iter().map(|archive| (archive.schedule.as_deref().unwrap_or_default(), *archive)));
    let mut plan = Plan { where_to_choose, ..Plan::default() };
    for (series, archive) in best_of_series {
        if archive.description.is_none() && archive.state != ArchiveState::Empty {
            plan.failures.push(format!(
                "The archives of {series} do not say which PVC they are of. To restore one, pass {series} and --to-claim PVC \
                 to a single `restore`."
            ));
        }
    }
    let (mut by_claim, mut dumps) = (BTreeMap::<&str, BTreeMap<_, _>>::new(), BTreeMap::new());
    for (archive, description) in own.iter().filter_map(|archive| Some((*archive, archive.description.as_ref()?))) {
        let (is_whole_claim, worth) = (description.paths.is_empty(), Worth::of(archive, now));
        match &description.claim {
            Some(claim) => {
                let candidate = Candidate { archive, claim, is_whole_claim, worth };
                by_claim.entry(&claim.name).or_default().insert(&archive.schedule, candidate);
            }
            None => dumps.extend(archive.schedule.as_ref().map(|series| (ScheduleId::of_series(series).name, archive))),
        }
    }
    by_claim.into_values().for_each(|candidates| plan.choose(candidates.into_values().collect(), archives, now));
    for (schedule, archive) in dumps.into_iter().filter(|(_, archive)| Worth::of(archive, now) != Worth::Empty) {
        let claim = restored_claim(&schedule);
        let trouble = match trouble(archive, archives, now) {
            None if plan.claims.contains_key(&*claim) => {
                Some(format!("Another archive has the PVC {claim}. Pass --archive {}.", archive.name))
            }
            trouble => trouble,
        };
        match trouble {
            Some(trouble) => plan.failures.push(format!("The dump of {schedule}: {trouble}{where_to_choose}")),
            None => drop(plan.dumps.insert(claim, archive)),
        }
    }
    plan
}

/// Why only a person can decide to restore `archive`.
pub fn trouble(archive: &ArchiveEntry, all: &[ArchiveEntry], now: Timestamp) -> Option<String> {
    if Worth::of(archive, now) == Worth::Doubtful {
        let name = &archive.name;
        return Some(format!(
            "Its archives are all partial or dated in the future. To restore one anyway, pass --archive {name}."
        ));
    }
    Doubt::about(archive, all, &RestoreWish::default(), true, now).map(|doubt| doubt.to_string())
}

/// From the least to the most.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Worth {
    Empty,
    /// Partial, or dated in the future. Only a person can decide to restore it.
    Doubtful,
    Complete,
}

impl Worth {
    fn of(archive: &ArchiveEntry, now: Timestamp) -> Self {
        match archive.state {
            ArchiveState::Empty => Self::Empty,
            ArchiveState::Complete | ArchiveState::LiveDatabase if !is_in_the_future(archive.time, now) => {
                Self::Complete
            }
            _ => Self::Doubtful,
        }
    }
}

/// The best archive that one schedule has of one PVC.
struct Candidate<'a> {
    archive: &'a ArchiveEntry,
    claim: &'a DescribedClaim,
    is_whole_claim: bool,
    worth: Worth,
}

impl<'a> Plan<'a> {
    fn choose(&mut self, mut candidates: Vec<Candidate<'a>>, all: &[ArchiveEntry], now: Timestamp) {
        candidates.sort_by_key(|one| (one.worth, one.is_whole_claim, one.archive.time));
        let Some(Candidate { archive, claim, is_whole_claim, .. }) = candidates.pop() else { return };
        let (name, chosen) = (printable(&claim.name), &archive.name);
        let where_to_choose = self.where_to_choose;
        let by_name = |archive: &str| format!("pass --archive {archive} and --to-claim PVC to a single `restore`");
        if let Err(cause) = claim.check() {
            return self.failures.push(format!(
                "The archive {chosen} describes its PVC wrongly: {cause}. To restore it, {}.",
                by_name(chosen)
            ));
        }
        if let Some(trouble) = trouble(archive, all, now) {
            return self.failures.push(format!("The PVC {name}: {trouble}{where_to_choose}"));
        }
        let others = || candidates.iter().filter(|other| other.worth == Worth::Complete);
        // No hold reaches from one schedule's archives to another's.
        let is_new = claim.created.is_some_and(|created| now < after(created, HOLD));
        let is_replaced = |other: &&Candidate<'_>| {
            other.archive.time < archive.time && !claim.follows(other.claim, other.archive.time)
        };
        if let Some(earlier) = others().rfind(is_replaced)
            && is_new
            && claim.continues.is_none()
        {
            let earlier = &earlier.archive.name;
            return self.failures.push(format!(
                "The PVC {name} was created again after {earlier}, so its newest archive may lack your data. Choose one \
                 yourself. Pass --archive {earlier} or --archive {chosen}.{where_to_choose}"
            ));
        }
        for other in others().map(|other| &other.archive.name) {
            let text = format!(
                "The PVC {name} gets {chosen}, but {other} may have other files. To add those, {}.",
                by_name(other)
            );
            if is_whole_claim { &mut self.warnings } else { &mut self.failures }.push(text);
        }

        self.claims.insert(&claim.name, (claim, archive));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn archive(series: &str, day: u8, state: &str, claim: Option<Value>) -> ArchiveEntry {
        let claim = claim.map(|name| {
            (!name.is_null()).then(|| json!({"name": name, "storage": "1Gi", "accessModes": ["ReadWriteOnce"]}))
        });
        let description = claim
            .map(|claim| json!({"version": 1, "claim": claim, "paths": [], "excludes": [], "excludeCaches": false}));
        let time = format!("2026-01-{day:02}T00:00:00Z");
        let entry = json!({"name": format!("{series}.{day}"), "time": time, "state": state, "schedule": series, "description": description});
        serde_json::from_value(entry).unwrap()
    }

    #[test]
    fn each_pvc_gets_its_newest_complete_archive_and_nothing_is_skipped_in_silence() {
        let of = |name: &str| Some(json!(name));
        let archives = [
            archive("shop.db", 1, "Complete", None),
            archive("shop.old", 1, "Complete", None),
            archive("shop.db", 2, "Complete", of("db")),
            archive("shop.all-db", 3, "Complete", of("db")),
            archive("shop.db", 4, "Partial", of("db")),
            archive("other.db", 5, "Complete", of("db")),
            archive("shop.sql", 5, "Complete", Some(Value::Null)),
            archive("shop.web", 5, "Partial", of("web")),
            archive("shop.evil", 5, "Complete", of("../x")),
            archive("shop.unused", 5, "Empty", of("unused")),
            archive("shop.db", 30, "Complete", of("db")),
        ];
        let now = "2026-01-10T00:00:00Z".parse().unwrap();
        let chosen =
            |plan: &Plan<'_>| plan.claims.values().map(|(_, archive)| archive.name.clone()).collect::<Vec<_>>();
        let newest = plan(&archives, "shop", None, now, "");
        assert_eq!(
            (chosen(&newest), Vec::from_iter(newest.dumps.keys().map(String::as_str))),
            (vec!["shop.all-db.3".to_owned(), "shop.unused.5".to_owned()], vec!["sql-restored"])
        );
        assert_eq!(newest.failures.len(), 3);
        assert!(
            ["shop.old", "shop.evil", "PVC web"].iter().zip(&newest.failures).all(|(word, text)| text.contains(word))
        );
        assert_eq!(chosen(&plan(&archives, "shop", Some(archives[2].time), now, "")), ["shop.db.2"]);
    }

    #[test]
    fn the_newest_archive_is_not_chosen_after_a_hold_or_for_a_pvc_that_is_new() {
        let of = |series: &str, day, uid: &str| {
            let mut archive = archive(series, day, "Complete", Some(json!("db")));
            let claim = archive.description.as_mut().unwrap().claim.as_mut().unwrap();
            (claim.uid, claim.created) = (Some(uid.to_owned()), Some(archive.time));
            archive
        };
        let now = "2026-01-10T00:00:00Z".parse().unwrap();
        let held = ArchiveEntry { held_until: Some(after(now, HOLD)), ..of("shop.db", 1, "a") };
        for archives in [[held, of("shop.db", 2, "a")], [of("shop.old", 1, "a"), of("shop.db", 2, "b")]] {
            let doubtful = plan(&archives, "shop", None, now, "");
            assert!(doubtful.claims.is_empty() && archives.iter().all(|one| doubtful.failures[0].contains(&one.name)));
            assert_eq!(plan(&archives, "shop", None, after(now, HOLD), "").claims["db"].1, &archives[1]);
        }
    }

    #[test]
    fn a_backup_of_some_paths_does_not_stand_in_for_the_whole_pvc() {
        let of_path = |series: &str, day| {
            let mut archive = archive(series, day, "Complete", Some(json!("web")));
            archive.description.as_mut().unwrap().paths = vec![series.to_owned()];
            archive
        };
        let archives =
            [archive("shop.whole", 1, "Complete", Some(json!("web"))), of_path("shop.a", 2), of_path("shop.b", 3)];
        let now = archives[2].time;
        let with_whole = plan(&archives, "shop", None, now, "");
        assert_eq!(
            (with_whole.claims["web"].1, with_whole.warnings.len(), with_whole.failures.len()),
            (&archives[0], 2, 0)
        );
        assert!(plan(&archives[1..], "shop", None, now, "").failures[0].contains("--archive shop.a.2"));
    }
}
