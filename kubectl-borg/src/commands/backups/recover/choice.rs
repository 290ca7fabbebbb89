//! Which archive the objects, each PVC and each dump come from.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use borg_contract::{
    job::reading::{ArchiveEntry, ArchiveState},
    names::ScheduleId,
    values::period::is_in_the_future,
};
use jiff::Timestamp;

use super::saved::Saved;
use crate::cluster::restore::plan::{plan, trouble};

pub struct Chooser<'a> {
    /// Those of the namespace, oldest first.
    archives: Vec<ArchiveEntry>,
    namespace: &'a str,
    before: Option<Timestamp>,
    /// The archives that the user has chosen.
    named: &'a [String],
    now: Timestamp,
}

/// `Ok(None)` if there is no archive, and an error if only a person can choose one.
pub type Chosen = Result<Option<ArchiveEntry>, String>;

impl<'a> Chooser<'a> {
    pub fn new(
        mut archives: Vec<ArchiveEntry>,
        namespace: &'a str,
        before: Option<Timestamp>,
        named: &'a [String],
        now: Timestamp,
    ) -> Result<Self> {
        archives.retain(|archive| maker(archive).namespace == namespace && archive.description.is_some());
        if let Some(name) = named.iter().find(|name| archives.iter().all(|archive| archive.name != **name)) {
            bail!(
                "the repository has no archive {name} that a schedule of the namespace {namespace} has made and described."
            );
        }
        Ok(Self { archives, namespace, before, named, now })
    }

    pub fn objects(&self) -> Result<ArchiveEntry> {
        if let Some(named) = self.named(ArchiveEntry::has_objects) {
            return Ok(named);
        }
        let own =
            || self.archives.iter().filter(|archive| archive.has_objects() && archive.state == ArchiveState::Complete);
        let namespace = self.namespace;
        match (
            own().rfind(|archive| self.is_in_time(archive) && !is_in_the_future(archive.time, self.now)),
            own().next(),
        ) {
            (Some(newest), _) => {
                trouble(newest, &self.archives, self.now).map_or(Ok(newest.clone()), |doubt| bail!("{doubt}"))
            }
            (None, Some(oldest)) => {
                bail!("no archive of the objects of {namespace} is that old. The oldest is {}.", oldest.name)
            }
            (None, None) => bail!(
                "the repository has no complete archive of the objects of {namespace}. To bring back only its PVCs, use `kubectl borg \
                 restore --all -n {namespace} --from REPOSITORY`."
            ),
        }
    }

    /// The PVCs that the namespace had along with `objects`, or has got since, or that one of those objects still uses.
    /// The other names are of PVCs that had been deleted by then.
    pub fn claims(&self, objects: &ArchiveEntry, saved: &[Saved]) -> (BTreeSet<String>, BTreeSet<String>) {
        let mut wanted = BTreeSet::from_iter(saved.iter().filter(|one| one.is_claim()).map(|one| one.name.clone()));
        let candidates =
            || self.archives.iter().filter(|archive| self.is_in_time(archive) || self.named.contains(&archive.name));
        let later = candidates().filter(|archive| archive.time >= objects.time || self.named.contains(&archive.name));
        wanted.extend(later.filter_map(ArchiveEntry::claim_name).map(str::to_owned));
        let others = BTreeSet::from_iter(
            candidates().filter_map(ArchiveEntry::claim_name).filter(|name| !wanted.contains(*name)).map(str::to_owned),
        );
        let (used, deleted): (BTreeSet<_>, _) =
            others.into_iter().partition(|name| saved.iter().any(|one| one.uses_claim(name)));
        wanted.extend(used);
        (wanted, deleted)
    }

    pub fn claim(&self, name: &str) -> Chosen {
        self.choose(|archive| archive.claim_name() == Some(name), name)
    }

    /// `claim` is the PVC that the dump goes into.
    pub fn dump(&self, schedule: &str, claim: &str) -> Chosen {
        self.choose(
            |archive| maker(archive).name == schedule && archive.claim_name().is_none() && !archive.has_objects(),
            claim,
        )
    }

    fn choose(&self, is_own: impl Fn(&ArchiveEntry) -> bool, claim: &str) -> Chosen {
        if let Some(named) = self.named(&is_own) {
            return Ok(Some(named));
        }
        let series = BTreeSet::from_iter(
            self.archives.iter().filter(|archive| is_own(archive)).map(|archive| &archive.schedule),
        );
        let related =
            Vec::from_iter(self.archives.iter().filter(|archive| series.contains(&archive.schedule)).cloned());
        let plan = plan(&related, self.namespace, self.before, self.now, "");
        let chosen = plan.claims.get(claim).map(|(_, archive)| *archive).or(plan.dumps.get(claim).copied());
        match plan.failures.iter().find(|failure| chosen.is_none() || failure.starts_with(&format!("The PVC {claim} ")))
        {
            Some(failure) => Err(failure.strip_prefix(&format!("The PVC {claim}: ")).unwrap_or(failure).to_owned()),
            None => Ok(chosen.cloned()),
        }
    }

    fn named(&self, is_own: impl Fn(&ArchiveEntry) -> bool) -> Option<ArchiveEntry> {
        self.archives.iter().rfind(|archive| is_own(archive) && self.named.contains(&archive.name)).cloned()
    }

    fn is_in_time(&self, archive: &ArchiveEntry) -> bool {
        self.before.is_none_or(|time| archive.time <= time)
    }
}

pub fn maker(archive: &ArchiveEntry) -> ScheduleId {
    ScheduleId::of_series(archive.schedule.as_deref().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn archive(series: &str, second: i64, is_held: bool) -> ArchiveEntry {
        let (time, name) = (Timestamp::from_second(second).unwrap(), series.split_once('.').unwrap().1);
        let mut description = json!({"version": 1, "paths": [], "excludes": [], "excludeCaches": false});
        description[if name == "objects" { "objects" } else { "claim" }] =
            json!({"name": name, "storage": "1Gi", "accessModes": ["ReadWriteOnce"]});
        let entry = json!({"name": format!("{series}.{second}"), "time": time, "state": "Complete", "schedule": series,
            "heldUntil": is_held.then_some(Timestamp::MAX), "description": description});
        serde_json::from_value(entry).unwrap()
    }

    #[test]
    fn a_pvc_that_was_deleted_on_purpose_stays_deleted() {
        let archives = [("shop.old", 1), ("shop.used", 1), ("shop.objects", 2), ("shop.new", 3), ("other.new2", 3)];
        let chooser = Chooser::new(
            archives.map(|(series, second)| archive(series, second, false)).into(),
            "shop",
            None,
            &[],
            Timestamp::now(),
        )
        .unwrap();
        let pod = Saved::of(json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "used"}}]}}));
        let (wanted, deleted) = chooser.claims(&chooser.objects().unwrap(), &[pod]);
        assert_eq!(
            (Vec::from_iter(wanted), Vec::from_iter(deleted)),
            (vec!["new".to_owned(), "used".to_owned()], vec!["old".to_owned()])
        );
    }

    #[test]
    fn after_a_hold_only_a_person_chooses() {
        let archives = vec![
            archive("shop.objects", 1, true),
            archive("shop.db", 1, true),
            archive("shop.objects", 2, false),
            archive("shop.db", 2, false),
        ];
        let chooser = |before: Option<i64>, named| {
            Chooser::new(
                archives.clone(),
                "shop",
                before.map(|second| Timestamp::from_second(second).unwrap()),
                named,
                Timestamp::now(),
            )
            .unwrap()
        };
        assert!(chooser(None, &[]).objects().unwrap_err().to_string().contains("--archive shop.objects.1"));
        assert!(chooser(None, &[]).claim("db").unwrap_err().contains("--archive shop.db.1"));
        assert_eq!(chooser(Some(1), &[]).claim("db").unwrap().unwrap().name, "shop.db.1");
        let named = ["shop.objects.2".to_owned(), "shop.db.1".to_owned()];
        assert_eq!(
            [chooser(None, &named).objects().unwrap().name, chooser(None, &named).claim("db").unwrap().unwrap().name],
            named
        );
    }
}
