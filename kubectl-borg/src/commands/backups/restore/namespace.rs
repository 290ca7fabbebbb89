//! `restore --all`: every PVC of a namespace, as its newest archive describes it.

use anyhow::{Result, bail};
use borg_contract::job::{ArchiveChoice, reading::ArchiveEntry};
use borg_crds::{
    names::MetadataExt,
    schedule::{ChildSettings, LastBackup, StoredSchedule},
};
use jiff::Timestamp;
use kube::api::ListParams;
use serde::Serialize;

use super::Restore;
use crate::{
    cluster::{
        Cluster, IfPermitted,
        restore::{
            Destination, Restored,
            plan::{Plan, plan},
        },
    },
    terminal::{interruption::Interrupted, output},
};

const ONE_BY_ONE: &str = " Use that with --to-claim PVC, instead of --all.";

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
struct Report<'a> {
    items: Vec<Item>,
    failures: &'a [String],
}

#[derive(Serialize)]
#[serde(untagged)]
enum Item {
    Planned { archive: String, claim: String },
    Done(Option<Restored>),
}

impl Restore {
    pub(super) async fn restore_namespace(&self, cluster: &Cluster) -> Result<()> {
        let namespace = self.from_namespace.as_ref().unwrap_or(&cluster.namespace);
        let (archives, _) = self.how.origin.list_archives(cluster, None).await?;
        let mut plan = plan(&archives, namespace, self.how.origin.before, Timestamp::now(), ONE_BY_ONE);
        self.leave_out_claims_backed_up_elsewhere(cluster, namespace, &mut plan).await?;
        let Plan { claims, dumps, mut failures, warnings, .. } = plan;
        warnings.iter().for_each(|warning| output::warning(warning));
        if claims.is_empty() && dumps.is_empty() && failures.is_empty() {
            bail!(
                "the repository has no archive of a PVC from the namespace {namespace}. To see what it has, use `kubectl \
                 borg archives` with the same --from. If the backups were made in another namespace, pass --from-namespace."
            );
        }
        for (claim, archive) in &dumps {
            output::note(&format!(
                "The archive {} is a dump. It goes into the PVC {claim}, from where you load it.",
                archive.name
            ));
        }
        let claims =
            claims.into_iter().map(|(claim, (original, archive))| (claim.to_owned(), Some(original.clone()), archive));
        let mut done = Vec::new();
        for (claim, original, archive) in claims.chain(dumps.into_iter().map(|(claim, archive)| (claim, None, archive)))
        {
            if self.how.origin.route.deadline().left().is_zero() {
                failures.push(format!("The PVC {claim} was not begun within --timeout."));
                continue;
            }
            let choice = ArchiveChoice { archive: Some(archive.name.clone()), ..ArchiveChoice::default() };
            let destination = Destination { claim: claim.clone(), choice, original };
            match self.restore_one(cluster, &destination, archive).await {
                Ok((facts, sentence)) => {
                    (if self.how.output.is_some() { output::progress } else { output::result })(&sentence)?;
                    done.push((format!("persistentvolumeclaim/{claim}"), facts));
                }
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => failures.push(format!("The PVC {claim}: {error:#}")),
            }
        }
        let (names, items): (Vec<_>, Vec<_>) = done.into_iter().unzip();
        output::print_structured(self.how.output, &Report { items, failures: &failures }, names)?;
        if !failures.is_empty() {
            bail!("not everything in the namespace {namespace} can be counted as restored.\n{}", failures.join("\n"));
        }
        Ok(())
    }

    /// A schedule or a child that has moved on to another repository has left older archives in this one.
    async fn leave_out_claims_backed_up_elsewhere(
        &self,
        cluster: &Cluster,
        namespace: &str,
        plan: &mut Plan<'_>,
    ) -> Result<()> {
        if namespace != cluster.namespace {
            return Ok(());
        }
        let schedules =
            cluster.call(cluster.api::<StoredSchedule>().list(&ListParams::default())).await.if_permitted()?;
        let from = self.how.origin.route.repository(cluster);
        for schedule in schedules.into_iter().flatten() {
            let name = schedule.name_str();
            let is_stale = |backup: &&LastBackup| {
                let planned = backup.claim_name.as_deref().and_then(|claim| plan.claims.get(claim));
                self.how.origin.before.is_none()
                    && planned.is_some_and(|(_, archive)| {
                        archive.schedule == Some(schedule.id().series()) && archive.name < backup.archive
                    })
            };
            let own = schedule.status().and_then(|status| status.last_backup.as_ref()).filter(is_stale);
            let own =
                own.and_then(|backup| Some((backup.claim_name.clone()?, name.to_owned(), schedule.repository()?)));
            let of_children = ChildSettings::of(&schedule).claims.into_keys().filter_map(|claim| {
                let former = schedule.former_child_elsewhere(&claim)?.repository(namespace);
                Some((claim.clone(), format!("{name}/{claim}"), former))
            });
            for (claim, maker, other) in of_children.chain(own).filter(|(.., other)| Some(other) != from.as_ref()) {
                let restore = cluster.command("restore", &maker);
                let text = format!(
                    "The PVC {claim} was last backed up to {other}. To restore it, run `{restore} --to-claim {claim}`."
                );
                if plan.claims.remove(claim.as_str()).is_some() { &mut plan.failures } else { &mut plan.warnings }
                    .push(text);
            }
        }
        Ok(())
    }

    async fn restore_one(
        &self,
        cluster: &Cluster,
        destination: &Destination,
        archive: &ArchiveEntry,
    ) -> Result<(Item, String)> {
        let (claim, name) = (&destination.claim, &archive.name);
        if self.how.dry_run {
            let sentence =
                format!("Would restore {name}, made {}, into the PVC {claim} (dry run).", output::ago(archive.time));
            return Ok((Item::Planned { archive: name.clone(), claim: claim.clone() }, sentence));
        }
        output::note(&format!("Restoring the PVC {claim}"));
        let done = self.how.restore_into_claim(cluster, None, destination).await?;
        let sentence = done.as_ref().map(Restored::to_string).unwrap_or_default();
        Ok((Item::Done(done), sentence))
    }
}
