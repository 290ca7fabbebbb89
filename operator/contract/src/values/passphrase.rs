//! Reads passphrases in the same way from every source: a file, standard input or a Secret.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// Borg gets the passphrase in an environment variable, which Linux limits to 128 KiB.
pub const MAX_BYTES: usize = (128 << 10) - 17;
/// A generated passphrase is this many random bytes, in hexadecimal.
pub const GENERATED_BYTES: usize = 24;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PassphraseError {
    #[error("it is empty")]
    Empty,
    #[error("it is not UTF-8 text")]
    NotText,
    #[error("it has more than {MAX_BYTES} bytes")]
    TooLong,
}

/// A passphrase is text of any number of lines, in UTF-8 unless a byte-order mark says otherwise. That mark, and the
/// line ends after the text, are not part of it.
pub fn read(bytes: &[u8]) -> Result<String, PassphraseError> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    if is_malformed { Err(PassphraseError::NotText) } else { checked(text.trim_end_matches(['\r', '\n']).to_owned()) }
}

/// Reads the passphrase of an existing repository. Format version 1 accepted any bytes as a passphrase, and its
/// repositories must still open.
pub fn read_existing(bytes: &[u8]) -> Result<String, PassphraseError> {
    read(bytes).or_else(|_| checked(read_as_version_1(bytes)))
}

/// Format version 1 guessed the encoding. This must never change, because its result is the key to those repositories.
pub fn read_as_version_1(bytes: &[u8]) -> String {
    let guess = match bytes {
        [first, 0, ..] if *first != 0 => UTF_16LE,
        [0, second, ..] if *second != 0 => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    guess.decode(bytes).0.trim_end_matches(['\r', '\n']).to_owned()
}

pub fn has_generated_shape(bytes: &[u8]) -> bool {
    bytes.len() == 2 * GENERATED_BYTES && bytes.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn checked(text: String) -> Result<String, PassphraseError> {
    match text.len() {
        0 => Err(PassphraseError::Empty),
        _ if text.contains('\0') => Err(PassphraseError::NotText),
        1..=MAX_BYTES => Ok(text),
        _ => Err(PassphraseError::TooLong),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_mark_and_the_last_line_ends_are_dropped() {
        for bytes in
            [b" a\r\n\xc3\xbc ".as_slice(), b"\xef\xbb\xbf a\r\n\xc3\xbc \r\n\n", b"\xff\xfe \0a\0\r\0\n\0\xfc\0 \0"]
        {
            assert_eq!((read(bytes).unwrap().as_str(), read_existing(bytes)), (" a\r\nü ", read(bytes)));
        }
    }

    #[test]
    fn no_encoding_is_guessed_for_a_new_repository_and_an_existing_one_still_opens() {
        for (bytes, as_released) in [(b"B\xfccher\n".as_slice(), "Bücher"), (b"a\0b\0", "ab"), (b"\0a\0b", "ab")] {
            assert_eq!(read(bytes), Err(PassphraseError::NotText));
            assert_eq!(read_existing(bytes).unwrap(), as_released);
        }
    }

    #[test]
    fn what_borg_cannot_be_given_is_refused() {
        assert_eq!(read_existing(b"\r\n"), Err(PassphraseError::Empty));
        assert_eq!(read_existing(b"ab\0c"), Err(PassphraseError::NotText));
        assert_eq!(read_existing(&vec![b'a'; MAX_BYTES + 1]), Err(PassphraseError::TooLong));
    }
}
