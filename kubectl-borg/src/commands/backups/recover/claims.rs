//! Brings back PVCs with their files, and dumps into PVCs of their own.

use anyhow::Result;
use borg_cluster::{
    plan::Write,
    workloads::{claims::volume_name, description::continuation},
};
use borg_contract::{
    job::{
        ArchiveChoice,
        objects::{GroupKind, text_at},
        reading::{ArchiveEntry, ArchiveState},
    },
    names::{RepositoryId, ScheduleId, restored_claim},
};
use borg_crds::{
    names::{COVERAGE, IF_NO_ARCHIVE, MetadataExt, RESTORING, gitops::is_tracking_mark},
    schedule::StoredSchedule,
};
use futures::{StreamExt, stream};
use k8s_openapi::api::{batch::v1::Job, core::v1::PersistentVolumeClaim};
use kube::api::ListParams;
use serde_json::json;

use super::{
    Recover,
    choice::{Chooser, Chosen, maker},
    report::{Item, State, made},
    saved::Saved,
};
use crate::{
    cluster::{
        Cluster,
        restore::{self, Destination, HoldsData, Restoration, fence::RECOVERING},
        schedule::{jobs::Access, origin::Origin},
        waiting::Waiter,
    },
    terminal::{
        interruption::{Interrupted, unless_interrupted},
        output,
    },
};

const RESTORES_AT_ONCE: usize = 10;
/// The name of the temporary schedule whose key all restores use.
const SCHEDULE: &str = "borg-recover";

pub struct ClaimStep {
    pub item: Item,
    pub archive: Option<ArchiveEntry>,
    /// An earlier `recover` has begun to write to the PVC.
    pub is_begun: bool,
    pub is_dump: bool,
}

impl ClaimStep {
    fn new(name: &str, is_dump: bool) -> Self {
        Self {
            item: Item::new(&GroupKind::new("", "PersistentVolumeClaim"), name),
            archive: None,
            is_begun: false,
            is_dump,
        }
    }

    fn decide(mut self, chosen: Chosen, live: Option<&PersistentVolumeClaim>) -> Self {
        let archive = match chosen {
            Ok(Some(archive)) => archive,
            Ok(None) => {
                return self
                    .refused("it has no archive. To go on without its files, pass --start-empty with its name.");
            }
            Err(doubt) => return self.refused(&doubt),
        };
        let from = match self.is_dump {
            true => format!("the dump {}, which you have to load from this PVC", made(&archive)),
            false => format!("from {}", made(&archive)),
        };
        let uid = archive.description.as_ref().and_then(|description| description.claim.as_ref()?.uid.as_deref());
        let has_its_data = |live: &PersistentVolumeClaim| {
            self.is_dump || Some(live.uid_str()) == uid || continuation(live, &maker(&archive).series()).is_some()
        };
        match live {
            Some(live) if live.is_deleting() => {
                return self.refused("it is being deleted. Run this command again once it is gone.");
            }
            Some(live) if live.annotation(RESTORING).is_none() && has_its_data(live) => self.item.set(
                State::Exists,
                if self.is_dump {
                    "it is for a dump, which you have to load from it"
                } else {
                    "to replace files in it, use `kubectl borg restore`"
                },
            ),
            _ => {
                self.is_begun = live.is_some_and(|live| live.annotation(RESTORING) == Some(RECOVERING));
                (self.item.message, self.item.archive, self.archive) =
                    (from, Some(archive.name.clone()), Some(archive));
            }
        }
        self
    }

    fn refused(mut self, cause: &str) -> Self {
        self.item.set(State::NotBack, cause);
        self
    }
}

impl Recover {
    /// A saved PVC that gets no step has no files to restore, and is created like any other object.
    /// `repository` is the one that the saved schedules know.
    pub(super) async fn plan_claims(
        &self,
        target: &Cluster,
        chooser: &Chooser<'_>,
        objects: &ArchiveEntry,
        saved: &[Saved],
        repository: &RepositoryId,
    ) -> Result<Vec<ClaimStep>> {
        let live = target.call(target.api::<PersistentVolumeClaim>().list(&ListParams::default())).await?.items;
        let live = |name: &str| live.iter().find(|claim| claim.name_str() == name);
        let schedules = Vec::from_iter(saved.iter().filter_map(|one| Some((&one.name, one.schedule()?))));
        let elsewhere = |id: RepositoryId| (id != *repository).then_some(id);
        let (wanted, deleted) = chooser.claims(objects, saved);
        if let Some(name) = self.start_empty.iter().find(|name| !wanted.contains(*name)) {
            anyhow::bail!("the namespace {} had no PVC {name}, which --start-empty names.", self.original);
        }
        let mut steps = Vec::new();
        for name in wanted.iter().filter(|name| !self.start_empty.contains(name)) {
            let own = Vec::from_iter(schedules.iter().filter(|(_, spec)| spec.claim_name() == Some(name)));
            let others = own
                .iter()
                .map(|(schedule, spec)| Some((schedule, elsewhere(spec.repository(&self.original))?)))
                .collect::<Option<Vec<_>>>();
            let chosen = match others.as_ref().and_then(|others| others.first()) {
                Some((schedule, _))
                    if live(name)
                        .is_some_and(|live| is_whole(live, saved, &ScheduleId::new(&self.original, schedule))) =>
                {
                    continue;
                }
                Some((schedule, other)) => Err(format!(
                    "it was backed up to {other}. Restore it with `{} --from {other} --to-claim {name}`, and run this command again.",
                    target.command("restore", &format!("{}.{schedule}", self.original))
                )),
                None => chooser.claim(name),
            };
            // A PVC that is whole needs no choice of archive.
            let has_its_data = |live| {
                own.iter().any(|(schedule, _)| is_whole(live, saved, &ScheduleId::new(&self.original, schedule)))
            };
            if chosen.is_err() && live(name).is_some_and(has_its_data) {
                continue;
            }
            let needs_no_files = |claim: &Saved| match &chosen {
                Ok(Some(archive)) => archive.state == ArchiveState::Empty,
                Ok(None) => {
                    text_at(&claim.json, "/spec/volumeName").is_empty()
                        || claim.annotation(COVERAGE) == Some("Ignore")
                        || claim.annotation(IF_NO_ARCHIVE) == Some("Empty")
                }
                Err(_) => false,
            };
            if !saved.iter().any(|one| one.is_claim() && one.name == *name && needs_no_files(one)) {
                steps.push(ClaimStep::new(name, false).decide(chosen, live(name)));
            }
        }
        for (schedule, spec) in
            schedules.iter().filter(|(_, spec)| spec.source.as_ref().is_some_and(|source| source.dump.is_some()))
        {
            let name = restored_claim(schedule);
            let chosen = match elsewhere(spec.repository(&self.original)) {
                Some(other) => Err(format!(
                    "the dump is in {other}. Restore it with `{} --from {other}`.",
                    target.command("restore", &format!("{}.{schedule}", self.original))
                )),
                None => chooser.dump(schedule, &name),
            };
            match chosen {
                Ok(None) => output::warning(&format!("the schedule {schedule} has no dump to restore.")),
                Err(_) if live(&name).is_some_and(|claim| claim.annotation(RESTORING).is_none()) => {}
                chosen => steps.push(ClaimStep::new(&name, true).decide(chosen, live(&name))),
            }
        }
        steps.extend(deleted.iter().map(|name| {
            let mut step = ClaimStep::new(name, false);
            step.item.set(State::LeftOut, "it had been deleted before the objects were saved. To get it too, name one of its archives with --archive.");
            step
        }));
        Ok(steps)
    }

    /// Lets runs read the PVCs of --start-empty, whatever an earlier attempt has left in them.
    pub(super) async fn accept_claims(&self, target: &Cluster) -> Result<()> {
        for name in &self.start_empty {
            if target
                .get::<PersistentVolumeClaim>(name)
                .await?
                .is_some_and(|claim| claim.annotation(RESTORING).is_some())
            {
                target
                    .patch::<PersistentVolumeClaim>(name, json!({"metadata": {"annotations": {RESTORING: null}}}))
                    .await?;
            }
        }
        Ok(())
    }

    pub(super) async fn restore_claims(
        &self,
        target: &Cluster,
        origin: &Origin,
        steps: &mut [ClaimStep],
    ) -> Result<()> {
        let planned = Vec::from_iter(steps.iter().filter(|step| step.item.state == State::Planned));
        let restore_all = async |access: &Access| {
            let work = async {
                if planned.is_empty() {
                    return Ok(Vec::new());
                }
                access.obtain(target, &self.deadline()).await?;
                let schedule = target.schedule(SCHEDULE).await?;
                let restore = async |step: &&ClaimStep| {
                    output::labelled(&step.item.name, Box::pin(self.restore_claim(target, origin, &schedule, step)))
                        .await
                };
                Ok(stream::iter(&planned).map(restore).buffered(RESTORES_AT_ONCE).collect::<Vec<_>>().await)
            };
            let outcome = unless_interrupted(work).await;
            access.give_up(target).await.and(outcome)
        };
        let outcomes = origin.route.with_access(target, None, SCHEDULE, restore_all).await?;
        for (step, outcome) in steps.iter_mut().filter(|step| step.item.state == State::Planned).zip(outcomes) {
            let name = &step.item.name;
            match outcome {
                Ok(()) => step.item.state = State::Back,
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) if error.is::<HoldsData>() => {
                    let restore =
                        target.command("restore", &step.archive.as_ref().map(maker).unwrap_or_default().series());
                    let (from, archive) =
                        (output::or_none(origin.route.repository(target)), output::or_none(step.item.archive.as_ref()));
                    let advice = format!(
                        "{error} To replace them, run `{restore} --from {from} --archive {archive} --to-claim {name} --exact`. To keep them, pass --start-empty {name}."
                    );
                    step.item.set(State::NotBack, advice);
                }
                Err(error) => step.item.set(State::NotBack, format!("{error:#}")),
            }
        }
        Ok(())
    }

    async fn restore_claim(
        &self,
        target: &Cluster,
        origin: &Origin,
        schedule: &StoredSchedule,
        step: &ClaimStep,
    ) -> Result<()> {
        let (name, Some(archive)) = (&step.item.name, &step.archive) else { return Ok(()) };
        // The Job of an interrupted `recover` has lost its key, and must be gone before another writes.
        let mut waiter = Waiter::new(self.deadline());
        while step.is_begun
            && let Some(job) = target.get::<Job>(&restore::job_name(name)).await?
        {
            if !job.is_deleting() {
                target.write(&Write::DeleteInForeground(job.into())).await?;
            }
            waiter.pause("The Job of an earlier attempt is being deleted.").await?;
        }
        let exact = step.is_begun && matches!(archive.state, ArchiveState::Complete | ArchiveState::LiveDatabase);
        let restoration = Restoration {
            exact,
            merge: !exact,
            backup_first: true,
            yes: step.is_begun,
            recovers: true,
            origin: origin.clone(),
            storage_class: self.storage_class.clone(),
            run_as: self.run_as.clone(),
            ..Restoration::default()
        };
        let mut original = archive.description.as_ref().and_then(|description| description.claim.clone());
        if let Some(copy) = original.as_mut()
            && self.into.is_some()
        {
            for marks in [&mut copy.labels, &mut copy.annotations] {
                marks.retain(|name, value| !is_tracking_mark(name, value));
            }
            copy.annotations.insert(COVERAGE.to_owned(), "Ignore".to_owned());
        }
        let choice = ArchiveChoice { archive: Some(archive.name.clone()), ..ArchiveChoice::default() };
        restoration
            .restore_into_claim(target, Some(schedule), &Destination { claim: name.clone(), choice, original })
            .await
            .map(drop)
    }
}

/// Whether the PVC is the one that was saved, or has been restored from the archives of `schedule`.
fn is_whole(live: &PersistentVolumeClaim, saved: &[Saved], schedule: &ScheduleId) -> bool {
    let is_same = |one: &Saved| {
        one.is_claim()
            && one.name == live.name_str()
            && volume_name(live) == Some(text_at(&one.json, "/spec/volumeName"))
    };
    live.annotation(RESTORING).is_none()
        && (saved.iter().any(is_same) || continuation(live, &schedule.series()).is_some())
}
