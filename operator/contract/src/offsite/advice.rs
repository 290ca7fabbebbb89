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
        let list = spec.list_command();
        let advice = match problem.reason {
            Reason::CredentialsMissing | Reason::CredentialsRefused => match &spec.credentials_secret_ref {
                Some(secret) => format!(
                    "The credentials come from the Secret {}. To use others, run `{set} --credentials-file FILE` with a \
                     file that sets AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
                    secret.name
                ),
                None => format!("Link the ServiceAccount to a role in AWS, or run `{set} --credentials-file FILE`."),
            },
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
            Reason::BucketMissing => format!(
                "Create the bucket, and then run `{sync}`. If its name is wrong, run `{} s3://BUCKET/PREFIX`.",
                command("offsite set")
            ),
            Reason::WrongRegion => format!("Run `{set} --region REGION`."),
            Reason::CannotLock => {
                format!("Use a bucket that was created with Object Lock, or run `{set} --lock none`.")
            }
            Reason::UntrustedCertificate => match &spec.ca_secret_ref {
                Some(secret) => format!(
                    "The Secret {} must have that certificate or its authority's, and the certificate must be current and \
                     name the endpoint's host. To trust another, run `{set} --ca-file FILE`.",
                    secret.name
                ),
                None => {
                    format!("To trust a private authority or a self-signed certificate, run `{set} --ca-file FILE`.")
                }
            },
            Reason::ObjectArchived => format!(
                "Have the provider restore the objects under {}, remove the lifecycle rule that moves them, and then run `{sync}`.",
                spec.url
            ),
            Reason::WrongClock => {
                format!("Correct the clock of the server's node or of the S3 server, and then run `{sync}`.")
            }
            Reason::BucketUnsuitable | Reason::BucketUnavailable => match &spec.proxy {
                Some(proxy) => format!("Check the endpoint, and the proxy {proxy}. The copier keeps trying."),
                None => "Check the endpoint, and that the server's pod may connect to it. The copier keeps trying."
                    .to_owned(),
            },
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
