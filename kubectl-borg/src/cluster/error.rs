//! Turns a failed API request into an error that gives the cause and says what to do.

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
        "the BorgBackupRepository CRD or the BorgBackupSchedule CRD is not installed in this cluster. Run \
        `kubectl borg install`, or check --context."
    )]
    NoDefinition,
    #[error("the namespace {0} does not exist. Create it, or choose another with -n.")]
    NoNamespace(String),
    #[error("the cluster rejected the request: {0}")]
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
        // Quotas and admission policies also return 403. Only an RBAC denial says `User "NAME" cannot`.
        let denial = if status.message.contains("\" cannot ") { status.message.find("User \"") } else { None };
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
    /// Returns `None` if the user is not allowed to make the request.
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

/// The innermost error. A credential plugin's standard output is left out, because it may contain a token.
pub(super) fn cause(error: &(dyn Error + 'static)) -> String {
    let chain = || iter::successors(Some(error), |&outer| outer.source());
    match chain().find_map(|link| link.downcast_ref()) {
        Some(AuthError::AuthExecRun { out, .. }) => {
            let said = String::from_utf8_lossy(&out.stderr);
            format!("the credential plugin failed ({}) {}", out.status, said.trim()).trim_end().to_owned()
        }
        Some(AuthError::AuthExec(message)) => message.clone(),
        _ => chain().last().unwrap_or(error).to_string(),
    }
}

/// Keeps the first line only. The YAML parser also quotes the lines around an error, which may hold a token or key.
pub(super) fn without_excerpt(error: &dyn Error) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}
