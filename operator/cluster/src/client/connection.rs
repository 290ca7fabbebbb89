//! A client that sets TCP_NODELAY, for which kube has no setting. Without it, every write to the API and every small
//! packet in a tunnel can wait 40 ms for an acknowledgement.

use std::time::Duration;

use http::Request;
use hyper_util::{
    client::legacy::{
        self,
        connect::{Connect, HttpConnector},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt, retry::RetryPolicy},
};
use tower::{BoxError, ServiceBuilder};
use tracing::debug;

const KEEPALIVE: Duration = Duration::from_secs(30);

pub fn connect(config: Config) -> kube::Result<Client> {
    // Only kube's own client supports proxies.
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let https = config.rustls_https_connector_with_connector(tcp_connector(&config))?;
    connect_over(config, https)
}

pub fn tcp_connector(config: &Config) -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_connect_timeout(config.connect_timeout);
    tcp
}

/// Leaves TLS and proxies to `https`, and ignores what `config` says about them.
pub fn connect_over(config: Config, https: impl Connect + Clone + Send + Sync + 'static) -> kube::Result<Client> {
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(|request: Request<Body>| {
            debug!(method = %request.method(), url = %request.uri(), "requesting");
            request
        })
        .map_err(BoxError::from)
        .service(legacy::Builder::new(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(https));
    Ok(Client::new(service, config.default_namespace))
}
