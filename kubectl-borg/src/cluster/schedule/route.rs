//! The flags with which a command reaches a repository, even if the schedule is gone.

use std::{cell::OnceCell, path::PathBuf};

use anyhow::{Context, Result, bail};
use borg_contract::names::RepositoryId;
use borg_crds::schedule::{Destination, ScheduleSpec, StoredSchedule};
use clap::Args;

use super::{
    jobs::{Access, JobFailed},
    lookup, passphrases,
};
use crate::{
    cluster::{Cluster, Deadline, kit},
    terminal::{UsageError, output},
};

#[derive(Args, Clone, Default)]
pub struct Route {
    /// The repository as NAME or NAMESPACE/NAME; use this if the schedule was deleted
    #[arg(long, value_name = "REPOSITORY", value_parser = lookup::destination)]
    pub from: Option<Destination>,
    /// A file with the repository's passphrase, or - for standard input [default: the operator's copy of a generated
    /// passphrase, or the recovery kit]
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
    pub fn new(id: &RepositoryId, passphrase_file: Option<PathBuf>, timeout: Option<Deadline>) -> Self {
        let from = Some(Destination { name: id.name.clone(), namespace: Some(id.namespace.clone()) });
        Self { from, passphrase_file, timeout, passphrase: OnceCell::new() }
    }

    /// The passphrase that has opened the repository, if --from was given.
    pub fn passphrase(&self) -> Option<&[u8]> {
        self.passphrase.get().map(Vec::as_slice)
    }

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

    /// Calls `work` with the access of `schedule`, or of a temporary schedule with that name. Where the operator or the
    /// recovery kit has several passphrases, it calls `work` again for as long as the passphrase is wrong.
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
        let id = spec.repository(&cluster.namespace);
        let try_each = async |candidates: Vec<(String, Vec<u8>)>| {
            let mut last = None;
            for (origin, passphrase) in candidates {
                let namespace = &cluster.namespace;
                output::note(&format!(
                    "Using the passphrase {origin}. Whoever can read Secrets in {namespace} can read it until this command ends."
                ));
                let outcome = last.insert(work(&access(&passphrase)).await);
                if !is_passphrase_wrong(outcome) {
                    self.passphrase.get_or_init(|| passphrase);
                    break;
                }
            }
            last
        };
        let copies = passphrases::copies(cluster, &id).await?;
        let cause = match copies {
            Some(_) => format!("the operator has no copy of a passphrase for {id}"),
            None => "you may not read the copies of generated passphrases in the operator's namespace".to_owned(),
        };
        let of_copy = |copy: passphrases::Copy| {
            (
                format!(
                    "that was generated in the namespace {}, from the operator's copy {}",
                    copy.origin, copy.location
                ),
                copy.passphrase,
            )
        };
        let with_copies = match try_each(copies.into_iter().flatten().map(of_copy).collect()).await {
            Some(outcome) if !is_passphrase_wrong(&outcome) => return outcome,
            failure => failure,
        };
        let origin = format!("from the recovery kit {}", kit::path(cluster).display());
        let of_kit = kit::passphrases(cluster, &id).await?.into_iter().map(|passphrase| (origin.clone(), passphrase));
        let lacking = || {
            UsageError(format!("{cause}, and the recovery kit has none. Pass --passphrase-file FILE or --kit FILE."))
        };
        try_each(of_kit.collect()).await.or(with_copies).with_context(lacking)?
    }
}

fn is_passphrase_wrong<T>(outcome: &Result<T>) -> bool {
    let failure = outcome.as_ref().err().and_then(|error| error.downcast_ref::<JobFailed>());
    failure.is_some_and(|JobFailed(report)| report.is_passphrase_wrong)
}
