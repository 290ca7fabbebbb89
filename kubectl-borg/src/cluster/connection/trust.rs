//! The TLS settings for the API server.

use std::sync::Arc;

use anyhow::{Context, Result};
use borg_network::Authorities;
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use kube::{Config, client::ConfigExt};
use rustls::{ClientConfig, pki_types::ServerName};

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
            let authorities =
                Authorities::in_pem(&bundle).context("its certificate-authority holds no certificate in PEM format")?;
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
