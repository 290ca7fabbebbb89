//! The few S3 calls that checkpoints need. Objects are read, locked and deleted by version, because anyone with the
//! credentials can put a newer version or a delete marker on top of a locked one.
//!
//! Every object is sent in one request. There are no multipart uploads, so none can be left unfinished.

mod clock;
mod credentials;
mod error;
mod listing;
mod request;
mod route;
#[cfg(test)]
mod tests;
mod throttle;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::OnceLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use borg_contract::offsite::ObjectLock;
pub use credentials::{Credentials, Source as CredentialSource};
pub use error::{Error, ErrorKind};
use jiff::Timestamp;
pub use listing::Version;
use md5::{Digest, Md5};
use request::{Connection, Reply, Request};
pub use route::Address;
use rusty_s3::Method;
use serde::{Deserialize, Serialize};

const CRC_HEADER: &str = "x-amz-checksum-crc32";
/// The version of every object in a bucket without versioning.
pub(super) const NO_VERSION: &str = "null";

/// From the weaker to the stronger.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum LockMode {
    Governance,
    Compliance,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Lock {
    #[serde(alias = "Mode")]
    pub mode: LockMode,
    #[serde(alias = "RetainUntilDate")]
    pub until: Timestamp,
}

impl LockMode {
    pub fn of(lock: ObjectLock) -> Option<Self> {
        match lock {
            ObjectLock::None => None,
            ObjectLock::Governance => Some(Self::Governance),
            ObjectLock::Compliance => Some(Self::Compliance),
        }
    }

    pub fn as_setting(mode: Option<Self>) -> ObjectLock {
        match mode {
            None => ObjectLock::None,
            Some(Self::Governance) => ObjectLock::Governance,
            Some(Self::Compliance) => ObjectLock::Compliance,
        }
    }
}

impl Lock {
    fn as_text(&self) -> (String, String) {
        (format!("{:?}", self.mode).to_uppercase(), format!("{:.0}", self.until))
    }
}

/// What the bucket has stored.
pub struct Receipt {
    pub name: String,
    pub version_id: String,
    pub bytes: u64,
    /// Only in a bucket without versioning, where nothing else shows that an object has been overwritten.
    pub etag: Option<String>,
    pub lock: Option<Lock>,
}

/// A prefix in a bucket. All names are relative to it.
pub struct Bucket {
    connection: Connection,
    prefix: String,
    /// Whether the server verifies a CRC, which costs far less to compute than MD5. The first upload shows that.
    checks_crc: OnceLock<bool>,
    lists_versions: OnceLock<bool>,
}

impl Bucket {
    /// Makes no request.
    pub fn new(address: &Address, credentials: CredentialSource) -> Result<Self, Error> {
        let prefix = if address.prefix.is_empty() { String::new() } else { format!("{}/", address.prefix) };
        Ok(Self {
            connection: Connection::new(address, credentials)?,
            prefix,
            checks_crc: OnceLock::new(),
            lists_versions: OnceLock::new(),
        })
    }

    /// The time by the bucket's clock, as far as its replies have shown it.
    pub fn now(&self) -> Timestamp {
        self.connection.clock.now()
    }

    pub fn endpoint(&self) -> &str {
        &self.connection.host
    }

    /// Makes running and later requests fail.
    pub fn cancel(&self) {
        self.connection.cancel();
    }

    pub fn put(&self, name: String, body: &[u8], lock: Option<Lock>) -> Result<Receipt, Error> {
        let has_versions = self.has_versions()?;
        let mut request = Request { body, ..Request::new(Method::Put, format!("{}{name}", self.prefix)) };
        if let Some((mode, until)) = lock.as_ref().map(Lock::as_text) {
            // Garage would accept the lock, and not enforce it.
            if !has_versions {
                return Err(Error::new(
                    ErrorKind::CannotLock,
                    "The server does not list object versions, so it cannot lock.",
                ));
            }
            request.headers.extend([("x-amz-object-lock-mode", mode), ("x-amz-object-lock-retain-until-date", until)]);
        }
        let reply = self.upload(request)?;
        let version_id = if has_versions { reply.header("x-amz-version-id") } else { None };
        let version_id = version_id.unwrap_or(NO_VERSION).to_owned();
        let etag = if version_id == NO_VERSION { reply.header("etag") } else { None };
        let etag = etag.map(|etag| etag.trim_matches('"').to_owned());
        Ok(Receipt { name, version_id, bytes: body.len() as u64, etag, lock })
    }

    /// Sends a checksum that the server verifies. Some servers ignore a CRC, and some refuse it.
    fn upload(&self, mut request: Request<'_>) -> Result<Reply, Error> {
        let (checks_crc, body) = (self.checks_crc.get().copied(), request.body);
        let crc = (checks_crc != Some(false)).then(|| BASE64_STANDARD.encode(crc32fast::hash(body).to_be_bytes()));
        request.headers.extend(crc.clone().map(|crc| (CRC_HEADER, crc)));
        request.headers.extend((checks_crc != Some(true)).then(|| ("content-md5", md5(body))));
        let reply = match self.connection.send(&request) {
            Err(error) if checks_crc.is_none() && error.kind != ErrorKind::Unavailable => {
                request.headers.remove(CRC_HEADER);
                self.connection.send(&request)?
            }
            reply => reply?,
        };
        self.checks_crc.get_or_init(|| reply.header(CRC_HEADER) == crc.as_deref());
        Ok(reply)
    }

    /// The storage classes in `listing` from which nothing can be read. Providers differ in what `ARCHIVE` and the
    /// like mean, so one object of each such class is tried.
    pub fn archive_classes<'a>(
        &self,
        listing: impl IntoIterator<Item = &'a Version>,
    ) -> Result<BTreeSet<&'a str>, Error> {
        let unusual = listing.into_iter().filter(|version| !matches!(version.storage_class.as_str(), "" | "STANDARD"));
        let samples = BTreeMap::from_iter(
            unusual.filter(|version| version.bytes > 0).map(|version| (&*version.storage_class, version)),
        );
        let judged = samples.into_iter().map(|(class, sample)| Ok(self.is_archived(sample)?.then_some(class)));
        judged.filter_map(Result::transpose).collect()
    }

    fn is_archived(&self, version: &Version) -> Result<bool, Error> {
        // One of these can be read for some days after it was restored, while the others cannot.
        if matches!(version.storage_class.as_str(), "GLACIER" | "DEEP_ARCHIVE") {
            return Ok(true);
        }
        let request = self.request(Method::Get, &version.name, &version.id)?;
        let mut request = Request { max_reply_bytes: Some(1), ..request };
        request.headers.insert("range", "bytes=0-0".to_owned());
        match self.connection.send(&request) {
            Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
            outcome => Ok(outcome.is_err_and(|error| error.kind == ErrorKind::ObjectArchived)),
        }
    }

    /// Fails with [`ErrorKind::Damaged`] if the object has more than `max_bytes`.
    pub fn get(&self, name: &str, version: &str, max_bytes: u64) -> Result<Vec<u8>, Error> {
        let request = Request { max_reply_bytes: Some(max_bytes), ..self.request(Method::Get, name, version)? };
        Ok(self.connection.send(&request)?.body)
    }

    /// Takes the result of [`Self::get`] back. The allocator would keep more of them, and new memory is slow to get.
    pub fn recycle(&self, mut body: Vec<u8>) {
        body.clear();
        if let Ok(mut spare) = self.connection.spare.lock() {
            spare.push(body);
        }
    }

    /// Succeeds if the version is gone already.
    pub fn delete(&self, name: &str, version: &str) -> Result<(), Error> {
        self.send_deletion(&self.request(Method::Delete, name, version)?)
    }

    /// Lifts a Governance lock, if the credentials may do that.
    pub fn delete_despite_lock(&self, name: &str, version: &str) -> Result<(), Error> {
        let mut request = self.request(Method::Delete, name, version)?;
        request.headers.insert("x-amz-bypass-governance-retention", "true".to_owned());
        self.send_deletion(&request)
    }

    fn send_deletion(&self, request: &Request<'_>) -> Result<(), Error> {
        match self.connection.send(request) {
            Err(error) if error.kind != ErrorKind::ObjectMissing => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes sure that the version is locked for at least that long, and returns the lock that it has.
    pub fn lock(&self, name: &str, version: &str, lock: Lock) -> Result<Lock, Error> {
        let (mode, until) = lock.as_text();
        let body = format!(
            "<Retention xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\"><Mode>{mode}</Mode>\
             <RetainUntilDate>{until}</RetainUntilDate></Retention>"
        );
        let mut request = Request { body: body.as_bytes(), ..self.about_retention(Method::Put, name, version)? };
        request.headers.insert("content-md5", md5(request.body));
        match self.connection.send(&request) {
            // A lock cannot be shortened, so one that lasts longer than we knew is refused.
            Err(refusal) if refusal.is_refusal() => {
                let present = self.lock_of(name, version);
                // A bucket's default retention can have set a stronger mode.
                present
                    .ok()
                    .flatten()
                    .filter(|present| present.mode >= lock.mode && present.until >= lock.until)
                    .ok_or(refusal)
            }
            outcome => outcome.map(|_| lock),
        }
    }

    /// The lock may have ended. Servers differ in how they say that there is none, so only an outage is an error.
    pub fn lock_of(&self, name: &str, version: &str) -> Result<Option<Lock>, Error> {
        if !self.has_versions()? {
            return Ok(None);
        }
        match self.connection.send(&self.about_retention(Method::Get, name, version)?).and_then(|reply| reply.xml()) {
            Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
            lock => Ok(lock.ok()),
        }
    }

    fn about_retention(&self, method: Method, name: &str, version: &str) -> Result<Request<'static>, Error> {
        let mut request = self.request(method, name, version)?;
        request.query.insert("retention", String::new());
        Ok(request)
    }

    fn request(&self, method: Method, name: &str, version: &str) -> Result<Request<'static>, Error> {
        let mut request = Request::new(method, format!("{}{name}", self.prefix));
        if self.has_versions()? {
            request.query.insert("versionId", version.to_owned());
        }
        Ok(request)
    }
}

fn md5(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(Md5::digest(bytes))
}
