//! Runs borg, and forwards its progress and log messages.

use std::{
    io::{BufRead, BufReader},
    process::{Command, ExitStatus, Stdio},
    thread,
};

use anyhow::{Context, Result};
use borg_contract::upkeep::channel::Notice;
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;

use super::{audience::Audience, link};

/// Stops borg if the plugin disconnects, so that a task that nobody is watching does not block backups.
pub fn run(borg: &mut Command, audience: &mut Audience<'_>) -> Result<ExitStatus> {
    let mut borg =
        borg.args(["--progress", "--log-json"]).stderr(Stdio::piped()).spawn().context("cannot start borg")?;
    let pid = Pid::from_child(&borg);
    if let Audience::Plugin(_) = audience {
        thread::spawn(move || {
            link::until_closed();
            // Borg would ignore SIGINT.
            kill_process(pid, Signal::TERM)
        });
    }
    let lines = BufReader::new(borg.stderr.take().context("borg has no output")?).split(b'\n');
    for notice in lines.map_while(Result::ok).filter_map(|line| notice(&String::from_utf8_lossy(&line))) {
        // Keep reading borg's output even if the plugin has disconnected.
        audience.notify(notice).ok();
    }
    Ok(borg.wait()?)
}

fn notice(line: &str) -> Option<Notice> {
    #[derive(Deserialize)]
    struct Line {
        r#type: String,
        message: Option<String>,
        current: Option<u64>,
        total: Option<u64>,
    }
    let Ok(Line { r#type, message, current, total }) = serde_json::from_str(line) else {
        return Some(Notice::Log(line.to_owned()));
    };
    match r#type.as_str() {
        "progress_percent" => {
            let task = message?.trim_end_matches(|c: char| !c.is_alphabetic()).to_owned();
            Some(Notice::Progress { task, done: current?, total: total?, in_bytes: false })
        }
        "log_message" => message.map(Notice::Log),
        _ => None,
    }
}
