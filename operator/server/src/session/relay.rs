//! Serves a repository that is at its quota.
//!
//! Borg's own quota would refuse `prune` and `delete` too, because they write a manifest. So the server lifts the quota
//! and relays the client's requests. The first attempt to store anything but the manifest ends the session.

use std::{
    io::{self, Read, Write},
    process::{Command, ExitStatus, Stdio},
    thread,
};

use anyhow::{Context, Result};
use borg_job::container::tell;
use borg_storage::format::{hints::field, manifest::MANIFEST_ID};
use rmpv::Value;

pub fn without_new_data(borg: &mut Command) -> Result<ExitStatus> {
    let mut borg = borg.stdin(Stdio::piped()).spawn().context("cannot start borg")?;
    let requests = borg.stdin.take().context("borg has no input")?;
    // When its input closes, borg rolls back the open transaction, releases its lock and exits.
    thread::spawn(move || {
        let mut requests = requests;
        if forward(io::stdin().lock(), &mut requests) == Ending::Refused {
            tell("The backup is refused, because the repository is full.");
        }
    });
    Ok(borg.wait()?)
}

#[derive(Debug, PartialEq)]
enum Ending {
    Closed,
    Refused,
}

fn forward(client: impl Read, borg: &mut impl Write) -> Ending {
    let mut client = Recording { source: client, bytes: Vec::new() };
    while let Ok(request) = rmpv::decode::read_value(&mut client) {
        if stores_data(&request) {
            return Ending::Refused;
        }
        if borg.write_all(&client.bytes).is_err() {
            break;
        }
        client.bytes.clear();
    }
    Ending::Closed
}

fn stores_data(request: &Value) -> bool {
    let (method, id) = match request.as_array() {
        // The oldest clients send (version, number, method, arguments).
        Some(parts) => (parts.get(2), parts.get(3).and_then(|arguments| arguments.as_array()?.first())),
        None => (field(request, "m"), field(request, "a").and_then(|arguments| field(arguments, "id"))),
    };
    method.and_then(Value::as_slice) == Some(b"put") && id.and_then(Value::as_slice) != Some(&MANIFEST_ID)
}

/// Records the bytes that are read, so that borg gets the client's original bytes instead of a re-encoded copy.
struct Recording<R> {
    source: R,
    bytes: Vec<u8>,
}

impl<R: Read> Read for Recording<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.bytes.extend(buffer.iter().take(count));
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(method: &str, id: [u8; 32]) -> Vec<u8> {
        let arguments = Value::Map(vec![("id".into(), id.as_slice().into())]);
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, &Value::Map(vec![("m".into(), method.into()), ("a".into(), arguments)]))
            .unwrap();
        bytes
    }

    #[test]
    fn a_prune_passes_unchanged() {
        let prune = [request("get", [1; 32]), request("delete", [1; 32]), request("put", MANIFEST_ID)].concat();
        let mut forwarded = Vec::new();
        assert_eq!(forward(prune.as_slice(), &mut forwarded), Ending::Closed);
        assert_eq!(forwarded, prune);
    }

    #[test]
    fn a_backup_ends_at_its_first_chunk() {
        let backup = [request("get", [1; 32]), request("put", [1; 32]), request("commit", [0; 32])].concat();
        let mut forwarded = Vec::new();
        assert_eq!(forward(backup.as_slice(), &mut forwarded), Ending::Refused);
        assert_eq!(forwarded, request("get", [1; 32]));
    }
}
