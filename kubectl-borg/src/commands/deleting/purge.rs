use anyhow::{Result, bail};
use borg_cluster::{
    deletion::{
        Stage,
        records::{Deletion, Protection, Record},
        requests,
        requests::NextStep,
    },
    plan::RepositoryObjects,
    workloads::claims::volume_name,
};
use borg_crds::names::{MetadataExt, PAUSED};
use clap::Args;
use k8s_openapi::api::core::v1::PersistentVolume;

use crate::{
    cluster::{
        ConnectionFlags,
        change::ChangeFlags,
        repository::{left_alone, refusal::explain, withdraw},
    },
    server::tunnel,
    terminal::prompt,
};

#[derive(Args)]
#[command(
    after_help = "This erases the data of a deleted repository without waiting for the end of its grace period. It \
cannot be undone.

Examples:
  kubectl borg purge photos
  kubectl borg purge photos --yes"
)]
pub struct Purge {
    /// The repository's name
    name: String,
    /// Erase only this retained PersistentVolume, and leave the rest of the repository alone
    #[arg(long)]
    volume: Option<String>,
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Purge {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let plan = |objects: &RepositoryObjects| {
            requests::purge(objects, self.volume.as_deref()).map_err(|why| explain(&cluster, &id, why))
        };
        let before = cluster.find(&id).await?;
        let next = plan(&before)?;
        let volume = self.volume_of(&before);
        if before.is_paused() || volume.is_some_and(MetadataExt::is_paused) {
            bail!(
                "{} is paused, so nothing would be purged. First remove the annotation with `kubectl annotate {} \
                 {PAUSED}-`.",
                id.name,
                paused_object(&before, volume)
            );
        }
        self.change.ensure_operator(&cluster).await?;
        let (subject, afterwards) = self.describe(&before);
        if next != NextStep::Done {
            let is_in_use = tunnel::server_status(&cluster, &id).await.is_ok_and(|server| server.sessions > 0);
            let erased = if subject == id.name { format!("the repository {id}") } else { subject.clone() };
            let consequence = consequence(&erased, &afterwards, volume, is_in_use && self.volume.is_none());
            prompt::confirm_by_name(&consequence, &id.name, self.yes || self.change.is_dry())?;
        }

        let confirmed = target(&next);
        let plan_again = async |objects: &RepositoryObjects| match plan(objects)? {
            next @ NextStep::Write(_) if target(&next) != confirmed => {
                bail!(
                    "the PVC or PersistentVolume of {} was replaced after you confirmed, so nothing was purged. \
                     Check `{}`, then run this command again.",
                    id.name,
                    cluster.command("status", &id.name)
                )
            }
            NextStep::Write(step) => Ok((Some(step.write), ())),
            NextStep::Wait | NextStep::Done => Ok((None, ())),
        };
        self.change.update(&cluster, &mut before.clone(), plan_again).await?;
        let purged = volume.map(MetadataExt::name_str).or_else(|| volume_name(before.own_claim()?));
        if let Some(purged) = purged
            && !self.change.is_dry()
        {
            withdraw(&cluster, &self.change, &id, purged).await?;
        }
        let Some(mut waiter) = self.change.waiter() else {
            let outcome = format!("Started purging {subject}.{afterwards}");
            return self.change.report(&id.name, before.resource.as_ref(), &outcome);
        };
        waiter.follow_with(&cluster.command("status", &id.name));
        let mut now = cluster.objects(&id).await?;
        while self.is_underway(&now) {
            waiter.pause(&self.waiting_for(&now)).await?;
            now = cluster.objects(&id).await?;
        }
        if let Some(left) = volume.and_then(|volume| now.retained_volume(Some(volume.name_str()))) {
            bail!(
                "the PersistentVolumeClaim {} is deleted, but its PersistentVolume still holds the data. To erase \
                 it, run `{} --volume {}`.",
                id.name,
                cluster.command("purge", &id.name),
                left.name_str()
            );
        }
        let stays = volume.filter(|volume| is_left_by_its_policy(volume));
        let note = stays.map(|volume| {
            format!(
                " The PersistentVolume {} and the data on it were not deleted, because its original reclaim policy \
                 is Retain.",
                volume.name_str()
            )
        });
        self.change.report(
            &id.name,
            before.resource.as_ref(),
            &format!("Purged {subject}.{}{afterwards}", note.unwrap_or_default()),
        )
    }

    /// What is purged, and a sentence about what is not.
    fn describe(&self, objects: &RepositoryObjects) -> (String, String) {
        let name = &objects.id.name;
        let has_more = objects.own_claim().is_some() || objects.retained_volumes().nth(1).is_some();
        let one_of_several = if has_more { self.volume.as_ref() } else { None };
        match one_of_several {
            Some(volume) => {
                (format!("the retained PersistentVolume {volume}"), format!(" The rest of {name} is left as it is."))
            }
            None => (name.clone(), left_alone(objects)),
        }
    }

    fn volume_of<'a>(&self, objects: &'a RepositoryObjects) -> Option<&'a PersistentVolume> {
        match objects.own_claim() {
            Some(_) if self.volume.is_none() => objects.bound_volume(),
            _ => objects.retained_volume(self.volume.as_deref()),
        }
    }

    /// Names the object that keeps [`Self::is_underway`] true.
    fn waiting_for(&self, objects: &RepositoryObjects) -> String {
        let name = &objects.id.name;
        let claim = if self.volume.is_none() { objects.own_claim() } else { None };
        match (claim, objects.retained_volumes().find(|volume| is_purging(volume))) {
            (Some(claim), _) if claim.is_deleting() => format!(
                "The PersistentVolumeClaim {name} is Terminating. Kubernetes keeps it until no pod uses it and its \
                 finalizers are removed."
            ),
            (Some(_), _) => format!("The operator has not deleted the PersistentVolumeClaim {name} yet."),
            (None, Some(volume)) => format!("The PersistentVolume {} is still being purged.", volume.name_str()),
            (None, None) => format!("The BorgBackupRepository {name} is Terminating until its finalizers are removed."),
        }
    }

    fn is_underway(&self, objects: &RepositoryObjects) -> bool {
        objects.retained_volumes().any(is_purging)
            || (self.volume.is_none() && (Stage::of(objects) == Stage::Purging || objects.deleted_resource().is_some()))
    }
}

fn is_purging(volume: &PersistentVolume) -> bool {
    matches!(Deletion::original(volume), Some(Deletion::Purging { .. }))
}

/// The object that has the pause annotation, as arguments for kubectl.
fn paused_object(objects: &RepositoryObjects, volume: Option<&PersistentVolume>) -> String {
    if let Some(volume) = volume.into_iter().chain(objects.bound_volume()).find(|volume| volume.is_paused()) {
        return format!("pv {}", volume.name_str());
    }
    let kind = if objects.claim.as_ref().is_some_and(MetadataExt::is_paused) { "pvc" } else { "borgrepo" };
    format!("{kind} {} -n {}", objects.id.name, objects.id.namespace)
}

/// The uid of the PVC or PersistentVolume that the next step would mark for purging.
fn target(next: &NextStep) -> Option<String> {
    let NextStep::Write(step) = next else { return None };
    step.write.object().metadata().uid.clone()
}

fn is_left_by_its_policy(volume: &PersistentVolume) -> bool {
    Protection::any(volume).is_some_and(|was| was.reclaim_policy == "Retain")
}

fn consequence(subject: &str, afterwards: &str, volume: Option<&PersistentVolume>, is_in_use: bool) -> String {
    let mut sentences = format!("This permanently erases every archive in {subject}.");
    if volume.is_some_and(is_left_by_its_policy) {
        sentences.push_str(" Its PersistentVolume had the reclaim policy Retain, so you have to delete that yourself.");
    }
    sentences.push_str(afterwards);
    if is_in_use {
        sentences.push_str(" A client is connected to the repository right now.");
    }
    if volume.is_some_and(Protection::is_copied) {
        sentences.push_str(
            " Its PersistentVolume is a restored copy, and the original PersistentVolume may still be using the same \
             disk.",
        );
    }
    sentences
}
