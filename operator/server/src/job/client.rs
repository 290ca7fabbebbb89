//! Runs borg against the repository, and turns its failures into a cause and a remedy.

use std::{
    ffi::OsString,
    fs,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    process::{ChildStdout, Command, Stdio},
    thread,
};

use anyhow::{Context, Result, anyhow, bail};
use borg_crds::{
    schedule::order::{ACCESS_DIR, KNOWN_HOSTS_FILE, PASSPHRASE_DIR, PASSPHRASE_FILE, SSH_KEY_FILE, passphrase},
    server::{COMPACTION_WITHHELD, FULL_ADVICE},
};
use borg_storage::disk;
use serde::{Deserialize, de::DeserializeOwned};

use super::Hopeless;
use crate::{account, layout, notes::tell};

/// A run's deadline ends the wait sooner.
const LOCK_WAIT: &str = "--lock-wait=604800";
const MAX_LOGGED_WARNINGS: usize = 100;
/// A file that changes or goes while a live volume is read is no fault of the run's.
const CHANGES: [&str; 3] = ["FileChangedWarning", "BackupFileNotFoundError", "BackupRaceConditionError"];

pub const EXISTS: i32 = 10;
pub const MISSING: i32 = 13;

pub struct Client {
    environment: Vec<(&'static str, OsString)>,
}

/// How borg ended.
#[derive(Debug, Default)]
pub struct Ending {
    pub code: i32,
    pub changed_files: Tally,
    /// Files that could not be read, or written.
    pub failed_files: Tally,
    pub failed_attributes: Tally,
    pub is_compaction_withheld: bool,
    is_full: bool,
    last_words: String,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub count: usize,
    pub first: String,
}

impl Tally {
    pub fn add(&mut self, example: &str) {
        if self.count == 0 {
            example.clone_into(&mut self.first);
        }
        self.count += 1;
    }
}

impl Client {
    pub fn new(url: &str, base: &Path) -> Result<Self> {
        let (access, home) = (Path::new(ACCESS_DIR), layout::runtime_dir());
        // ssh refuses a key that its own user can share, as root could the mounted one.
        let key = home.join(SSH_KEY_FILE);
        disk::replace(&key, &fs::read(access.join(SSH_KEY_FILE)).context("The schedule's Secret has no ssh key")?)?;
        let passphrase = passphrase(&fs::read(Path::new(PASSPHRASE_DIR).join(PASSPHRASE_FILE))?);
        if passphrase.is_empty() || passphrase.contains('\0') {
            bail!(Hopeless("The passphrase is empty or is no text. Put one into the Secret.".to_owned()));
        }
        // A new pod's network, or a server that is restarting, can take a moment.
        let ssh = format!(
            "ssh -F /dev/null -i {} -o UserKnownHostsFile={} -o StrictHostKeyChecking=yes -o BatchMode=yes \
             -o ServerAliveInterval=15 -o ServerAliveCountMax=8 -o ConnectionAttempts=30 -o ConnectTimeout=10 \
             -o Ciphers=^aes128-gcm@openssh.com",
            key.display(),
            access.join(KNOWN_HOSTS_FILE).display(),
        );
        let mut environment = Vec::from(account::pretend()?);
        environment.extend([
            ("HOME", home.into()),
            ("BORG_BASE_DIR", base.into()),
            ("BORG_REPO", url.into()),
            ("BORG_RSH", ssh.into()),
            ("BORG_PASSPHRASE", passphrase.into()),
            ("BORG_EXIT_CODES", "modern".into()),
            ("BORG_RELOCATED_REPO_ACCESS_IS_OK", "yes".into()),
            ("LC_ALL", "C.UTF-8".into()),
        ]);
        Ok(Self { environment })
    }

    pub fn command(&self, subcommand: &str) -> Command {
        let mut borg = Command::new("borg");
        borg.args([subcommand, "--log-json", LOCK_WAIT]).envs(self.environment.clone()).stdin(Stdio::null());
        borg
    }
}

/// Runs `borg`, and gives its standard output to `read`.
pub fn run<T>(borg: &mut Command, read: impl FnOnce(ChildStdout) -> T) -> Result<(Ending, T)> {
    let mut child = borg.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context("cannot start borg")?;
    let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("borg has no output")?;
    let log = thread::spawn(move || follow(stderr));
    let value = read(stdout);
    let mut ending = log.join().map_err(|_| anyhow!("cannot follow borg's log"))?;
    ending.code = child.wait()?.code().unwrap_or(128);
    Ok((ending, value))
}

pub fn run_quietly(borg: &mut Command) -> Result<Ending> {
    Ok(run(borg, |mut stdout| io::copy(&mut stdout, &mut io::sink()))?.0)
}

/// The JSON is `None` if borg did not get as far.
pub fn run_for_json<T: DeserializeOwned>(borg: &mut Command) -> Result<(Ending, Option<T>)> {
    run(borg.arg("--json"), |stdout| serde_json::from_reader(BufReader::new(stdout)).ok())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    name: String,
    levelname: String,
    msgid: Option<String>,
    message: Option<String>,
    current: Option<u64>,
    total: Option<u64>,
}

fn follow(log: impl Read) -> Ending {
    let (mut ending, mut tenths, mut logged) = (Ending::default(), 0, 0);
    for bytes in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let raw = || Line { message: Some(String::from_utf8_lossy(&bytes).into_owned()), ..Line::default() };
        let line: Line = serde_json::from_slice(&bytes).unwrap_or_else(|_| raw());
        if let (Some("extract"), Some(done), Some(total)) = (line.msgid.as_deref(), line.current, line.total) {
            let reached = done.saturating_mul(10) / total.max(1);
            if std::mem::replace(&mut tenths, reached) < reached {
                tell(&format!("Extracting: {}%", reached * 10));
            }
        }
        let Some(message) = line.message.filter(|text| !text.is_empty() && !line.r#type.starts_with("progress")) else {
            continue;
        };
        if message.contains(COMPACTION_WITHHELD) {
            ending.is_compaction_withheld = true;
            continue;
        }
        ending.is_full |= message.contains(FULL_ADVICE);
        if line.msgid.as_deref().is_some_and(|kind| CHANGES.contains(&kind)) {
            ending.changed_files.add(&message);
        } else if line.msgid.is_some() && message.contains(": attrs: [Errno ") {
            ending.failed_attributes.add(&message);
        } else if line.levelname == "WARNING" && line.name == "borg.archiver" {
            ending.failed_files.add(&message);
        } else if line.msgid.as_deref() == Some("Repository.DoesNotExist") {
            continue;
        } else if ending.last_words.is_empty() || message.starts_with("Remote:") {
            ending.last_words.clone_from(&message);
        }
        logged += 1;
        if logged <= MAX_LOGGED_WARNINGS {
            tell(&message);
        }
    }
    ending
}

impl Ending {
    /// Warnings pass. What they mean is for the caller to say.
    pub fn unless_failed(self) -> Result<Self> {
        let hopeless = |cause: &str| Err(Hopeless(cause.to_owned()).into());
        match self.code {
            0 | 1 | 100..=127 => Ok(self),
            MISSING => hopeless("The repository is empty: `borg init` has not run on it."),
            52 => hopeless(
                "The passphrase is wrong: it does not open this repository. Give the one that it was made with.",
            ),
            60 => hopeless(UNENCRYPTED),
            42..=44 => {
                hopeless("The repository's key is in a file on another machine. Use one that was made with repokey.")
            }
            61..=64 => hopeless(
                "The repository is not as the last run left it, as after a rollback. \
                 If that is expected, delete the schedule's claim NAME-borg-cache.",
            ),
            14 | 20 => hopeless(FULL_ADVICE),
            _ if self.is_full => hopeless(FULL_ADVICE),
            80 | 81 => bail!("The connection to the repository failed. {}", self.last_words),
            code => bail!("borg ended with the code {code}. {}", self.last_words),
        }
    }
}

pub const UNENCRYPTED: &str = "The repository is not encrypted, so it is refused. Use a new one.";
