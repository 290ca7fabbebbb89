use anyhow::{Result, bail};
use borg_crds::{
    deletion::{
        Stage,
        records::{Deletion, Protection, Record},
        requests::{self, NextStep},
    },
    names::MetadataExt,
    plan::RepositoryObjects,
    workloads::claims::volume_name,
};
use clap::Args;
use k8s_openapi::api::core::v1::PersistentVolume;

use super::{refusal::explain, undelete::withdraw};
use crate::{
    cluster::{ConnectionFlags, change::ChangeFlags},
    server::tunnel,
    terminal::prompt,
};

#[derive(Args)]
#[command(after_help = "Examples:
  kubectl borg purge photos
  kubectl borg purge photos --yes")]
pub struct Purge {
    /// The repository's name
    name: String,
    /// Erase this retained volume, and nothing else of that name
    #[arg(long)]
    volume: Option<String>,
    /// Do not ask for the name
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
                "{} is paused, so nothing would be purged. Remove its borg.kopf.dev/paused annotation first.",
                id.name
            );
        }
        self.change.expect_operator(&cluster).await?;
        if next != NextStep::Done {
            let is_in_use = tunnel::server_status(&cluster, &id).await.is_ok_and(|server| server.sessions > 0);
            let consequence = consequence(&before, volume, is_in_use && self.volume.is_none());
            prompt::confirm_by_name(&consequence, &id.name, self.yes || self.change.is_dry())?;
        }

        let confirmed = target(&next);
        let plan_again = async |objects: &RepositoryObjects| match plan(objects)? {
            next @ NextStep::Write(_) if target(&next) != confirmed => {
                bail!("{} has other data than you confirmed. Look at it, and run this again.", id.name)
            }
            NextStep::Write(step) => Ok((Some(step.write), ())),
            NextStep::Wait | NextStep::Done => Ok((None, ())),
        };
        self.change.update(&cluster, &mut before.clone(), plan_again).await?;
        let purged = volume.map(MetadataExt::name_str).or_else(|| volume_name(before.own_claim()?));
        if let Some(purged) = purged.filter(|_| !self.change.is_dry()) {
            withdraw(&cluster, &self.change, &id, purged).await?;
        }
        let Some(mut waiter) = self.change.waiter() else {
            return self.change.report(&id.name, before.resource.as_ref(), &format!("Began to purge {}.", id.name));
        };
        let mut now = cluster.objects(&id).await?;
        while self.is_underway(&now) {
            waiter.pause("The server is stopping, and its objects are being deleted.").await?;
            now = cluster.objects(&id).await?;
        }
        if let Some(left) = volume.and_then(|volume| now.retained_volume(Some(volume.name_str()))) {
            bail!(
                "the PersistentVolumeClaim {} is deleted, but its PersistentVolume still holds the data. \
                 Run `{} --volume {}`.",
                id.name,
                cluster.command("purge", &id.name),
                left.name_str()
            );
        }
        let stays = volume.filter(|volume| Protection::any(*volume).is_some_and(|was| was.reclaim_policy == "Retain"));
        let note =
            stays.map(|volume| format!(" Its volume {} stays, because its own policy is Retain.", volume.name_str()));
        self.change.report(
            &id.name,
            before.resource.as_ref(),
            &format!("Purged {}.{}", id.name, note.unwrap_or_default()),
        )
    }

    fn volume_of<'a>(&self, objects: &'a RepositoryObjects) -> Option<&'a PersistentVolume> {
        match objects.own_claim() {
            Some(_) if self.volume.is_none() => objects.bound_volume(),
            _ => objects.retained_volume(self.volume.as_deref()),
        }
    }

    fn is_underway(&self, objects: &RepositoryObjects) -> bool {
        let is_purging = |volume| matches!(Deletion::original(volume), Some(Deletion::Purging { .. }));
        objects.retained_volumes().any(is_purging)
            || (self.volume.is_none() && (Stage::of(objects) == Stage::Purging || objects.deleted_resource().is_some()))
    }
}

/// The uid of the claim or volume that a request would condemn.
fn target(next: &NextStep) -> Option<String> {
    let NextStep::Write(step) = next else { return None };
    step.write.object().metadata().uid.clone()
}

fn consequence(objects: &RepositoryObjects, volume: Option<&PersistentVolume>, is_in_use: bool) -> String {
    let mut sentences = format!("This erases every archive of {}, for good.", objects.id);
    if is_in_use {
        sentences.push_str(" A client is connected to it now.");
    }
    if volume.is_some_and(Protection::is_copied) {
        sentences.push_str(" Its volume is a restored copy, whose disk the original may still be using.");
    }
    sentences
}
