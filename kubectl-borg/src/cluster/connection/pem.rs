//! Reads a kubeconfig's certificates and keys as leniently as Go does. No error quotes them.

use std::fs;

use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, engine::general_purpose::STANDARD};
use borg_network::certificates;
use rustls::{
    crypto::ring::sign::any_supported_type,
    pki_types::{PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_cert::{
    Certificate,
    der::{Decode, Encode},
};

/// The content of the field `NAME-data`, or else of the file that the field `NAME` names.
pub fn load(name: &str, data: Option<&str>, path: &Option<String>) -> Result<Option<Vec<u8>>> {
    let decode = |data: &str| {
        STANDARD.decode(data.replace(['\r', '\n'], "")).map_err(|_| anyhow!("its {name}-data is not valid base64"))
    };
    let read = |path: &String| fs::read(path).with_context(|| format!("cannot read the {name} {path}"));
    data.map(decode).or_else(|| path.as_ref().map(read)).transpose()
}

/// rustls's own constructor refuses a version 1 certificate, which MicroK8s and `openssl x509 -req` issue.
pub fn key_pair(chain: &[u8], key: &[u8]) -> Result<CertifiedKey> {
    let chain = certificates(chain);
    let leaf = chain.first().context("the client certificate is not in PEM format")?;
    let key =
        PrivateKeyDer::from_pem_slice(key).ok().context("the client key is not an unencrypted key in PEM format")?;
    // The content says whether it is PKCS#1, PKCS#8 or SEC1. Go ignores the label too.
    let key = PrivateKeyDer::try_from(key.secret_der()).ok().and_then(|key| any_supported_type(&key).ok());
    let key = key.context("the client key must be RSA with 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519")?;
    let certified =
        Certificate::from_der(leaf).and_then(|leaf| leaf.tbs_certificate().subject_public_key_info().to_der());
    if certified.ok().zip(key.public_key()).is_some_and(|(certified, own)| certified != own.as_ref()) {
        bail!("the client key does not belong to the client certificate");
    }
    Ok(CertifiedKey::new(chain, key))
}
