//! Finds the repository of a namespace, and brings it back if it is deleted or lost.

use anyhow::{Context, Result, bail};
use borg_cluster::{deletion::Stage, plan::RepositoryObjects};
use borg_contract::{
    names::{RESTORE_FROM, RepositoryId},
    offsite::{OffsiteSpec, RestorePolicy},
    values::size::Size,
};
use borg_crds::{
    names::{MetadataExt, REHEARSAL},
    repository::{RepositorySpec, StoredRepository},
};
use borg_storage::offsite::bucket::{self, ErrorKind};

use super::Recover;
use crate::{
    cluster::{
        ApiError, Cluster, ConnectionFlags,
        change::ChangeFlags,
        kit,
        protection::{self, HOME},
        waiting::Waiter,
    },
    local::kit::{Entry, Kit},
    server::{
        offsite::{access::AccessFlags, copier, settings, source},
        serving,
        undeletion::Undeletion,
    },
    terminal::{UsageError, output},
};

pub struct Repository {
    pub id: RepositoryId,
    /// In the repository's namespace.
    pub home: Cluster,
    /// What the recovery kit has on it.
    pub entry: Entry,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Present,
    /// The user may not read it, and can only find out by using it.
    Hidden,
    Deleted,
    Lost,
}

impl State {
    fn of(objects: &RepositoryObjects) -> Self {
        match Stage::of(objects) {
            Stage::Absent | Stage::Purging => Self::Lost,
            Stage::Blocked(_) => Self::Deleted,
            _ if objects.live_resource().is_none() || objects.namespace_is_ending() => Self::Deleted,
            _ => Self::Present,
        }
    }
}

impl Recover {
    pub(super) async fn find_repository(&self, connection: &ConnectionFlags, target: &Cluster) -> Result<Repository> {
        let (original, entry) = (target.in_namespace(connection, &self.original), self.kit_entry(target)?);
        let given = self
            .from
            .as_ref()
            .map(|from| RepositoryId::new(from.namespace.as_ref().unwrap_or(&self.original), &from.name));
        let of_kit = entry.name.split_once('/').map(|(namespace, name)| RepositoryId::new(namespace, name));
        let [name, _] = protection::repository_names(&self.original);
        let id = match given.or(of_kit) {
            Some(id) => id,
            None => protection::present_repository(&original).await?.unwrap_or(RepositoryId::new(HOME, &name)),
        };
        let look_at = async |id: RepositoryId| {
            let home = target
                .in_namespace(connection, &protection::namespace_name(&id.namespace).map_err(anyhow::Error::msg)?);
            let state = match home.objects(&home.repository(&id.name)?).await {
                Err(error) if matches!(error.downcast_ref(), Some(ApiError::Forbidden(_))) => State::Hidden,
                objects => State::of(&objects?),
            };
            anyhow::Ok(Repository { id, home, entry: entry.clone(), state })
        };
        let found = look_at(id).await?;
        // A rehearsal leaves the original as it is, and reads a copy of its own.
        if self.into.is_some() && matches!(found.state, State::Deleted | State::Lost) {
            if found.state == State::Deleted && self.offsite.is_none() && entry.offsite.is_empty() {
                bail!(
                    "the repository {} is deleted. Run `{}` first.",
                    found.id,
                    found.home.command("undelete", &found.id.name)
                );
            }
            return look_at(RepositoryId::new(&target.namespace, "borg-rehearsal")).await;
        }
        Ok(found)
    }

    /// An empty entry if the kit has none.
    fn kit_entry(&self, cluster: &Cluster) -> Result<Entry> {
        let (path, url) = (kit::path(cluster), self.offsite.as_ref().map(ToString::to_string));
        let kit = Kit::read(&path)?;
        let mut entries = kit.protecting(&self.original, url.is_none().then(|| kit::cluster_name(cluster)));
        if let Some(position) =
            entries.iter().position(|entry| entry.offsite.iter().any(|address| Some(&address.url) == url.as_ref()))
        {
            entries = vec![entries.swap_remove(position)];
        }
        match entries.as_slice() {
            [only] => Ok((*only).clone()),
            [_, _, ..] if url.is_none() && self.from.is_none() => {
                let describe = |entry: &&Entry| {
                    let flag = entry
                        .offsite
                        .last()
                        .map_or(format!("--from {}", entry.name), |address| format!("--offsite {}", address.url));
                    format!("\n  {flag} for the one in {}", entry.cluster)
                };
                let choices = String::from_iter(entries.iter().map(describe));
                bail!(UsageError(format!(
                    "the recovery kit {} has several namespaces named {}. Pass one of these:{choices}",
                    path.display(),
                    self.original
                )))
            }
            _ => Ok(Entry::default()),
        }
    }

    /// Returns once the repository is ready.
    pub(super) async fn provide_repository(&self, repository: &Repository) -> Result<()> {
        let (Repository { id, home, state, .. }, deadline) = (repository, self.deadline());
        match state {
            State::Hidden => return Ok(()),
            State::Present => {}
            State::Deleted => {
                let change = ChangeFlags::with_deadline(deadline.clone()).without_waiting();
                let undeletion = Undeletion { volume: None, start_empty: false, yes: self.yes, change: &change };
                let undeleted = undeletion.run(home, id.clone(), false).await;
                output::note(
                    &undeleted.with_context(|| format!("`{}` has failed", home.command("undelete", &id.name)))?.1,
                );
            }
            State::Lost => self.make_from_bucket(repository).await?,
        }
        let resource = home.find(id).await?.resource.context("the repository was deleted again.")?;
        let is_restoring = resource.annotation(RESTORE_FROM).is_some();
        // A rehearsal changes nothing about the original, not even its credentials.
        if resource.spec().is_ok_and(|spec| spec.offsite.is_some())
            && (self.into.is_none() || self.into.as_ref() == Some(&id.namespace))
        {
            self.bucket_access(&repository.entry).provide(home, &id.name, is_restoring).await?;
        }
        if is_restoring && *state == State::Present {
            self.correct_restore(repository, &resource).await?;
        }
        let ready = serving::until_ready(home, id, &mut Waiter::new(deadline)).await?;
        if let Some(offsite) = ready.spec().ok().and_then(|spec| spec.offsite.as_ref())
            && is_restoring
        {
            output::note(&format!("The repository {id} is back.{}", source::describe_restore(home, id, offsite).await));
        }
        Ok(())
    }

    /// An earlier attempt may have had a wrong endpoint, too small a size or a checkpoint that cannot be used.
    async fn correct_restore(
        &self,
        Repository { id, home, .. }: &Repository,
        resource: &StoredRepository,
    ) -> Result<()> {
        let change = ChangeFlags::with_deadline(self.deadline());
        self.point.choose_again(home, &change, resource).await?;
        let edit = |spec: &mut RepositorySpec, resource: &mut StoredRepository| {
            // This makes the kubelet give the copier the new credentials at once.
            copier::request_round(resource);
            spec.storage = self.storage.map_or(spec.storage.clone(), |size| size.to_string());
            spec.offsite.iter_mut().try_for_each(|offsite| self.access.apply(&id.name, offsite))
        };
        change.edit_repository(home, &mut home.find(id).await?, edit).await
    }

    /// The flags, and the kit's authority unless a flag names another.
    fn bucket_access(&self, entry: &Entry) -> AccessFlags {
        let mut access = self.access.clone();
        access.trust_unless_named(entry.offsite.last().and_then(|address| address.authority.clone()));
        access
    }

    /// Where a lost repository comes from.
    pub(super) fn offsite_spec(&self, Repository { id, home, entry, .. }: &Repository) -> Result<OffsiteSpec> {
        let address = entry.offsite.last();
        let url = self.offsite.as_ref().map(ToString::to_string).or(address.map(|address| address.url.clone())).with_context(|| {
            format!(
                "there is no repository {id}, and the recovery kit {} has no off-site copy of the namespace {}. Name the right kit \
                 with --kit, the repository with --from, or the copy with --offsite.",
                kit::path(home).display(),
                self.original
            )
        })?;
        let (endpoint, region) =
            address.map(|address| (address.endpoint.clone(), address.region.clone())).unwrap_or_default();
        let restore = Some(if self.into.is_some() { RestorePolicy::Only } else { RestorePolicy::IfEmpty });
        let mut spec = OffsiteSpec { url, endpoint, region, restore, ..OffsiteSpec::default() };
        let applied = self.bucket_access(entry).apply(&id.name, &mut spec);
        applied.with_context(|| format!("the repository has to be made from {}", spec.url)).map(|()| spec)
    }

    async fn make_from_bucket(&self, repository: &Repository) -> Result<()> {
        let (Repository { id, home, entry, .. }, offsite) = (repository, self.offsite_spec(repository)?);
        let access = self.bucket_access(entry);
        let size = match self.storage {
            Some(size) => size,
            None => source::original_size(home, &offsite, &access.secrets(home, &id.name), &self.point).await.or_else(
                |error| {
                    let is_out_of_reach = offsite.service_account_name.is_some()
                        || error
                            .downcast_ref::<bucket::Error>()
                            .is_some_and(|cause| cause.kind == ErrorKind::Unavailable);
                    match entry.storage.as_deref().and_then(Size::from_quantity) {
                        Some(size) if is_out_of_reach => Ok(size),
                        _ => Err(error),
                    }
                },
            )?,
        };
        let mut waiter = Waiter::new(self.deadline());
        while Stage::of(&home.objects(id).await?) == Stage::Purging {
            waiter.pause(&format!("The earlier repository {id} is being purged.")).await?;
        }
        protection::provide_namespace(
            home,
            if id.namespace == self.target() { self.labels(entry) } else { [].into() },
            &self.deadline(),
        )
        .await?;
        settings::ensure_account(home, &offsite).await?;
        access.store(home, &id.name).await?;
        output::note(&format!("Restoring the repository {id} from {}.", offsite.url));
        let (metadata, spec) = protection::new_repository(home, &id.name, self.target(), size).await?;
        let spec = RepositorySpec { offsite: Some(offsite), storage_class_name: self.storage_class.clone(), ..spec };
        let mut resource = StoredRepository::new(metadata, spec);
        // With this annotation, an empty prefix is an error, and not the start of an empty repository.
        resource.annotate(RESTORE_FROM, self.point.point().to_string());
        protection::create_repository(home, resource).await
    }

    /// Lets the namespace of a rehearsal use the repository, or ends that.
    pub(super) async fn admit_rehearsal(
        &self,
        Repository { id, home, .. }: &Repository,
        is_admitted: bool,
    ) -> Result<()> {
        let Some(into) = self.into.as_ref().filter(|into| **into != id.namespace) else { return Ok(()) };
        let edit = |spec: &mut RepositorySpec, resource: &mut StoredRepository| {
            // Without the annotation, the repository's owner has allowed the namespace.
            if spec.allowed_namespaces.contains(into) && resource.annotation(REHEARSAL) != Some(into) {
                return Ok(());
            }
            let earlier =
                resource.annotation(REHEARSAL).map(str::to_owned).filter(|earlier| is_admitted || earlier == into);
            if earlier.is_some() {
                spec.allowed_namespaces.retain(|allowed| Some(allowed) != earlier.as_ref());
                resource.remove_annotation(REHEARSAL);
            }
            if is_admitted {
                spec.allowed_namespaces.push(into.clone());
                resource.annotate(REHEARSAL, into);
            }
            Ok(())
        };
        ChangeFlags::with_deadline(Default::default()).edit_repository(home, &mut home.find(id).await?, edit).await
    }
}
