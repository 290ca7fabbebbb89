//! The condition `Offsite`. The operator and the plugin work it out from the server's status in the same way.

use jiff::Timestamp;

use super::{CopierProblem, CopierState, OffsiteSpec, OffsiteStatus, Origin, describe_skipped};
use crate::{
    names::RepositoryId,
    problem::{Spell, Verdict},
    reason::Reason,
    values::period::after,
};

pub fn account_missing(namespace: &str, account: &str) -> Verdict {
    let message = format!(
        "The ServiceAccount {account} does not exist, so nothing is copied. Create it with `kubectl create \
             serviceaccount {account} -n {namespace}`, and link it to a role in AWS."
    );
    Verdict::new(false, Reason::CredentialsMissing, message)
}

/// The repository that a verdict is about.
pub(super) struct Subject<'a> {
    pub id: &'a RepositoryId,
    pub spec: &'a OffsiteSpec,
    pub command: Spell<'a>,
}

impl OffsiteStatus {
    /// `None` while the server has no off-site settings.
    pub fn verdict(&self, id: &RepositoryId, command: Spell<'_>, now: Timestamp) -> Option<Verdict> {
        let subject = Subject { id, spec: &self.settings.as_ref()?.spec, command };
        if !subject.spec.copies() && !self.awaits_restore {
            let message = format!(
                "The repository is not copied, because spec.offsite.restore is Only. To drop the bucket's settings, run `{}`.",
                command("offsite unset")
            );
            return Some(Verdict::new(None, Reason::NothingToCopy, message));
        }
        let mut verdict = self.trouble(&subject, now).unwrap_or_else(|| self.progress(&subject));
        let key_file = (self.has_key_file && verdict.reason != Reason::Unencrypted).then_some(
            "The repository's key is in a file on a client and is not copied, so keep a copy of that file too.",
        );
        let skipped = self.origin.as_ref().and_then(|origin| origin.skipped.as_deref()).map(describe_skipped);
        let protection = self.protection().map(|protection| protection.to_string());
        let notes = protection.iter().chain(&self.report.notes).chain(&skipped).map(String::as_str).chain(key_file);
        verdict.message.extend(notes.map(|note| format!(" {note}")));
        Some(verdict)
    }

    fn trouble(&self, subject: &Subject<'_>, now: Timestamp) -> Option<Verdict> {
        let Subject { id: RepositoryId { name, namespace }, spec, command } = subject;
        let is_overdue = |since: Timestamp| spec.max_lag().is_some_and(|lag| after(since, lag) < now);
        let late = self.behind_since.filter(|since| is_overdue(*since));
        // An outage is no trouble for as long as the settings allow the copy to lag.
        let is_bearable = |problem: &&CopierProblem| {
            problem.reason == Reason::BucketUnavailable
                && self.report.newest.is_some()
                && !(late.is_some() || is_overdue(problem.since) || self.report.has_short_locks)
        };
        let (reason, message) = match (
            self.copier,
            self.report.problem.as_ref().filter(|problem| !is_bearable(problem)),
        ) {
            (CopierState::AwaitsRestart, _) => (
                Reason::RestartPending,
                "Copying begins when the server's pod has restarted, which it does once no client is connected."
                    .to_owned(),
            ),
            (CopierState::Down, _) => (
                Reason::CopierDown,
                format!(
                    "The copier is not running, hangs, or keeps crashing. It needs 128Mi of memory. Backups continue. See \
                     `kubectl logs deployment/{name} -n {namespace} -c copier`."
                ),
            ),
            (_, Some(problem)) if problem.reason == Reason::Failed => {
                (Reason::CopyFailed, self.explain(problem, subject))
            }
            (_, Some(problem)) => (problem.reason, self.explain(problem, subject)),
            _ if self.report.newest.as_ref().is_some_and(|newest| !newest.complete) => (
                Reason::RepositoryDamaged,
                format!(
                    "The repository is damaged, so its newest checkpoint is incomplete. New backups are still copied. \
                     {} To see what to do, run `{}`.",
                    self.report.held.last().map_or("There is no complete checkpoint.".to_owned(), |id| {
                        format!("The last complete checkpoint, {id}, does not expire.")
                    }),
                    command("status")
                ),
            ),
            _ if let Some((_, finding)) = &self.report.intrusion => (
                Reason::BucketChanged,
                format!(
                    "{finding} Copying goes on, but a restore may ask which checkpoint to take. If this was an attack, \
                     replace the bucket's credentials and check the archives. Then run `{}`.",
                    command("offsite release")
                ),
            ),
            _ => (
                Reason::Lagging,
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
            _ if self.awaits_restore && !spec.restores() => Verdict::new(
                None,
                Reason::Restoring,
                format!(
                    "The volume is new, and serves no client until the copier has seen that {url} has no checkpoints."
                ),
            ),
            _ if self.awaits_restore => {
                Verdict::new(None, Reason::Restoring, format!("The repository is being restored from {url}."))
            }
            (_, Some(problem)) => {
                Verdict::new(true, Reason::Retrying, format!("{} The copier keeps trying.", problem.message))
            }
            _ if report.proved.is_empty() => Verdict::new(None, Reason::Starting, "The copier is testing the bucket."),
            (Some(_), _) if self.is_current => {
                Verdict::new(true, Reason::Copied, format!("The last commit is in {url}."))
            }
            (Some(_), _) => {
                Verdict::new(true, Reason::Copying, format!("The latest changes are being copied to {url}."))
            }
            _ if !self.is_empty => {
                Verdict::new(None, Reason::FirstCopy, format!("The first copy to {url} is under way."))
            }
            _ if spec.restores() && self.origin == Some(Origin::nothing_at(spec)) => {
                let message = format!("There was nothing to restore in {url}, so the repository has started empty.");
                Verdict::new(None, Reason::StartedEmpty, message)
            }
            _ => {
                Verdict::new(None, Reason::NothingToCopy, "The bucket can be used, and the repository is still empty.")
            }
        };
        if !report.held.is_empty() {
            verdict.message += &format!(
                " The repository has been damaged or has lost commits, so the last complete checkpoint before that ({}) does not expire. \
                 Once you are sure that no archive lacks data, run `{}`.",
                report.held.join(", "),
                command("offsite release")
            );
        }
        verdict
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The verdict at 12:00 on a copy that may lag for an hour, and has one checkpoint unless `report` says otherwise.
    fn verdict(behind_since: Option<&str>, report: &Value) -> (Option<bool>, Reason) {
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
        let problem = |reason: &str, since| json!({"reason": reason, "since": format!("2027-01-01T{since}Z")});
        let outage = |since| problem("BucketUnavailable", since);
        let unavailable = (Some(false), Reason::BucketUnavailable);
        for (behind_since, report, expected) in [
            (None, json!({}), (Some(true), Reason::Copied)),
            (Some("11:30"), json!({}), (Some(true), Reason::Copying)),
            (Some("10:30"), json!({}), (Some(false), Reason::Lagging)),
            (Some("11:30"), json!({"newest": null}), (None, Reason::FirstCopy)),
            (Some("10:30"), json!({"newest": null, "proved": ""}), (Some(false), Reason::Lagging)),
            (Some("11:30"), json!({"problem": outage("11:30")}), (Some(true), Reason::Retrying)),
            (Some("10:30"), json!({"problem": outage("11:30")}), unavailable),
            (None, json!({"problem": outage("10:30")}), unavailable),
            (None, json!({"problem": outage("11:30"), "hasShortLocks": true}), unavailable),
            (None, json!({"problem": outage("11:30"), "newest": null}), unavailable),
            (None, json!({"problem": problem("AccessDenied", "11:59")}), (Some(false), Reason::AccessDenied)),
            (None, json!({"problem": problem("FromTheFuture", "11:59")}), (Some(false), Reason::CopyFailed)),
            (None, json!({"newest": {"complete": false}}), (Some(false), Reason::RepositoryDamaged)),
        ] {
            assert_eq!(verdict(behind_since, &report), expected, "{behind_since:?} {report}");
        }
    }
}
