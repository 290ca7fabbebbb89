//! Runs borg against the repository.

use std::{
    ffi::OsString,
    fmt::Display,
    fs,
    io::{self, BufRead, BufReader, Read},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use anyhow::{Context, Result, anyhow};
use borg_contract::{
    job::{ACCESS_DIR, KNOWN_HOSTS_FILE, PASSPHRASE_DIR, PASSPHRASE_FILE, SSH_KEY_FILE},
    names::{DATA_DIR, ScheduleId},
    notice::NoticeCode,
    server::LOSS_REPORT,
    values::passphrase,
};
use borg_storage::format::disk;
use serde::de::DeserializeOwned;

use super::{
    failure::{PermanentError, Subject},
    log::{Entry, Log},
    turn::Turn,
};
use crate::container::{self, runtime_dir, tell};

/// One week. In practice the run's deadline ends the wait sooner.
const LOCK_WAIT: &str = "--lock-wait=604800";
/// A new pod's network or a restarting server can take a moment to be ready.
const CONNECTION_ATTEMPTS: u8 = 30;
const ATTEMPTS_FOR_A_TURN: u8 = 3;
const SSH_SOCKET: &str = "connection";
const MAX_LOGGED_WARNINGS: usize = 100;

pub struct Client {
    pub subject: Subject,
    environment: Vec<(&'static str, OsString)>,
    /// The server, as ssh names it.
    login: String,
    has_run_borg: AtomicBool,
    turn: Option<Turn>,
}

impl Client {
    /// `base` is where borg keeps its cache.
    pub fn new(url: &str, schedule: Option<ScheduleId>, base: &Path) -> Result<Self> {
        let (access, home) = (Path::new(ACCESS_DIR), runtime_dir());
        // ssh refuses a key file that its user owns and others can read. For root, the mounted key is such a file.
        let key = home.join(SSH_KEY_FILE);
        disk::replace(&key, &fs::read(access.join(SSH_KEY_FILE)).context("The schedule's Secret has no ssh key")?)?;
        let passphrase = passphrase::read_existing(&mounted_passphrase()?).map_err(|cause| {
            PermanentError(format!(
                "The passphrase cannot be used: {cause}. Correct it in the Secret that the schedule's \
                 spec.passphraseSecretRef names."
            ))
        })?;
        let mut environment = Vec::from(container::user_environment()?);
        environment.extend([
            ("HOME", home.into()),
            ("BORG_BASE_DIR", base.into()),
            ("BORG_REPO", url.into()),
            ("BORG_RSH", format!("ssh {}", ssh_options(CONNECTION_ATTEMPTS)).into()),
            ("BORG_PASSPHRASE", passphrase.into()),
            ("BORG_EXIT_CODES", "modern".into()),
            ("BORG_RELOCATED_REPO_ACCESS_IS_OK", "yes".into()),
            // The image's launcher, `deploy/borg`, reads this.
            ("KUBECTL_BORG_JOB", "yes".into()),
            ("LC_ALL", "C.UTF-8".into()),
            ("TZ", "UTC".into()),
        ]);
        let login = url.rsplit_once(&format!("{DATA_DIR}/")).map_or(url, |(login, _)| login).to_owned();
        Ok(Self { subject: Subject::new(url, schedule), environment, login, has_run_borg: false.into(), turn: None })
    }

    /// Waits for the repository, and keeps other clients from it for as long as this one lasts.
    pub fn take_turn(&mut self) {
        self.turn = Turn::wait(self.ssh().args(["-M", &self.login]), &runtime_dir().join(SSH_SOCKET));
    }

    /// Tells the server that an archive lacks data, so that it stops every schedule from building on that.
    pub fn report_loss(&self) {
        let report = self.ssh().args([&self.login, LOSS_REPORT]).stdin(Stdio::null()).output();
        if !report.is_ok_and(|report| report.status.success()) {
            tell("The server could not be told that an archive lacks data.");
        }
    }

    fn ssh(&self) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(ssh_options(ATTEMPTS_FOR_A_TURN).split(' '));
        ssh.envs(self.environment.iter().filter(|(name, _)| !name.starts_with("BORG_")).cloned());
        ssh
    }

    pub fn has_turn(&self) -> bool {
        self.turn.is_some()
    }

    pub fn command(&self, subcommand: &str) -> Command {
        let mut borg = Command::new("borg");
        borg.args([subcommand, "--log-json", LOCK_WAIT]).envs(self.environment.clone()).stdin(Stdio::null());
        borg.envs(container::KEEP_FREED_MEMORY);
        // Borg's self-test takes a quarter of its start, and would give the same result each time.
        if self.has_run_borg.swap(true, Ordering::Relaxed) {
            borg.env("BORG_SELFTEST", "disabled");
        }
        borg
    }

    /// Fails if borg reported an error. Warnings are left for the caller to judge.
    pub fn unless_failed(&self, log: Log) -> Result<Log> {
        if log.has_met_a_loss {
            self.report_loss();
        }
        self.subject.failure(&log).map_or(Ok(log), Err)
    }

    /// Fails on warnings too. Use it where any warning means that the command did not do all of its work.
    pub fn unless_warned(&self, log: Log) -> Result<Log> {
        match self.unless_failed(log)? {
            log if log.code == 0 => Ok(log),
            log => Err(anyhow!("Borg exited with the code {}. {}", log.code, log.unrecognised.first)),
        }
    }

    /// Runs a command and discards its output. A warning counts as a failure.
    pub fn perform(&self, borg: &mut Command) -> Result<Log> {
        self.unless_warned(run_quietly(borg)?)
    }

    /// Runs a command and parses its JSON output. A warning counts as a failure.
    pub fn ask<T: DeserializeOwned>(&self, borg: &mut Command) -> Result<T> {
        let (log, answer) = run_for_json(borg)?;
        self.unless_warned(log)?;
        answer.context("Borg's JSON output could not be parsed")
    }
}

fn ssh_options(attempts: u8) -> String {
    format!(
        "-F /dev/null -i {} -o UserKnownHostsFile={} -o StrictHostKeyChecking=yes -o BatchMode=yes \
         -o ServerAliveInterval=15 -o ServerAliveCountMax=8 -o ConnectionAttempts={attempts} -o ConnectTimeout=10 \
         -o Ciphers=^aes128-gcm@openssh.com -o ControlPath={}",
        runtime_dir().join(SSH_KEY_FILE).display(),
        Path::new(ACCESS_DIR).join(KNOWN_HOSTS_FILE).display(),
        runtime_dir().join(SSH_SOCKET).display(),
    )
}

pub fn mounted_passphrase() -> Result<Vec<u8>> {
    fs::read(Path::new(PASSPHRASE_DIR).join(PASSPHRASE_FILE))
        .context("The passphrase could not be read from the mounted Secret")
}

/// Escapes braces, which borg treats as placeholders in names and comments.
pub fn literal(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

/// The argument that names `archive`.
pub fn location(archive: &str) -> String {
    format!("::{}", literal(archive))
}

/// Runs `borg`, and gives its standard output to `read`.
pub fn run<T>(borg: &mut Command, read: impl FnOnce(ChildStdout) -> T) -> Result<(Log, T)> {
    let mut child = borg.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context("cannot start borg")?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("borg has no output")?;
    let following = thread::spawn(move || follow(stderr, drop));
    let value = read(stdout);
    let log = following.join().map_err(|_| anyhow!("cannot follow borg's log"))??;
    Ok((Log { code: exit_code(child)?, ..log }, value))
}

/// Runs `borg` with `--list`, and gives the status letter and the path of each file to `visit`.
pub fn run_listing(borg: &mut Command, mut visit: impl FnMut(&str, &[u8])) -> Result<Log> {
    run_visiting(borg.arg("--list"), |entry| {
        if let Entry::Listed { status, path } = entry {
            visit(&status, &path);
        }
    })
}

/// Runs `borg`, and gives the files and the findings in its log to `visit`.
pub fn run_visiting(borg: &mut Command, visit: impl FnMut(Entry)) -> Result<Log> {
    let mut child = borg.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().context("cannot start borg")?;
    let log = follow(child.stderr.take().context("borg has no output")?, visit)?;
    Ok(Log { code: exit_code(child)?, ..log })
}

fn exit_code(mut child: Child) -> io::Result<i32> {
    child.wait().map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or_default()))
}

pub fn run_quietly(borg: &mut Command) -> Result<Log> {
    Ok(run(borg, |mut stdout| io::copy(&mut stdout, &mut io::sink()))?.0)
}

/// The JSON is `None` if borg printed none that can be parsed, for example because it failed early.
pub fn run_for_json<T: DeserializeOwned>(borg: &mut Command) -> Result<(Log, Option<T>)> {
    run(borg.arg("--json"), |stdout| serde_json::from_reader(BufReader::new(stdout)).ok())
}

pub fn tell_extracted(percent: impl Display) {
    tell(&format!("Extracting: {percent}%"));
}

fn follow(stderr: impl Read, mut visit: impl FnMut(Entry)) -> io::Result<Log> {
    /// The server says that to each of a Job's borg commands.
    static HAS_TOLD_OF_DAMAGE: AtomicBool = AtomicBool::new(false);
    let (mut log, mut tenths, mut logged) = (Log::default(), 0, 0);
    for line in BufReader::new(stderr).split(b'\n') {
        match log.read(&line?) {
            Entry::Show(text)
                if NoticeCode::Damaged.is_in(&text) && HAS_TOLD_OF_DAMAGE.swap(true, Ordering::Relaxed) => {}
            Entry::Show(text) if logged < MAX_LOGGED_WARNINGS => {
                logged += 1;
                tell(&text);
            }
            Entry::Extracted { done, total } => {
                let reached = done.saturating_mul(10) / total.max(1);
                if std::mem::replace(&mut tenths, reached) < reached {
                    tell_extracted(reached * 10);
                }
            }
            entry @ (Entry::Listed { .. } | Entry::Found(_)) => visit(entry),
            Entry::Show(_) | Entry::Nothing => {}
        }
    }
    Ok(log)
}
