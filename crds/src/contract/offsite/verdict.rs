//! The condition `Offsite`. The operator and the plugin work it out from the server's status in the same way.

use jiff::Timestamp;

use super::{CopierProblem, CopierState, OffsiteStatus, Origin, describe_skipped};
use crate::{
    api::repository::OffsiteSpec,
    names::{RESTORE_FROM, RepositoryId},
    values::period::after,
};

/// The reasons of the condition `Offsite` that other code acts on.
pub mod reason {
    pub const STARTING: &str = "Starting";
    pub const RESTART_PENDING: &str = "RestartPending";
    pub const RESTORING: &str = "Restoring";
    pub const STARTED_EMPTY: &str = "StartedEmpty";
    pub const SERVER_TOO_OLD: &str = "ServerTooOld";
    pub const CREDENTIALS_MISSING: &str = "CredentialsMissing";
    pub const CREDENTIALS_REFUSED: &str = "CredentialsRefused";
    pub const ACCESS_DENIED: &str = "AccessDenied";
    pub const BUCKET_MISSING: &str = "BucketMissing";
    pub const WRONG_REGION: &str = "WrongRegion";
    pub const CANNOT_LOCK: &str = "CannotLock";
    pub const UNTRUSTED_CERTIFICATE: &str = "UntrustedCertificate";
    pub const WRONG_CLOCK: &str = "WrongClock";
    pub const BUCKET_UNSUITABLE: &str = "BucketUnsuitable";
    pub const BUCKET_UNAVAILABLE: &str = "BucketUnavailable";
    pub const OBJECT_DAMAGED: &str = "ObjectDamaged";
    pub const PREFIX_IN_USE: &str = "PrefixInUse";
    pub const UNENCRYPTED: &str = "Unencrypted";
    pub const CHOICE_NEEDED: &str = "ChoiceNeeded";
    pub const VOLUME_TOO_SMALL: &str = "VolumeTooSmall";
    pub const REPOSITORY_DAMAGED: &str = "RepositoryDamaged";
    pub const COPY_FAILED: &str = "CopyFailed";
    pub const COPIER_DOWN: &str = "CopierDown";
    pub const LAGGING: &str = "Lagging";

    /// Every reason with which the condition can be false.
    pub const OF_TROUBLE: [&str; 21] = [
        RESTART_PENDING,
        SERVER_TOO_OLD,
        CREDENTIALS_MISSING,
        CREDENTIALS_REFUSED,
        ACCESS_DENIED,
        BUCKET_MISSING,
        WRONG_REGION,
        CANNOT_LOCK,
        UNTRUSTED_CERTIFICATE,
        WRONG_CLOCK,
        BUCKET_UNSUITABLE,
        BUCKET_UNAVAILABLE,
        OBJECT_DAMAGED,
        PREFIX_IN_USE,
        UNENCRYPTED,
        CHOICE_NEEDED,
        VOLUME_TOO_SMALL,
        REPOSITORY_DAMAGED,
        COPY_FAILED,
        COPIER_DOWN,
        LAGGING,
    ];

    /// `text` as one of [`OF_TROUBLE`]. A reason from a later release counts as [`COPY_FAILED`].
    pub fn known(text: &str) -> &'static str {
        OF_TROUBLE.into_iter().find(|known| *known == text).unwrap_or(COPY_FAILED)
    }
}

/// `holds` is `None` while there is no checkpoint yet and nothing is wrong.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub holds: Option<bool>,
    pub reason: &'static str,
    pub message: String,
}

impl Verdict {
    fn new(holds: impl Into<Option<bool>>, reason: &'static str, message: impl Into<String>) -> Self {
        Self { holds: holds.into(), reason, message: message.into() }
    }

    pub fn server_too_old(RepositoryId { name, namespace }: &RepositoryId) -> Self {
        let message = format!(
            "The server's image is too old to copy to a bucket or to restore from one. To use the default image, run \
             `kubectl borg set {name} -n {namespace} --unset image`."
        );
        Self::new(false, reason::SERVER_TOO_OLD, message)
    }
}

/// The repository that a verdict is about. `command` formats a plugin command for it, given the words after `borg`.
struct Subject<'a> {
    id: &'a RepositoryId,
    spec: &'a OffsiteSpec,
    command: &'a dyn Fn(&str) -> String,
}

impl OffsiteStatus {
    /// `None` while the server has no off-site settings.
    pub fn verdict(&self, id: &RepositoryId, command: &dyn Fn(&str) -> String, now: Timestamp) -> Option<Verdict> {
        let subject = Subject { id, spec: &self.settings.as_ref()?.spec, command };
        let mut verdict = self.trouble(&subject, now).unwrap_or_else(|| self.progress(&subject));
        let key_file = (self.has_key_file && verdict.reason != reason::UNENCRYPTED).then_some(
            "The repository's key is in a file on a client and is not copied, so keep a copy of that file too.",
        );
        let skipped = self.origin.as_ref().and_then(|origin| origin.skipped.as_deref()).map(describe_skipped);
        let notes = self.report.notes.iter().chain(&skipped).map(String::as_str).chain(key_file);
        verdict.message.extend(notes.map(|note| format!(" {note}")));
        Some(verdict)
    }

    fn trouble(&self, subject: &Subject<'_>, now: Timestamp) -> Option<Verdict> {
        let Subject { id: RepositoryId { name, namespace }, spec, command } = subject;
        let is_overdue = |since: Timestamp| spec.max_lag().is_some_and(|lag| after(since, lag) < now);
        let late = self.behind_since.filter(|since| is_overdue(*since));
        // An outage is no trouble for as long as the settings allow the copy to lag.
        let is_bearable = |problem: &&CopierProblem| {
            problem.reason == reason::BUCKET_UNAVAILABLE
                && self.report.newest.is_some()
                && !(late.is_some() || is_overdue(problem.since) || self.report.has_short_locks)
        };
        let (reason, message) = match (
            self.copier,
            self.report.problem.as_ref().filter(|problem| !is_bearable(problem)),
        ) {
            (CopierState::AwaitsRestart, _) => (
                reason::RESTART_PENDING,
                "Copying begins when the server's pod has restarted, which it does once no client is connected."
                    .to_owned(),
            ),
            (CopierState::Down, _) => (
                reason::COPIER_DOWN,
                format!(
                    "The copier is not running, hangs, or keeps crashing. It needs 128Mi of memory. Backups continue. See \
                     `kubectl logs deployment/{name} -n {namespace} -c copier`."
                ),
            ),
            (_, Some(problem)) => (reason::known(&problem.reason), self.explain(problem, subject)),
            _ if self.report.newest.as_ref().is_some_and(|newest| !newest.complete) => (
                reason::REPOSITORY_DAMAGED,
                format!(
                    "The repository is damaged, so its newest checkpoint is incomplete. New backups are still copied. \
                     {} To see what to do, run `{}`.",
                    self.report.held.last().map_or("There is no complete checkpoint.".to_owned(), |id| {
                        format!("The last complete checkpoint, {id}, does not expire.")
                    }),
                    command("status")
                ),
            ),
            _ => (
                reason::LAGGING,
                format!(
                    "Changes since {:.0} are not in {} yet, which is longer than spec.offsite.maxLag allows. To see the \
                     progress, run `{}`.",
                    late?,
                    spec.url,
                    command("offsite status")
                ),
            ),
        };
        Some(Verdict::new(false, reason, message))
    }

    fn progress(&self, Subject { spec, command, .. }: &Subject<'_>) -> Verdict {
        let (url, report) = (&spec.url, &self.report);
        let mut verdict = match (&report.newest, &report.problem) {
            _ if self.awaits_restore => {
                Verdict::new(None, reason::RESTORING, format!("The repository is being restored from {url}."))
            }
            (_, Some(problem)) => {
                Verdict::new(true, "Retrying", format!("{} The copier keeps trying.", problem.message))
            }
            _ if report.proved.is_empty() => Verdict::new(None, reason::STARTING, "The copier is testing the bucket."),
            (Some(_), _) if self.is_current => Verdict::new(true, "Copied", format!("The last commit is in {url}.")),
            (Some(_), _) => Verdict::new(true, "Copying", format!("The latest changes are being copied to {url}.")),
            _ if !self.is_empty => Verdict::new(None, "FirstCopy", format!("The first copy to {url} is under way.")),
            _ if self.origin == Some(Origin::nothing_at(spec)) => {
                let message = format!("There was nothing to restore in {url}, so the repository has started empty.");
                Verdict::new(None, reason::STARTED_EMPTY, message)
            }
            _ => Verdict::new(None, "NothingToCopy", "The bucket can be used, and the repository is still empty."),
        };
        if !report.held.is_empty() {
            verdict.message += &format!(
                " The repository has been damaged, so the last complete checkpoint before that ({}) does not expire. \
                 Once you are sure that no archive lacks data, run `{}`.",
                report.held.join(", "),
                command("offsite release")
            );
        }
        verdict
    }

    /// The problem, and the command that leads out of it.
    fn explain(&self, problem: &CopierProblem, Subject { id, spec, command }: &Subject<'_>) -> String {
        let RepositoryId { name, namespace } = id;
        let (set, sync) = (format!("{} {}", command("offsite set"), spec.url), command("offsite sync"));
        let store_keys = spec.credentials_secret_ref.as_ref().map(|secret| {
            format!(
                "To put the right ones into the Secret {0}, run `kubectl create secret generic {0} -n {namespace} \
                 --from-env-file=FILE --dry-run=client -o yaml | kubectl apply -f -` with a file that sets \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and then `{sync}`.",
                secret.name
            )
        });
        let endpoint = spec.endpoint.as_ref().map(|endpoint| format!(" --endpoint {endpoint}")).unwrap_or_default();
        let list = format!("kubectl borg offsite list {}{endpoint}", spec.url);
        let advice = match problem.reason.as_str() {
            reason::CREDENTIALS_MISSING | reason::CREDENTIALS_REFUSED => store_keys.unwrap_or_else(|| {
                format!("Link the ServiceAccount to a role in AWS, or run `{set} --credentials-secret SECRET`.")
            }),
            reason::ACCESS_DENIED => {
                format!("Give the credentials the permissions that they lack, and then run `{sync}`.")
            }
            reason::BUCKET_MISSING => format!("Create the bucket, and then run `{sync}`."),
            reason::WRONG_REGION => format!("Run `{set} --region REGION`."),
            reason::CANNOT_LOCK => {
                format!("Use a bucket that was created with Object Lock, or run `{set} --lock none`.")
            }
            reason::UNTRUSTED_CERTIFICATE => format!(
                "To trust a private authority, run `kubectl create secret generic SECRET -n {namespace} \
                 --from-file=ca.crt=FILE` and then `{set} --ca-secret SECRET`."
            ),
            reason::WRONG_CLOCK => {
                format!("Correct the clock of the server's node or of the S3 server, and then run `{sync}`.")
            }
            reason::BUCKET_UNSUITABLE | reason::BUCKET_UNAVAILABLE => {
                format!(
                    "Check the endpoint, and that the server's pod may connect to it. To try again now, run `{sync}`."
                )
            }
            reason::CHOICE_NEEDED | reason::OBJECT_DAMAGED if self.awaits_restore => format!(
                "To see the checkpoints, run `{list}`. To restore one, run `kubectl annotate borgrepo {name} -n \
                 {namespace} --overwrite {RESTORE_FROM}=ID`. To start empty instead, run `{}`.",
                command("offsite unset")
            ),
            reason::PREFIX_IN_USE if self.is_empty => format!(
                "To restore what is there, run `{set} --restore if-empty` on a new repository. To keep this one apart, run `{} \
                 s3://BUCKET/OTHER-PREFIX`.",
                command("offsite set")
            ),
            reason::PREFIX_IN_USE => format!(
                "To see what is there, run `{list}`. To use another prefix, run `{} s3://BUCKET/OTHER-PREFIX`.",
                command("offsite set")
            ),
            reason::UNENCRYPTED => format!(
                "Borg cannot encrypt a repository later, so use a new one with `--encryption=repokey`, or run `{}`.",
                command("offsite unset")
            ),
            reason::VOLUME_TOO_SMALL => format!("Run `{} SIZE`.", command("resize")),
            reason::REPOSITORY_DAMAGED => {
                format!("The newest checkpoint stays. To see what to do, run `{}`.", command("status"))
            }
            _ => format!("To try again now, run `{sync}`."),
        };
        format!("{} {advice}", problem.message)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The verdict at 12:00 on a copy that may lag for an hour, and has one checkpoint unless `report` says otherwise.
    fn verdict(behind_since: Option<&str>, report: &Value) -> (Option<bool>, &'static str) {
        let mut whole = json!({"proved": "x", "newest": {"id": "a", "complete": true}});
        whole.as_object_mut().unwrap().extend(report.as_object().unwrap().clone());
        let status = json!({"settings": {"spec": {"url": "s3://b", "maxLag": "1h"}}, "report": whole,
            "isCurrent": behind_since.is_none(), "behindSince": behind_since.map(|time| format!("2027-01-01T{time}Z"))});
        let status: OffsiteStatus = serde_json::from_value(status).unwrap();
        let verdict =
            status.verdict(&RepositoryId::default(), &str::to_owned, "2027-01-01T12:00Z".parse().unwrap()).unwrap();
        (verdict.holds, verdict.reason)
    }

    #[test]
    fn an_outage_is_trouble_only_beyond_the_allowed_lag_and_any_other_problem_at_once() {
        let problem = |reason, since| json!({"reason": reason, "since": format!("2027-01-01T{since}Z")});
        let outage = |since| problem(reason::BUCKET_UNAVAILABLE, since);
        let unavailable = (Some(false), reason::BUCKET_UNAVAILABLE);
        for (behind_since, report, expected) in [
            (None, json!({}), (Some(true), "Copied")),
            (Some("11:30"), json!({}), (Some(true), "Copying")),
            (Some("10:30"), json!({}), (Some(false), reason::LAGGING)),
            (Some("11:30"), json!({"newest": null}), (None, "FirstCopy")),
            (Some("10:30"), json!({"newest": null, "proved": ""}), (Some(false), reason::LAGGING)),
            (Some("11:30"), json!({"problem": outage("11:30")}), (Some(true), "Retrying")),
            (Some("10:30"), json!({"problem": outage("11:30")}), unavailable),
            (None, json!({"problem": outage("10:30")}), unavailable),
            (None, json!({"problem": outage("11:30"), "hasShortLocks": true}), unavailable),
            (None, json!({"problem": outage("11:30"), "newest": null}), unavailable),
            (None, json!({"problem": problem("AccessDenied", "11:59")}), (Some(false), reason::ACCESS_DENIED)),
            (None, json!({"problem": problem("FromTheFuture", "11:59")}), (Some(false), reason::COPY_FAILED)),
            (None, json!({"newest": {"complete": false}}), (Some(false), reason::REPOSITORY_DAMAGED)),
        ] {
            assert_eq!(verdict(behind_since, &report), expected, "{behind_since:?} {report}");
        }
    }
}
