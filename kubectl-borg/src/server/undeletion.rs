//! Brings a deleted repository back, for `undelete` and `recover`.

use anyhow::{Result, bail};
use borg_cluster::{
    deletion::{
        Obstacle, Stage,
        records::{Deletion, Record, SavedResource},
        requests,
        requests::NextStep,
    },
    plan::{Action, RepositoryObjects},
    workloads::claims::volume_name,
};
use borg_contract::{names::RepositoryId, reason::Reason};
use borg_crds::{
    names::{FINALIZER, MetadataExt},
    repository::{StoredRepository, VolumeProtection, condition},
};
use k8s_openapi::api::core::v1::PersistentVolume;

use crate::{
    cluster::{
        Cluster, Presence,
        change::ChangeFlags,
        repository,
        repository::{refusal::explain, withdraw},
        waiting::Waiter,
    },
    server::serving,
    terminal::{output, prompt},
};

pub struct Undeletion<'a> {
    /// The retained PersistentVolume to use, if the repository has several.
    pub volume: Option<String>,
    pub start_empty: bool,
    pub yes: bool,
    pub change: &'a ChangeFlags,
}

impl Undeletion<'_> {
    /// Returns the BorgBackupRepository, and a sentence that says what was done.
    pub async fn run(
        &self,
        cluster: &Cluster,
        id: RepositoryId,
        is_confirmed: bool,
    ) -> Result<(Option<StoredRepository>, String)> {
        let before = cluster.find(&id).await?;
        let status = before.live_resource().and_then(|resource| resource.current_status());
        let stalled = status.and_then(|status| status.holds(condition::STALLED));
        let request = requests::Undelete {
            volume: self.volume.clone(),
            start_empty: self.start_empty,
            accept_new_host_key: stalled.is_some_and(|stalled| stalled.reason == Reason::HostKeyMissing),
            remembered: before.resource.as_ref().and_then(|resource| SavedResource::of(resource).ok()),
        };
        let first = request.next(&before).map_err(|why| explain(cluster, &id, why))?;
        if !is_confirmed {
            self.confirm(&before, request.volume_to_rebind(&before).map_err(|why| explain(cluster, &id, why))?)?;
        }

        let mut resource = self.carry_out(cluster, &request, before.clone()).await?.resource;
        // A purge may have started meanwhile. That can only be detected for a volume that this user could see before.
        let claim = before.own_claim().filter(|claim| !claim.is_deleting());
        let seen = request.volume_to_rebind(&before).ok().flatten().map(MetadataExt::name_str);
        if let Some(volume) = claim.and_then(volume_name).or(seen)
            && !self.change.is_dry()
            && withdraw(cluster, self.change, &id, volume).await?
        {
            return Err(explain(cluster, &id, requests::RequestError::Purging));
        }
        if let Some(mut waiter) = self.change.waiter() {
            // The operator is checked only here, so that the purge is cancelled even when the operator is down.
            if let Some(trouble) = Presence::of_operator(cluster).await?.trouble() {
                bail!("{} will not be purged, but {trouble}", id.name);
            }
            resource = Some(serving::until_ready(cluster, &id, &mut waiter).await?);
        }
        let host_key = resource.as_ref().and_then(|resource| resource.status()?.host_key.as_deref());
        if host_key.is_some() && host_key != repository::host_key(&before) {
            output::note(&format!(
                "The server's host key is new. `kubectl borg connect` uses it automatically. Update other clients \
                 from status.hostKey, or with `{}`.",
                cluster.command("client-config", &id.name)
            ));
        }
        let outcome = match first {
            NextStep::Done if Stage::of(&before) == Stage::Active => format!("{} is not deleted.", id.name),
            _ if self.start_empty => format!("{} starts again with an empty volume.", id.name),
            _ => format!("Undeleted {}.", id.name),
        };
        Ok((resource, outcome))
    }

    /// Returns false if an earlier attempt has done that, so that nothing was confirmed.
    pub async fn hand_over(&self, cluster: &Cluster, id: &RepositoryId, target: &RepositoryId) -> Result<bool> {
        let (mut objects, target) = (cluster.objects(id).await?, cluster.objects(target).await?);
        let is_named = |volume: &PersistentVolume| Some(volume.name_str()) == self.volume.as_deref();
        if target.volumes.iter().any(|volume| volume.belongs_to(&target.id) && is_named(volume)) {
            return Ok(false);
        }
        self.confirm(&objects, objects.retained_volume(self.volume.as_deref()))?;
        let plan = async |objects: &RepositoryObjects| {
            let step = requests::hand_over(objects, self.volume.as_deref(), &target);
            Ok((Some(step.map_err(|why| explain(cluster, id, why))?.write), ()))
        };
        self.change.update(cluster, &mut objects, plan).await.map(|()| true)
    }

    fn confirm(&self, objects: &RepositoryObjects, volume: Option<&PersistentVolume>) -> Result<()> {
        let (name, yes) = (&objects.id.name, self.yes || self.change.is_dry());
        let protection = objects.resource.as_ref().and_then(|resource| resource.status()?.volume_protection);
        let is_unprotected = protection == Some(VolumeProtection::Off);
        if self.start_empty {
            let old_data = if is_unprotected {
                "Its old data may be erased."
            } else {
                "Any retained PersistentVolume is left as it is."
            };
            return prompt::confirm_by_name(&format!("This gives {name} an empty volume. {old_data}"), name, yes);
        }
        if is_unprotected && Stage::of(objects) == Stage::Blocked(Obstacle::ClaimDeleted) {
            bail!(
                "the PersistentVolumeClaim {name} is being deleted and volume protection is off, so its \
                 PersistentVolume cannot be bound again. Copy its data now, before the PVC is gone."
            );
        }
        let Some(volume) = volume.filter(|volume| !objects.is_home_of(volume)) else { return Ok(()) };
        show_saved_spec(objects, volume);
        let namespace = &objects.id.namespace;
        let has_begun = matches!(Deletion::original(volume), Some(Deletion::Cancelled { .. }));
        match &objects.namespace {
            Some(made) if has_begun && made.belongs_to(&objects.id) => Ok(()),
            Some(other) if !other.is_deleting() => prompt::confirm(
                &format!(
                    "The namespace {namespace} is not the one that the volume came from. Its users will get access \
                     to the data."
                ),
                yes,
            ),
            _ => prompt::confirm(&format!("This creates the namespace {namespace}."), yes || !prompt::is_interactive()),
        }
    }

    async fn carry_out(
        &self,
        cluster: &Cluster,
        request: &requests::Undelete,
        mut objects: RepositoryObjects,
    ) -> Result<RepositoryObjects> {
        let (id, unchanged) = (objects.id.clone(), objects.clone());
        let mut waiter = Waiter::new(self.change.deadline());
        waiter.advise(format!("To continue, run `{}` again.", cluster.command("undelete", &id.name)));
        let plan = async |objects: &RepositoryObjects| {
            let next = request.next(objects).map_err(|why| explain(cluster, &id, why))?;
            Ok((if let NextStep::Write(step) = &next { Some(step.write.clone()) } else { None }, next))
        };
        loop {
            match self.change.update(cluster, &mut objects, &plan).await? {
                NextStep::Done => return Ok(objects),
                // A dry run stops here, because every later step depends on this write.
                _ if self.change.is_dry() => return Ok(unchanged),
                NextStep::Wait => waiter.pause(&waiting_for(&objects)).await?,
                // The operator removes the request annotation when it is done. Another round would add it again.
                NextStep::Write(step) if matches!(step.action, Action::CreateResource | Action::Rebind) => {
                    return Ok(objects);
                }
                NextStep::Write(_) => {}
            }
            objects = cluster.objects(&id).await?;
        }
    }
}

/// Shows the spec for review before it runs, because the users of a deleted namespace wrote it.
fn show_saved_spec(objects: &RepositoryObjects, volume: &PersistentVolume) {
    let declared = objects.resource.as_ref().and_then(|resource| SavedResource::of(resource).ok());
    let spec = declared.or_else(|| SavedResource::any(volume)).map(|saved| saved.spec).unwrap_or_default();
    output::note(&format!(
        "The repository on the PersistentVolume {} comes back with these settings:",
        volume.name_str()
    ));
    output::note(&format!("  image: {}", spec.image.as_deref().unwrap_or("the operator's default")));
    for grant in spec.keys().valid {
        output::note(&format!("  key: {grant}"));
    }
    if let Some(service) = spec.exposure() {
        output::note(&format!("  service: {}", serde_json::json!(service)));
    }
    if let Some(pod) = spec.pod {
        output::note(&format!("  pod: {}", serde_json::json!(pod)));
    }
}

fn waiting_for(objects: &RepositoryObjects) -> String {
    let finalizers = objects.resource.iter().flat_map(|resource| resource.metadata.finalizers.iter().flatten());
    let others: Vec<&str> = finalizers.map(String::as_str).filter(|name| *name != FINALIZER).collect();
    let RepositoryId { name, namespace } = &objects.id;
    if !others.is_empty() {
        format!(
            "The deleted BorgBackupRepository {name} cannot be created again until these finalizers are removed from \
             it: {}.",
            others.join(", ")
        )
    } else if objects.namespace_is_ending() {
        format!("The namespace {namespace} is still being deleted. It can be created again once it is gone.")
    } else {
        format!("Kubernetes has not finished removing the deleted BorgBackupRepository {name}.")
    }
}
