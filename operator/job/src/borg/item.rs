//! One file of an archive, as `borg list` prints it.

#[derive(Debug, PartialEq)]
pub struct Item {
    pub path: Vec<u8>,
    pub uid: u32,
    pub gid: u32,
    pub size: i64,
}

impl Item {
    /// Borg 1.4 prints `?` for each byte of a name that is not UTF-8, in JSON too. With `!a` it prints the name as a
    /// Python literal, which loses nothing.
    pub const FORMAT: &str = "--format={uid} {gid} {size} {bpath!a}{NUL}";

    pub fn parse(record: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(record).ok()?.splitn(4, ' ');
        let (uid, gid, size) =
            (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { path: unquote(fields.next()?)?, uid, gid, size })
    }
}

/// Python represents a byte that is not UTF-8 by the code point U+DC00 plus that byte.
fn unquote(literal: &str) -> Option<Vec<u8>> {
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
        let path = |literal: &str| Item::parse(format!("33 44 5 {literal}").as_bytes()).map(|item| item.path);
        assert_eq!(path(r"'B\udcfccher/a b'").unwrap(), b"B\xfccher/a b");
        assert_eq!(path(r"'B\xfccher \u65e5\U0001f600'").unwrap(), "Bücher 日😀".as_bytes());
        assert_eq!(path(r#"'it\'s "a"\\x41\n\t\r\x1b'"#).unwrap(), b"it's \"a\"\\x41\n\t\r\x1b");
        assert_eq!(path(r#""it's""#).unwrap(), b"it's");
        assert_eq!([path(""), path(r"'\u12'"), path(r"'\ud800'")], [None, None, None]);
    }
}
