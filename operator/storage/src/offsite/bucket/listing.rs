//! Lists every version and delete marker below a prefix, or every object on a server that cannot list versions.

use std::collections::HashSet;

use jiff::Timestamp;
use rusty_s3::Method;
use serde::Deserialize;

use super::{Bucket, Error, ErrorKind, NO_VERSION, request::Request};

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Version {
    #[serde(rename = "Key")]
    pub name: String,
    #[serde(rename = "VersionId", default)]
    pub id: String,
    /// By the bucket's clock, which a client cannot set.
    #[serde(rename = "LastModified")]
    pub stored: Timestamp,
    #[serde(rename = "Size", default)]
    pub bytes: u64,
    #[serde(skip)]
    pub is_delete_marker: bool,
    #[serde(rename = "ETag", default)]
    pub etag: String,
    #[serde(rename = "StorageClass", default)]
    pub storage_class: String,
}

impl Version {
    pub fn has_etag(&self, expected: Option<&str>) -> bool {
        expected.is_none_or(|expected| self.etag.trim_matches('"') == expected)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    /// This has no default, so that some other document is never taken for an empty listing.
    is_truncated: bool,
    encoding_type: Option<String>,
    next_key_marker: Option<String>,
    next_version_id_marker: Option<String>,
    next_continuation_token: Option<String>,
    #[serde(default)]
    version: Vec<Version>,
    #[serde(default)]
    delete_marker: Vec<Version>,
    #[serde(default)]
    contents: Vec<Version>,
}

#[derive(Deserialize)]
enum Document {
    ListVersionsResult(Page),
    ListBucketResult(Page),
}

impl Bucket {
    /// Everything whose name begins with `start`. It fails unless it has read every page.
    pub fn list(&self, start: &str) -> Result<Vec<Version>, Error> {
        let Some(&has_versions) = self.lists_versions.get() else {
            let (has_versions, found) = match self.list_as(true, start) {
                Err(error) if error.kind == ErrorKind::NotImplemented => (false, self.list_as(false, start)?),
                found => (true, found?),
            };
            self.lists_versions.get_or_init(|| has_versions);
            return Ok(found);
        };
        self.list_as(has_versions, start)
    }

    /// Whether objects can be addressed by version. The first listing shows that.
    pub(super) fn has_versions(&self) -> Result<bool, Error> {
        if self.lists_versions.get().is_none() {
            self.list(NO_VERSION)?;
        }
        Ok(self.lists_versions.get() == Some(&true))
    }

    fn list_as(&self, has_versions: bool, start: &str) -> Result<Vec<Version>, Error> {
        let kind = if has_versions { ("versions", String::new()) } else { ("list-type", "2".to_owned()) };
        // XML cannot hold every character that someone else's object may have in its name.
        let query = [kind, ("prefix", format!("{}{start}", self.prefix)), ("encoding-type", "url".to_owned())];
        let (mut found, mut position, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        loop {
            let mut request = Request::new(Method::Get, String::new());
            request.query.extend(query.iter().chain(&position).cloned());
            let page = self.page(&request, has_versions).map_err(|error| match error.kind {
                // A server that has sent one page can list.
                ErrorKind::NotImplemented if !position.is_empty() => Error { kind: ErrorKind::Unsuitable, ..error },
                _ => error,
            })?;
            let is_encoded = page.encoding_type.as_deref() == Some("url");
            let markers = page.delete_marker.into_iter().map(|marker| Version { is_delete_marker: true, ..marker });
            let objects = page.contents.into_iter().map(|object| Version { id: String::new(), ..object });
            let entries = page.version.into_iter().chain(markers).chain(objects);
            found.extend(entries.filter_map(|version| self.relative(version, is_encoded)));
            if !page.is_truncated {
                return Ok(found);
            }
            let next = [
                ("key-marker", page.next_key_marker.map(|key| self.decode(key, is_encoded))),
                ("version-id-marker", page.next_version_id_marker),
                ("continuation-token", page.next_continuation_token),
            ];
            position = next
                .into_iter()
                .filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?)))
                .collect();
            if position.is_empty() || !seen.insert(position.clone()) {
                return Err(Error::new(ErrorKind::Unsuitable, "The server's listing does not lead to its next page."));
            }
        }
    }

    fn page(&self, request: &Request<'_>, has_versions: bool) -> Result<Page, Error> {
        let reply = self.connection.send(request).map_err(|error| match error.kind {
            ErrorKind::ObjectMissing => {
                Error::new(ErrorKind::Unsuitable, "The endpoint must not have the bucket's name in it.")
            }
            _ => error,
        });
        match (reply?.xml()?, has_versions) {
            (Document::ListVersionsResult(page), true) | (Document::ListBucketResult(page), false) => Ok(page),
            // Google answers in a format of its own, and other servers ignore `?versions`.
            _ => Err(Error::new(ErrorKind::NotImplemented, "The server has not sent the listing that was asked for.")),
        }
    }

    /// Some servers encode the names without saying so.
    fn decode(&self, key: String, is_encoded: bool) -> String {
        if !is_encoded && key.starts_with(&self.prefix) {
            return key;
        }
        form_urlencoded::parse(format!("={key}").as_bytes()).map(|(_, decoded)| decoded.into_owned()).collect()
    }

    /// Leaves out the empty objects that consoles create as folders.
    fn relative(&self, version: Version, is_encoded: bool) -> Option<Version> {
        let key = self.decode(version.name, is_encoded);
        if key.ends_with('/') {
            return None;
        }
        let name = key.strip_prefix(&self.prefix)?.to_owned();
        let id = if version.id.is_empty() { NO_VERSION.to_owned() } else { version.id };
        Some(Version { name, id, ..version })
    }
}
