//! Tests key parsing on realistic input. The samples and the expected fingerprints come from the real `ssh-keygen`.
#![allow(clippy::indexing_slicing, clippy::unwrap_used)]

use std::{fs, process::Command};

use borg_contract::{
    names::RepositoryId,
    server::{authorized_keys, authorized_keys_digest},
    values::keys::{Access, Grant, Key, KeyError, KeyList, MAX_FILE_BYTES, parse_authorized_keys, parse_file},
};
use ssh_key::encoding::base64::{Base64, Encoding};
use tempfile::TempDir;

struct Pair(TempDir);

impl Pair {
    fn new(options: &str) -> Self {
        let pair = Self(tempfile::tempdir().unwrap());
        pair.keygen(&format!("-q -f key -N  -C zoë@鍵 {options}"));
        pair
    }

    fn keygen(&self, arguments: &str) -> String {
        let output = Command::new("ssh-keygen").args(arguments.split(' ')).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn file(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn line(&self) -> String {
        self.file("key.pub").trim().to_owned()
    }
}

fn lines(bytes: impl AsRef<[u8]>) -> Vec<String> {
    parse_file(bytes.as_ref()).unwrap().iter().map(Key::to_string).collect()
}

fn cause(text: &str) -> KeyError {
    parse_file(text.as_bytes()).unwrap_err().cause
}

/// The fields of a key in SSH's wire format, in base64.
fn wire(fields: &[&[u8]]) -> String {
    let framed = fields.iter().flat_map(|field| [&(field.len() as u32).to_be_bytes(), *field].concat());
    Base64::encode_string(&framed.collect::<Vec<u8>>())
}

#[test]
fn every_type_is_read_with_the_fingerprint_that_openssh_gives() {
    let pairs =
        ["-t ed25519", "-t ecdsa -b 256", "-t ecdsa -b 384", "-t ecdsa -b 521", "-t rsa -b 2048"].map(Pair::new);
    // The test has no hardware security key, so it builds such public keys from the point of an ordinary key.
    let point = |pair: &Pair, length: usize| {
        let blob = Base64::decode_vec(pair.line().split(' ').nth(1).unwrap()).unwrap();
        blob[blob.len() - length..].to_vec()
    };
    let (ed25519, ecdsa) = ("sk-ssh-ed25519@openssh.com", "sk-ecdsa-sha2-nistp256@openssh.com");
    let security_keys = [
        format!("{ed25519} {} token", wire(&[ed25519.as_bytes(), &point(&pairs[0], 32), b"ssh:"])),
        format!("{ecdsa} {} token", wire(&[ecdsa.as_bytes(), b"nistp256", &point(&pairs[1], 65), b"ssh:"])),
    ];
    for line in pairs.iter().map(Pair::line).chain(security_keys) {
        fs::write(pairs[0].0.path().join("sample"), &line).unwrap();
        let key = Key::from_entry(&line).unwrap();
        assert_eq!(key.to_string(), line);
        assert_eq!(key.fingerprint(), pairs[0].keygen("-l -f sample").split(' ').nth(1).unwrap());
    }
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_result() {
    let (a, b) = (Pair::new("-t ed25519").line(), Pair::new("-t ecdsa").line());
    let utf16 =
        |text: String, to_bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(to_bytes).collect::<Vec<u8>>();
    for variant in [
        format!("{a}\n{b}").into_bytes(),
        format!("{a}\r\n{b}\r\n").into_bytes(),
        format!("{a}\r{b}\r").into_bytes(),
        format!("\u{feff}{a}\n\u{feff}{b}\n").into_bytes(),
        format!("\n# laptop\n  {}  \n\n\t{}\u{a0}\n", a.replace(' ', "  \t"), b.replace(' ', "\u{a0}")).into_bytes(),
        format!("\"{a}\" \r\n'{b}'\r\n").into_bytes(),
        format!("{a}\n{b}\n{a} again\n").into_bytes(),
        utf16(format!("\u{feff}{a}\r\n{b}\r\n"), u16::to_le_bytes),
        utf16(format!("\u{feff}{a}\r\n{b}\r\n"), u16::to_be_bytes),
    ] {
        assert_eq!(lines(&variant), [a.as_str(), b.as_str()], "{}", String::from_utf8_lossy(&variant));
    }
    // Without a byte-order mark, no encoding is guessed.
    let bare = Key::from_entry(&a).unwrap().bare();
    let [little, big] = [u16::to_le_bytes, u16::to_be_bytes].map(|order| utf16(format!("{b}\r\n"), order));
    for unmarked in [[format!("{a}\n").as_bytes(), &little].concat(), little, big] {
        assert_eq!(parse_file(&unmarked).unwrap_err().cause, KeyError::NotText);
    }
    // An accent in Windows-1252 is lost, but the key is the same.
    assert_eq!(lines([bare.as_bytes(), b" zo\xeb"].concat()), [format!("{bare} zo\u{fffd}")]);
}

#[test]
fn rfc_4716_is_read_with_its_comment() {
    let pair = Pair::new("-t rsa -b 2048");
    let exported = pair.keygen("-e -f key.pub");
    let body: Vec<&str> = exported.lines().filter(|line| !line.contains([':', '-', '"'])).collect();
    let header = "---- BEGIN SSH2 PUBLIC KEY ----\r\nSubject: zoe\r\nComment: \"zoë@\\\r\n鍵\"\r\n";
    let cut_off = format!("{header}{}\r\n", body.join("\r\n"));
    assert_eq!(lines(format!("{cut_off}---- END SSH2 PUBLIC KEY ----\r\n")), [pair.line()]);
    assert_eq!(cause(&cut_off), KeyError::Damaged);
}

#[test]
fn an_unusable_key_is_rejected_with_its_cause() {
    let (pair, weak) = (Pair::new("-t ed25519"), Pair::new("-t rsa -b 1024 -m PEM"));
    pair.keygen("-q -s key -I me key.pub");
    let line = pair.line();
    let dsa = wire(&[b"ssh-dss", &[1], &[1], &[1], &[1]]);
    for (text, expected) in [
        (pair.file("key"), KeyError::Private),
        (weak.file("key"), KeyError::Private),
        (format!("{line}\n{}", pair.file("key")), KeyError::Private),
        ("PuTTY-User-Key-File-3: ssh-ed25519\nEncryption: none".to_owned(), KeyError::Private),
        (weak.line(), KeyError::RsaSize(1024)),
        (weak.keygen("-e -m PKCS8 -f key.pub"), KeyError::Pem),
        (pair.file("key-cert.pub"), KeyError::Certificate),
        (format!("ssh-dss {dsa}"), KeyError::Dsa),
        (format!("{}... me", &line[..40]), KeyError::Damaged),
        (line[..60].to_owned(), KeyError::Damaged),
        (line.replace("ssh-ed25519", "ssh-rsa"), KeyError::Damaged),
        (line.replace("ssh-ed25519", "ssh-ed448"), KeyError::UnknownType),
        (format!("{line}{}", weak.line()), KeyError::Joined),
        (
            format!("command=\"borg serve --append-only\",restrict {line}"),
            KeyError::Options(vec!["command", "restrict"]),
        ),
        (format!("host.example {line}"), KeyError::Prefixed),
        ("hello".to_owned(), KeyError::NotAKey),
        ("# nothing\n".to_owned(), KeyError::Empty),
        (" ".repeat(MAX_FILE_BYTES + 1), KeyError::TooLarge),
    ] {
        assert_eq!(cause(&text), expected, "{text}");
    }
    assert_eq!(parse_file(format!("{line}\n\nhello").as_bytes()).unwrap_err().line, Some(3));
    assert_eq!(Key::from_entry(&format!("{line}\n{}", Pair::new("-t ed25519").line())), Err(KeyError::Several));
}

#[test]
fn no_text_adds_a_line_or_an_option_or_reaches_the_terminal() {
    let (owner, intruder) = (Pair::new("-t ed25519").line(), Pair::new("-t ed25519").line());
    let bare = Key::from_entry(&owner).unwrap().bare();
    let id = RepositoryId::new("home", "photos");
    let session = format!("borg-server session --key {}", Key::from_entry(&owner).unwrap().fingerprint());
    let only_line =
        format!("restrict,command=\"{session} -- borg serve --restrict-to-repository /data/photos\" {bare}\n");
    let pieces = [
        "\n",
        "\r",
        "\r\n",
        "\0",
        "\t",
        " ",
        "\"",
        "\\",
        ",",
        "#",
        "\x1b[2J",
        "\x1b]0;x\x07",
        "\u{9b}",
        "\u{85}",
        "\u{2028}",
        "\u{202e}",
        "\x7f",
        "command=\"sh\"",
        "pty",
        "$(id)",
        "é",
        "x",
        &intruder,
    ];
    let mut random = fastrand::Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..5000 {
        let mut noise =
            |most: usize| (0..random.usize(..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect::<String>();
        let entry = format!("{}\n{bare} {}", noise(1), noise(6));
        let mut list = KeyList::default();
        list.take("authorizedKeys", 0, &entry, Key::from_entry(&entry).map(Grant::full));

        let file = authorized_keys(&id, &list.valid);
        assert!(file.is_empty() || file == only_line, "{entry:?} gave {file:?}");
        assert_eq!(authorized_keys_digest(&file), list.digest());
        for shown in list.valid.iter().map(ToString::to_string).chain(list.rejected.iter().map(ToString::to_string)) {
            assert!(!shown.contains(|c: char| c.is_control() || "\u{2028}\u{202e}".contains(c)), "{shown:?}");
        }
        for key in list.valid.iter().map(|grant| &grant.key) {
            assert_eq!(Key::from_entry(&key.to_string()).as_ref(), Ok(key), "{entry:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 1000, "the generator must reach the accepting path");
}

#[test]
fn a_borg_servers_lines_keep_their_restrictions() {
    let key = Pair::new("-t ed25519").line();
    for (options, access, expires, was_confined) in [
        ("restrict", Access::Full, None, false),
        (r#"command="borg serve --restrict-to-path /srv/a",restrict"#, Access::Full, None, true),
        (r#"command="borg serve --restrict-to-path --append-only""#, Access::Full, None, true),
        (r#"command="cd /srv;borg serve --append-only",NO-PTY"#, Access::AppendOnly, None, false),
        (
            r#"command="cd \"/a b\" && A=1 /opt/borg-1.4 --umask=077 serve --restrict-to-repository=\"x, y\" --append-only""#,
            Access::AppendOnly,
            None,
            true,
        ),
        (r#"expiry-time="20270601""#, Access::Full, Some("2027-06-01T00:00:00Z"), false),
        (r#"expiry-time="202706011230Z",expiry-time="20280101""#, Access::Full, Some("2027-06-01T12:30:00Z"), false),
    ] {
        let line = parse_authorized_keys(format!("{options} {key}\r\n").as_bytes()).unwrap().remove(0);
        let expected = (key.clone(), access, expires.map(|time| time.parse().unwrap()), was_confined);
        assert_eq!((line.grant.key.to_string(), line.grant.access, line.grant.expires, line.was_confined), expected);
    }
}

#[test]
fn a_restriction_that_cannot_be_kept_is_named_without_its_value() {
    let key = Pair::new("-t ed25519").line();
    for (options, named) in [
        (r#"from="secret",restrict,verify-required"#, "(from, verify-required)"),
        (r#"command="borg serve --storage-quota secret""#, "(--storage-quota)"),
        (r#"command="borg serve --append""#, "other than plain `borg serve`"),
        (r#"command="borg serve; secret""#, "other than plain `borg serve`"),
        (r#"command="borg-wrapper serve""#, "other than plain `borg serve`"),
        (r#"command="rrsync secret""#, "other than plain `borg serve`"),
        (r#"expiry-time="secret""#, "expiry cannot be read"),
        (r#"secret="x""#, "before the key's type"),
        (r#"command="secret"#, "before the key's type"),
    ] {
        let message = parse_authorized_keys(format!("{options} {key}").as_bytes()).unwrap_err().to_string();
        assert!(message.contains(named) && !message.contains("secret"), "{options}: {message}");
    }
}
