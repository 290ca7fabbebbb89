mod choice;
mod claims;
mod flags;
mod manifest;
mod objects;
mod plan;
mod report;
mod repository;
mod saved;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use borg_crds::names::{MetadataExt, pairs};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde::Serialize;
use serde_json::json;

pub use self::flags::Recover;
use self::{
    manifest::Purpose,
    plan::Plan,
    report::{Item, State},
    repository::{Repository, State as RepositoryState},
};
use crate::{
    cluster::{
        Cluster, ConnectionFlags, Deadline, IfPermitted, MANAGER, Presence, kit, protection,
        schedule::{origin::Origin, route::Route, settings::checks},
    },
    local::kit::{Entry, Protected},
    terminal::{UsageError, output, prompt},
};

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    namespace: &'a str,
    repository: String,
    /// The archive of the objects.
    archive: &'a str,
    items: Vec<&'a Item>,
    /// The kinds that the backup was not allowed to read.
    unsaved_kinds: &'a [String],
}

impl Recover {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.access.read_files()?;
        if self.into.as_ref() == Some(&self.original) {
            bail!(UsageError(
                "--into is for a rehearsal in another namespace. To bring the namespace itself back, leave it out."
                    .to_owned()
            ));
        }
        let target = connection.connect().await?.in_namespace(connection, self.target());
        if let Some(trouble) = Presence::of_operator(&target).await?.trouble() {
            bail!("{trouble}");
        }
        if !self.dry_run {
            protection::until_namespace_settles(&target, &self.deadline()).await?;
        }
        let repository = self.find_repository(connection, &target).await?;
        let origin = Origin::of(
            Route::new(&repository.id, self.passphrase_file.clone(), self.timeout.clone()),
            self.pod.clone(),
        );
        origin.route.read_passphrase()?;
        match repository.state {
            RepositoryState::Deleted if self.dry_run => return stop_early(&repository, "undeleted"),
            RepositoryState::Lost if self.dry_run => {
                return stop_early(&repository, &format!("made from {}", self.offsite_spec(&repository)?.url));
            }
            _ if self.dry_run => {}
            _ => Box::pin(self.provide_repository(&repository)).await?,
        }
        if self.into.is_none() {
            checks::usable_destination(&target, &repository.id).await?;
        }
        let mut plan = self.plan(&target, &repository, &origin).await?;
        let labels = self.missing_labels(&target, &repository).await?;
        if self.dry_run {
            return self.report(&repository, &plan);
        }
        let has_work = plan.items().iter().any(|item| item.state == State::Planned);
        if has_work {
            output::note(&format!("The objects of {} come from {}.", self.original, report::made(&plan.archive)));
            report::print(&plan.items(), output::progress)?;
        }
        prompt::confirm(
            &format!("This brings them back in the namespace {}.", target.namespace),
            self.yes || !has_work || !prompt::is_interactive(),
        )?;
        self.provide_namespace(&target, labels).await?;
        self.carry_out(&target, &repository, &origin, &mut plan).await?;
        if let Some(passphrase) = origin.route.passphrase()
            && self.into.is_none()
            && repository.entry.protects.is_some()
        {
            // The cluster may be a new one, and the next disaster needs its entry.
            let uid =
                target.namespace_object().await.ok().flatten().and_then(|found| found.metadata.uid).unwrap_or_default();
            // Until the kit has the new uid, `protect` does not take half of a recovery for the namespace.
            let protects = repository
                .entry
                .protects
                .clone()
                .map(|original| if plan.is_complete() { Protected { uid, ..original } } else { original });
            kit::record_protected(&target, &repository.id, passphrase, protects)
                .await
                .unwrap_or_else(|error| output::warning(&format!("{error:#}.")));
        }
        self.report(&repository, &plan)
    }

    fn target(&self) -> &str {
        self.into.as_ref().unwrap_or(&self.original)
    }

    fn deadline(&self) -> Deadline {
        self.timeout.clone().unwrap_or_default()
    }

    fn purpose(&self) -> Purpose {
        self.into.as_ref().map_or(Purpose::Recovery, |_| Purpose::Rehearsal { starts: self.start })
    }

    /// The labels of a namespace that is created. Any but those for Pod Security could let a rehearsal through the
    /// original's NetworkPolicies, or have it backed up.
    fn labels(&self, entry: &Entry) -> BTreeMap<String, String> {
        // Without the kit's labels, a forged archive could start a privileged pod.
        let cautious = || pairs([("pod-security.kubernetes.io/enforce", "baseline")]);
        let mut labels = entry.protects.as_ref().map_or_else(cautious, |original| original.labels.clone());
        labels.retain(|name, _| self.into.is_none() || name.starts_with("pod-security.kubernetes.io/"));
        labels
    }

    /// The labels that the namespace is to get. One that was made again, by hand or by `undelete`, gets those that it lacks.
    async fn missing_labels(
        &self,
        target: &Cluster,
        Repository { id, entry, .. }: &Repository,
    ) -> Result<BTreeMap<String, String>> {
        let mut labels = self.labels(entry);
        match target.namespace_object().await.if_permitted()? {
            Some(None) => {}
            Some(Some(found))
                if self.into.is_none()
                    && entry
                        .protects
                        .as_ref()
                        .map_or(found.belongs_to(id), |original| original.uid != found.uid_str()) =>
            {
                labels.retain(|name, _| found.label(name).is_none());
            }
            _ => labels.clear(),
        }
        if !labels.is_empty() {
            let list = Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={value}"))).join(", ");
            let origin = if entry.protects.is_some() { "from" } else { "because it has no entry in" };
            output::note(&format!(
                "The namespace {} gets the labels {list}, {origin} the recovery kit {}.",
                target.namespace,
                kit::path(target).display()
            ));
        }
        Ok(labels)
    }

    async fn provide_namespace(&self, target: &Cluster, labels: BTreeMap<String, String>) -> Result<()> {
        if !protection::until_namespace_settles(target, &self.deadline()).await? {
            return protection::provide_namespace(target, labels, &self.deadline()).await;
        }
        let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
        let (api, patch) =
            (Api::<Namespace>::all(target.client.clone()), Patch::Merge(json!({"metadata": {"labels": labels}})));
        if !labels.is_empty()
            && target.call(api.patch(&target.namespace, &params, &patch)).await.if_permitted()?.is_none()
        {
            output::warning("you may not label the namespace, so an administrator has to give it those labels.");
        }
        Ok(())
    }

    fn report(&self, repository: &Repository, plan: &Plan) -> Result<()> {
        let (namespace, items) = (self.target(), plan.items());
        let unsaved_kinds = plan.unsaved_kinds();
        let is_unchanged = items.iter().all(|item| item.state != State::Back);
        let missing = items.iter().filter(|item| item.state == State::NotBack).count();
        let names = Vec::from_iter(
            items
                .iter()
                .filter(|item| item.state <= State::Back)
                .map(|item| format!("{}/{}", item.kind.to_lowercase(), item.name)),
        );
        let report = Report {
            namespace,
            repository: repository.id.to_string(),
            archive: &plan.archive.name,
            items,
            unsaved_kinds,
        };
        let is_structured = output::print_structured(self.output, &report, names)?;
        let print = if is_structured { output::progress } else { output::result };
        report::print(&report.items, print)?;
        if !unsaved_kinds.is_empty() {
            output::note(&format!(
                "The backup was not allowed to read these kinds, so none of their objects is in it: {}.",
                unsaved_kinds.join(", ")
            ));
        }
        let archive = report::made(&plan.archive);
        match (missing, self.purpose()) {
            (0, _) if self.dry_run => print(&format!("The objects would come from {archive} (dry run).")),
            (_, _) if self.dry_run => bail!("{missing} of the things in {archive}, would not come back (dry run)."),
            (0, _) if is_unchanged => {
                print(&format!("Nothing from {archive}, is missing in {namespace}, so nothing was brought back."))
            }
            (0, Purpose::Recovery) => print(&format!(
                "Recovered the namespace {namespace} from {archive}. To back it up now, run `kubectl borg protect {namespace}`.{}",
                plan.about_holds()
            )),
            (0, Purpose::Rehearsal { starts }) => print(&format!(
                "Rehearsed the recovery of {} in {namespace}.{} To end the rehearsal, run `kubectl delete namespace {namespace}`.{}",
                self.original,
                if starts { "" } else { " To start its workloads, run this command again with --start." },
                match repository.id.namespace == namespace {
                    true => format!(
                        " Then erase its copy of the repository with `{}`.",
                        repository.home.command("purge", &repository.id.name)
                    ),
                    false => String::new(),
                }
            )),
            (_, Purpose::Rehearsal { .. }) => {
                bail!("not everything is back in {namespace}. Remove the causes above, and run this command again.")
            }
            (_, Purpose::Recovery) => bail!(
                "not everything is back in {namespace}. Remove the causes above, and run this command again. To do without the rest instead, run {}.",
                choice::maker(&plan.archive).command("resume", "")
            ),
        }
    }
}

fn stop_early(repository: &Repository, how: &str) -> Result<()> {
    output::result(&format!(
        "The repository {} would be {how} (dry run). The rest of the plan can only be read from it.",
        repository.id
    ))
}
