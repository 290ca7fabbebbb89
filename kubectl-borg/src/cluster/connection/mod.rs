//! Builds the client for a kubeconfig. The kube crate's own refuses certificates, token files and proxy settings that
//! kubectl accepts, and runs a credential plugin twice.

mod credentials;
mod merging;
mod pem;
mod plugin;
mod proxy;
mod trust;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use borg_cluster::client;
use http::{Request, Response, StatusCode};
use jiff::Timestamp;
use kube::{
    Client, Config,
    client::{AuthError, Body},
    config::AuthInfo,
};
use rustls::sign::SingleCertAndKey;
use tokio::sync::Mutex;
use tower::ServiceExt;

use self::{
    credentials::Credentials,
    merging::{Switch, wrap},
    trust::Tls,
};
use super::selection::Selection;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Logs in at once, because a login in a browser can take longer than a request may.
pub async fn connect(selection: Selection) -> Result<Client> {
    let session = Mutex::new(Session::start(&selection).await?);
    let namespace = selection.namespace.clone().unwrap_or_else(|| "default".to_owned());
    let connection = Arc::new(Connection { selection, session });
    Ok(Client::new(tower::service_fn(move |request| Arc::clone(&connection).send(request)), namespace))
}

struct Connection {
    selection: Selection,
    session: Mutex<Session>,
}

/// A client for one set of credentials. It is replaced as a whole, since open connections keep their old certificate.
struct Session {
    client: Client,
    renew_at: Option<Timestamp>,
}

impl Connection {
    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let is_port_forward = request.uri().path().ends_with("/portforward");
        let response = self.client().await?.send(request).await?;
        if is_port_forward && response.status() == StatusCode::SWITCHING_PROTOCOLS {
            response.extensions().get().into_iter().for_each(Switch::start_merging);
        }
        if response.status() == StatusCode::UNAUTHORIZED && self.selection.user.exec.is_some() {
            self.session.lock().await.renew_at = Some(Timestamp::MIN);
        }
        Ok(response)
    }

    async fn client(&self) -> kube::Result<Client> {
        let mut session = self.session.lock().await;
        if session.renew_at.is_some_and(|time| time <= Timestamp::now()) {
            match Session::start(&self.selection).await {
                Ok(renewed) => *session = renewed,
                // As in kubectl, credentials stay in use when their files have been removed.
                Err(_) if self.selection.user.exec.is_none() => {}
                Err(error) => return Err(kube::Error::Auth(AuthError::AuthExec(format!("{error:#}")))),
            }
        }
        Ok(session.client.clone())
    }
}

impl Session {
    async fn start(selection: &Selection) -> Result<Self> {
        let mut tls = Tls::of(selection)?;
        let proxy = proxy::choose(selection)?;
        let Credentials { token, certificate, renew_at } = credentials::obtain(selection).await?;
        if let Some(certificate) = certificate {
            tls.config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certificate));
        }
        let mut config = Config::new(selection.server.clone());
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.auth_info = AuthInfo { token, token_file: None, exec: None, ..selection.user.clone() };
        let tcp = client::tcp_connector(&config);
        let client = match proxy {
            None => client::connect_over(config, tls.over(tcp).map_response(wrap)),
            Some(proxy) if proxy.is_socks() => {
                client::connect_over(config, tls.over(proxy.socks(tcp)).map_response(wrap))
            }
            // kubectl verifies an https proxy with the cluster's settings too.
            Some(proxy) => client::connect_over(config, tls.over(proxy.tunnel(tls.over(tcp))).map_response(wrap)),
        };
        Ok(Self { client: client.map_err(|error| anyhow::anyhow!(super::error::cause(&error)))?, renew_at })
    }
}
