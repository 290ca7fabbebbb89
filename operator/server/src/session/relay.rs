//! Stands between a client and `borg serve`, where the server has to know what the client asks for.
//!
//! At its quota, borg would refuse `prune` and `delete` too, because they write a manifest. So the server lifts the
//! quota, and the first attempt to store anything but the manifest ends the session.
//!
//! An append-only borg ignores a compaction without a word, so the server says why.

use std::{
    io::{self, BufReader, Read, Write},
    process::{Command, ExitStatus, Stdio},
    thread,
};

use anyhow::{Context, Result};
use borg_job::container::tell;
use borg_storage::format::{hints::field, manifest::MANIFEST_ID, tee::Tee};
use rmpv::Value;

/// `borg compact` needs fewer requests than this. The bytes after them are copied without being parsed.
const REQUESTS_OF_A_COMPACTION: usize = 12;

pub struct Relay {
    pub refuses_data: bool,
    /// What to tell a client that asks for a compaction.
    pub on_compaction: Option<String>,
}

impl Relay {
    pub fn run(self, borg: &mut Command) -> Result<ExitStatus> {
        if !self.refuses_data && self.on_compaction.is_none() {
            return borg.status().context("cannot start borg");
        }
        let mut borg = borg.stdin(Stdio::piped()).spawn().context("cannot start borg")?;
        let mut requests = borg.stdin.take().context("borg has no input")?;
        // When its input closes, borg rolls back the open transaction, releases its lock and exits.
        thread::spawn(move || self.forward(&mut io::stdin().lock(), &mut requests, tell));
        Ok(borg.wait()?)
    }

    /// Returns an error once either side has gone.
    fn forward(&self, client: &mut impl Read, borg: &mut impl Write, mut tell: impl FnMut(&str)) -> io::Result<()> {
        for _ in 0..if self.refuses_data { usize::MAX } else { REQUESTS_OF_A_COMPACTION } {
            // Borg gets the client's own bytes, and not a re-encoded copy.
            let mut bytes = Vec::new();
            let request = rmpv::decode::read_value(&mut Tee(&mut *client, |read| bytes.extend_from_slice(read)))?;
            if self.refuses_data && stores_data(&request) {
                tell("The backup is refused, because the repository is full.");
                return Ok(());
            }
            self.on_compaction.iter().filter(|_| compacts(&request)).for_each(|notice| tell(notice));
            borg.write_all(&bytes)?;
        }
        // `Tee` keeps this from using `splice`, which would lock borg out of its pipe while it waits on a socket.
        io::copy(&mut BufReader::with_capacity(256 << 10, Tee(client, |_| ())), borg).map(drop)
    }
}

fn stores_data(request: &Value) -> bool {
    let (method, id) = match request.as_array() {
        // The oldest clients send (version, number, method, arguments).
        Some(parts) => (parts.get(2), parts.get(3).and_then(|arguments| arguments.as_array()?.first())),
        None => (field(request, "m"), argument(request, "id")),
    };
    method.and_then(Value::as_slice) == Some(b"put") && id.and_then(Value::as_slice) != Some(&MANIFEST_ID)
}

fn compacts(request: &Value) -> bool {
    field(request, "m").and_then(Value::as_slice) == Some(b"commit")
        && argument(request, "compact") == Some(&true.into())
}

fn argument<'a>(request: &'a Value, name: &str) -> Option<&'a Value> {
    field(field(request, "a")?, name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(method: &str, name: &str, value: impl Into<Value>) -> Vec<u8> {
        let (arguments, mut bytes) = (Value::Map(vec![(name.into(), value.into())]), Vec::new());
        rmpv::encode::write_value(&mut bytes, &Value::Map(vec![("m".into(), method.into()), ("a".into(), arguments)]))
            .unwrap();
        bytes
    }

    fn about(method: &str, id: [u8; 32]) -> Vec<u8> {
        request(method, "id", id.as_slice())
    }

    /// What borg gets, and what the client is told.
    fn relay(refuses_data: bool, requests: &[u8]) -> (Vec<u8>, String) {
        let (relay, mut forwarded, mut told) =
            (Relay { refuses_data, on_compaction: Some("No.".to_owned()) }, Vec::new(), String::new());
        let _ = relay.forward(&mut &*requests, &mut forwarded, |notice| told += notice);
        (forwarded, told)
    }

    #[test]
    fn a_prune_passes_unchanged() {
        let prune = [about("get", [1; 32]), about("delete", [1; 32]), about("put", MANIFEST_ID)].concat();
        assert_eq!(relay(true, &prune), (prune, String::new()));
    }

    #[test]
    fn a_backup_ends_at_its_first_chunk_only_if_the_repository_is_full() {
        let backup =
            [about("get", [1; 32]), about("put", [1; 32]).repeat(50), request("commit", "compact", false)].concat();
        let (forwarded, told) = relay(true, &backup);
        assert!(forwarded == about("get", [1; 32]) && told.contains("is refused"));
        assert_eq!(relay(false, &backup), (backup, String::new()));
    }

    #[test]
    fn only_a_compaction_is_explained() {
        for (compacts, told) in [(true, "No."), (false, "")] {
            let requests = [about("put", MANIFEST_ID), request("commit", "compact", compacts)].concat();
            assert_eq!(relay(false, &requests), (requests, told.to_owned()));
        }
    }
}
