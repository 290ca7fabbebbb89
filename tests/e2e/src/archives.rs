//! Writes archives, and checks that the same bytes come back.

use std::{fs, io::Write, process::ChildStdin};

use crate::{Output, Process, Run, Sandbox, eventually, once};

const DATA_SEED: u64 = 1;
const DATA_BYTES: usize = 300_000;

/// Bytes that neither compress nor deduplicate against those of another seed.
pub fn random_bytes(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

impl Sandbox {
    #[track_caller]
    pub fn store_data(&self) {
        self.borg("init --encryption=repokey").ok();
        self.back_up("first", &Self::data()).ok();
    }

    pub fn data() -> Vec<u8> {
        random_bytes(DATA_SEED, DATA_BYTES)
    }

    #[track_caller]
    pub fn expect_data(&self) -> Output {
        self.expect_archive("first", &Self::data())
    }

    pub fn back_up(&self, archive: &str, bytes: &[u8]) -> Run {
        self.borg(&format!("create --lock-wait 30 ::{archive} -")).input(bytes)
    }

    #[track_caller]
    pub fn expect_archive(&self, archive: &str, bytes: &[u8]) -> Output {
        let _ = fs::remove_file(self.path("stdin"));
        let output = self.borg(&format!("extract --lock-wait 30 ::{archive}")).ok();
        assert!(fs::read(self.path("stdin")).unwrap() == bytes, "the archive {archive} has other bytes");
        output
    }

    /// Revokes the key in the file `identity`, and expects the very next login with it to fail.
    #[track_caller]
    pub fn expect_revocation(&self, identity: &str, comment: &str) {
        // The plugin refuses to connect with a removed key, so the script removes the key after connecting.
        let login = format!("eval \"$BORG_RSH borg@photos.{}.svc borg serve\"", self.namespace);
        let script = format!("kubectl-borg remove-key photos {comment} && {login}");
        let connect = self.plugin(&format!("connect photos -i {identity} -- sh -c"));
        connect.arg(script).exits(255).prints("Removed").notes("Permission denied (publickey)");
    }

    /// The server's own report, once it answers.
    #[track_caller]
    pub fn server(&self) -> serde_json::Value {
        once("the server answers", || {
            let report = self.plugin("status photos -o json").output().stdout;
            Some(serde_json::from_str::<serde_json::Value>(&report).ok()?["server"].take())
                .filter(|server| server.is_object())
        })
    }

    /// A backup that has the repository's lock, and runs until it is told to finish.
    pub fn begin_backup(&self, plugin_flags: &[&str], archive: &str) -> RunningBackup {
        let connect = plugin_flags.iter().fold(self.plugin("connect photos"), Run::arg);
        let mut process = connect.words(&format!("-- borg create --lock-wait 30 ::{archive} -")).piped().spawn();
        let mut backup = RunningBackup { input: process.take_input(), process, bytes: Vec::new() };
        // This is more than a pipe holds, so borg is reading by the time it returns.
        backup.feed(1 << 20);
        eventually("the server counts the session", || self.server()["sessions"].as_u64() >= Some(1));
        backup
    }
}

pub struct RunningBackup {
    pub process: Process,
    input: ChildStdin,
    bytes: Vec<u8>,
}

impl RunningBackup {
    pub fn feed(&mut self, length: usize) {
        let more = random_bytes(fastrand::u64(..), length);
        // If the write fails, borg has exited, and `finish` reports how.
        let _ = self.input.write_all(&more);
        self.bytes.extend(more);
    }

    /// Returns how borg ended, and all that it was fed.
    #[track_caller]
    pub fn finish(mut self) -> (Output, Vec<u8>) {
        self.feed(100_000);
        drop(self.input);
        (self.process.wait(), self.bytes)
    }
}
