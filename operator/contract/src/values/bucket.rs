//! Where an off-site copy is, and which of its checkpoints to restore.

use std::{fmt, str::FromStr};

use jiff::Timestamp;

use super::{
    period::{is_in_the_future, parse_past},
    text::printable,
};

/// The CRD uses these patterns, which accept the canonical form of what the parsers below accept.
pub const URL_PATTERN: &str = "^s3://[A-Za-z0-9][-_.A-Za-z0-9]{1,61}[A-Za-z0-9](/[-_A-Za-z0-9][-_.A-Za-z0-9]*)*/?$";
pub const ENDPOINT_PATTERN: &str = r"^https?://[-_.:A-Za-z0-9\[\]]+(/[-_./A-Za-z0-9]*)?$";
pub const MAX_URL_LENGTH: usize = 512;

/// `s3://BUCKET/PREFIX`
#[derive(Clone, Debug, PartialEq)]
pub struct BucketUrl {
    pub bucket: String,
    /// Without a slash at either end. It may be empty.
    pub prefix: String,
}

impl FromStr for BucketUrl {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let text = typed.trim();
        let Some((_, rest)) = text.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3")) else {
            return Err("write it as s3://BUCKET/PREFIX, and give the server's address with --endpoint".to_owned());
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        // Backblaze B2 allows capitals.
        let is_plain = |c: char| c.is_ascii_alphanumeric();
        let is_bucket = (3..=63).contains(&bucket.len())
            && bucket.starts_with(is_plain)
            && bucket.ends_with(is_plain)
            && bucket.chars().all(|c| is_plain(c) || "-_.".contains(c));
        if !is_bucket {
            return Err("a bucket's name has 3 to 63 letters, digits, dots and hyphens".to_owned());
        }
        let steps: Vec<&str> = prefix.split('/').filter(|step| !step.is_empty()).collect();
        let is_step = |step: &&str| {
            !step.starts_with('.') && step.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !steps.iter().all(is_step) || text.len() > MAX_URL_LENGTH {
            return Err(format!(
                "a prefix may have only ASCII letters, digits, dots, hyphens, underscores and slashes, with no dot \
                 after a slash, and the URL may have {MAX_URL_LENGTH} characters"
            ));
        }
        Ok(Self { bucket: bucket.to_owned(), prefix: steps.join("/") })
    }
}

impl fmt::Display for BucketUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}{}{}", self.bucket, if self.prefix.is_empty() { "" } else { "/" }, self.prefix)
    }
}

/// Refuses a user name and a password in the URL, which would end up in the spec.
pub fn parse_endpoint(typed: &str) -> Result<String, &'static str> {
    let (scheme, rest) = typed.trim().trim_end_matches('/').split_once("://").unwrap_or_default();
    let (scheme, (host, path)) = (scheme.to_ascii_lowercase(), rest.split_once('/').unwrap_or((rest, "")));
    let has_only = |text: &str, marks: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
    let is_valid = ["http", "https"].contains(&scheme.as_str())
        && !host.is_empty()
        && has_only(host, "-_.:[]")
        && has_only(path, "-_./");
    is_valid
        .then(|| format!("{scheme}://{rest}"))
        .ok_or("write it as https://HOST or http://HOST:PORT, without credentials")
}

/// The value of the annotation that says which checkpoint a new volume is restored from.
#[derive(Clone, Debug, PartialEq)]
pub enum RestorePoint {
    Newest,
    At(Timestamp),
    Checkpoint(String),
}

impl RestorePoint {
    pub fn at(text: &str, now: Timestamp) -> Result<Self, &'static str> {
        let time = parse_past(text, now)?;
        if is_in_the_future(time, now) { Err("that time is in the future") } else { Ok(Self::At(time)) }
    }
}

/// Reads the ID of a checkpoint or of a volume in the bucket.
pub fn parse_id(typed: &str) -> Result<String, &'static str> {
    let id = typed.trim().to_ascii_lowercase();
    let is_id = id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then_some(id).ok_or("an ID has 16 hexadecimal digits, as `kubectl borg offsite list` shows it")
}

impl FromStr for RestorePoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("newest") {
            return Ok(Self::Newest);
        }
        let point = parse_id(text).ok().map(Self::Checkpoint).or_else(|| super::period::parse_time(text).map(Self::At));
        point.ok_or_else(|| {
            format!(
                "\"{:.80}\" is not Newest, a time such as 2026-12-24T12:00:00Z, or a checkpoint's ID",
                printable(text)
            )
        })
    }
}

impl fmt::Display for RestorePoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Newest => f.write_str("Newest"),
            Self::At(time) => write!(f, "{time:.0}"),
            Self::Checkpoint(id) => f.write_str(id),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_one_spelling() {
        let read = |text: &str| text.parse::<BucketUrl>().map(|url| url.to_string()).ok();
        for typed in ["s3://backups/a/B.1", " S3://backups//a/B.1/\r\n"] {
            assert_eq!(read(typed).unwrap(), "s3://backups/a/B.1");
        }
        assert_eq!(read("s3://backups/").unwrap(), "s3://backups");
        assert_eq!(read("s3://Family-Backups/p").unwrap(), "s3://Family-Backups/p");
        for typed in [
            "backups/a",
            "https://s3.example/backups",
            "s3://",
            "s3://k:s@backups",
            "s3://backups/../a",
            "s3://backups/a b",
        ] {
            assert_eq!(read(typed), None, "{typed}");
        }
    }

    #[test]
    fn an_endpoint_needs_its_scheme_and_holds_no_credentials() {
        assert_eq!(parse_endpoint(" HTTP://[::1]:9000/ ").unwrap(), "http://[::1]:9000");
        for typed in
            ["s3.example", "https://", "https://key:secret@s3.example", "ftp://s3.example", "https://s3.example/?a"]
        {
            assert!(parse_endpoint(typed).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_restore_point_reads_back_as_it_is_written() {
        for text in ["Newest", "2026-12-24T12:00:00Z", "0123456789abcdef"] {
            assert_eq!(text.parse::<RestorePoint>().unwrap().to_string(), text);
        }
        assert!("3d".parse::<RestorePoint>().is_err());
    }
}
