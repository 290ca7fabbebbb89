mod first_backup;
mod flags;
mod plan;
mod set_up;
mod start;

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use borg_contract::job::objects::text_at;
use borg_crds::{names::MetadataExt, schedule::StoredSchedule};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, api::ListParams, core::Selector};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::flags::Protect;
use self::{plan::Plan, start::Taken};
use crate::{
    cluster::{
        Cluster, ConnectionFlags, IfPermitted, kit,
        protection::{self, HOME, OBJECTS},
        schedule::passphrases,
    },
    terminal::{
        UsageError,
        output::{self, Format},
    },
};

const NAMESPACES_AT_ONCE: usize = 3;

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    namespace: String,
    repository: Option<String>,
    offsite_url: Option<String>,
    /// The newest archive of each source.
    archives: Vec<String>,
    failures: Vec<String>,
}

impl Protect {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.access.read_files()?;
        let passphrase = self.passphrase_file.as_deref().map(passphrases::read).transpose()?;
        let cluster = connection.connect().await?;
        let names = self.names(connection, &cluster).await?;
        if passphrase.is_some() && (names.len() > 1 || self.namespace_selector.is_some()) {
            bail!(UsageError(
                "--passphrase-file is for a single namespace, because no two may share a passphrase.".to_owned()
            ));
        }
        self.change.ensure_operator(&cluster).await?;
        let (mut plans, mut outcomes, mut taken) = (Vec::new(), Vec::new(), taken_times(&cluster).await?);
        for namespace in &names {
            match self.plan(connection, cluster.in_namespace(connection, namespace), &mut taken).await {
                Ok(plan) => plans.push(plan),
                Err(error) if error.is::<UsageError>() => return Err(error),
                Err(error) => outcomes.push(Outcome {
                    namespace: namespace.clone(),
                    failures: vec![format!("{error:#}")],
                    ..Outcome::default()
                }),
            }
        }
        if self.change.is_dry() {
            return self.preview(&plans).await.and_then(|()| ensure_success(&outcomes));
        }
        for plan in plans.iter().filter(|plan| plan.repository.0.uid.is_none()) {
            protection::provide_namespace(&plan.home, [].into(), &self.change.deadline()).await?;
        }
        let carry_out = async |plan| {
            let work = Box::pin(self.carry_out(plan, passphrase.clone()));
            if names.len() > 1 { output::labelled(&plan.cluster.namespace, work).await } else { work.await }
        };
        outcomes.extend(stream::iter(&plans).map(carry_out).buffered(NAMESPACES_AT_ONCE).collect::<Vec<_>>().await);
        let protected = || outcomes.iter().filter(|outcome| outcome.failures.is_empty());
        let names = protected().map(|outcome| format!("namespace/{}", outcome.namespace));
        if !output::print_structured(self.change.output, &output::List { items: &outcomes }, names)? {
            protected().try_for_each(|outcome| output::result(&describe(outcome)))?;
        }
        if protected().next().is_some() {
            output::note(&format!(
                "Keep a copy of the recovery kit {} outside the cluster: `kubectl borg recover` needs it.",
                kit::path(&cluster).display()
            ));
        }
        ensure_success(&outcomes)
    }

    async fn names(&self, connection: &ConnectionFlags, cluster: &Cluster) -> Result<BTreeSet<String>> {
        let Some(selector) = &self.namespace_selector else {
            let given = if self.namespaces.is_empty() { connection.namespace.as_slice() } else { &self.namespaces };
            if given.is_empty() {
                return Err(UsageError("name a namespace, or pass --namespace-selector LABELS.".to_owned()).into());
            }
            return Ok(given.iter().cloned().collect());
        };
        let selector = Selector::try_from(selector.clone())?;
        let all = cluster
            .call(Api::<Namespace>::all(cluster.client.clone()).list(&ListParams::default().labels_from(&selector)))
            .await?;
        let is_wanted =
            |found: &&Namespace| !found.is_deleting() && found.name_str() != self.home.as_deref().unwrap_or(HOME);
        let names = BTreeSet::from_iter(all.iter().filter(is_wanted).map(|found| found.name_str().to_owned()));
        if names.is_empty() {
            bail!("no namespace has the labels \"{selector}\". See `kubectl get namespaces --show-labels`.");
        }
        Ok(names)
    }

    async fn carry_out(&self, plan: &Plan, passphrase: Option<Vec<u8>>) -> Outcome {
        let work = async {
            self.set_up(plan, passphrase).await?;
            if self.change.waiter().is_some() { self.back_up(plan).await } else { Ok(Default::default()) }
        };
        let (archives, failures) = work.await.unwrap_or_else(|error| (Vec::new(), vec![format!("{error:#}")]));
        let offsite_url = plan.repository.1.offsite.as_ref().map(|offsite| offsite.url.clone());
        Outcome {
            namespace: plan.cluster.namespace.clone(),
            repository: Some(plan.id.to_string()),
            offsite_url,
            archives,
            failures,
        }
    }

    async fn preview(&self, plans: &[Plan]) -> Result<()> {
        let mut manifests: Vec<Value> = Vec::new();
        for plan in plans {
            let new = Vec::from_iter(self.manifests(plan).await?.into_iter().filter(|one| !manifests.contains(one)));
            manifests.extend(new);
        }
        let names = manifests
            .iter()
            .map(|one| format!("{}/{}", text_at(one, "/kind").to_lowercase(), text_at(one, "/metadata/name")));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
        if self.change.output == Some(Format::Yaml) {
            output::print_documents(&manifests)?;
        } else if !output::print_structured(self.change.output, &list, names)? {
            return plans.iter().try_for_each(|Plan { cluster, id, repository: (_, spec), schedules, .. }| {
                let (line, copy) =
                    (schedules.first().and_then(|(_, spec)| spec.schedule.as_ref()), spec.offsite.as_ref());
                output::result(&format!(
                    "Would back up {} at \"{}\" to {id}, which has {}{} (dry run).",
                    cluster.namespace,
                    output::or_none(line),
                    spec.storage,
                    copy.map(|offsite| format!(" and is copied to {}", offsite.url)).unwrap_or_default()
                ))
            });
        }
        output::note(
            "The manifests have no Secrets. Once they are applied, run this command without --dry-run to add those, and the kit's entry.",
        );
        Ok(())
    }
}

async fn taken_times(cluster: &Cluster) -> Result<Taken> {
    let named = ListParams::default().fields(&format!("metadata.name={OBJECTS}"));
    let all = cluster.call(Api::<StoredSchedule>::all(cluster.client.clone()).list(&named)).await.if_permitted()?;
    Ok(Taken(all.into_iter().flatten().filter_map(|one| one.spec().ok()?.schedule.clone()).collect()))
}

fn ensure_success(outcomes: &[Outcome]) -> Result<()> {
    let describe = |outcome: &Outcome| {
        format!("the namespace {} is not protected: {}", outcome.namespace, outcome.failures.join("\n  "))
    };
    let failures = Vec::from_iter(outcomes.iter().filter(|outcome| !outcome.failures.is_empty()).map(describe));
    if failures.is_empty() { Ok(()) } else { Err(anyhow!("{}", failures.join("\n"))) }
}

fn describe(Outcome { namespace, repository, offsite_url, archives, .. }: &Outcome) -> String {
    let repository = output::or_none(repository.as_ref());
    let copy = offsite_url.as_ref().map_or(
        " It has no off-site copy, so it would be lost with the cluster. To add one, pass --offsite.".to_owned(),
        |url| format!(" That is copied to {url}."),
    );
    match archives.len().checked_sub(1) {
        Some(claims) => format!(
            "Protected {namespace}: its objects and {claims} PVC{} are backed up to {repository}.{copy}",
            if claims == 1 { "" } else { "s" }
        ),
        None => format!("{namespace} will be backed up to {repository} from the next run of its schedules on.{copy}"),
    }
}
