//! Signs a request, sends it, and repeats it while the failure may pass.

use std::{
    collections::BTreeMap,
    io::Read,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering},
    },
    thread,
    time::{Duration, SystemTime},
};

use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use rusty_s3::{Method, UrlStyle, signing::sign};
use serde::de::DeserializeOwned;
use ureq::{
    Agent, SendBody,
    config::ConfigBuilder,
    http::{self, HeaderMap},
    tls::{PemItem, RootCerts, TlsConfig, parse_pem},
    typestate::AgentScope,
};

use super::{
    Address, CredentialSource, Credentials, Error, ErrorKind,
    throttle::{Throttle, Throttled},
};

const DEFAULT_REGION: &str = "us-east-1";
/// The pauses before the second and later attempts, in milliseconds.
const PAUSES: [u64; 5] = [100, 300, 900, 2000, 4000];
/// A transfer may take any time, but may not stand still for this long.
const SILENCE: Duration = Duration::from_secs(30);
const SIGNATURE_SECONDS: u64 = 900;
const MAX_CLOCK_DIFFERENCE: SignedDuration = SignedDuration::from_mins(5);
const MAX_DOCUMENT_BYTES: u64 = 8 << 20;

pub(super) struct Request<'a> {
    pub method: Method,
    pub key: String,
    pub query: BTreeMap<&'static str, String>,
    pub headers: BTreeMap<&'static str, String>,
    pub body: &'a [u8],
    /// `None` if the reply is a document, and not an object.
    pub max_reply_bytes: Option<u64>,
}

impl Request<'_> {
    pub fn new(method: Method, key: String) -> Self {
        Self { method, key, query: BTreeMap::new(), headers: BTreeMap::new(), body: &[], max_reply_bytes: None }
    }
}

pub(super) struct Reply {
    headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn xml<T: DeserializeOwned>(&self) -> Result<T, Error> {
        quick_xml::de::from_reader(self.body.as_slice())
            .map_err(|_| Error::new(ErrorKind::Unsuitable, "The endpoint's reply is not that of an S3 server."))
    }
}

pub(super) struct Connection {
    agent: Agent,
    /// The bodies of earlier replies, to read the next ones into.
    pub spare: Mutex<Vec<Vec<u8>>>,
    bucket: rusty_s3::Bucket,
    pub host: String,
    credentials: CredentialSource,
    throttle: Throttle,
    /// How many seconds the bucket's clock is ahead of ours.
    clock_offset: AtomicI64,
}

impl Connection {
    pub fn new(address: &Address, credentials: CredentialSource) -> Result<Self, Error> {
        let region = address.region.clone().unwrap_or_else(|| DEFAULT_REGION.to_owned());
        let host = address.endpoint.clone().unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        // Amazon's certificate does not cover a bucket's name that has dots.
        let is_in_host = address.endpoint.is_none() && !address.bucket.contains('.');
        let style = if is_in_host { UrlStyle::VirtualHost } else { UrlStyle::Path };
        let bucket =
            host.parse().ok().and_then(|url| rusty_s3::Bucket::new(url, style, address.bucket.clone(), region).ok());
        let bucket =
            bucket.ok_or_else(|| Error::new(ErrorKind::Unsuitable, format!("{host} is not a valid endpoint.")))?;
        let (agent, throttle) = (agent(address.authorities.as_deref())?, Throttle::new(address.bytes_per_second));
        Ok(Self {
            agent,
            spare: Mutex::default(),
            bucket,
            host,
            credentials,
            throttle,
            clock_offset: AtomicI64::new(0),
        })
    }

    pub fn now(&self) -> Timestamp {
        let (now, offset) = (Timestamp::now(), self.clock_offset.load(Ordering::Relaxed));
        now.checked_add(SignedDuration::from_secs(offset)).unwrap_or(now)
    }

    pub fn cancel(&self) {
        self.throttle.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn send(&self, request: &Request<'_>) -> Result<Reply, Error> {
        let mut pauses = PAUSES.into_iter().take_while(|_| !self.throttle.is_cancelled.load(Ordering::Relaxed));
        loop {
            let outcome = self.credentials.get(self.bucket.region()).and_then(|credentials| {
                self.attempt(request, &credentials).map_err(|error| credentials.hide_in(error))
            });
            match (outcome, pauses.next()) {
                (Err(error), Some(pause)) if error.kind == ErrorKind::Unavailable => {
                    thread::sleep(Duration::from_millis(pause));
                }
                (outcome, _) => return outcome,
            }
        }
    }

    fn attempt(&self, request: &Request<'_>, credentials: &Credentials) -> Result<Reply, Error> {
        let failed = |error: ureq::Error| Error::from_transport(&error, &self.host);
        let mut head =
            http::Request::builder().method(request.method.to_str()).uri(self.signed_url(request, credentials)?);
        for (name, value) in &request.headers {
            head = head.header(*name, value);
        }
        let mut body = Throttled(&self.throttle, request.body);
        let response = match request.method {
            Method::Put => {
                let mut head = head.header("content-length", request.body.len());
                // A server that refuses a large upload closes the connection, and its reason would be lost.
                if request.body.len() > 256 << 10 {
                    head = head.header("expect", "100-continue");
                }
                head.body(SendBody::from_reader(&mut body)).map(|prepared| self.agent.run(prepared))
            }
            _ => head.body(()).map(|prepared| self.agent.run(prepared)),
        };
        let response = response.map_err(ureq::Error::from).flatten().map_err(failed)?;
        let (head, body) = response.into_parts();
        let mut reply = Reply { headers: head.headers, body: Vec::new() };
        self.read_clock(&reply)?;

        let limit = request.max_reply_bytes.filter(|_| head.status.is_success()).unwrap_or(MAX_DOCUMENT_BYTES);
        if request.max_reply_bytes.is_some() {
            reply.body = self.spare.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
        }
        reply.body.reserve_exact(body.content_length().unwrap_or_default().min(limit) as usize);
        let mut input = Throttled(&self.throttle, body.into_reader()).take(limit.saturating_add(1));
        input.read_to_end(&mut reply.body).map_err(|error| failed(error.into()))?;
        if !head.status.is_success() {
            return Err(Error::from_reply(head.status.as_u16(), &reply.body, self.bucket.name()));
        }
        if reply.body.len() as u64 > limit {
            return Err(Error::new(
                ErrorKind::Damaged,
                format!("The object {} is larger than it should be.", request.key),
            ));
        }
        Ok(reply)
    }

    fn signed_url(&self, request: &Request<'_>, credentials: &Credentials) -> Result<String, Error> {
        fn pairs<'a>(map: &'a BTreeMap<&'static str, String>) -> impl Iterator<Item = (&'a str, &'a str)> + Clone {
            map.iter().map(|(name, value)| (*name, value.as_str()))
        }
        let now = SystemTime::now().try_into();
        let now = now.map_err(|_| Error::new(ErrorKind::WrongClock, "The clock of this machine is not set."))?;
        let Credentials { key, secret, token } = credentials;
        let (url, region) = (self.bucket.object_url(&request.key), self.bucket.region());
        let (query, headers) = (pairs(&request.query), pairs(&request.headers));
        Ok(sign(&now, request.method, url, key, secret, token.as_deref(), region, SIGNATURE_SECONDS, query, headers)
            .into())
    }

    /// A wrong clock would set locks that end too soon, and delete checkpoints before their time.
    fn read_clock(&self, reply: &Reply) -> Result<(), Error> {
        let theirs = reply.header("date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let (ours, Some(theirs)) = (Timestamp::now(), theirs) else { return Ok(()) };
        let offset = theirs.duration_since(ours);
        if offset.abs() > MAX_CLOCK_DIFFERENCE {
            let message =
                format!("The clock of this machine says {ours:.0}, but the clock of {} says {theirs}.", self.host);
            return Err(Error::new(ErrorKind::WrongClock, message));
        }
        // The header has whole seconds and takes time to arrive, so a small offset means nothing.
        self.clock_offset.store(if offset.as_secs().abs() > 2 { offset.as_secs() } else { 0 }, Ordering::Relaxed);
        Ok(())
    }
}

/// It follows no redirect, so it contacts no address but the one that it is given.
pub fn agent_config(authorities: Option<&[u8]>) -> Result<ConfigBuilder<AgentScope>, Error> {
    let roots = authorities.map(roots_in).transpose()?.unwrap_or(RootCerts::WebPki);
    #[expect(deprecated, reason = "kube uses ring, and a second provider would double the cryptography")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(provider).build();
    let config = Agent::config_builder().tls_config(tls).http_status_as_error(false).max_redirects(0);
    let config =
        config.timeout_connect(Some(SILENCE / 3)).timeout_per_read(Some(SILENCE)).timeout_per_write(Some(SILENCE));
    Ok(config.max_idle_connections_per_host(8))
}

pub(super) fn agent(authorities: Option<&[u8]>) -> Result<Agent, Error> {
    Ok(agent_config(authorities)?.build().into())
}

fn roots_in(pem: &[u8]) -> Result<RootCerts, Error> {
    let certificate = |item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None };
    let certificates: Vec<_> = parse_pem(pem).filter_map(certificate).collect();
    if certificates.is_empty() {
        let message = "The authority that was given is missing, or is not a certificate in PEM format.";
        return Err(Error::new(ErrorKind::UntrustedCertificate, message));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}
