//! Decides whether to trust a server's certificate. rustls alone refuses some that kubectl and curl accept, such as the
//! ones that `openssl req -x509` makes.

use std::env;

use rustls::{
    DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use x509_cert::{Certificate, der::Decode};

use crate::certificate::{check_dates, check_purpose, has_common_name, has_signed, may_sign};

/// The server's certificate must be one of these, or be signed by one.
#[derive(Debug)]
pub struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
    reads_common_name: bool,
}

/// Whatever else the file has is left out.
pub fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(encoding_rs::UTF_8.decode(pem).0.as_bytes()).flatten().collect()
}

pub(crate) fn provider() -> CryptoProvider {
    #[expect(deprecated, reason = "kube uses ring, and a second provider would double the cryptography")]
    crypto::ring::default_provider()
}

impl Authorities {
    /// `None` if there is no certificate in it.
    pub fn in_pem(pem: &[u8]) -> Option<Self> {
        Some(Self::new(certificates(pem))).filter(|found| !found.certificates.is_empty())
    }

    /// Those in `SSL_CERT_FILE` and `SSL_CERT_DIR`, or else the system's. A small container has none.
    pub(crate) fn of_system() -> Option<Self> {
        let found = Self::new(rustls_native_certs::load_native_certs().certs);
        // A mistyped path must not bring the public authorities back.
        let is_named =
            ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| env::var_os(name).is_some_and(|path| !path.is_empty()));
        (is_named || !found.certificates.is_empty()).then_some(found)
    }

    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let algorithms = provider().signature_verification_algorithms;
        Self { certificates, algorithms, reads_common_name: false }
    }

    /// curl takes a certificate that names its host only there, and kubectl does not.
    pub(crate) fn reading_common_name(self) -> Self {
        Self { reads_common_name: true, ..self }
    }

    /// rustls would take any certificate as a signer, even an expired one or a server's own.
    fn signers(&self, now: UnixTime) -> impl Iterator<Item = &CertificateDer<'static>> {
        let is_unfit = move |parsed: Certificate| {
            check_dates(parsed.tbs_certificate(), now).is_err() || !may_sign(parsed.tbs_certificate())
        };
        self.certificates.iter().filter(move |der| !Certificate::from_der(der).is_ok_and(is_unfit))
    }

    /// The certificate, if it is listed or is signed by a listed authority with none in between.
    fn vouched_for(&self, presented: &CertificateDer<'_>, now: UnixTime) -> Option<Certificate> {
        let own = Certificate::from_der(presented).ok()?;
        let mut signers = self.signers(now).filter_map(|der| Certificate::from_der(der).ok());
        let is_vouched_for = self.certificates.iter().any(|listed| listed.as_ref() == presented.as_ref())
            || signers.any(|signer| has_signed(signer.tbs_certificate(), &own, &self.algorithms));
        is_vouched_for.then_some(own)
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // This refuses critical extensions that are unknown.
        let parsed = ParsedCertificate::try_from(presented)?;
        let mut signers = RootCertStore::empty();
        signers.add_parsable_certificates(self.signers(now).cloned());
        let strictly =
            verify_server_cert_signed_by_trust_anchor(&parsed, &signers, intermediates, now, self.algorithms.all)
                .and_then(|()| verify_server_name(&parsed, name));
        let Err(refusal) = strictly else { return Ok(ServerCertVerified::assertion()) };

        let own = self.vouched_for(presented, now).ok_or(refusal)?;
        check_dates(own.tbs_certificate(), now)?;
        check_purpose(own.tbs_certificate())?;
        if !(self.reads_common_name && has_common_name(own.tbs_certificate(), name)) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const DAY: u64 = 24 * 60 * 60;

    /// `certificates/make` describes them.
    fn pem_of(name: &str) -> Vec<u8> {
        std::fs::read(format!("{}/src/certificates/{name}.pem", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    /// `day` counts from when the presented certificate was made.
    fn is_trusted(authority: &str, presented: &str, name: &str, day: i64) -> bool {
        is_trusted_by(&Authorities::in_pem(&pem_of(authority)).unwrap(), presented, name, day)
    }

    fn is_trusted_by(authorities: &Authorities, presented: &str, name: &str, day: i64) -> bool {
        let presented = certificates(&pem_of(presented)).remove(0);
        let made = Certificate::from_der(&presented).unwrap().tbs_certificate().validity().not_before;
        let now = made.to_unix_duration().as_secs().saturating_add_signed(day * DAY.cast_signed());
        let (name, now) = (ServerName::try_from(name).unwrap(), UnixTime::since_unix_epoch(Duration::from_secs(now)));
        authorities.verify_server_cert(&presented, &[], &name, &[], now).is_ok()
    }

    #[test]
    fn a_listed_certificate_is_trusted_for_its_names_its_dates_and_its_purpose() {
        for own in ["server", "self-signed"] {
            assert!(is_trusted(own, own, "api.example", 1) && is_trusted(own, own, "192.0.2.1", 1), "{own}");
            assert!(!is_trusted(own, own, "other.example", 1), "{own}");
            assert!(!is_trusted(own, own, "api.example", -1) && !is_trusted(own, own, "api.example", 31), "{own}");
        }
        for unfit in ["client", "nameless"] {
            assert!(!is_trusted(unfit, unfit, "api.example", 1), "{unfit}");
        }
    }

    #[test]
    fn a_listed_server_certificate_vouches_for_no_other() {
        for other in ["reissued", "signed-by-server", "self-signed"] {
            assert!(!is_trusted("server", other, "api.example", 1), "{other}");
        }
    }

    #[test]
    fn an_authority_vouches_until_it_expires() {
        assert!(is_trusted("authority", "server", "api.example", 1));
        assert!(!is_trusted("authority", "server", "other.example", 1));
        assert!(!is_trusted("authority", "server", "api.example", 20));
    }

    #[test]
    fn a_server_may_have_a_certificate_that_could_sign_others() {
        assert!(is_trusted("authority", "signing", "api.example", 1));
        assert!(!is_trusted("authority", "signing", "other.example", 1));
        assert!(!is_trusted("authority", "signing", "api.example", 20));
        for other in ["namesake", "constrained", "self-signed"] {
            assert!(!is_trusted(other, "signing", "api.example", 1), "{other}");
        }
    }

    #[test]
    fn like_curl_the_common_name_counts_only_where_there_is_no_other() {
        let like_curl = Authorities::in_pem(&pem_of("authority")).unwrap().reading_common_name();
        assert!(is_trusted_by(&like_curl, "nameless", "API.example", 1));
        assert!(!is_trusted_by(&like_curl, "nameless", "other.example", 1));
        assert!(!is_trusted_by(&like_curl, "server", "server", 1));
    }
}
