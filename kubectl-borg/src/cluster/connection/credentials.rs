//! The token and the client certificate of a kubeconfig's user.

use std::fs;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use kube::config::AuthInfo;
use rustls::sign::CertifiedKey;
use secrecy::{ExposeSecret, SecretString};

use super::{pem, plugin};
use crate::cluster::selection::Selection;

/// Other programs rotate credentials that are in files.
const REREAD_AFTER: SignedDuration = SignedDuration::from_mins(1);
/// A credential must not expire while its request is on the way.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);

pub struct Credentials {
    pub token: Option<SecretString>,
    pub certificate: Option<CertifiedKey>,
    pub renew_at: Option<Timestamp>,
}

pub async fn obtain(Selection { cluster, user, .. }: &Selection) -> Result<Credentials> {
    if let Some(exec) = &user.exec {
        let answer = plugin::run(exec, cluster).await?;
        let pair = answer.client_certificate_data.zip(answer.client_key_data);
        let certificate = pair.map(|(chain, key)| pem::key_pair(chain.as_bytes(), key.as_bytes())).transpose();
        return Ok(Credentials {
            token: answer.token.map(SecretString::from),
            certificate: certificate.context("the credential plugin's answer is unusable")?,
            renew_at: answer.expiration_timestamp.map(|time| time.checked_sub(MARGIN).unwrap_or(time)),
        });
    }
    // An auth-provider renews its own token, and would lose it in a new session.
    let has_files = (user.token_file.is_some() || user.client_certificate.is_some()) && user.auth_provider.is_none();
    let renew_at = if has_files { Timestamp::now().checked_add(REREAD_AFTER).ok() } else { None };
    Ok(Credentials { token: token(user)?, certificate: certificate(user)?, renew_at })
}

/// As in kubectl, the file wins while it can be read.
fn token(user: &AuthInfo) -> Result<Option<SecretString>> {
    let Some(path) = &user.token_file else { return Ok(user.token.clone()) };
    match fs::read_to_string(path) {
        Ok(text) if !text.trim().is_empty() => Ok(Some(text.trim().into())),
        Err(error) if user.token.is_none() => Err(error).with_context(|| format!("cannot read the tokenFile {path}")),
        _ => Ok(user.token.clone()),
    }
}

fn certificate(user: &AuthInfo) -> Result<Option<CertifiedKey>> {
    let chain = pem::load("client-certificate", user.client_certificate_data.as_deref(), &user.client_certificate)?;
    let Some(chain) = chain else { return Ok(None) };
    let key = pem::load("client-key", user.client_key_data.as_ref().map(|key| key.expose_secret()), &user.client_key)?;
    pem::key_pair(&chain, &key.context("its user has a client-certificate, but no client-key")?).map(Some)
}
