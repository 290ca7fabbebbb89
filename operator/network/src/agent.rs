//! A blocking HTTP client with our rules for certificates. ureq takes no verifier, so this adds TLS to its connections.

use std::{
    io::{Read, Write},
    sync::{Arc, OnceLock},
    time::Duration,
};

use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, pki_types::ServerName};
use ureq::{
    Agent, Error, Proxy,
    unversioned::{
        resolver::DefaultResolver,
        transport::{
            Buffers, ConnectProxyConnector, ConnectionDetails, Connector, Either, LazyBuffers, NextTimeout,
            TcpConnector, Transport, TransportAdapter,
        },
    },
};

use crate::trust::{Authorities, provider};

/// A transfer may take any time, but may not stand still for this long.
const SILENCE: Duration = Duration::from_secs(30);

/// It follows no redirect and reads no proxy from the environment, so it contacts no address but those that it is
/// given. Without `authorities` it trusts the system's, or the public ones where the system has none.
pub fn agent(authorities: Option<Authorities>, proxy: Option<Proxy>) -> Agent {
    let config = Agent::config_builder().proxy(proxy).http_status_as_error(false).max_redirects(0);
    let config =
        config.timeout_connect(Some(SILENCE / 3)).timeout_per_read(Some(SILENCE)).timeout_per_write(Some(SILENCE));
    let tls =
        Tls { authorities: authorities.map(|given| Arc::new(given.reading_common_name())), config: OnceLock::new() };
    let connector = ().chain(ConnectProxyConnector::default()).chain(TcpConnector::default()).chain(tls);
    Agent::with_parts(config.max_idle_connections_per_host(8).build(), connector, DefaultResolver::default())
}

#[derive(Debug)]
struct Tls {
    authorities: Option<Arc<Authorities>>,
    /// The system's authorities are slow to load, and plain HTTP needs none.
    config: OnceLock<Result<Arc<ClientConfig>, rustls::Error>>,
}

impl Tls {
    fn configure(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        let builder = ClientConfig::builder_with_provider(provider().into()).with_safe_default_protocol_versions()?;
        let of_system = || Some(Arc::new(Authorities::of_system()?.reading_common_name()));
        let builder = match self.authorities.clone().or_else(of_system) {
            Some(authorities) => builder.dangerous().with_custom_certificate_verifier(authorities),
            None => builder.with_root_certificates(RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() }),
        };
        Ok(Arc::new(builder.with_no_client_auth()))
    }
}

impl<Plain: Transport> Connector<Plain> for Tls {
    type Out = Either<Plain, Encrypted>;

    fn connect(&self, details: &ConnectionDetails<'_>, plain: Option<Plain>) -> Result<Option<Self::Out>, Error> {
        let Some(plain) = plain else { return Ok(None) };
        if !details.needs_tls() {
            return Ok(Some(Either::A(plain)));
        }
        let host = details.uri.host().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|_| Error::HostNotFound)?;
        let mut connection = ClientConnection::new(self.config.get_or_init(|| self.configure()).clone()?, name)?;
        let mut socket = TransportAdapter::new(plain.boxed(), details.current_time.clone());
        socket.set_timeout(details.timeout);
        connection.complete_io(&mut socket)?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Either::B(Encrypted { stream: StreamOwned::new(connection, socket), buffers })))
    }
}

struct Encrypted {
    stream: StreamOwned<ClientConnection, TransportAdapter>,
    buffers: LazyBuffers,
}

impl Transport for Encrypted {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.stream.sock.set_timeout(timeout);
        self.stream.write_all(self.buffers.output().split_at(amount).0)?;
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.stream.sock.set_timeout(timeout);
        let received = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(received);
        Ok(received != 0)
    }

    fn is_open(&mut self) -> bool {
        self.stream.sock.get_mut().is_open()
    }

    fn is_tls(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for Encrypted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Encrypted")
    }
}
