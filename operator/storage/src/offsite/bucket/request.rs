//! Signs a request, sends it, and repeats it while the failure may pass.

use std::{
    collections::BTreeMap,
    io::Read,
    sync::{Mutex, PoisonError, atomic::Ordering},
    thread,
    time::{Duration, SystemTime},
};

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use rusty_s3::{Method, signing::sign};
use serde::de::DeserializeOwned;
use ureq::{
    Agent, SendBody,
    http::{self, HeaderMap},
};

use super::{
    Address, CredentialSource, Credentials, Error, ErrorKind,
    clock::Clock,
    error::Complaint,
    route::Route,
    throttle::{Throttle, Throttled},
};

/// The pauses before the second and later attempts, in milliseconds.
const PAUSES: [u64; 5] = [100, 300, 900, 2000, 4000];
const SIGNATURE_SECONDS: u64 = 900;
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
    address: Address,
    route: Mutex<Route>,
    pub host: String,
    credentials: CredentialSource,
    throttle: Throttle,
    pub clock: Clock,
}

impl Connection {
    pub fn new(address: &Address, credentials: CredentialSource) -> Result<Self, Error> {
        let route = address.first_route();
        address.bucket_at(&route)?;
        Ok(Self {
            agent: address.agent()?,
            spare: Mutex::default(),
            address: address.clone(),
            route: Mutex::new(route),
            host: address.host(),
            credentials,
            throttle: Throttle::new(address.bytes_per_second),
            clock: Clock::default(),
        })
    }

    fn route(&self) -> Route {
        self.route.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn cancel(&self) {
        self.throttle.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn send(&self, request: &Request<'_>) -> Result<Reply, Error> {
        let mut pauses = PAUSES.into_iter().take_while(|_| !self.throttle.is_cancelled.load(Ordering::Relaxed));
        loop {
            let route = self.route();
            let outcome = self.credentials.get(&self.address).and_then(|credentials| {
                self.attempt(request, &route, &credentials).map_err(|error| credentials.hide_in(error))
            });
            match (outcome, pauses.next()) {
                (Err(_), Some(_)) if self.route() != route => {}
                (Err(error), Some(pause)) if error.kind == ErrorKind::Unavailable => {
                    thread::sleep(Duration::from_millis(pause));
                }
                (outcome, _) => return outcome,
            }
        }
    }

    fn attempt(&self, request: &Request<'_>, route: &Route, credentials: &Credentials) -> Result<Reply, Error> {
        let failed = |error: ureq::Error| Error::from_transport(&error, &self.host);
        let mut head = http::Request::builder().method(request.method.to_str()).uri(self.signed_url(
            request,
            route,
            credentials,
        )?);
        for (name, value) in &request.headers {
            head = head.header(*name, value);
        }
        let (sent, mut body) = (Timestamp::now(), Throttled(&self.throttle, request.body));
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
        self.read_clock(&reply, sent)?;

        let limit = match request.max_reply_bytes {
            Some(limit) if head.status.is_success() => limit,
            _ => MAX_DOCUMENT_BYTES,
        };
        if request.max_reply_bytes.is_some() {
            reply.body = self.spare.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_default();
        }
        reply.body.reserve_exact(body.content_length().unwrap_or_default().min(limit) as usize);
        let mut input = Throttled(&self.throttle, body.into_reader()).take(limit.saturating_add(1));
        input.read_to_end(&mut reply.body).map_err(|error| failed(error.into()))?;
        if !head.status.is_success() {
            let complaint = Complaint::read(head.status.as_u16(), &reply.body);
            if let Some(corrected) = self.address.corrected(route, &complaint) {
                *self.route.lock().unwrap_or_else(PoisonError::into_inner) = corrected;
            }
            return Err(complaint.explain(&self.address.bucket, &route.region));
        }
        if reply.body.len() as u64 > limit {
            return Err(Error::new(
                ErrorKind::Damaged,
                format!("The object {} is larger than it should be.", request.key),
            ));
        }
        Ok(reply)
    }

    fn signed_url(&self, request: &Request<'_>, route: &Route, credentials: &Credentials) -> Result<String, Error> {
        fn pairs<'a>(map: &'a BTreeMap<&'static str, String>) -> impl Iterator<Item = (&'a str, &'a str)> + Clone {
            map.iter().map(|(name, value)| (*name, value.as_str()))
        }
        let now = SystemTime::now().try_into();
        let now = now.map_err(|_| Error::new(ErrorKind::WrongClock, "The clock of this machine is not set."))?;
        let Credentials { key, secret, token } = credentials;
        let (url, region) = (self.address.bucket_at(route)?.object_url(&request.key), &route.region);
        let (query, headers) = (pairs(&request.query), pairs(&request.headers));
        Ok(sign(&now, request.method, url, key, secret, token.as_deref(), region, SIGNATURE_SECONDS, query, headers)
            .into())
    }

    fn read_clock(&self, reply: &Reply, sent: Timestamp) -> Result<(), Error> {
        let theirs = reply.header("date").and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        match (Timestamp::now(), theirs) {
            (ours, Some(theirs)) if !self.clock.compare(theirs, sent, ours) => Err(Error::new(
                ErrorKind::WrongClock,
                format!("The clock of this machine says {ours:.0}, but the clock of {} says {theirs}.", self.host),
            )),
            _ => Ok(()),
        }
    }
}
