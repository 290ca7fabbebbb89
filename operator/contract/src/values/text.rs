//! Helpers to check, sanitise, truncate and hash untrusted text.

use sha2::{Digest, Sha256};

/// Returns `text` as one line, without the control characters that a terminal would interpret.
pub fn printable(text: &str) -> String {
    let visible: String = text.chars().filter(|&c| c.is_whitespace() || !is_hidden(c)).collect();
    visible.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether `text` has only the characters of a namespace's name, and so is safe in a URL or a selector.
pub fn is_plain_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
}

/// Like [`is_plain_name`], for the name of a PVC or a Secret, which can contain dots.
pub fn is_dotted_name(text: &str) -> bool {
    text.split('.').all(is_plain_name)
}

/// Cuts `text` to at most `max_bytes`, and ends it with an ellipsis if anything was cut.
pub fn truncate(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let (kept, _) = text.split_at(text.floor_char_boundary(max_bytes.saturating_sub('…'.len_utf8())));
    format!("{}…", kept.trim_end())
}

/// The SHA-256 of `text`, in hexadecimal.
pub fn sha256(text: &str) -> String {
    base16ct::lower::encode_string(&Sha256::digest(text))
}

/// Control characters, and invisible ones that hide or reorder text. Joiners stay: some scripts spell with them.
pub(super) fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{061c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_removed() {
        assert_eq!(printable(" a\x1b[2J\r\nb\u{9b}1m\u{202e}c\u{2028}d "), "a[2J b1mc d");
    }

    #[test]
    fn other_scripts_are_kept() {
        assert_eq!(printable("می\u{200c}خواهم 鍵 ключ"), "می\u{200c}خواهم 鍵 ключ");
    }

    #[test]
    fn truncation_respects_characters() {
        assert_eq!(truncate("äöüäöü", 8), "äö…");
        assert_eq!(truncate("short", 5), "short");
    }
}
