//! Output that can be larger than memory: long lists, and the content of a file.

use std::io::{self, BufRead, BufWriter, ErrorKind, IsTerminal, Read, Stdout, Write};

use anyhow::{Context, Result};
use serde::Serialize;

use super::output::{Format, escape_hidden};

const LONGEST_LINE: u64 = 64 << 10;

/// The reader of standard output, such as `head`, has stopped reading. The command then ends without an error.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct OutputClosed;

/// Prints a list item by item. As JSON it is valid only after [`Self::finish`], so a failure cannot go unnoticed.
pub struct ListPrinter {
    format: Option<Format>,
    output: BufWriter<Stdout>,
    pub count: usize,
}

impl ListPrinter {
    pub fn new(format: Option<Format>) -> Self {
        Self { format, output: BufWriter::new(io::stdout()), count: 0 }
    }

    /// `name` and `row` must not have control characters.
    pub fn print(
        &mut self,
        item: &impl Serialize,
        name: impl FnOnce() -> String,
        row: impl FnOnce() -> String,
    ) -> Result<()> {
        let json = || serde_json::to_string(item).map(|json| escape_hidden(&json));
        let is_first = self.count == 0;
        let text = match self.format {
            Some(Format::Json) => format!("{}\n  {}", if is_first { "{\"items\": [" } else { "," }, json()?),
            Some(Format::Yaml) => format!("{}- {}\n", if is_first { "items:\n" } else { "" }, json()?),
            Some(Format::Name) => name() + "\n",
            Some(Format::Wide) | None => row() + "\n",
        };
        self.count += 1;
        written(self.output.write_all(text.as_bytes()))
    }

    pub fn finish(mut self) -> Result<()> {
        let ending = match (self.format, self.count) {
            (Some(Format::Json), 0) => "{\"items\": []}\n",
            (Some(Format::Json), _) => "\n]}\n",
            (Some(Format::Yaml), 0) => "items: []\n",
            _ => "",
        };
        written(self.output.write_all(ending.as_bytes()).and_then(|()| self.output.flush()))
    }
}

/// Prints `content` byte for byte. Only a terminal gets a placeholder for each character that it would act on.
pub fn print_content(content: &mut dyn BufRead) -> Result<()> {
    let mut output = io::stdout().lock();
    if !output.is_terminal() {
        return written(io::copy(content, &mut output).and_then(|_| output.flush()))
            .context("the output is incomplete");
    }
    let mut line = Vec::new();
    while content.take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
        let text = String::from_utf8_lossy(&line).replace("\r\n", "\n");
        written(
            output.write_all(text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}").as_bytes()),
        )?;
        line.clear();
    }
    written(output.flush())
}

fn written(outcome: io::Result<()>) -> Result<()> {
    outcome.map_err(|error| if error.kind() == ErrorKind::BrokenPipe { OutputClosed.into() } else { error.into() })
}
