//! Implements kubectl's completion protocol. Installed completion scripts call it, so its interface must not change.

mod names;

use std::{
    ffi::{OsStr, OsString},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Result;
use clap::{Args, Command, FromArgMatches};
use clap_complete::engine::{self, ArgValueCompleter, CompletionCandidate};
use names::Names;
use tokio::{runtime::Handle, task::spawn_blocking, time::timeout};

use crate::{cli, cluster::ConnectionFlags, terminal::output};

/// The time limit for asking the cluster. It is short because the user's shell is blocked until we answer.
const PATIENCE: Duration = Duration::from_secs(5);
/// Cobra directives. The last line of the answer tells the shell whether to fall back to file names.
const OR_ELSE_FILES: &str = ":0";
const NO_FILES: &str = ":4";

#[derive(Args)]
pub struct Complete {
    /// The words after `kubectl borg`; the last is the one to complete
    #[arg(last = true)]
    words: Vec<String>,
}

/// The kind of name that the word under the cursor needs, and the part that is already typed.
type Wanted = Arc<OnceLock<(Names, String)>>;

impl Complete {
    pub async fn run(self) -> Result<()> {
        let (current, before) = self.words.split_last().map_or(("", [].as_slice()), |(last, before)| (last, before));
        if before.iter().any(|word| word == "--") {
            return output::result(OR_ELSE_FILES);
        }
        let wanted = Wanted::default();
        let words: Vec<OsString> =
            ["borg"].into_iter().chain(before.iter().map(String::as_str)).map(Into::into).collect();
        let line = [words.as_slice(), &[current.into()]].concat();
        let fixed = engine::complete(&mut watched(cli::command(), "", &wanted), line, words.len(), None);
        let mut lines: Vec<String> =
            fixed.iter().flatten().filter_map(|candidate| describe(candidate, current)).collect();

        if let Some((names, typed)) = wanted.get() {
            // Use another thread: a credential plugin blocks the thread that runs it, which would stop the timer.
            let (names, runtime) = (*names, Handle::current());
            let looking = spawn_blocking(move || runtime.block_on(look_up(names, words)).ok());
            let found = timeout(PATIENCE, looking).await.ok().and_then(Result::ok).flatten().unwrap_or_default();
            let is_offered = |name: &String| name.starts_with(typed) && !name.contains(char::is_control);
            lines.extend(found.into_iter().filter(is_offered));
        }
        let may_be_file = wanted.get().is_some_and(|(names, _)| names.may_be_file());
        lines.push(if may_be_file { OR_ELSE_FILES } else { NO_FILES }.to_owned());
        output::print_candidates(&lines)
    }
}

/// clap's completers cannot await the cluster, so they only record in `wanted` which names to look up afterwards.
fn watched(command: Command, path: &str, wanted: &Wanted) -> Command {
    let command = command.mut_args(|argument| {
        let (Some(names), wanted) = (Names::of(path, &argument), wanted.clone()) else { return argument };
        argument.add(ArgValueCompleter::new(move |typed: &OsStr| {
            wanted.get_or_init(|| (names, typed.to_string_lossy().into_owned()));
            Vec::new()
        }))
    });
    command.mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        watched(inner, path.trim_start(), wanted)
    })
}

/// Flags are offered only once a dash is typed, and after `--flag=` the shell wants the value alone.
fn describe(candidate: &CompletionCandidate, current: &str) -> Option<String> {
    let value = candidate.get_value().to_str().filter(|value| current.starts_with('-') || !value.starts_with('-'))?;
    let value = value.split_once('=').map_or(value, |(_, value)| value);
    let help = candidate.get_help().map(|help| format!("\t{help}")).unwrap_or_default();
    (!candidate.is_hide_set()).then(|| format!("{value}{help}"))
}

/// Looks up names in the cluster and namespace selected by the flags typed so far.
async fn look_up(names: Names, words: Vec<OsString>) -> Result<Vec<String>> {
    let root = cli::command().ignore_errors(true).try_get_matches_from(words)?;
    let mut innermost = &root;
    while let Some((_, inner)) = innermost.subcommand() {
        innermost = inner;
    }
    let repository = innermost.try_get_one::<String>("name").ok().flatten();
    let mut found = names.find(&ConnectionFlags::from_arg_matches(innermost)?, repository).await?;
    found.sort();
    found.dedup();
    Ok(found)
}
