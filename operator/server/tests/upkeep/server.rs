//! A server in a temporary directory. Borg reaches it through a script in the place of ssh.

use std::{
    fs,
    io::Write,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::Result;
use borg_contract::{
    problem::Problem,
    reason::Reason,
    upkeep::{channel::Channel, outcome::Outcome, task::Task},
    values::keys::Key,
};
use borg_storage::{
    export::{self, ExportDirectory},
    format::{disk, listing},
};
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_borg-server");
const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";
pub const CHECK: Task = Task::Check { put_back: false, accept_loss: false, archives_checked: false };
pub const ACCEPT_LOSS: Task = Task::Check { put_back: false, accept_loss: true, archives_checked: false };
pub const RECORD: Task = Task::Check { put_back: false, accept_loss: false, archives_checked: true };
pub const REPAIR: Task = Task::Repair { from_copy: false };

pub struct Server(TempDir);

/// How a borg command has ended.
pub struct Said {
    pub succeeded: bool,
    pub output: Vec<u8>,
    pub notices: String,
}

pub fn content(archive: &str) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(archive.bytes().map(u64::from).sum());
    (0..100_000).map(|_| random.u8(..)).collect()
}

impl Server {
    pub fn empty() -> Self {
        let server = Self(tempfile::tempdir().unwrap());
        for directory in ["volume", "pod/tmp/borg-server/sessions", "pod/tmp/borg-server/queue"] {
            fs::create_dir_all(server.path(directory)).unwrap();
        }
        fs::write(server.path("volume/.borg-server.lock"), "").unwrap();
        server.mount("etc/borg-server/authorized_keys", KEY);
        let fingerprint = Key::from_entry(KEY).unwrap().fingerprint().to_owned();
        let ssh = format!("shift; SSH_ORIGINAL_COMMAND=$* exec '{PROGRAM}' session --key {fingerprint} -- borg serve");
        fs::write(server.path("ssh"), ssh).unwrap();
        server
    }

    /// Each archive has other data, in a segment of its own.
    pub fn with(archives: &[&str]) -> Self {
        let server = Self::empty();
        server.borg("init --encryption=repokey").unwrap();
        archives.iter().for_each(|archive| drop(server.back_up(archive, archive).unwrap()));
        server
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn repository(&self) -> PathBuf {
        self.path("volume/photos")
    }

    pub fn mount(&self, name: &str, text: &str) {
        disk::replace(&self.path("pod").join(name), text.as_bytes()).unwrap();
    }

    pub fn command(&self, program: Option<&str>) -> Command {
        let mut command = Command::new(program.unwrap_or(PROGRAM));
        command.env("BORG_SERVER_REPOSITORY", self.repository()).env("BORG_SERVER_POD_ROOT", self.path("pod"));
        command.current_dir(self.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    }

    pub fn borg(&self, arguments: &str) -> Said {
        self.borg_with_input(arguments, &[])
    }

    /// Backs up the [`content`] of `data`.
    pub fn back_up(&self, archive: &str, data: &str) -> Said {
        self.borg_with_input(&format!("create ::{archive} -"), &content(data))
    }

    /// Each command is a new client, so that none takes a rollback for an attack.
    fn borg_with_input(&self, arguments: &str, input: &[u8]) -> Said {
        let (mut borg, home) = (self.command(Some("borg")), tempfile::tempdir().unwrap());
        borg.args(arguments.split(' ')).env("BORG_BASE_DIR", home.path()).env("BORG_RSH", "sh ssh");
        borg.env("BORG_REPO", format!("ssh://server{}", self.repository().display()));
        borg.envs([
            ("BORG_PASSPHRASE", "p"),
            ("BORG_SELFTEST", "disabled"),
            ("BORG_CHECK_I_KNOW_WHAT_I_AM_DOING", "YES"),
        ]);
        let mut borg = borg.stderr(Stdio::piped()).spawn().expect("borg is not installed");
        borg.stdin.take().unwrap().write_all(input).ok();
        let ended = borg.wait_with_output().unwrap();
        Said {
            succeeded: ended.status.success(),
            output: ended.stdout,
            notices: String::from_utf8_lossy(&ended.stderr).into(),
        }
    }

    pub fn archives(&self) -> Vec<String> {
        String::from_utf8(self.borg("list --short").unwrap().output).unwrap().lines().map(str::to_owned).collect()
    }

    /// Whether the archive gives back the [`content`] of its name.
    pub fn has_whole(&self, archive: &str) -> bool {
        let extracted = self.borg(&format!("extract --stdout ::{archive}"));
        extracted.succeeded && extracted.output == content(archive)
    }

    fn converse<T>(&self, task: Task, conversation: impl FnOnce(&mut Channel) -> Result<T>) -> Result<T, Problem> {
        let mut server = self.command(None).arg("upkeep").args(task.arguments()).stderr(Stdio::null()).spawn().unwrap();
        let mut channel = Channel::new(server.stdout.take().unwrap(), server.stdin.take().unwrap(), |_| Ok(()));
        let outcome = conversation(&mut channel).map_err(|error| Problem::of(&error));
        drop(channel);
        server.wait().unwrap();
        outcome
    }

    pub fn perform(&self, task: Task) -> Result<Outcome, Problem> {
        self.converse(task, Channel::outcome)
    }

    /// What a verify says is wrong.
    pub fn trouble(&self) -> Option<Reason> {
        self.perform(Task::Verify).unwrap().trouble.map(|trouble| trouble.reason)
    }

    pub fn export(&self) -> PathBuf {
        let copy = self.path("copy");
        self.converse(Task::Export, |channel| ExportDirectory::at(&copy)?.export(channel, None)).unwrap();
        copy
    }

    /// For an import, or a repair from a copy.
    pub fn offer(&self, task: Task, copy: &Path) -> Result<Outcome, Problem> {
        self.converse(task, |channel| {
            export::send(channel, copy, |_| ExportDirectory::offer(copy)).and_then(|_| channel.outcome())
        })
    }

    pub fn transactions(&self) -> Vec<u64> {
        self.perform(Task::Inspect).unwrap().transactions.iter().map(|transaction| transaction.number).collect()
    }

    /// The segments that hold the data of an archive, oldest first.
    pub fn data_segments(&self) -> Vec<PathBuf> {
        let all = listing::all(&self.repository()).unwrap().into_iter();
        all.filter(|file| file.bytes > 100_000).map(|file| file.path_in(&self.repository())).collect()
    }

    pub fn last_segment(&self) -> PathBuf {
        listing::all(&self.repository()).unwrap().pop().unwrap().path_in(&self.repository())
    }

    pub fn remove_index(&self) {
        let script = self.command(Some("sh")).args(["-c", "rm volume/photos/index.* volume/photos/hints.*"]).status();
        assert!(script.unwrap().success());
    }

    /// The names and the content of the segments and of the index.
    pub fn fingerprint(&self) -> Vec<u8> {
        let script = "cd volume/photos; sha256sum data/*/*; ls index.*";
        self.command(Some("sh")).args(["-c", script]).output().unwrap().stdout
    }
}

impl Said {
    #[track_caller]
    pub fn unwrap(self) -> Self {
        assert!(self.succeeded, "{}", self.notices);
        self
    }

    pub fn tells_of_damage(&self) -> bool {
        self.notices.contains("[repository-damaged]")
    }
}

/// Like a disk, this leaves the file's time as it is.
pub fn flip_a_byte(segment: &Path) {
    let (file, mut byte) = (fs::File::options().read(true).write(true).open(segment).unwrap(), [0]);
    let time = file.metadata().unwrap().modified().unwrap();
    file.read_exact_at(&mut byte, 50_000).unwrap();
    file.write_all_at(&[!byte[0]], 50_000).and_then(|()| file.set_modified(time)).unwrap();
}
