//! A file with the credentials of a bucket, as people keep it for a shell, for kubectl or for the AWS tools.

use std::{collections::BTreeMap, fs::File, io, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use borg_contract::{offsite::PROXY_USER, values::keys::MAX_FILE_BYTES};
use ini::{Ini, ParseOption};
use rustls::pki_types::CertificateDer;

use super::files::{expand_home, read_bounded};

const REQUIRED: [&str; 2] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
const OPTIONAL: [&str; 2] = ["AWS_SESSION_TOKEN", PROXY_USER];

/// By the names of their variables.
pub type Credentials = BTreeMap<String, String>;

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Credentials> {
    let bytes =
        if path == "-" { read_bounded(io::stdin()) } else { File::open(expand_home(path)).and_then(read_bounded) };
    bytes
        .map_err(Into::into)
        .and_then(|bytes| parse(&bytes))
        .with_context(|| format!("cannot read the credentials in {}", path.display()))
}

/// Nothing in a value is expanded. No message quotes the file.
fn parse(bytes: &[u8]) -> Result<Credentials> {
    ensure!(bytes.len() <= MAX_FILE_BYTES, "the file is too large to be one with credentials.");
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let file = Ini::load_from_str_opt(&text, ParseOption { enabled_escape: false, ..ParseOption::default() });
    let file = file.map_err(|error| anyhow!("line {} is not of the form NAME=VALUE.", error.line))?;
    let mut found = Credentials::new();
    for (name, value) in file.iter().flat_map(|(_, section)| section.iter()) {
        // The last word leaves out a shell's `export`.
        let name = name.split_whitespace().next_back().unwrap_or_default().to_uppercase();
        // No key of a bucket has a space, so what follows one is a comment.
        let value = if name == PROXY_USER { Some(value) } else { value.split_whitespace().next() };
        let is_known = OPTIONAL.contains(&name.as_str()) || REQUIRED.contains(&name.as_str());
        if is_known && let Some(value) = value {
            let earlier = found.insert(name.clone(), value.to_owned());
            ensure!(
                earlier.is_none_or(|earlier| earlier == value),
                "it has several values for {name}. Keep only the one for this bucket."
            );
        }
    }
    for name in REQUIRED {
        ensure!(found.contains_key(name), "it has no line {name}=VALUE.");
    }
    Ok(found)
}

/// The certificates of a file in PEM format, without anything else that it has.
pub fn certificates_in(pem: &[u8]) -> Option<String> {
    let encode = |der: CertificateDer<'_>| {
        let lines = der.chunks(48).map(|line| STANDARD.encode(line) + "\n");
        format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", lines.collect::<String>())
    };
    Some(borg_network::certificates(pem).into_iter().map(encode).collect::<String>()).filter(|found| !found.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_form_gives_the_same_credentials() {
        let utf16: Vec<u8> = "\u{feff}AWS_ACCESS_KEY_ID=id\r\nAWS_SECRET_ACCESS_KEY=pa$$w\\d&7#=\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for file in [
            "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=pa$$w\\d&7#=".as_bytes(),
            "\u{feff}# S3\r\n\r\nAWS_ACCESS_KEY_ID=id \r\nAWS_SECRET_ACCESS_KEY=\"pa$$w\\d&7#=\"\r\n".as_bytes(),
            b"export AWS_ACCESS_KEY_ID=id # ours\nexport AWS_SECRET_ACCESS_KEY='pa$$w\\d&7#='\nOTHER=1\n",
            b"[default]\naws_access_key_id = id\naws_secret_access_key = pa$$w\\d&7#=\nregion = eu\n",
            &utf16,
        ] {
            assert_eq!(
                Vec::from_iter(parse(file).unwrap().into_values()),
                ["id", "pa$$w\\d&7#="],
                "{}",
                file.escape_ascii()
            );
        }
    }

    #[test]
    fn a_refusal_names_its_cause_and_no_value() {
        for (file, cause) in [
            ("", "no line AWS_ACCESS_KEY_ID"),
            ("AWS_ACCESS_KEY_ID=hush\nAWS_SECRET_ACCESS_KEY=\n", "no line AWS_SECRET_ACCESS_KEY"),
            ("[a]\naws_access_key_id=hush\n[b]\naws_access_key_id=hush2\n", "several values"),
            ("hush", "NAME=VALUE"),
        ] {
            let message = parse(file.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hush"), "{message}");
        }
    }
}
