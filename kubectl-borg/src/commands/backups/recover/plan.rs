//! Everything that one `recover` is to do, and the order in which it does that.

use std::collections::BTreeSet;

use anyhow::Result;
use base64::{Engine, engine::general_purpose::STANDARD};
use borg_contract::{
    job::{objects::GroupKind, reading::ArchiveEntry},
    names::RepositoryId,
    values::text::sha256,
};
use borg_crds::schedule::Destination;
use jiff::Timestamp;
use k8s_openapi::DeepMerge;
use serde_json::json;

use super::{
    Recover,
    choice::{Chooser, maker},
    claims::ClaimStep,
    manifest::Stage,
    objects::{self, ObjectStep},
    report::{Item, State},
    repository::Repository,
    saved::{self, Saved},
};
use crate::cluster::{
    Cluster,
    objects::account,
    schedule::{jobs::Reader, origin::Origin},
};

pub struct Plan {
    /// The archive of the objects.
    pub archive: ArchiveEntry,
    objects: Vec<ObjectStep>,
    claims: Vec<ClaimStep>,
    /// The files of the archive that are no objects of the namespace.
    refused: Vec<Item>,
}

impl Recover {
    pub(super) async fn plan(&self, target: &Cluster, repository: &Repository, origin: &Origin) -> Result<Plan> {
        let read = async |reader: &Reader<'_>| {
            let chooser =
                Chooser::new(reader.archives().await?.0, &self.original, self.before, &self.archive, Timestamp::now())?;
            let archive = chooser.objects()?;
            Ok((saved::read(reader, &archive.name, &self.original).await?, chooser, archive))
        };
        // The target may not exist yet, and a plan must not create it.
        let place = if repository.home.may("create", "batch:jobs").await? { &repository.home } else { target };
        let name = format!("borg-recover-{:.10}", sha256(&target.namespace));
        let (files, chooser, archive) = Box::pin(origin.with_reader_named(place, None, name, read)).await?;

        let (mut saved, mut refused) = (Vec::new(), Vec::new());
        for file in files {
            match file {
                Ok(object) => saved.push(object),
                Err((path, cause)) => {
                    let message = format!("{cause}, so no run has written it.");
                    refused.push(Item {
                        state: State::NotBack,
                        message,
                        ..Item::new(&GroupKind::new("", "File"), &path)
                    });
                }
            }
        }
        let is_used = |claim: &Saved| {
            claim.is_claim() && saved.iter().any(|one| one.stage() == Stage::Workloads && one.uses_claim(&claim.name))
        };
        let saved = Vec::from_iter(saved.iter().filter(|one| !one.is_incidental() || is_used(one)).cloned());
        let own = saved.iter().filter(|one| one.name == maker(&archive).name).find_map(|one| one.schedule());
        let former = own.map_or(repository.id.clone(), |spec| spec.repository(&self.original));
        let claims = self.plan_claims(target, &chooser, &archive, &saved, &former).await?;
        let mut objects = objects::plan(target, saved, self.purpose(), self.all_kinds).await?;
        self.adapt(&mut objects, [&former, &repository.id], origin.route.passphrase().unwrap_or_default());
        let mut plan = Plan { archive, objects, claims, refused };
        plan.leave_to_restores();
        plan.compare_secrets(target, &self.original, &repository.id).await?;
        Ok(plan)
    }

    /// The schedules get the repository that is there now, and their Secret the passphrase that has opened it.
    fn adapt(&self, steps: &mut [ObjectStep], [former, present]: [&RepositoryId; 2], passphrase: &[u8]) {
        let mut secrets = Vec::new();
        for step in steps.iter_mut() {
            let Some(spec) = step.saved.schedule() else { continue };
            let is_own = spec.repository(&self.original) == *former;
            if is_own && former != present {
                let destination =
                    Destination { name: present.name.clone(), namespace: Some(present.namespace.clone()) };
                step.manifest.merge_from(json!({"spec": {"destination": destination}}));
            }
            if spec.saves_objects() {
                step.manifest.merge_from(json!({"spec": {"suspend": true}}));
            }
            secrets.push((spec.passphrase_secret_ref, is_own));
        }
        for step in steps.iter_mut() {
            let is_planned = step.item.state == State::Planned;
            let secret = secrets
                .iter()
                .find(|(secret, _)| step.saved.kind.pair() == ("", "Secret") && secret.name == step.saved.name);
            match secret {
                Some(_) if self.into.is_some() && is_planned => {
                    step.item.set(State::LeftOut, "it opens the original's backups")
                }
                Some((secret, true)) => {
                    step.manifest.merge_from(json!({"data": {secret.key(): STANDARD.encode(passphrase)}}))
                }
                _ if step.saved.is_claim() && is_planned => {
                    "empty".clone_into(&mut step.item.message);
                    step.manifest.merge_from(
                        self.storage_class
                            .as_ref()
                            .map_or(json!({}), |class| json!({"spec": {"storageClassName": class}})),
                    );
                }
                _ => {}
            }
        }
    }

    pub(super) async fn carry_out(
        &self,
        target: &Cluster,
        repository: &Repository,
        origin: &Origin,
        plan: &mut Plan,
    ) -> Result<()> {
        for stage in [Stage::Accounts, Stage::Plain, Stage::Claims] {
            plan.create(target, stage).await;
        }
        self.accept_claims(target).await?;
        self.admit_rehearsal(repository, plan.claims.iter().any(|step| step.item.state == State::Planned)).await?;
        let restored = Box::pin(self.restore_claims(target, origin, &mut plan.claims)).await;
        self.admit_rehearsal(repository, false).await.and(restored)?;
        plan.hold_back();
        let saved_all_kinds = plan.unsaved_kinds().is_empty();
        let reader = plan.objects.iter_mut().find(|step| {
            matches!(step.item.state, State::Planned | State::Exists)
                && step.saved.schedule().is_some_and(|spec| account::is_used_by(&spec))
        });
        if let Some(step) = reader
            && let Err(error) = account::provide(target, self.all_kinds && saved_all_kinds).await
        {
            step.item.set(State::NotBack, format!("{error:#}"));
        }
        for stage in [Stage::Policies, Stage::Workloads, Stage::ChildSchedules, Stage::Schedules] {
            plan.create(target, stage).await;
        }
        let is_complete = plan.is_complete();
        let restored = Vec::from_iter(
            plan.claims.iter().filter(|step| step.item.state == State::Back).map(|step| step.item.name.as_str()),
        );
        objects::finish(target, &mut plan.objects, &restored, self.purpose(), is_complete.then_some(&plan.archive))
            .await
    }
}

impl Plan {
    /// The kinds that the backup was not allowed to read.
    pub fn unsaved_kinds(&self) -> &[String] {
        let saved = self.archive.description.as_ref().and_then(|description| description.objects.as_ref());
        saved.map_or(&[], |saved| &saved.left_out)
    }

    pub fn items(&self) -> Vec<&Item> {
        let objects = self.objects.iter().filter(|step| !self.is_restored(step)).map(|step| &step.item);
        objects.chain(self.claims.iter().map(|step| &step.item)).chain(&self.refused).collect()
    }

    pub fn is_complete(&self) -> bool {
        self.items().iter().all(|item| item.state != State::NotBack)
    }

    /// A sentence that begins with a space, or nothing.
    pub fn about_holds(&self) -> String {
        let used = self.claims.iter().filter_map(|step| step.archive.as_ref()).chain([&self.archive]);
        let end = |archive| maker(archive).command("prune", " --end-holds");
        let commands = Vec::from_iter(used.filter(|archive| archive.held_until.is_some()).map(end));
        if commands.is_empty() {
            return String::new();
        }
        format!(
            " After that, and once you have checked the data, end the holds on its archives with {}.",
            commands.join(" and ")
        )
    }

    fn is_restored(&self, step: &ObjectStep) -> bool {
        step.saved.is_claim() && self.claims.iter().any(|claim| claim.item.name == step.saved.name)
    }

    /// Restored files may be of no use without the Secret that they were encrypted with.
    async fn compare_secrets(&mut self, target: &Cluster, original: &str, repository: &RepositoryId) -> Result<()> {
        let restores = self.claims.iter().any(|step| step.item.state == State::Planned);
        for step in &mut self.objects {
            if step.has_other_values(target).await? {
                let (series, path) =
                    (format!("{original}.{}", maker(&self.archive).name), step.saved.kind.path_of(&step.saved.name));
                let cat = format!(
                    "{} --from {repository} --archive {} {path}",
                    target.command("cat", &series),
                    self.archive.name
                );
                let message = format!(
                    "it has other values than in the backup. To get those back, run `{cat} | {}`. Otherwise the new ones stay.",
                    target.kubectl("replace -f -")
                );
                step.item.set(if restores { State::NotBack } else { State::Exists }, message);
            }
        }
        Ok(())
    }

    /// A PVC with an archive is created by its restore, so that it never exists without its mark.
    fn leave_to_restores(&mut self) {
        let names = BTreeSet::from_iter(self.claims.iter().map(|step| &step.item.name));
        for step in self.objects.iter_mut().filter(|step| step.saved.is_claim() && names.contains(&step.saved.name)) {
            step.item.state = State::LeftOut;
        }
        // A workload that something else has created may have written to a PVC whose restore was interrupted.
        for claim in &mut self.claims {
            let has_user = |step: &ObjectStep| {
                step.item.state == State::Exists
                    && step.saved.stage() == Stage::Workloads
                    && step.saved.uses_claim(&claim.item.name)
            };
            claim.is_begun &= !self.objects.iter().any(has_user);
        }
        self.hold_back();
    }

    /// No pod may start on a PVC that lacks its files, and nothing may create that PVC empty.
    fn hold_back(&mut self) {
        let empty = self.objects.iter().filter(|step| step.saved.is_claim()).map(|step| &step.item);
        let all = self.claims.iter().filter(|step| !step.is_dump).map(|step| &step.item).chain(empty);
        let missing = Vec::from_iter(all.filter(|item| item.state == State::NotBack).map(|item| item.name.clone()));
        for step in self.objects.iter_mut().filter(|step| step.item.state == State::Planned) {
            let needs = |claim: &&String| match step.saved.stage() {
                Stage::Workloads => step.saved.is_custom() || step.saved.uses_claim(claim),
                Stage::ChildSchedules => step.saved.schedule().is_some_and(|spec| spec.claim_name() == Some(claim)),
                _ => false,
            };
            if let Some(claim) = missing.iter().find(needs) {
                step.item.set(State::NotBack, format!("it waits for the PVC {claim}."));
            }
        }
    }

    async fn create(&mut self, target: &Cluster, stage: Stage) {
        objects::create(target, self.objects.iter_mut().filter(|step| step.saved.stage() == stage)).await;
    }
}
