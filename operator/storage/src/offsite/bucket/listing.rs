//! Lists every version and delete marker below a prefix.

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
    next_key_marker: Option<String>,
    next_version_id_marker: Option<String>,
    #[serde(default)]
    version: Vec<Version>,
    #[serde(default)]
    delete_marker: Vec<Version>,
}

/// A server that ignores `?versions` answers with an ordinary listing, which has no `Version` in it.
#[derive(Deserialize)]
enum Document {
    ListVersionsResult(Page),
    ListBucketResult(serde::de::IgnoredAny),
}

impl Bucket {
    /// Everything whose name begins with `start`. It fails unless it has read every page.
    pub fn list(&self, start: &str) -> Result<Vec<Version>, Error> {
        let mut request = Request::new(Method::Get, String::new());
        request.query.extend([("versions", String::new()), ("prefix", format!("{}{start}", self.prefix))]);
        let (mut found, mut markers_seen) = (Vec::new(), HashSet::new());
        loop {
            let reply = self.connection.send(&request).map_err(|error| match error.kind {
                ErrorKind::ObjectMissing => {
                    Error::new(ErrorKind::Unsuitable, "The endpoint must not have the bucket's name in it.")
                }
                _ => error,
            });
            let Document::ListVersionsResult(page) = reply?.xml()? else {
                return Err(Error::new(ErrorKind::Unsuitable, "The server cannot list object versions."));
            };
            let markers = page.delete_marker.into_iter().map(|marker| Version { is_delete_marker: true, ..marker });
            found.extend(page.version.into_iter().chain(markers).filter_map(|version| self.relative(version)));
            if !page.is_truncated {
                return Ok(found);
            }
            let next = (page.next_key_marker.unwrap_or_default(), page.next_version_id_marker.unwrap_or_default());
            if next.0.is_empty() || !markers_seen.insert(next.clone()) {
                return Err(Error::new(ErrorKind::Unsuitable, "The server's listing does not lead to its next page."));
            }
            request.query.extend([("key-marker", next.0), ("version-id-marker", next.1)]);
            request.query.retain(|name, value| *name != "version-id-marker" || !value.is_empty());
        }
    }

    /// Leaves out the empty objects that consoles create as folders.
    fn relative(&self, version: Version) -> Option<Version> {
        let name = version.name.strip_prefix(&self.prefix).filter(|_| !version.name.ends_with('/'))?.to_owned();
        let id = if version.id.is_empty() { NO_VERSION.to_owned() } else { version.id };
        Some(Version { name, id, ..version })
    }
}
