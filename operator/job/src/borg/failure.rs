//! Turns borg's failures into a cause and a command that leads out.

use anyhow::{Error, anyhow};
use borg_crds::{
    contract::server::FULL_ADVICE,
    names::{RepositoryId, ScheduleId},
};

use super::log::Log;

pub const EXISTS: i32 = 10;
pub const MISSING: i32 = 13;
const KILLED: i32 = 128 + 9;

pub const WRONG_PASSPHRASE: &str =
    "The passphrase is wrong: it does not open this repository. Give the one that it was made with.";
pub const UNENCRYPTED: &str = "The repository is not encrypted, so it is refused. Use a new one.";

/// A failure that trying again cannot mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PermanentError(pub String);

/// A failure that borg has no code for, as when it cannot read or write its cache.
#[derive(Debug, thiserror::Error)]
#[error("Borg failed: {0}")]
pub struct LocalFailure(pub String);

/// What a Job's messages are about.
pub struct Subject {
    pub repository: RepositoryId,
    /// `None` in a restore, which may have no schedule.
    pub schedule: Option<ScheduleId>,
}

impl Subject {
    pub fn new(url: &str, schedule: Option<ScheduleId>) -> Self {
        let mut host = url.split_once('@').unwrap_or_default().1.split('.');
        let (name, namespace) = (host.next().unwrap_or_default(), host.next().unwrap_or_default());
        Self { repository: RepositoryId::new(namespace, name), schedule }
    }

    /// A `kubectl borg` command on the repository, in backticks.
    pub fn command(&self, verb: &str) -> String {
        format!("`kubectl borg {verb} {} -n {}`", self.repository.name, self.repository.namespace)
    }

    /// `None` if borg did its work. What its warnings mean is for the caller to say.
    pub fn failure(&self, log: &Log) -> Option<Error> {
        let permanent = |cause: &str| Error::from(PermanentError(cause.to_owned()));
        let cause = if log.unrecognised.count > 0 { &log.unrecognised.first } else { &log.last_notice };
        Some(match log.code {
            0 | 1 | 100..=127 => return None,
            KILLED => anyhow!("Borg was killed, most likely because it ran out of memory. {}", self.memory_advice()),
            52 => permanent(WRONG_PASSPHRASE),
            _ if log.is_repository_damaged => permanent(&self.damage()),
            MISSING => permanent("The repository is empty: `borg init` has not run on it."),
            60 => permanent(UNENCRYPTED),
            42..=44 => {
                permanent("The repository's key is in a file on another machine. Use one that was made with repokey.")
            }
            61..=64 => permanent(&self.replay()),
            95 | 96 => permanent(&self.unauthenticated()),
            14 | 20 => permanent(&self.full()),
            _ if log.is_repository_full => permanent(&self.full()),
            12 | 17 | 90 | 92 => permanent(&self.unreadable(cause)),
            80 | 81 => anyhow!("The connection to the repository failed. {}", log.last_notice),
            2 | 91 => LocalFailure(cause.clone()).into(),
            code => anyhow!("Borg exited with the code {code}. {cause}"),
        })
    }

    pub fn damage(&self) -> String {
        format!("The repository {} is damaged. {} says what to do.", self.repository, self.command("status"))
    }

    fn unreadable(&self, cause: &str) -> String {
        let (check, cause) = (self.command("check"), cause.trim_end_matches('.'));
        format!("Borg found damaged or missing data in the repository {}: {cause}. Run {check}.", self.repository)
    }

    pub fn compaction_withheld(&self) -> String {
        let compact = self.command("compact");
        format!("The repository has append-only clients, so no space is freed until its owner runs {compact}.")
    }

    fn memory_advice(&self) -> String {
        let of_restore = || "Raise the schedule's spec.pod.resources.limits.memory, or the LimitRange.".to_owned();
        self.schedule.as_ref().map_or_else(of_restore, ScheduleId::more_memory_advice)
    }

    fn replay(&self) -> String {
        let remedy = self.schedule.as_ref().map(|schedule| {
            format!(" If that is expected, run `kubectl delete pvc {} -n {}`.", schedule.cache(), schedule.namespace)
        });
        format!("The repository is not as the last run left it, as after a rollback.{}", remedy.unwrap_or_default())
    }

    fn unauthenticated(&self) -> String {
        let remedy = match &self.schedule {
            Some(schedule) => format!(
                "{} lists such archives. If you know them all, run {}.",
                schedule.command("authenticate", " --dry-run"),
                schedule.command("authenticate", " --yes")
            ),
            None => "If you know where it came from, restore it with --allow-unauthenticated.".to_owned(),
        };
        format!(
            "An archive fails borg's authentication, as after a rename or recreate with Borg 1.2.4 or older. \
             Do not repair the repository, which would delete that archive. {remedy}"
        )
    }

    fn full(&self) -> String {
        let Some(schedule) = &self.schedule else { return FULL_ADVICE.to_owned() };
        let RepositoryId { name, namespace } = &self.repository;
        format!(
            "The repository {} has run out of space. {} removes the archives that retention does not keep, \
             `kubectl borg resize {name} SIZE -n {namespace}` makes it larger, and {} shows what takes the space.",
            self.repository,
            schedule.command("prune", ""),
            self.command("status")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::{super::log::tests::recorded, *};

    fn failure(log: &Log) -> Option<Error> {
        Subject::new(&RepositoryId::new("backups", "main").url(), Some(ScheduleId::new("shop", "db"))).failure(log)
    }

    #[test]
    fn warnings_pass_and_errors_say_whether_another_try_can_help() {
        assert!(failure(&recorded("latin1")).is_none());
        assert!(failure(&recorded("wrong-passphrase")).unwrap().is::<PermanentError>());
        assert!(failure(&recorded("full-cache")).unwrap().is::<LocalFailure>());
    }

    #[test]
    fn each_dead_end_names_its_command() {
        for (code, command) in [
            (20, "`kubectl borg schedule prune db -n shop`"),
            (20, "`kubectl borg status main -n backups`"),
            (64, "`kubectl delete pvc db-borg-cache -n shop`"),
            (90, "`kubectl borg check main -n backups`"),
            (95, "`kubectl borg schedule authenticate db -n shop --yes`"),
            (KILLED, "`kubectl patch borgschedule db -n shop "),
        ] {
            assert!(failure(&Log { code, ..Log::default() }).unwrap().to_string().contains(command), "{code}");
        }
    }
}
