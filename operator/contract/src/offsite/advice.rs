//! The command that leads out of each problem of the copier.

use super::{CopierProblem, ObjectLock, OffsiteStatus, verdict::Subject};
use crate::{
    names::{RESTORE_FROM, RepositoryId},
    reason::Reason,
};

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
        let advice = match problem.reason {
            Reason::CredentialsMissing | Reason::CredentialsRefused => store_keys.unwrap_or_else(|| {
                format!("Link the ServiceAccount to a role in AWS, or run `{set} --credentials-secret SECRET`.")
            }),
            Reason::AccessDenied => {
                let limit = self
                    .protection()
                    .is_some_and(|found| found.lock != ObjectLock::None)
                    .max(spec.lock() != ObjectLock::None)
                    .then(|| format!(", or forbids locks of a third more than {}", spec.keep()));
                format!(
                    "Its policy lacks a permission{}. Correct that, and then run `{sync}`.",
                    limit.unwrap_or_default()
                )
            }
            Reason::BucketMissing => format!("Create the bucket, and then run `{sync}`."),
            Reason::WrongRegion => format!("Run `{set} --region REGION`."),
            Reason::CannotLock => {
                format!("Use a bucket that was created with Object Lock, or run `{set} --lock none`.")
            }
            Reason::UntrustedCertificate => format!(
                "To trust a private authority, run `kubectl create secret generic SECRET -n {namespace} \
                 --from-file=ca.crt=FILE` and then `{set} --ca-secret SECRET`."
            ),
            Reason::WrongClock => {
                format!("Correct the clock of the server's node or of the S3 server, and then run `{sync}`.")
            }
            Reason::BucketUnsuitable | Reason::BucketUnavailable => {
                "Check the endpoint, and that the server's pod may connect to it. The copier keeps trying.".to_owned()
            }
            Reason::ChoiceNeeded | Reason::ObjectDamaged if self.awaits_restore => format!(
                "If {} is the right URL, see its checkpoints with `{list}`. To restore one, run `kubectl annotate borgrepo {name} -n \
                 {namespace} --overwrite {RESTORE_FROM}=ID`. To start empty instead, run `{}`.",
                spec.url,
                command("offsite unset")
            ),
            Reason::PrefixInUse if self.awaits_restore => format!(
                "To restore what is there, run `{set} --restore if-empty`, or set spec.offsite.restore to IfEmpty in the manifest. \
                 To start empty instead, run `{} s3://BUCKET/OTHER-PREFIX`.",
                command("offsite set")
            ),
            Reason::PrefixInUse if self.is_empty => format!(
                "If a client has deleted the repository, run `{}`. Otherwise restore what is there with `create --from` under another name. To keep this one apart, run `{} \
 s3://BUCKET/OTHER-PREFIX`.",
                command("rollback"),
                command("offsite set")
            ),
            Reason::PrefixInUse => format!(
                "To see what is there, run `{list}`. To use another prefix, run `{} s3://BUCKET/OTHER-PREFIX`.",
                command("offsite set")
            ),
            Reason::Unencrypted => format!(
                "Borg cannot encrypt a repository later, so use a new one with `--encryption=repokey`, or run `{}`.",
                command("offsite unset")
            ),
            Reason::VolumeTooSmall => format!("Run `{} SIZE`.", command("resize")),
            Reason::RepositoryDamaged => {
                format!("The newest checkpoint stays. To see what to do, run `{}`.", command("status"))
            }
            _ => format!("To try again now, run `{sync}`."),
        };
        format!("{} {advice}", problem.message)
    }
}
