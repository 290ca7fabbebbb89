mod access;
mod jobs;

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use borg_crds::{
    claims::{new_claim, requested_size, storage_class},
    marks::Marks,
    period::{Period, parse_time, parse_timeout},
    pods::DefaultUser,
    schedule::{
        Destination, ScheduleId,
        order::{Choice, Order, Report, User},
        placement,
    },
    size::Size,
    text::is_dotted_name,
    write::Write,
};
use clap::Args;
use jiff::Timestamp;
use k8s_openapi::{
    DeepMerge,
    api::core::v1::{PersistentVolumeClaim, Pod, PodSecurityContext},
};
use kube::api::ListParams;
use serde_json::json;

use self::{access::Access, jobs::Jobs};
use crate::{
    UsageError,
    cluster::{Cluster, ConnectionFlags},
    output::{self, Format},
    prompt, schedules,
};

#[derive(Args)]
#[command(after_help = "It runs in the cluster, and goes on if this is interrupted.

Examples:
  kubectl borg restore db --to-claim db-data-restored
  kubectl borg restore db --before 2026-12-24
  kubectl borg restore db --from backups/main --passphrase-file db.passphrase")]
pub struct Restore {
    /// The schedule whose archives are meant; with --from it need not exist, and may be NAMESPACE.NAME
    #[arg(required_unless_present = "from")]
    name: Option<String>,
    /// The claim to restore into, which is created if need be [default: NAME-restored]
    #[arg(long, value_name = "CLAIM")]
    to_claim: Option<String>,
    /// The archive, if not the newest
    #[arg(long)]
    archive: Option<String>,
    /// The newest archive up to this time, date or age, such as 2026-12-24T12:00:00Z or 3d
    #[arg(long, value_name = "TIME", conflicts_with = "archive", value_parser = past)]
    before: Option<Timestamp>,
    /// The repository as NAME or NAMESPACE/NAME, for when the schedule is gone
    #[arg(long, value_name = "REPOSITORY", requires = "passphrase_file", value_parser = schedules::destination)]
    from: Option<Destination>,
    /// A file with its passphrase, or - for standard input
    #[arg(long, value_name = "FILE", requires = "from")]
    passphrase_file: Option<PathBuf>,
    /// The size of a new claim [default: enough, and no less than the source's]
    #[arg(long, value_name = "SIZE")]
    storage: Option<Size>,
    /// The class of a new claim [default: the source's, or the cluster's]
    #[arg(long, value_name = "CLASS")]
    storage_class: Option<String>,
    /// The user that writes the files, if not the one that read them; only 0 can give them other owners
    #[arg(long, value_name = "UID[:GID]", value_parser = schedules::user)]
    run_as: Option<PodSecurityContext>,
    /// Go ahead even if the claim holds data
    #[arg(short, long)]
    yes: bool,
    /// How long to wait, such as 10m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// The format of the result
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

fn past(text: &str) -> Result<Timestamp> {
    let ago = || Timestamp::now().checked_sub(text.parse::<Period>().ok()?.length()?).ok();
    parse_time(text).or_else(ago).context("write a time as 2026-12-24T12:00:00Z, a date as 2026-12-24, or an age as 3d")
}

impl Restore {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<()> {
        let stem = self.name.as_deref().or(self.from.as_ref().map(|from| &*from.name)).unwrap_or_default();
        let claim =
            self.to_claim.clone().unwrap_or_else(|| format!("{}-restored", stem.rsplit('.').next().unwrap_or(stem)));
        if !claim.starts_with(char::is_alphanumeric) || !is_dotted_name(&claim) {
            bail!(UsageError(format!("\"{claim}\" cannot name a claim. Use lower-case letters, digits and hyphens.")));
        }
        let passphrase = self.passphrase_file.as_deref().map(schedules::read_passphrase).transpose()?;
        let cluster = connection.connect().await?;
        let jobs = Jobs::new(&cluster, &claim, self.timeout.unwrap_or(Duration::MAX));
        jobs.expect_none_running().await?;
        let access = match (&self.from, passphrase) {
            (Some(repository), Some(passphrase)) => {
                Access::temporary(&cluster, &jobs.name, repository, &passphrase).await?
            }
            _ => Access::of_schedule(&cluster, stem).await?,
        };
        let outcome = self.restore(&cluster, &access, &jobs, &claim).await;
        // A restore that is still running needs its key.
        if jobs.expect_none_running().await.is_ok() {
            access.give_up(&cluster).await?;
        }
        outcome
    }

    async fn restore(&self, cluster: &Cluster, access: &Access, jobs: &Jobs<'_>, claim: &str) -> Result<()> {
        access.until_in_force(cluster).await?;
        let target: Option<PersistentVolumeClaim> = cluster.get(claim).await?;
        let pods = cluster.call(cluster.api::<Pod>().list(&ListParams::default())).await?.items;
        let mut settings = access.spec.pod.clone().unwrap_or_default();
        settings.security_context.get_or_insert_default().merge_from(self.run_as.clone().unwrap_or_default());
        target.iter().for_each(|target| placement::join(&mut settings, target, &pods));

        let series = self.name.as_ref().map(|name| {
            if name.contains('.') { name.clone() } else { ScheduleId::new(&cluster.namespace, name).series() }
        });
        let url = access.spec.repository(&cluster.namespace).url();
        let choice = Choice { series, archive: self.archive.clone(), before: self.before };
        output::note("Looking for the archive, which waits for a backup that is running");
        let default_user = cluster.default_user().await?;
        let inspection =
            access.runner(cluster, &settings, default_user, &Order::Inspect { url: url.clone(), choice }).await?;
        let found = jobs.run(inspection, target.is_some()).await?;
        let archive = found.archive.clone().context("the server named no archive.")?;

        if target.is_none() {
            self.create_claim(cluster, access, claim, &found).await?;
        } else if found.target_holds_data {
            let user = placement::user_of(claim, &pods).map(|pod| format!(" The pod {} is using it.", pod.name_str()));
            let consequence = format!(
                "The claim {claim} holds data. The files of {archive} replace those of the same name, and others stay."
            );
            prompt::confirm_by_name(&(consequence + &user.unwrap_or_default()), claim, self.yes)?;
        }
        // An assigned user may have been another namespace's.
        let may_choose = self.run_as.is_none() && default_user == DefaultUser::Fixed;
        if let Some(User { uid, gid, groups }) = found.reader.filter(|_| may_choose) {
            let context = settings.security_context.get_or_insert_default();
            (context.run_as_user, context.run_as_group, context.supplemental_groups) =
                (Some(uid), Some(gid), Some(groups));
        }
        let extraction =
            access.runner(cluster, &settings, default_user, &Order::Restore { url, archive: archive.clone() }).await?;
        let extraction = if found.target_holds_data { extraction } else { extraction.owning_its_volumes() };
        let done = jobs.run(extraction, true).await.with_context(|| format!("{claim} is not whole"))?;

        if !done.message.is_empty() {
            output::warning(&done.message);
        }
        let facts =
            json!({"archive": archive, "claim": claim, "originalBytes": found.original_bytes, "warning": done.message});
        if output::print_structured(self.output, &facts, [format!("persistentvolumeclaim/{claim}")])? {
            return Ok(());
        }
        output::result(&format!("Restored {archive} into the claim {claim}."))
    }

    async fn create_claim(&self, cluster: &Cluster, access: &Access, name: &str, archive: &Report) -> Result<()> {
        let source: Option<PersistentVolumeClaim> = match access.spec.claim_name() {
            Some(source) => cluster.get(source).await?,
            None => None,
        };
        let [bytes, files] =
            [archive.original_bytes, archive.files].map(|count| count.unwrap_or_default().unsigned_abs());
        if let Some(size) = self.storage.filter(|size| size.0 < bytes) {
            output::warning(&format!(
                "the archive has {}, so {size} suffices only for sparse files.",
                Size(bytes).approximate()
            ));
        }
        let size = self.storage.unwrap_or_else(|| {
            room_for(bytes, files).max(source.as_ref().and_then(requested_size).unwrap_or_default())
        });
        let class = source.as_ref().and_then(storage_class).filter(|class| !class.is_empty()).map(str::to_owned);
        let claim = new_claim(cluster.metadata(name), size, self.storage_class.clone().or(class));
        cluster.write(&Write::Create(claim.into())).await?;
        output::note(&format!("Created the claim {name} with {size}"));
        Ok(())
    }
}

/// Each file takes whole blocks and an inode, of which ext4 has one for 16 KiB, and the file system takes a share.
fn room_for(bytes: u64, files: u64) -> Size {
    let needed = bytes.saturating_add(bytes / 5).saturating_add(files.saturating_mul(20 << 10));
    Size(needed.clamp(1, Size::MAX.0).next_multiple_of(1 << 30))
}
