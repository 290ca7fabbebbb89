//! Decides whether to trust the API server's certificate, as Go does.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use kube::{Config, client::ConfigExt};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_cert::{
    Certificate, TbsCertificate, Version,
    der::{
        Decode,
        oid::db::rfc5280::{ANY_EXTENDED_KEY_USAGE, ID_KP_SERVER_AUTH},
    },
    ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage},
};

use super::pem;
use crate::cluster::selection::Selection;

pub struct Tls {
    pub config: ClientConfig,
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    pub fn of(Selection { server, cluster, .. }: &Selection) -> Result<Self> {
        let bundle = pem::load(
            "certificate-authority",
            cluster.certificate_authority_data.as_deref(),
            &cluster.certificate_authority,
        )?;
        let bundle = bundle.filter(|bundle| !bundle.is_empty());
        let mut base = Config::new(server.clone());
        base.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
        // The system's authorities are slow to load, and a small container has none.
        let needs_no_system = bundle.is_some() || base.accept_invalid_certs || server.scheme_str() != Some("https");
        base.root_cert = needs_no_system.then(Vec::new);
        let mut config = base.rustls_client_config()?;
        // kubectl refuses an authority together with insecure-skip-tls-verify. Here the authority wins.
        if let Some(bundle) = bundle {
            let authorities = Authorities::read(&bundle, &config)?;
            config.dangerous().set_certificate_verifier(Arc::new(authorities));
        }
        let name = cluster.tls_server_name.clone().map(ServerName::try_from).transpose();
        Ok(Self { config, server_name: name.context("its tls-server-name is neither a host name nor an address")? })
    }

    pub fn over<C>(&self, connector: C) -> HttpsConnector<C> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(self.config.clone()).https_or_http();
        if let Some(name) = &self.server_name {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        builder.enable_http1().wrap_connector(connector)
    }
}

/// The certificates in `certificate-authority`. The server's must be one of them, or be signed by one.
#[derive(Debug)]
struct Authorities {
    certificates: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Authorities {
    fn read(bundle: &[u8], config: &ClientConfig) -> Result<Self> {
        let certificates = pem::certificates(bundle);
        if certificates.is_empty() {
            bail!("its certificate-authority holds no certificate in PEM format");
        }
        Ok(Self { certificates, algorithms: config.crypto_provider().signature_verification_algorithms })
    }

    /// rustls would take any certificate as a signer, even an expired one or a server's own.
    fn signers(&self, now: UnixTime) -> RootCertStore {
        let is_unfit = |parsed: Certificate| {
            check_dates(parsed.tbs_certificate(), now).is_err() || !may_sign(parsed.tbs_certificate())
        };
        let fit = self.certificates.iter().filter(|der| !Certificate::from_der(der).is_ok_and(is_unfit));
        let mut signers = RootCertStore::empty();
        signers.add_parsable_certificates(fit.cloned());
        signers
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
        let is_listed = self.certificates.iter().any(|listed| listed.as_ref() == presented.as_ref());
        if let Some(own) = Certificate::from_der(presented).ok().filter(|_| is_listed) {
            check_dates(own.tbs_certificate(), now)?;
            check_purpose(own.tbs_certificate())?;
        } else {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.signers(now),
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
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

fn check_dates(certificate: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    let (validity, now) = (certificate.validity(), Duration::from_secs(now.as_secs()));
    if now < validity.not_before.to_unix_duration() {
        Err(CertificateError::NotValidYet)
    } else if now > validity.not_after.to_unix_duration() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

fn check_purpose(certificate: &TbsCertificate) -> Result<(), CertificateError> {
    match certificate.get_extension::<ExtendedKeyUsage>() {
        Ok(None) => Ok(()),
        Ok(Some((_, uses))) if uses.0.contains(&ID_KP_SERVER_AUTH) || uses.0.contains(&ANY_EXTENDED_KEY_USAGE) => {
            Ok(())
        }
        _ => Err(CertificateError::InvalidPurpose),
    }
}

fn may_sign(certificate: &TbsCertificate) -> bool {
    let is_authority = match certificate.get_extension::<BasicConstraints>() {
        Ok(Some((_, constraints))) => constraints.ca,
        Ok(None) => certificate.version() != Version::V3,
        Err(_) => false,
    };
    is_authority && !matches!(certificate.get_extension::<KeyUsage>(), Ok(Some((_, uses))) if !uses.key_cert_sign())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: u64 = 24 * 60 * 60;

    /// `certificates/make` describes them.
    fn pem_of(name: &str) -> Vec<u8> {
        std::fs::read(format!("{}/src/cluster/connection/certificates/{name}.pem", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    /// `day` counts from when the presented certificate was made.
    fn is_trusted(authority: &str, presented: &str, name: &str, day: i64) -> bool {
        let presented = pem::certificates(&pem_of(presented)).remove(0);
        let made = Certificate::from_der(&presented).unwrap().tbs_certificate().validity().not_before;
        let now = made.to_unix_duration().as_secs().saturating_add_signed(day * DAY.cast_signed());
        let (name, now) = (ServerName::try_from(name).unwrap(), UnixTime::since_unix_epoch(Duration::from_secs(now)));
        let mut base = Config::new("https://api.example".parse().unwrap());
        base.root_cert = Some(Vec::new());
        let authorities = Authorities::read(&pem_of(authority), &base.rustls_client_config().unwrap()).unwrap();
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
}
