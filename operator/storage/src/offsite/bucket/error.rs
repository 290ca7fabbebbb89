//! Sorts what goes wrong with a bucket by what the user has to do about it.

use rustls::CertificateError;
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
    /// The server does not have that request.
    NotImplemented,
    /// Trying again later may help.
    Unavailable,
    ObjectMissing,
    ObjectLocked,
    /// The object is in a storage class from which it cannot be read, such as Glacier.
    ObjectArchived,
    Damaged,
}

/// A server's reply to a request that has failed. Its other fields repeat the access key and the signature, so they are never read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Complaint {
    #[serde(skip)]
    status: u16,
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
            (_, Some(rustls::Error::InvalidCertificate(cause))) if is_from_a_stranger(cause) => Self::new(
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
            (ureq::Error::ConnectProxyFailed(cause), _) => {
                unavailable(&format!("the proxy has not connected to it ({cause})"))
            }
            (ureq::Error::Timeout(_), _) => unavailable("it has not answered in time"),
            (ureq::Error::HostNotFound, _) => unavailable("its name is not known"),
            (ureq::Error::Io(error), _) => unavailable(&error.to_string()),
            _ => unavailable("the connection has failed"),
        }
    }
}

/// rustls has no variant for a self-signed certificate that is marked as an authority's, as OpenSSL's are.
fn is_from_a_stranger(cause: &CertificateError) -> bool {
    *cause == CertificateError::UnknownIssuer || format!("{cause:?}").contains("CaUsedAsEndEntity")
}

impl Complaint {
    pub fn read(status: u16, body: &[u8]) -> Self {
        Self { status, ..quick_xml::de::from_reader(body).unwrap_or_default() }
    }

    /// The server's region, if the request was for another. Garage names its own in every complaint.
    pub fn other_region(&self, signed_for: &str) -> Option<&str> {
        let is_name =
            (1..=63).contains(&self.region.len()) && self.region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        (matches!(self.status, 301 | 400) && is_name && self.region != signed_for).then_some(&self.region)
    }

    /// These are the words of Alibaba and of Tencent.
    pub fn wants_virtual_host(&self) -> bool {
        matches!(self.code.as_str(), "SecondLevelDomainForbidden" | "PathStyleDomainForbidden")
    }

    pub fn explain(&self, bucket: &str, signed_for: &str) -> Error {
        let (status, Self { code, message, region, .. }) = (self.status, self);
        let says = |words: &str| message.replace(' ', "").to_lowercase().contains(words);
        let (kind, cause) = match (status, code.as_str()) {
            (_, "RequestTimeTooSkewed") => {
                (ErrorKind::WrongClock, "The clocks of this machine and the bucket differ too much".to_owned())
            }
            (
                _,
                "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "ExpiredToken" | "InvalidTokenId",
            ) => (ErrorKind::CredentialsRefused, "The server does not accept the credentials".to_owned()),
            // Garage has no code for these two.
            (403, _) if says("nosuchkey") || says("invalidsignature") => {
                (ErrorKind::CredentialsRefused, "The server does not accept the credentials".to_owned())
            }
            (_, "NoSuchBucket") => (ErrorKind::BucketMissing, format!("The bucket {bucket} does not exist")),
            (_, "InvalidBucketName") => {
                (ErrorKind::BucketMissing, format!("This server allows no bucket named {bucket}"))
            }
            (_, "NoSuchKey" | "NoSuchVersion") => (ErrorKind::ObjectMissing, "An object is missing".to_owned()),
            (_, "InvalidObjectState") => {
                (ErrorKind::ObjectArchived, "An object is in an archive storage class, and cannot be read".to_owned())
            }
            _ if self.other_region(signed_for).is_some() => {
                (ErrorKind::WrongRegion, format!("The bucket {bucket} is in the region {region}"))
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
            (_, "NotImplemented") => (ErrorKind::NotImplemented, "The server does not support a request".to_owned()),
            (408 | 429 | 500 | 502.., _) | (_, "RequestTimeout" | "IncompleteBody" | "BadDigest") => {
                (ErrorKind::Unavailable, "The server has failed to carry out a request".to_owned())
            }
            _ => (ErrorKind::Unsuitable, "The endpoint has not answered as an S3 server should".to_owned()),
        };
        let detail = if code.is_empty() { String::new() } else { format!(", {code:.60}: {message:.300}") };
        Error::new(kind, format!("{cause} (HTTP status {status}{}).", detail.trim_end_matches(['.', ':', ' '])))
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
            (400, "InvalidBucketName", "", BucketMissing),
            (404, "NoSuchVersion", "", ObjectMissing),
            (404, "", "", Unsuitable),
            (400, "InvalidRequest", "Bucket is missing ObjectLockConfiguration", CannotLock),
            (400, "InvalidRequest", "Bucket is missing Object Lock Configuration", CannotLock),
            (400, "InvalidRequest", "Object is WORM protected and cannot be overwritten", ObjectLocked),
            (400, "AuthorizationQueryParametersError", "the region 'us-east-1' is wrong", WrongRegion),
            (503, "SlowDown", "", Unavailable),
            (501, "NotImplemented", "", NotImplemented),
            (403, "InvalidObjectState", "", ObjectArchived),
        ] {
            let body = format!(
                "<Error><Code>{code}</Code><Message>{message}</Message><AWSAccessKeyId>AKIA</AWSAccessKeyId></Error>"
            );
            let error = Complaint::read(status, body.as_bytes()).explain("b", "r");
            assert!(error.kind == kind && !error.message.contains("AKIA"), "{error:?}");
        }
        assert_eq!(Complaint::read(502, b"<html>Bad gateway").explain("b", "r").kind, Unavailable);
    }

    #[test]
    fn a_self_signed_certificate_is_from_an_unknown_authority() {
        let other = rustls::OtherError(std::sync::Arc::new(std::io::Error::other("CaUsedAsEndEntity")));
        let error = ureq::Error::Rustls(CertificateError::Other(other).into());
        assert!(Error::from_transport(&error, "s3").message.ends_with("signed by an unknown authority."));
    }
}
