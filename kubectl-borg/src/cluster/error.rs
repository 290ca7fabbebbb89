//! A failed request, as a cause and a remedy.

use std::{error::Error, iter};

use kube::client::AuthError;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the cluster at {server} cannot be reached: {cause}. Check your connection and --context.")]
    Unreachable { server: String, cause: String },
    #[error("the cluster does not accept your credentials: {0}. Log in again, or check --context and --user.")]
    Unauthenticated(String),
    #[error("permission denied: {0}. Check -n and --as, or ask an administrator for that permission.")]
    Forbidden(String),
    #[error(
        "this cluster has no BorgBackupRepository CRD, or no BorgBackupSchedule CRD. \
         Run `kubectl borg install`, or check --context."
    )]
    NoDefinition,
    #[error("the namespace {0} does not exist. Create it, or choose another with -n.")]
    NoNamespace(String),
    #[error("the cluster refused: {0}")]
    Refused(String),
}

impl ApiError {
    pub(super) fn explain(error: &kube::Error, server: &str) -> Self {
        let status = match error {
            kube::Error::Api(status) => status,
            kube::Error::Auth(_) => return Self::Unauthenticated(cause(error)),
            _ => return Self::Unreachable { server: server.to_owned(), cause: cause(error) },
        };
        let subject = status.details.as_ref().filter(|details| !details.name.is_empty());
        // Quotas and admission policies answer 403 too, but without naming a user who cannot do something.
        let denial = status.message.find("User \"").filter(|_| status.message.contains("\" cannot "));
        match (status.code, subject, denial) {
            (401, ..) => Self::Unauthenticated(status.message.clone()),
            (403, _, Some(start)) => Self::Forbidden(status.message.split_at(start).1.to_owned()),
            (404, None, _) => Self::NoDefinition,
            (404, Some(subject), _) if subject.kind == "namespaces" => Self::NoNamespace(subject.name.clone()),
            _ => Self::Refused(status.message.clone()),
        }
    }
}

pub trait IfPermitted<T> {
    /// `None` for a request that the user may not make.
    fn if_permitted(self) -> Result<Option<T>, ApiError>;
}

impl<T> IfPermitted<T> for Result<T, ApiError> {
    fn if_permitted(self) -> Result<Option<T>, ApiError> {
        match self {
            Err(ApiError::Forbidden(_)) => Ok(None),
            result => result.map(Some),
        }
    }
}

/// The innermost error, without what a credential plugin wrote to its standard output.
pub(super) fn cause(error: &(dyn Error + 'static)) -> String {
    let chain = || iter::successors(Some(error), |&outer| outer.source());
    match chain().find_map(|link| link.downcast_ref()) {
        Some(AuthError::AuthExecRun { out, .. }) => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("the credential plugin failed ({}) {}", out.status, said.trim()).trim_end().to_owned()
        }
        Some(unreadable @ AuthError::AuthExecParse(_)) => without_excerpt(unreadable),
        _ => chain().last().unwrap_or(error).to_string(),
    }
}

/// The YAML parser goes on to quote the lines around a fault, and those may hold a token or a key.
pub(super) fn without_excerpt(error: &dyn Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
