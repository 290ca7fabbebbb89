//! The command that leads out of each problem of the copier.

use super::{CopierProblem, ObjectLock, OffsiteStatus, reason, verdict::Subject};
use crate::names::{RESTORE_FROM, RepositoryId};

impl OffsiteStatus {
    /// The problem, and the command that leads out of it.
    pub(super) fn explain(&self, problem: &CopierProblem, Subject { id, spec, command }: &Subject<'_>) -> String {
        let RepositoryId { name, namespace } = id;
        let (set, sync) = (format!("{} {}", command("offsite set"), spec.url), command("offsite sync"));
        let store_keys = spec.credentials_secret_ref.as_ref().map(|secret| {
            format!(
                "To create or correct the Secret {0}, run `kubectl create secret generic {0} -n {namespace} \
                 --from-env-file=FILE --dry-run=client -o yaml | kubectl apply -f -` with a file that sets \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and then `{sync}`.",
                secret.name
            )
        });
        let list = spec.list_command();
        let advice = match problem.reason.as_str() {
            reason::CREDENTIALS_MISSING | reason::CREDENTIALS_REFUSED => store_keys.unwrap_or_else(|| {
                format!("Link the ServiceAccount to a role in AWS, or run `{set} --credentials-secret SECRET`.")
            }),
            reason::ACCESS_DENIED => {
                let limit = (spec.lock() != ObjectLock::None)
                    .then(|| format!(", or forbids locks of a third more than {}", spec.keep()));
                format!(
                    "Its policy lacks a permission{}. Correct that, and then run `{sync}`.",
                    limit.unwrap_or_default()
                )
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
                "Check the endpoint, and that the server's pod may connect to it. The copier keeps trying.".to_owned()
            }
            reason::CHOICE_NEEDED | reason::OBJECT_DAMAGED if self.awaits_restore => format!(
                "If {} is the right URL, see its checkpoints with `{list}`. To restore one, run `kubectl annotate borgrepo {name} -n \
                 {namespace} --overwrite {RESTORE_FROM}=ID`. To start empty instead, run `{}`.",
                spec.url,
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
