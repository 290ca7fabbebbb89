//! The flags with which a command reaches a repository, even if the schedule is gone.

use std::{cell::OnceCell, path::PathBuf};

use anyhow::{Result, anyhow, bail};
use borg_contract::names::RepositoryId;
use borg_crds::schedule::{Destination, ScheduleSpec, StoredSchedule};
use clap::Args;

use super::{
    jobs::{Access, JobFailed},
    lookup, passphrases,
};
use crate::{
    cluster::{Cluster, Deadline},
    terminal::{UsageError, output},
};

#[derive(Args)]
pub struct Route {
    /// The repository as NAME or NAMESPACE/NAME; use this if the schedule was deleted
    #[arg(long, value_name = "REPOSITORY", value_parser = lookup::destination)]
    pub from: Option<Destination>,
    /// A file with the repository's passphrase, or - for standard input [default: the operator's copy of a generated
    /// passphrase]
    #[arg(long, value_name = "FILE", requires = "from")]
    passphrase_file: Option<PathBuf>,
    /// How long to wait, such as 10m [default: no limit]
    #[arg(long, value_name = "DURATION", value_parser = Deadline::parse)]
    timeout: Option<Deadline>,
    /// The passphrase from the file, or the operator's copy that has worked.
    #[arg(skip)]
    passphrase: OnceCell<Vec<u8>>,
}

impl Route {
    pub fn deadline(&self) -> Deadline {
        self.timeout.clone().unwrap_or_default()
    }

    pub fn repository(&self, cluster: &Cluster) -> Option<RepositoryId> {
        let Destination { name, namespace } = self.from.as_ref()?;
        Some(RepositoryId::new(namespace.as_ref().unwrap_or(&cluster.namespace), name))
    }

    /// Call this before anything else is done, so that a wrong file name is reported at once.
    pub fn read_passphrase(&self) -> Result<()> {
        if let Some(file) = &self.passphrase_file {
            let passphrase = passphrases::read(file)?;
            self.passphrase.get_or_init(|| passphrase);
        }
        Ok(())
    }

    /// Calls `work` with the access of `schedule`, or of a temporary schedule with that name. Where the operator has
    /// copies of several passphrases, it calls `work` again for as long as the passphrase is wrong.
    pub async fn with_access<T>(
        &self,
        cluster: &Cluster,
        schedule: Option<&StoredSchedule>,
        temporary_name: &str,
        work: impl AsyncFn(&Access) -> Result<T>,
    ) -> Result<T> {
        let repository = match (schedule, &self.from) {
            (Some(schedule), _) if schedule.metadata.uid.is_some() => return work(&Access::of(schedule)?).await,
            (Some(former), _) => {
                let spec = Access::of(former)?.spec;
                let passphrase = passphrases::stored(cluster, &spec.passphrase_secret_ref).await?;
                return work(&Access::temporary(cluster, temporary_name, &spec, passphrase)).await;
            }
            (None, Some(repository)) => repository,
            (None, None) => bail!(UsageError("name a schedule, or pass --from REPOSITORY.".to_owned())),
        };
        let spec = ScheduleSpec { destination: repository.clone(), ..ScheduleSpec::default() };
        let access = |passphrase: &[u8]| Access::temporary(cluster, temporary_name, &spec, passphrase.to_vec());
        if let Some(passphrase) = self.passphrase.get() {
            return work(&access(passphrase)).await;
        }
        let mut outcome = Err(anyhow!("no passphrase was tried"));
        for copy in kept_passphrases(cluster, repository).await? {
            output::note(&format!(
                "Using the passphrase that was generated in the namespace {}, from the operator's copy {}. Whoever \
                 can read Secrets in {} can read it until this command ends.",
                copy.origin, copy.location, cluster.namespace
            ));
            outcome = work(&access(&copy.passphrase)).await;
            let failure = outcome.as_ref().err().and_then(|error| error.downcast_ref::<JobFailed>());
            if !failure.is_some_and(|JobFailed(report)| report.is_passphrase_wrong) {
                self.passphrase.get_or_init(|| copy.passphrase);
                break;
            }
        }
        outcome
    }
}

/// Returns the operator's copies of the repository's passphrase. Fails if there is none.
async fn kept_passphrases(cluster: &Cluster, repository: &Destination) -> Result<Vec<passphrases::Copy>> {
    let id = RepositoryId::new(repository.namespace.as_ref().unwrap_or(&cluster.namespace), &repository.name);
    let cause = match passphrases::copies(cluster, &id).await? {
        Some(copies) if !copies.is_empty() => return Ok(copies),
        Some(_) => format!("the operator has no copy of a passphrase for {id}"),
        None => "you may not read the copies of generated passphrases in the operator's namespace".to_owned(),
    };
    bail!(UsageError(format!("{cause}. Pass --passphrase-file FILE.")))
}
