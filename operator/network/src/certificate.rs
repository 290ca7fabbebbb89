//! What a single certificate says, for the cases that rustls does not judge.

use std::time::Duration;

use rustls::{
    CertificateError,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{ServerName, SignatureVerificationAlgorithm, UnixTime},
};
use x509_cert::{
    Certificate, TbsCertificate, Version,
    der::{
        Any, Decode, Encode,
        oid::db::{
            rfc4519::COMMON_NAME,
            rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH},
        },
    },
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName},
};

pub fn check_dates(certificate: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    let (validity, now) = (certificate.validity(), Duration::from_secs(now.as_secs()));
    if now < validity.not_before.to_unix_duration() {
        Err(CertificateError::NotValidYet)
    } else if now > validity.not_after.to_unix_duration() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

pub fn check_purpose(certificate: &TbsCertificate) -> Result<(), CertificateError> {
    match certificate.get_extension::<ExtendedKeyUsage>() {
        Ok(None) => Ok(()),
        Ok(Some((_, uses))) if uses.0.contains(&ID_KP_SERVER_AUTH) || uses.0.contains(&ANY_EXTENDED_KEY_USAGE) => {
            Ok(())
        }
        _ => Err(CertificateError::InvalidPurpose),
    }
}

pub fn may_sign(certificate: &TbsCertificate) -> bool {
    let is_authority = match certificate.get_extension::<BasicConstraints>() {
        Ok(Some((_, constraints))) => constraints.ca,
        Ok(None) => certificate.version() != Version::V3,
        Err(_) => false,
    };
    is_authority && !matches!(certificate.get_extension::<KeyUsage>(), Ok(Some((_, uses))) if !uses.key_cert_sign())
}

/// False for an authority with name constraints, because nothing here would apply them.
pub fn has_signed(authority: &TbsCertificate, certificate: &Certificate, known: &WebPkiSupportedAlgorithms) -> bool {
    let key = authority.subject_public_key_info();
    let verify = |algorithm: &&dyn SignatureVerificationAlgorithm| {
        let is_same = content_of(&key.algorithm)? == *algorithm.public_key_alg_id()
            && content_of(certificate.signature_algorithm())? == *algorithm.signature_alg_id();
        let (key, signed) = (key.subject_public_key.as_bytes()?, certificate.tbs_certificate().to_der().ok()?);
        is_same.then(|| algorithm.verify_signature(key, &signed, certificate.signature().as_bytes()?).ok())?
    };
    authority.subject() == certificate.tbs_certificate().issuer()
        && matches!(authority.get_extension::<NameConstraints>(), Ok(None))
        && known.all.iter().find_map(verify).is_some()
}

/// The encoding without its tag and its length, which is how rustls names an algorithm.
fn content_of(value: &impl Encode) -> Option<Vec<u8>> {
    Some(Any::from_der(&value.to_der().ok()?).ok()?.value().to_vec())
}

/// The common name counts only in a certificate that has no other names.
pub fn has_common_name(certificate: &TbsCertificate, name: &ServerName<'_>) -> bool {
    let last = certificate.subject().iter().filter(|part| part.oid == COMMON_NAME).last();
    matches!(certificate.get_extension::<SubjectAltName>(), Ok(None))
        && last.is_some_and(|own| own.value.value().eq_ignore_ascii_case(name.to_str().as_bytes()))
}
