//! Gives one namespace its repository, its passphrase and its schedules.

use anyhow::{Context, Result, anyhow};
use borg_cluster::{plan::Write, workloads::claims::lowest_request};
use borg_crds::{Lenient, repository::StoredRepository, schedule::StoredSchedule};

use super::{Protect, plan::Plan};
use crate::{
    cluster::{
        change::{ChangeFlags, warn_if_managed},
        kit,
        objects::account,
        protection,
        schedule::{new_passphrase::PassphraseFlags, passphrases},
        waiting::Waiter,
    },
    server::{offsite::settings, serving, tunnel},
    terminal::output,
};

impl Protect {
    pub(super) async fn set_up(&self, plan: &Plan, passphrase: Option<Vec<u8>>) -> Result<()> {
        let Plan { cluster, home, id, repository: (metadata, spec), schedules } = plan;
        // Each namespace has a time limit of its own, unless the user has set one for all.
        let change = ChangeFlags::with_deadline(
            self.change.timeout.clone().unwrap_or_else(|| self.change.deadline().length.into()),
        );
        let (_, first) = schedules.first().context("there is no schedule")?;
        let secret = PassphraseFlags::default().plan(cluster, first, passphrase, false).await?;
        if schedules.iter().any(|(_, spec)| account::is_used_by(spec)) {
            account::provide(cluster, self.all_kinds).await?;
        }
        self.provide_repository(plan, &change).await?;

        let mut waiter = Waiter::for_saved_change(change.deadline());
        // Unless it may fill itself from its bucket, a new repository is known to be empty before it has started.
        let mut is_empty = (metadata.uid.is_none() && spec.offsite.is_none()).then_some(true);
        while !secret.provide(cluster, is_empty).await? {
            let ready = serving::until_ready(home, id, &mut waiter).await?;
            let asked = tunnel::server_status(home, id).await.ok().filter(|server| !server.awaits_restore());
            is_empty = asked.map(|server| !server.initialized).or_else(|| ready.status()?.is_empty());
            waiter.pause("It is not known yet whether the repository is empty.").await?;
        }
        self.record(plan).await?;

        for (metadata, spec) in schedules {
            let mut schedule = StoredSchedule::new(metadata.clone(), spec.clone());
            if metadata.uid.is_none() {
                let write = Write::Create(schedule.into());
                cluster.ensure_crd_knows_fields(&write).await?;
                cluster.write(&write).await?;
                continue;
            }
            schedule = cluster.schedule(&schedule.id().name).await?;
            let edit = async |schedule: &StoredSchedule| {
                let mut spec = schedule.spec().map_err(|cause| anyhow!(cause))?.clone();
                self.apply_to_schedule(&mut spec)?;
                let write = Write::edit(schedule, |schedule| schedule.spec = Some(Lenient::Valid(spec)));
                warn_if_managed(write.as_ref().map(|_| schedule));
                Ok((write, ()))
            };
            change.update(cluster, &mut schedule, edit).await?;
        }
        serving::until_ready(home, id, &mut waiter).await.map(drop)
    }

    async fn provide_repository(&self, plan: &Plan, change: &ChangeFlags) -> Result<()> {
        let Plan { cluster, home, id, repository: (metadata, spec), .. } = plan;
        if let Some(offsite) = &spec.offsite {
            settings::ensure_account(home, offsite).await?;
            settings::warn_about(offsite);
            self.access.store(home, &id.name).await?;
        }
        if metadata.uid.is_none() {
            protection::create_repository(home, StoredRepository::new(metadata.clone(), spec.clone())).await?;
            output::note(&format!("Created the repository {id} with {}.", spec.storage));
            return Ok(());
        }
        let mut objects = home.find(id).await?;
        let smallest = objects
            .own_claim()
            .and_then(lowest_request)
            .filter(|smallest| self.storage.is_some_and(|asked| asked < *smallest));
        if let Some(smallest) = smallest {
            anyhow::bail!("the repository {id} has {smallest}, and a volume cannot shrink. Leave out --storage.");
        }
        change
            .edit_repository(home, &mut objects, |spec, _| self.apply_to_repository(id, &cluster.namespace, spec))
            .await
    }

    pub(super) async fn record(&self, Plan { cluster, id, schedules, .. }: &Plan) -> Result<()> {
        let (_, first) = schedules.first().context("there is no schedule")?;
        let recording =
            kit::record_namespace(cluster, id, &passphrases::stored(cluster, &first.passphrase_secret_ref).await?)
                .await;
        recording.map_err(|error| anyhow!("{error:#}. `recover` needs the kit, so pass --kit FILE."))
    }
}
