//! Turns borg's failures into messages that give the cause and a command that fixes it.

use anyhow::{Error, anyhow};
use borg_contract::{
    names::{RepositoryId, ScheduleId},
    space::UsedSpace,
};

use super::log::Log;

pub const EXISTS: i32 = 10;
pub const MISSING: i32 = 13;
pub const REPLAY: i32 = 64;
const KILLED: i32 = 128 + 9;

pub const UNENCRYPTED: &str = "The repository is not encrypted, and schedules and restores work only with encrypted \
    repositories. Use a new, empty repository.";

/// A failure that a retry cannot fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PermanentError(pub String);

/// No retry can fix this either, but the plugin may have another passphrase to try.
#[derive(Debug, thiserror::Error)]
#[error(
    "The passphrase is wrong: the passphrase in the schedule's Secret does not open the repository. Put the passphrase \
     that the repository was created with into the Secret that spec.passphraseSecretRef names. For a restore with \
     --from, pass it with --passphrase-file instead."
)]
pub struct WrongPassphrase;

/// A failure that borg has no specific exit code for, such as a cache that it cannot read or write.
#[derive(Debug, thiserror::Error)]
#[error("Borg failed: {0}")]
pub struct LocalFailure(pub String);

/// The repository and the schedule that a Job's messages name.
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
        format!("`{}`", self.repository.command(verb))
    }

    /// `None` if borg succeeded or only warned. Warnings are left for the caller to judge.
    pub fn failure(&self, log: &Log) -> Option<Error> {
        let permanent = |cause: &str| Error::from(PermanentError(cause.to_owned()));
        let cause = if log.unrecognised.count > 0 { &log.unrecognised.first } else { &log.last_notice };
        Some(match log.code {
            0 | 1 | 100..=127 => return None,
            KILLED => anyhow!("Borg was killed, most likely because it ran out of memory. {}", self.memory_advice()),
            52 => WrongPassphrase.into(),
            95 | 96 => permanent(&self.unauthenticated()),
            // While it reads the comments of archives, borg has no exit code of its own for this.
            _ if cause.contains("Archive authentication") => permanent(&self.unauthenticated()),
            14 | 20 => permanent(&self.full()),
            _ if log.is_repository_damaged && !log.is_repository_full => permanent(&self.damage()),
            MISSING => permanent(&format!(
                "The repository is empty: `borg init` has not run on it. If a client has deleted it, {} brings it back.",
                self.command("rollback")
            )),
            60 => permanent(UNENCRYPTED),
            42..=44 => permanent(
                "The repository's key is in a key file on another machine, which this Job cannot read. Use a \
                 repository that was created with repokey encryption.",
            ),
            61..=REPLAY => permanent(&self.replay()),
            _ if log.is_repository_full => permanent(&self.full()),
            12 | 17 | 90 | 92 => permanent(&self.unreadable(cause)),
            80 | 81 => anyhow!("The connection to the repository failed. {}", log.last_notice),
            2 | 91 => LocalFailure(cause.clone()).into(),
            code => anyhow!("Borg exited with the code {code}. {cause}"),
        })
    }

    pub fn damage(&self) -> String {
        format!("The repository {} is damaged. Run {} to see what to do.", self.repository, self.command("status"))
    }

    pub fn tainted_archive(&self) -> PermanentError {
        PermanentError(format!("The new archive may refer to damaged data. {}", self.damage()))
    }

    fn unreadable(&self, cause: &str) -> String {
        let cause = cause.trim_end_matches('.');
        format!(
            "Borg found damaged or missing data in the repository {}: {cause}. To see how much is affected, run {}.",
            self.repository,
            self.command("verify")
        )
    }

    pub fn compaction_withheld(&self) -> String {
        let (repository, compact) = (&self.repository, self.command("compact"));
        format!(
            "The repository {repository} was not compacted, because it has append-only clients. No space is freed \
             until its owner runs {compact}."
        )
    }

    pub fn compacts_by_itself(&self) -> String {
        format!(
            "The repository {} was not compacted, because it has an undo window. Its server compacts by itself. To see \
             when, run {}.",
            self.repository,
            self.command("status")
        )
    }

    fn memory_advice(&self) -> String {
        let of_restore = || {
            "Raise the schedule's spec.pod.resources.limits.memory, or the memory limit in the namespace's LimitRange."
                .to_owned()
        };
        self.schedule.as_ref().map_or_else(of_restore, ScheduleId::more_memory_advice)
    }

    fn replay(&self) -> String {
        let advice = self.schedule.as_ref().map(|schedule| {
            format!(
                " If that is expected, delete the schedule's cache with `kubectl delete pvc {} -n {}`.",
                schedule.cache(),
                schedule.namespace
            )
        });
        format!(
            "The repository does not match the state that the last run left it in, and its server knows of no \
             rollback since. That happens after its volume is restored.{}",
            advice.unwrap_or_default()
        )
    }

    /// `schedule authenticate` needs the manifest, and this borg would leave such an archive out of a new one.
    pub fn unauthenticated_without_manifest(&self) -> String {
        format!(
            "The list of archives is lost, and an archive was renamed or recreated with Borg 1.2.4 or older. A later \
             Borg would leave that archive out of a new list. Make the list with that old Borg, with `{} -- borg check \
             --archives-only --repair`, and then run this command again.",
            self.repository.command("connect")
        )
    }

    pub fn unauthenticated(&self) -> String {
        let advice = match &self.schedule {
            Some(schedule) => format!(
                "List the affected archives with {}. If you recognise all of them, run {}.",
                schedule.command("authenticate", " --dry-run"),
                schedule.command("authenticate", " --yes")
            ),
            None => "If you know where it came from, read it with --allow-unauthenticated.".to_owned(),
        };
        format!(
            "An archive fails borg's authentication. This happens when it was renamed or recreated with Borg 1.2.4 or \
             older. Do not repair the repository, because that would delete the archive. {advice}"
        )
    }

    fn full(&self) -> String {
        let Some(schedule) = &self.schedule else {
            return UsedSpace::default().problem().render(&|verb| self.repository.command(verb));
        };
        let RepositoryId { name, namespace } = &self.repository;
        format!(
            "The repository {} has run out of space. To make it larger, run `kubectl borg resize {name} SIZE -n {namespace}`. \
             To keep fewer archives instead, run {} and then {}. To see what uses the space, run {}.",
            self.repository,
            schedule.command("set", " --keep COUNT"),
            schedule.command("prune", " --held"),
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
    fn warnings_are_not_failures_and_errors_say_whether_a_retry_can_help() {
        assert!(failure(&recorded("latin1")).is_none());
        assert!(failure(&recorded("wrong-passphrase")).unwrap().is::<WrongPassphrase>());
        assert!(failure(&Log { code: MISSING, ..Log::default() }).unwrap().is::<PermanentError>());
        assert!(failure(&recorded("full-cache")).unwrap().is::<LocalFailure>());
    }

    #[test]
    fn each_failure_names_the_command_that_fixes_it() {
        for (code, command) in [
            (20, "out of space. To make it larger, run `kubectl borg resize main SIZE -n backups`"),
            (20, "`kubectl borg schedule prune db -n shop --held`"),
            (20, "`kubectl borg status main -n backups`"),
            (64, "`kubectl delete pvc db-borg-cache -n shop`"),
            (90, "`kubectl borg verify main -n backups`"),
            (95, "`kubectl borg schedule authenticate db -n shop --yes`"),
            (KILLED, "`kubectl patch borgschedule db -n shop "),
        ] {
            assert!(failure(&Log { code, ..Log::default() }).unwrap().to_string().contains(command), "{code}");
        }
    }
}
