//! The files of an archive, as `borg list` prints them.

use std::{
    ffi::{OsStr, OsString},
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result};
use borg_contract::{
    job::reading::{FileEntry, FileType},
    values::archive_path::{ArchivePath, escape},
};
use jiff::{civil::DateTime, tz::Offset};

use super::{
    client::{self, Client, location},
    failure::PermanentError,
};

/// An empty file that is added to every archive of a PVC. Borg reads the newest file again in each run, and this
/// marker makes sure that the newest file is a cheap one. A source that has something else of this name gets none.
pub const MARKER: &str = ".kubectl-borg";

/// Borg 1.4 prints `?` for each byte of a name that is not UTF-8, in JSON too. With `!a` it prints the name as a Python
/// literal, which loses nothing and has no tab.
const FIELDS: &str = "{uid}\t{gid}\t{size}\t{mode}\t{isomtime}\t{bpath!a}\t{source!a}{NUL}";

pub const EXCLUDE_THE_REST: &str = "--exclude=re:(?s).";

/// Goes through the items at and below `paths`, in constant memory.
pub fn for_each(
    client: &Client,
    archive: &str,
    paths: &[ArchivePath],
    mut visit: impl FnMut(FileEntry) -> Result<()>,
) -> Result<()> {
    let mut list = client.command("list");
    list.arg(format!("--format={FIELDS}")).args(only(paths)).arg(location(archive));
    each_record(client, &mut list, |record| {
        Some(parse(record)?).filter(|item| !is_marker(item)).map_or(Ok(()), &mut visit)
    })
}

/// Goes through the items that match `pattern` in borg's style `sh`, each with a digest of its content.
pub fn for_each_match(
    client: &Client,
    archive: &str,
    pattern: &str,
    mut visit: impl FnMut(FileEntry, &str) -> Result<()>,
) -> Result<()> {
    let mut list = client.command("list");
    // The image's launcher takes that digest of the chunks' IDs, so that no content is read.
    list.args([
        &format!("--format={{xxh64}}\t{FIELDS}"),
        &format!("--pattern=+sh:{pattern}"),
        EXCLUDE_THE_REST,
        &location(archive),
    ]);
    each_record(client, &mut list, |record| {
        let (content, rest) = str::from_utf8(record)?.split_once('\t').unwrap_or_default();
        Some(parse(rest.as_bytes())?).filter(|item| !is_marker(item)).map_or(Ok(()), |item| visit(item, content))
    })
}

fn each_record(client: &Client, list: &mut Command, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let (log, visited) =
        client::run(list, |items| BufReader::new(items).split(0).try_for_each(|record| visit(&record?)))?;
    visited?;
    client.unless_warned(log).map(drop)
}

fn is_marker(item: &FileEntry) -> bool {
    item.path.as_bytes() == MARKER.as_bytes() && item.size == 0 && item.mode == "-rw-------"
}

/// Whether the source has something of the [`MARKER`]'s name, other than a marker that plain borg has extracted.
pub fn is_marker_name_taken(root: &Path) -> bool {
    fs::symlink_metadata(root.join(MARKER))
        .is_ok_and(|found| !found.is_file() || found.len() > 0 || found.mode() & 0o7777 != 0o600)
}

/// The arguments that limit borg to `paths` and what is below them.
pub fn only(paths: &[ArchivePath]) -> Vec<OsString> {
    let mut arguments = Vec::new();
    if !ArchivePath::default().is_within(paths) {
        arguments.extend(paths.iter().map(|path| include("pp", path)));
        arguments.push(EXCLUDE_THE_REST.into());
    }
    arguments
}

/// The argument that includes `path`, in borg's pattern style `pp` (with all below it) or `pf` (alone).
pub fn include(style: &str, path: &ArchivePath) -> OsString {
    pattern(&format!("+{style}"), path.as_path())
}

/// The argument that leaves out the file `path`, whatever else includes it.
pub fn exclude(path: &ArchivePath) -> OsString {
    pattern("-pf", path.as_path())
}

pub fn pattern(kind: &str, path: &Path) -> OsString {
    [OsStr::new(&format!("--pattern={kind}:")), path.as_os_str()].join(OsStr::new(""))
}

fn parse(record: &[u8]) -> Result<FileEntry> {
    let fields = || {
        let [uid, gid, size, mode, mtime, path, source] =
            str::from_utf8(record).ok()?.split('\t').collect::<Vec<_>>().try_into().ok()?;
        let r#type = match mode.chars().next()? {
            '-' => FileType::File,
            'd' => FileType::Directory,
            'l' => FileType::SymbolicLink,
            'h' => FileType::HardLink,
            _ => FileType::Special,
        };
        let entry = FileEntry {
            path: ArchivePath::default(),
            r#type,
            mode: mode.to_owned(),
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            size: size.parse().ok()?,
            mtime: Offset::UTC.to_timestamp(mtime.parse::<DateTime>().ok()?).ok()?,
            link_target: Some(escape(&unquote(source)?)).filter(|target| !target.is_empty()),
        };
        Some((entry, unquote(path)?))
    };
    let (entry, path) = fields().context("Borg's list of files cannot be read")?;
    let forged = |_| {
        PermanentError(format!(
            "The archive has the path {}, which leads out of its directory. Borg does not write such paths, so do \
             not trust this archive. Choose another with --archive.",
            escape(&path)
        ))
    };
    Ok(FileEntry { path: ArchivePath::from_bytes(&path).map_err(forged)?, ..entry })
}

/// Python represents a byte that is not UTF-8 by the code point U+DC00 plus that byte.
pub fn unquote(literal: &str) -> Option<Vec<u8>> {
    let (mut rest, mut bytes) = (literal.get(1..literal.len().checked_sub(1)?)?, Vec::new());
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let (kind, after) = escape.split_at_checked(1)?;
        let hex = |length| {
            after
                .split_at_checked(length)
                .and_then(|(digits, rest)| Some((u32::from_str_radix(digits, 16).ok()?, rest)))
        };
        let code;
        (code, rest) = match kind {
            "x" => hex(2)?,
            "u" => hex(4)?,
            "U" => hex(8)?,
            "t" => (9, after),
            "n" => (10, after),
            "r" => (13, after),
            _ => (kind.chars().next()?.into(), after),
        };
        match char::from_u32(code) {
            Some(character) => bytes.extend(character.to_string().bytes()),
            None => bytes.push(u8::try_from(code.checked_sub(0xdc00)?).ok()?),
        }
    }
    bytes.extend(rest.bytes());
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_comes_back_as_the_bytes_that_the_file_system_has() {
        let path = |literal: &str| {
            let record = format!("33\t44\t5\t-rw-r--r--\t2026-01-02T03:04:05.000006\t{literal}\t''");
            parse(record.as_bytes()).ok().map(|item| item.path.as_bytes().to_vec())
        };
        assert_eq!(path(r"'B\udcfccher/a b'").unwrap(), b"B\xfccher/a b");
        assert_eq!(path(r"'B\xfccher \u65e5\U0001f600'").unwrap(), "Bücher 日😀".as_bytes());
        assert_eq!(path(r#"'it\'s "a"\\x41\n\t\r\x1b'"#).unwrap(), b"it's \"a\"\\x41\n\t\r\x1b");
        assert_eq!(path(r#""it's""#).unwrap(), b"it's");
        assert_eq!(path("'a/../../b'"), None);
        assert_eq!([path(""), path(r"'\u12'"), path(r"'\ud800'")], [None, None, None]);
    }
}
