//! Flags and helpers shared by the commands that change objects.

use std::time::Duration;

use anyhow::{Result, anyhow};
use borg_cluster::{
    client::{is_stale, perform, retry_on_conflict},
    plan::{Object, RepositoryObjects, Write},
};
use borg_crds::{
    Lenient,
    names::{MetadataExt, gitops},
    repository::{RepositorySpec, StoredRepository},
    schedule::StoredSchedule,
};
use clap::{ArgAction, Args, ValueEnum};
use kube::Resource;
use serde::Serialize;

use super::{Cluster, Deadline, MANAGER, Presence, waiting::Waiter};
use crate::terminal::output::{self, Format};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DryRun {
    None,
    Client,
    Server,
}

#[derive(Args)]
pub struct ChangeFlags {
    /// Only show what would be done; with `server`, the cluster also validates the change
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "none", default_missing_value = "client", hide_default_value = true)]
    pub dry_run: DryRun,
    /// Wait until the change has taken effect
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = ArgAction::Set)]
    #[arg(default_value_t = true, default_missing_value = "true", hide_possible_values = true)]
    wait: bool,
    /// How long to wait, such as 90s or 10m [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = Deadline::parse)]
    pub timeout: Option<Deadline>,
    #[arg(skip = Deadline::from(Duration::from_mins(5)))]
    usual_deadline: Deadline,
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
}

/// The objects that a command reads to plan a write.
pub trait Editable: Sized {
    async fn read_again(&self, cluster: &Cluster) -> Result<Self>;
    fn take_in(&mut self, written: Object);
}

impl Editable for RepositoryObjects {
    async fn read_again(&self, cluster: &Cluster) -> Result<Self> {
        cluster.find(&self.id).await
    }

    fn take_in(&mut self, written: Object) {
        self.absorb(written);
    }
}

impl Editable for StoredSchedule {
    async fn read_again(&self, cluster: &Cluster) -> Result<Self> {
        cluster.schedule(self.name_str()).await
    }

    fn take_in(&mut self, written: Object) {
        if let Object::Schedule(schedule) = written {
            *self = *schedule;
        }
    }
}

impl ChangeFlags {
    /// For a command that does not accept these flags.
    pub fn with_deadline(usual_deadline: Deadline) -> Self {
        Self { dry_run: DryRun::None, wait: true, timeout: None, usual_deadline, output: None }
    }

    #[must_use]
    pub fn without_waiting(self) -> Self {
        Self { wait: false, ..self }
    }

    pub fn deadline(&self) -> Deadline {
        self.timeout.as_ref().unwrap_or(&self.usual_deadline).clone()
    }

    pub fn is_dry(&self) -> bool {
        self.dry_run != DryRun::None
    }

    /// For waiting after the change is saved. `None` with `--wait=false` or in a dry run.
    pub fn waiter(&self) -> Option<Waiter> {
        (self.wait && !self.is_dry()).then(|| Waiter::for_saved_change(self.deadline()))
    }

    /// Fails if no operator is running to apply the change. With `--wait=false` it only warns.
    pub async fn ensure_operator(&self, cluster: &Cluster) -> Result<()> {
        if self.is_dry() {
            return Ok(());
        }
        match Presence::of_operator(cluster).await?.trouble() {
            Some(trouble) if self.wait => anyhow::bail!("{trouble}"),
            Some(trouble) => output::warning(&trouble),
            None => {}
        }
        Ok(())
    }

    /// Returns the written object, or `None` on a conflict, after which the caller must read the object again.
    pub async fn write(&self, cluster: &Cluster, write: &Write) -> Result<Option<Object>> {
        if self.dry_run == DryRun::Client {
            return Ok(Some(write.object().clone()));
        }
        let attempt = async {
            match perform(&cluster.client, write, MANAGER, self.is_dry()).await {
                Err(error) if is_stale(write, &error) => Ok(None),
                outcome => outcome.map(Some),
            }
        };
        Ok(cluster.call(attempt).await?)
    }

    /// Sends the write that `plan` makes from `state`. After a conflict it reads `state` again and plans again.
    /// Returns the value from the last plan, and updates `state` with the written object.
    pub async fn update<S: Editable, T>(
        &self,
        cluster: &Cluster,
        state: &mut S,
        mut plan: impl AsyncFnMut(&S) -> Result<(Option<Write>, T)>,
    ) -> Result<T> {
        let attempt = async || {
            let (write, value) = plan(state).await?;
            let Some(write) = write else { return Ok(Some(value)) };
            let Some(written) = self.write(cluster, &write).await? else {
                *state = state.read_again(cluster).await?;
                return Ok(None);
            };
            state.take_in(written);
            Ok(Some(value))
        };
        retry_on_conflict(self.deadline().length, attempt).await
    }

    /// Lets `edit` change the spec and the metadata of the BorgBackupRepository, and returns its result.
    pub async fn edit_repository<T>(
        &self,
        cluster: &Cluster,
        objects: &mut RepositoryObjects,
        edit: impl Fn(&mut RepositorySpec, &mut StoredRepository) -> Result<T>,
    ) -> Result<T> {
        let plan = async |objects: &RepositoryObjects| {
            let name = &objects.id.name;
            let deleted = || anyhow!("{name} is deleted. Run `{}` first.", cluster.command("undelete", name));
            let resource = objects.live_resource().ok_or_else(deleted)?;
            let spec =
                resource.spec().map_err(|cause| anyhow!("the BorgBackupRepository {name} is malformed: {cause}."));
            let (mut spec, mut edited) = (spec?.clone(), resource.clone());
            let value = edit(&mut spec, &mut edited)?;
            edited.spec = Some(Lenient::Valid(spec));
            let write = Write::edit(resource, |resource| *resource = edited);
            if let Some(write) = &write {
                cluster.ensure_crd_knows_fields(write).await?;
            }
            Ok((write, value))
        };
        self.update(cluster, objects, plan).await
    }

    /// Prints what was done: as `sentences`, or with `-o` as the resource.
    pub fn report<K>(&self, name: &str, resource: Option<&K>, sentences: &str) -> Result<()>
    where
        K: Clone + Resource<DynamicType = ()> + Serialize,
    {
        let mut resource = resource.cloned();
        if let Some(resource) = &mut resource {
            resource.meta_mut().managed_fields = None;
        }
        let name = output::name_of::<K>(resource.as_ref().map_or(name, MetadataExt::name_str));
        self.report_as(&resource, [name], sentences)
    }

    /// Like [`Self::report`], for a result that is not a single resource.
    pub fn report_as(
        &self,
        value: &impl Serialize,
        names: impl IntoIterator<Item = String>,
        sentences: &str,
    ) -> Result<()> {
        // "(dry run)" goes on the first line, so that it cannot be mistaken for part of a suggested command.
        let (first, rest) = sentences.split_at(sentences.find('\n').unwrap_or(sentences.len()));
        let sentences = if self.is_dry() { format!("{first} (dry run){rest}") } else { sentences.to_owned() };
        if !output::print_structured(self.output, value, names)? {
            return output::result(&sentences);
        }
        if !self.is_dry() {
            output::note(&sentences);
        }
        Ok(())
    }
}

pub fn warn_if_managed(resource: Option<&impl Resource>) {
    if let Some((tool, name)) = resource.and_then(|resource| Some((gitops::manager(resource)?, resource.name_str()))) {
        output::warning(&format!(
            "{tool} manages {name} and will undo this change. Make the same change in the source that {tool} deploys \
             from."
        ));
    }
}
