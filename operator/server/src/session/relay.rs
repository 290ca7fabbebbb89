//! Stands between a client and `borg serve`. It holds back the request to open the repository until it is the client's
//! turn, tells the undo window what is about to happen, and refuses what borg's own limits would let through.
//!
//! At its quota, borg would refuse `prune` and `delete` too, because they write a manifest. So the server lifts the
//! quota, and the first attempt to store anything but the manifest ends the session.
//!
//! Borg drops `--append-only` for a client that asks to create the repository, even if that fails because it exists.
//! The client could then destroy it. And an append-only borg ignores a compaction without a word.
//!
//! While the repository is damaged, a compaction could erase the only good copy of some data, so it does nothing.

use std::{
    fs::File,
    io::{self, Read, Write},
    os::fd::AsFd,
    path::PathBuf,
    process::{Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use anyhow::{Context, Result};
use borg_contract::{notice::NoticeCode, problem::Problem, reason::Reason, safeguards::RESIZE};
use borg_job::container::tell;
use borg_storage::format::{segments, tee::Tee};
use rustix::pipe::fcntl_setpipe_size;

use super::{
    REFUSAL_LINGER, answers,
    keeper::Keeper,
    record,
    request::Request,
    turn::{Admission, Turn},
};
use crate::volume::Volume;

/// Borg itself takes no more.
const MAX_REQUEST_BYTES: u64 = 64 << 20;
const PIPE_BYTES: usize = 1 << 20;
const FULL: &str = "The backup is refused, because the repository is full.";
const APPEND_ONLY: &str = "The repository is in append-only mode, so it cannot be deleted or replaced.";
const NOT_COMPACTED: &str = "Nothing is compacted, because the repository is damaged.";

#[derive(Default)]
pub struct Relay {
    pub repository: PathBuf,
    pub refuses_data: bool,
    pub is_append_only: bool,
    /// What to tell a client that asks for a compaction.
    pub on_compaction: Option<String>,
}

impl Relay {
    pub fn run(self, volume: &Volume, borg: &mut Command, mut turn: Turn) -> Result<ExitStatus> {
        let mut borg = borg.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot start borg")?;
        let (mut requests, answers) = borg.stdin.take().zip(borg.stdout.take()).context("borg has no input")?;
        // With larger pipes, sshd and borg wait for each other less often. A failure only costs speed.
        for pipe in [io::stdin().as_fd(), requests.as_fd(), answers.as_fd()] {
            let _ = fcntl_setpipe_size(pipe, PIPE_BYTES);
        }
        turn.watch(borg.id())?;
        let keeper = Arc::new(Mutex::new(Keeper::new(volume)));
        let (of_thread, own_volume) = (keeper.clone(), volume.clone());
        let prepare = move |request: &Request, length, may_remove| {
            let prepared =
                of_thread.lock().unwrap_or_else(PoisonError::into_inner).prepare_for(request, length, may_remove);
            prepared.map_err(|error| own_volume.render(&keeping_failure(&error)))
        };
        // When its input closes, borg rolls back the open transaction, releases its lock and exits.
        thread::spawn(move || {
            let client = &mut io::stdin().lock();
            if let Ok(Some(refusal)) = self.forward(client, &mut requests, |open| turn.wait_to(open), prepare, tell) {
                tell(&refusal);
                thread::sleep(REFUSAL_LINGER);
            }
        });
        // `Stdout` would flush at every line ending in a chunk.
        let (client, mut recorded) = (File::from(io::stdout().as_fd().try_clone_to_owned()?), Vec::new());
        // If the client has gone, borg finds its output closed.
        let _ = answers::forward(answers, client, |sign| {
            if !recorded.contains(&sign) {
                recorded.push(sign);
                record(volume, sign);
            }
        });
        let status = borg.wait()?;
        // The server's timer tries again.
        let _ = keeper.lock().unwrap_or_else(PoisonError::into_inner).settle();
        Ok(status)
    }

    /// Returns once either side has gone, or with the reason for a refusal.
    fn forward(
        &self,
        client: &mut impl Read,
        borg: &mut impl Write,
        mut gets_turn: impl FnMut(&Request) -> io::Result<Admission>,
        mut prepare: impl FnMut(&Request, usize, bool) -> Result<(), String>,
        mut tell: impl FnMut(&str),
    ) -> io::Result<Option<String>> {
        let (mut bytes, mut may_have_created, mut has_turn) = (Vec::new(), false, false);
        let mut is_damaged = false;
        loop {
            // Borg gets the client's own bytes, and not a re-encoded copy.
            bytes.clear();
            let mut input = Tee(client.take(MAX_REQUEST_BYTES), |read| bytes.extend_from_slice(read));
            let request = Request(rmpv::decode::read_value(&mut input)?);
            may_have_created |= request.may_create();
            if let Some(refusal) = self.refusal(&request, may_have_created)? {
                return Ok(Some(refusal.to_owned()));
            }
            let may_remove = !self.is_append_only && (!is_damaged || request.calls("destroy"));
            if let Err(failure) = prepare(&request, bytes.len(), may_remove) {
                return Ok(Some(failure));
            }
            if request.compacts() && is_damaged {
                tell(&NoticeCode::Damaged.line(NOT_COMPACTED));
                bytes = request.with("compact", false)?;
            } else if request.compacts() {
                self.on_compaction.iter().for_each(|notice| tell(notice));
            } else if !has_turn && request.calls("open") {
                match gets_turn(&request)? {
                    Admission::Served { is_damaged: now } => (has_turn, is_damaged) = (true, now),
                    // The client then gets borg's own error and exit code.
                    Admission::GivesUp => bytes = request.with("lock_wait", 0)?,
                }
            }
            borg.write_all(&bytes)?;
        }
    }

    fn refusal(&self, request: &Request, may_have_created: bool) -> io::Result<Option<&'static str>> {
        if self.refuses_data && request.stores_data() {
            return Ok(Some(FULL));
        }
        // `borg init` commits once, before there is an index.
        let is_unguarded = may_have_created && (request.calls("commit") || request.calls("check"));
        let destroys = request.calls("destroy") || (is_unguarded && segments::index(&self.repository)?.is_some());
        Ok((self.is_append_only && destroys).then_some(APPEND_ONLY))
    }
}

fn keeping_failure(error: &anyhow::Error) -> Problem {
    Problem::new(Reason::Failed, format!("The server has refused the request: {error:#}."))
        .remedy("If the volume is full", &[RESIZE])
        .remedy("To do without the undo window", &[("set", "--undo-window Never")])
}

#[cfg(test)]
mod tests {
    use borg_storage::format::manifest::MANIFEST_ID;
    use rmpv::Value;

    use super::*;

    const SERVED: Admission = Admission::Served { is_damaged: false };

    fn encoded(value: &Value) -> Vec<u8> {
        let mut bytes = Vec::new();
        rmpv::encode::write_value(&mut bytes, value).unwrap();
        bytes
    }

    fn request(method: &str, name: &str, value: impl Into<Value>) -> Vec<u8> {
        let arguments = Value::Map(vec![(name.into(), value.into())]);
        encoded(&Value::Map(vec![("m".into(), method.into()), ("a".into(), arguments)]))
    }

    fn about(method: &str, id: [u8; 32]) -> Vec<u8> {
        request(method, "id", id.as_slice())
    }

    /// What borg gets, and what the client is told.
    fn through(relay: &Relay, requests: &[u8]) -> (Vec<u8>, String) {
        let (mut forwarded, mut told) = (Vec::new(), String::new());
        let refusal =
            relay.forward(&mut &*requests, &mut forwarded, |_| Ok(SERVED), |_, _, _| Ok(()), |notice| told += notice);
        (forwarded, told + &refusal.ok().flatten().unwrap_or_default())
    }

    #[test]
    fn a_client_that_gets_no_turn_does_not_wait_for_the_lock_again() {
        for (gets_turn, lock_wait) in [(SERVED, 60), (Admission::GivesUp, 0)] {
            let with_wait = |seconds: u8| [request("open", "lock_wait", seconds), about("get", [1; 32])].concat();
            let mut forwarded = Vec::new();
            let _ = Relay::default().forward(
                &mut &*with_wait(60),
                &mut forwarded,
                |_| Ok(gets_turn),
                |_, _, _| Ok(()),
                |_| (),
            );
            assert_eq!(forwarded, with_wait(lock_wait));
        }
    }

    #[test]
    fn in_a_full_repository_a_prune_passes_unchanged_and_a_backup_ends_at_its_first_chunk() {
        let relay = Relay { refuses_data: true, ..Relay::default() };
        let prune = [about("get", [1; 32]), about("delete", [1; 32]), about("put", MANIFEST_ID)].concat();
        assert_eq!(through(&relay, &prune), (prune.clone(), String::new()));
        let backup = [prune.clone(), about("put", [1; 32]), request("commit", "compact", false)].concat();
        assert_eq!(through(&relay, &backup), (prune, FULL.to_owned()));
    }

    #[test]
    fn only_a_compaction_is_explained() {
        let relay = Relay { is_append_only: true, on_compaction: Some("No.".to_owned()), ..Relay::default() };
        for (compacts, told) in [(true, "No."), (false, "")] {
            let requests = [about("put", [1; 32]), request("commit", "compact", compacts)].concat();
            assert_eq!(through(&relay, &requests), (requests, told.to_owned()));
        }
    }

    #[test]
    fn nothing_is_compacted_in_a_damaged_repository() {
        let requests = |compacts| [request("open", "lock_wait", 1), request("commit", "compact", compacts)].concat();
        let (damaged, mut forwarded, mut told) = (Admission::Served { is_damaged: true }, Vec::new(), String::new());
        let _ = Relay::default().forward(
            &mut &*requests(true),
            &mut forwarded,
            |_| Ok(damaged),
            |_, _, _| Ok(()),
            |line| told += line,
        );
        assert_eq!((forwarded, told), (requests(false), NoticeCode::Damaged.line(NOT_COMPACTED)));
    }

    #[test]
    fn an_append_only_client_can_initialise_but_not_destroy_however_it_spells_that() {
        let volume = tempfile::tempdir().unwrap();
        let relay = Relay { repository: volume.path().to_owned(), is_append_only: true, ..Relay::default() };
        let by_position =
            |method: &str, arguments: Value| encoded(&Value::Array(vec![1.into(), 1.into(), method.into(), arguments]));
        let (create, commit) = (request("open", "create", true), request("commit", "compact", false));
        let init = [create.clone(), commit.clone()].concat();
        assert_eq!(through(&relay, &init), (init, String::new()));

        std::fs::write(volume.path().join("index.1"), "").unwrap();
        let twice =
            Value::Map(vec![("m".into(), "get".into()), (b"m".as_slice().into(), b"destroy".as_slice().into())]);
        for (allowed, refused) in [
            (create.clone(), request("destroy", "", 0)),
            (create.clone(), by_position("destroy", Value::Array(Vec::new()))),
            (create.clone(), encoded(&twice)),
            (create, request("check", "repair", true)),
            (request("open", "create", "yes"), commit.clone()),
            (by_position("open", vec![Value::from("path"), 1.into()].into()), commit.clone()),
            (by_position("open", "pq".into()), commit),
        ] {
            assert_eq!(through(&relay, &[allowed.clone(), refused].concat()), (allowed, APPEND_ONLY.to_owned()));
        }
    }
}
