//! Parses key files in the formats that editors, shells and PuTTYgen save.

use encoding_rs::UTF_8;

use super::{AuthorizedLine, Key, KeyError, KeyFileError, options::without_options};

/// The largest key file that is read.
pub const MAX_FILE_BYTES: usize = 1 << 20;

const LINE_ENDS: [char; 2] = ['\n', '\r'];
const RFC4716_BEGIN: &str = "---- BEGIN SSH2 PUBLIC KEY ----";
const RFC4716_END: &str = "---- END SSH2 PUBLIC KEY ----";

/// Reads every key of a file, each once, in order. One bad line fails the whole file.
pub fn parse_file(bytes: &[u8]) -> Result<Vec<Key>, KeyFileError> {
    let mut keys: Vec<Key> = Vec::new();
    for key in parse_lines(bytes, Key::from_line)? {
        if !keys.iter().any(|known| known.is_same(&key)) {
            keys.push(key);
        }
    }
    Ok(keys)
}

/// Like [`parse_file`], but a line may have the options of a borg server, and a key may appear twice.
pub fn parse_authorized_keys(bytes: &[u8]) -> Result<Vec<AuthorizedLine>, KeyFileError> {
    parse_lines(bytes, AuthorizedLine::parse)
}

/// Reads the keys of a file and ignores their options. Use this only to identify keys, never to grant access.
pub fn parse_any_keys(bytes: &[u8]) -> Result<Vec<Key>, KeyFileError> {
    parse_lines(bytes, |line| Key::from_line(without_options(line)))
}

fn parse_lines<T: From<Key>>(bytes: &[u8], parse: fn(&str) -> Result<T, KeyError>) -> Result<Vec<T>, KeyFileError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(KeyError::TooLarge.into());
    }
    let text = UTF_8.decode(bytes).0.replace("\r\n", "\n");
    if text.contains('\0') {
        return Err(KeyError::NotText.into());
    }
    if holds_private_key(&text) {
        return Err(KeyError::Private.into());
    }
    let is_one_line = !text.trim().contains(LINE_ENDS);
    let mut lines = (1..).zip(text.split(LINE_ENDS).map(tidy));
    let mut keys = Vec::new();
    while let Some((number, line)) = lines.next() {
        let parsed = match line {
            _ if line.is_empty() || line.starts_with('#') => continue,
            RFC4716_BEGIN => parse_rfc4716(lines.by_ref().map(|(_, line)| line)).map(T::from),
            "-----BEGIN PUBLIC KEY-----" | "-----BEGIN RSA PUBLIC KEY-----" => Err(KeyError::Pem),
            "-----BEGIN CERTIFICATE-----" => Err(KeyError::Certificate),
            _ => parse(line),
        };
        keys.push(parsed.map_err(|cause| KeyFileError { line: (!is_one_line).then_some(number), cause })?);
    }
    if keys.is_empty() { Err(KeyError::Empty.into()) } else { Ok(keys) }
}

/// Recognises a private key by its armour, or by the first bytes of OpenSSH's format in base64.
pub fn holds_private_key(text: &str) -> bool {
    ["PRIVATE KEY--", "PRIVATE KEY --", "PuTTY-User-Key-File-", "b3BlbnNzaC1rZXktdjE"]
        .iter()
        .any(|mark| text.contains(mark))
}

/// Removes whitespace, the invisible characters that concatenating files leaves, and the quotes from Windows' `echo`.
fn tidy(line: &str) -> &str {
    let line = line.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\x1a'));
    ['"', '\''].iter().find_map(|&quote| line.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(line)
}

/// Reads from the line after the opening marker through the closing one.
fn parse_rfc4716<'a>(mut lines: impl Iterator<Item = &'a str>) -> Result<Key, KeyError> {
    let (mut comment, mut data) = (String::new(), String::new());
    while let Some(line) = lines.next() {
        if line == RFC4716_END {
            return Key::from_unnamed(&data, &comment);
        }
        let Some((tag, value)) = line.split_once(':') else {
            data.push_str(line);
            continue;
        };
        let mut value = value.to_owned();
        while value.ends_with('\\') {
            value.pop();
            value.push_str(lines.next().ok_or(KeyError::Damaged)?);
        }
        if tag.eq_ignore_ascii_case("comment") {
            comment = tidy(&value).to_owned();
        }
    }
    Err(KeyError::Damaged)
}
