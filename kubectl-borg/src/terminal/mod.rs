//! Output, prompts, progress and Ctrl-C handling.

pub mod interruption;
pub mod output;
pub mod progress;
pub mod prompt;
pub mod status_line;
pub mod stream;

/// The exit code of `status`, `coverage` and `doctor` when they find trouble.
pub const NEEDS_ATTENTION: u8 = 3;

/// A mistake on the command line that clap cannot detect. The plugin exits with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
