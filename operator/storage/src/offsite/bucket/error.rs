//! Sorts what goes wrong with a bucket by what the user has to do about it.

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// Whole sentences that give the cause. They hold no credentials.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    CredentialsMissing,
    CredentialsRefused,
    AccessDenied,
    BucketMissing,
    WrongRegion,
    CannotLock,
    UntrustedCertificate,
    WrongClock,
    /// The endpoint does not behave as an S3 server that we can use.
    Unsuitable,
    /// Trying again later may help.
    Unavailable,
    ObjectMissing,
    ObjectLocked,
    Damaged,
}

/// The other fields of an error repeat the access key and the signature, so they are never read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Document {
    code: String,
    message: String,
    region: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Whether a permission or a lock forbids the request. Amazon S3 gives the same code for both.
    pub fn is_refusal(&self) -> bool {
        matches!(self.kind, ErrorKind::AccessDenied | ErrorKind::ObjectLocked)
    }

    pub(super) fn from_reply(status: u16, body: &[u8], bucket: &str) -> Self {
        let Document { code, message, region } = quick_xml::de::from_reader(body).unwrap_or_default();
        let says = |words: &str| message.replace(' ', "").to_lowercase().contains(words);
        let (kind, cause) = match (status, code.as_str()) {
            (_, "RequestTimeTooSkewed") => {
                (ErrorKind::WrongClock, "The clocks of this machine and the bucket differ too much".to_owned())
            }
            (
                _,
                "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "ExpiredToken" | "InvalidTokenId",
            ) => (ErrorKind::CredentialsRefused, "The server does not accept the credentials".to_owned()),
            (_, "NoSuchBucket") => (ErrorKind::BucketMissing, format!("The bucket {bucket} does not exist")),
            (_, "NoSuchKey" | "NoSuchVersion") => (ErrorKind::ObjectMissing, "An object is missing".to_owned()),
            (301 | 400, _) if !region.is_empty() && says("region") => {
                (ErrorKind::WrongRegion, format!("The bucket {bucket} is in the region {region:.40}"))
            }
            (301 | 400, _) if status == 301 || says("region") => {
                (ErrorKind::WrongRegion, format!("The bucket {bucket} is in another region"))
            }
            (_, "AuthorizationQueryParametersError") => {
                (ErrorKind::CredentialsRefused, "The server cannot read the access key".to_owned())
            }
            _ if says("objectlockconfiguration") || says("objectlockenabled") => {
                (ErrorKind::CannotLock, format!("The bucket {bucket} does not have Object Lock enabled"))
            }
            _ if says("wormprotected") => (ErrorKind::ObjectLocked, "An object is locked".to_owned()),
            (401 | 403, _) => (ErrorKind::AccessDenied, format!("The bucket {bucket} has denied a request")),
            (408 | 429 | 500 | 502.., _) | (_, "RequestTimeout" | "IncompleteBody" | "BadDigest") => {
                (ErrorKind::Unavailable, "The server has failed to carry out a request".to_owned())
            }
            _ => (ErrorKind::Unsuitable, "The endpoint has not answered as an S3 server should".to_owned()),
        };
        let detail = if code.is_empty() { String::new() } else { format!(", {code:.60}: {message:.300}") };
        Self::new(kind, format!("{cause} (HTTP status {status}{}).", detail.trim_end_matches(['.', ':', ' '])))
    }

    /// The request's URL holds the access key, so no error that could quote it is passed on.
    pub(super) fn from_transport(error: &ureq::Error, host: &str) -> Self {
        let tls = match error {
            ureq::Error::Rustls(error) => Some(error),
            ureq::Error::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
            _ => None,
        };
        let unavailable =
            |cause: &str| Self::new(ErrorKind::Unavailable, format!("{host} cannot be reached: {cause}."));
        match (error, tls) {
            (_, Some(rustls::Error::InvalidCertificate(rustls::CertificateError::UnknownIssuer))) => Self::new(
                ErrorKind::UntrustedCertificate,
                format!("The certificate of {host} is signed by an unknown authority."),
            ),
            (_, Some(rustls::Error::InvalidCertificate(cause))) => {
                Self::new(ErrorKind::UntrustedCertificate, format!("The certificate of {host} is not valid: {cause}."))
            }
            (_, Some(cause @ rustls::Error::InvalidMessage(_))) => Self::new(
                ErrorKind::Unsuitable,
                format!(
                    "{host} does not speak TLS ({cause}). If it serves plain HTTP, write the endpoint with http://."
                ),
            ),
            (ureq::Error::Timeout(_), _) => unavailable("it has not answered in time"),
            (ureq::Error::HostNotFound, _) => unavailable("its name is not known"),
            (ureq::Error::Io(error), _) => unavailable(&error.to_string()),
            _ => unavailable("the connection has failed"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{ErrorKind::*, *};

    #[test]
    fn each_cause_has_its_own_kind_and_no_message_repeats_the_access_key() {
        for (status, code, message, kind) in [
            (403, "InvalidAccessKeyId", "No such key.", CredentialsRefused),
            (403, "SignatureDoesNotMatch", "", CredentialsRefused),
            (403, "AccessDenied", "No access to arn:aws:s3:::cross-region", AccessDenied),
            (403, "RequestTimeTooSkewed", "", WrongClock),
            (404, "NoSuchBucket", "", BucketMissing),
            (404, "NoSuchVersion", "", ObjectMissing),
            (404, "", "", Unsuitable),
            (400, "InvalidRequest", "Bucket is missing ObjectLockConfiguration", CannotLock),
            (400, "InvalidRequest", "Bucket is missing Object Lock Configuration", CannotLock),
            (400, "InvalidRequest", "Object is WORM protected and cannot be overwritten", ObjectLocked),
            (400, "AuthorizationQueryParametersError", "the region 'us-east-1' is wrong", WrongRegion),
            (503, "SlowDown", "", Unavailable),
            (501, "NotImplemented", "", Unsuitable),
        ] {
            let body = format!(
                "<Error><Code>{code}</Code><Message>{message}</Message><AWSAccessKeyId>AKIA</AWSAccessKeyId></Error>"
            );
            let error = Error::from_reply(status, body.as_bytes(), "b");
            assert!(error.kind == kind && !error.message.contains("AKIA"), "{error:?}");
        }
        assert_eq!(Error::from_reply(502, b"<html>Bad gateway", "b").kind, Unavailable);
    }
}
