//! Runs programs and checks what they print.

use std::{
    ffi::OsStr,
    fs,
    io::{Seek, Write},
    process::{Child, ChildStdin, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{PATIENCE, eventually};

#[must_use]
pub struct Run(pub(crate) Command);

/// A running program, which is killed if the test ends first.
pub struct Process {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Output {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Adds `words`, split at blanks.
    pub fn words(mut self, words: &str) -> Self {
        self.0.args(words.split_whitespace());
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.0.env_remove(name);
        self
    }

    pub fn input(mut self, bytes: impl AsRef<[u8]>) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    pub fn piped(mut self) -> Self {
        self.0.stdin(Stdio::piped());
        self
    }

    pub fn spawn(mut self) -> Process {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let words = [self.0.get_program()].into_iter().chain(self.0.get_args());
        let description = words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" ");
        let child = self.0.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn();
        Process { child: child.unwrap_or_else(|error| panic!("{description}: {error}")), description, stdout, stderr }
    }

    #[track_caller]
    pub fn output(self) -> Output {
        self.spawn().wait()
    }

    #[track_caller]
    pub fn ok(self) -> Output {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        self.output().exited(code)
    }

    #[track_caller]
    pub fn succeeds(self) -> bool {
        self.output().status.success()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let output = self.words("-o json").ok();
        match serde_json::from_str(&output.stdout) {
            Ok(value) => value,
            Err(error) => panic!("`{}` did not print JSON ({error}):\n{}", output.command, output.stdout),
        }
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn take_input(&mut self) -> ChildStdin {
        self.child.stdin.take().unwrap()
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("kill").args(["-s", name, &self.id().to_string()]).status().unwrap().success());
    }

    /// Waits for a whole line of standard output that has `text` in it.
    #[track_caller]
    pub fn line_with(&self, text: &str) -> String {
        self.until_line(&self.stdout, text)
    }

    /// Waits for a complete line of standard error that contains `text`.
    #[track_caller]
    pub fn note_with(&self, text: &str) -> String {
        self.until_line(&self.stderr, text)
    }

    #[track_caller]
    fn until_line(&self, stream: &NamedTempFile, text: &str) -> String {
        let is_wanted = |line: &&str| line.contains(text) && line.ends_with('\n');
        let find = || read(stream).split_inclusive('\n').find(is_wanted).map(str::to_owned);
        eventually(&format!("`{}` says {text}", self.description), || find().is_some());
        find().unwrap().trim_end().to_owned()
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                let (stdout, stderr) = (read(&self.stdout), read(&self.stderr));
                return Output { command: self.description.clone(), status, stdout, stderr };
            }
            assert!(started.elapsed() < PATIENCE, "`{}` hangs: {}", self.description, read(&self.stderr));
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Output {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "`{}`\n{}\n{}", self.command, self.stdout, self.stderr);
        self
    }

    /// Expects `text` on standard output.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "`{}` did not print {text:?}:\n{}", self.command, self.stdout);
        self
    }

    /// Expects `text` on standard error.
    #[track_caller]
    pub fn notes(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`{}` did not note {text:?}:\n{}", self.command, self.stderr);
        self
    }

    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} shows in {self:?}");
        self
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
