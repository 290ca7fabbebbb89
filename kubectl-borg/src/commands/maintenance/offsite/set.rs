use std::{
    cell::OnceCell,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use borg_contract::{
    offsite::{ObjectLock, OffsiteSettings, OffsiteSpec, OffsiteStatus, RestorePolicy},
    values::bucket::BucketUrl,
};
use borg_crds::repository::{RepositorySpec, StoredRepository};
use clap::{Args, ValueEnum};

use crate::{
    cluster::{
        ConnectionFlags,
        change::{ChangeFlags, warn_if_managed},
        kit,
    },
    server::offsite::{copier, settings, settings::OffsiteFlags},
    terminal::output,
};

/// The test of the bucket sets only a short lock. A policy that forbids a long one refuses the first upload in this time.
const FIRST_UPLOAD: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(after_help = "The command returns once the bucket has proved writable, and says how the copy is locked. \
The first copy then goes on in the background. Settings that you do not name stay as they are. A new Secret or \
ServiceAccount restarts the server's pod as soon as no client is connected.

Examples:
  kubectl borg offsite set photos s3://backups/photos \\
    --credentials-file s3.env --endpoint https://s3.example --lock compliance
  kubectl borg offsite set photos s3://backups/photos --keep 90d")]
pub struct Set {
    /// The repository's name
    name: String,
    /// The bucket, and a prefix that only this repository uses, as s3://BUCKET/PREFIX
    url: BucketUrl,
    #[command(flatten)]
    change: ChangeFlags,
    #[command(flatten)]
    flags: OffsiteFlags,
    /// With if-empty, a new and empty volume first fills itself from the bucket [default: never]
    #[arg(long, value_name = "WHEN", ignore_case = true)]
    restore: Option<Restore>,
    /// Give a setting its default back; can be repeated
    #[arg(long, value_name = "SETTING", value_delimiter = ',')]
    unset: Vec<Setting>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Restore {
    Never,
    #[value(alias = "IfEmpty")]
    IfEmpty,
}

#[derive(Clone, Copy, ValueEnum)]
enum Setting {
    Endpoint,
    Region,
    CaSecret,
    Proxy,
    BandwidthLimit,
}

impl Set {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.flags.access.read_files()?;
        let cluster = connection.connect().await?;
        let (id, name) = (cluster.repository(&self.name)?, &self.name);
        let mut objects = cluster.find(&id).await?;
        self.change.ensure_operator(&cluster).await?;
        warn_if_managed(objects.live_resource());
        let present = objects.declared().and_then(|saved| saved.spec.offsite);
        settings::ensure_account(&cluster, &self.changed(present.clone().unwrap_or_default())?).await?;
        if !self.change.is_dry() {
            self.flags.access.store(&cluster, name).await?;
        }
        let edit = |spec: &mut RepositorySpec, resource: &mut StoredRepository| {
            let offsite = self.changed(spec.offsite.take().unwrap_or_default())?;
            Ok((spec.offsite.insert(offsite).clone(), copier::request_round(resource)))
        };
        let (offsite, request): (_, String) = self.change.edit_repository(&cluster, &mut objects, edit).await?;
        settings::warn_about(&offsite);
        if !self.change.is_dry() {
            settings::note_move(name, present.as_ref(), &offsite);
            kit::record_copy(&cluster, &id, &offsite).await;
        }
        let mut outcome = format!("Set the off-site copy of {name} to {}.", offsite.url);
        if let Some(mut waiter) = self.change.waiter() {
            waiter.follow_with(&cluster.command("offsite status", name));
            let is_asked =
                |settings: &OffsiteSettings| settings.spec == offsite && copier::has_request(settings, &request);
            let proved_at = OnceCell::new();
            let is_done = |OffsiteStatus { report, settings_digest, awaits_restore, .. }: &OffsiteStatus| {
                let has_uploaded =
                    report.finished == *settings_digest || report.progress.is_some_and(|(done, _)| done > 0);
                !awaits_restore
                    && report.proved == *settings_digest
                    && (has_uploaded || proved_at.get_or_init(Instant::now).elapsed() > FIRST_UPLOAD)
            };
            let status = copier::until((&cluster, &id), &mut waiter, false, is_asked, is_done);
            let status = status.await.with_context(|| {
                format!("the settings are saved, but the copier of {name} has not been able to use {}", offsite.url)
            })?;
            if status.has_key_file {
                output::warning(
                    "the repository's key is in a file on a client and is not copied. Keep a copy of that file too.",
                );
            }
            let protection = status.protection().unwrap_or_default();
            let bucket = match protection.lock {
                _ if status.report.is_as_restored => "The repository is in the bucket as it was restored",
                ObjectLock::None => "The bucket is writable",
                _ => "The bucket is writable and enforces locks",
            };
            outcome += &format!(
                " {bucket}. {protection} To wait for the copy, run `{}`.",
                cluster.command("offsite sync", name)
            );
        }
        self.change.report(name, objects.resource.as_ref(), &outcome)
    }

    fn changed(&self, mut offsite: OffsiteSpec) -> Result<OffsiteSpec> {
        for setting in &self.unset {
            match setting {
                Setting::Endpoint => offsite.endpoint = None,
                Setting::Region => offsite.region = None,
                Setting::CaSecret => offsite.ca_secret_ref = None,
                Setting::Proxy => offsite.proxy = None,
                Setting::BandwidthLimit => offsite.bandwidth_limit = None,
            }
        }
        offsite.url = self.url.to_string();
        offsite.restore = match self.restore {
            Some(Restore::Never) => Some(RestorePolicy::Never),
            Some(Restore::IfEmpty) => Some(RestorePolicy::IfEmpty),
            None => offsite.restore,
        };
        self.flags.apply(&self.name, &mut offsite).map(|()| offsite)
    }
}
