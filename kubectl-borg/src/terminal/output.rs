//! Everything that is printed: results on standard output, the rest on standard error.
//!
//! Text from the cluster is untrusted, so all output goes through this module or `stream`, which remove control characters.

use std::io::{self, Write};

use anyhow::Result;
use borg_contract::values::text::printable;
use borg_crds::repository::StoredRepository;
use clap::{Args, ValueEnum};
use comfy_table::{Table, presets::NOTHING};
use jiff::Timestamp;
use kube::Resource;
use serde::Serialize;

use super::status_line;

pub const UNKNOWN: &str = "<unknown>";

tokio::task_local! {
    static LABEL: String;
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Name,
    Wide,
}

#[derive(Args)]
pub struct OutputFlags {
    /// The output format
    #[arg(short, long, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Do not print the column headers
    #[arg(long)]
    pub no_headers: bool,
}

/// What `-o json` prints for several things.
#[derive(Serialize)]
pub struct List<'a, T> {
    pub items: &'a [T],
}

/// A column's title, whether it is shown only with `-o wide`, and the function that renders its cell.
pub type Column<T> = (&'static str, bool, fn(&T) -> String);

impl OutputFlags {
    pub fn print_list<T: Serialize>(&self, items: &[T], name: fn(&T) -> String, columns: &[Column<T>]) -> Result<()> {
        if print_structured(self.output, &List { items }, items.iter().map(name))? || items.is_empty() {
            return Ok(());
        }
        let shown = || columns.iter().filter(|(_, is_wide, _)| !is_wide || self.output == Some(Format::Wide));
        let titles = (!self.no_headers).then(|| shown().map(|(title, ..)| (*title).to_owned()).collect());
        print_table(titles.into_iter().chain(items.iter().map(|item| shown().map(|(.., cell)| cell(item)).collect())))
    }
}

/// Prints `value` or `names` if the format asks for that, and returns whether it did.
pub fn print_structured(
    format: Option<Format>,
    value: &impl Serialize,
    names: impl IntoIterator<Item = String>,
) -> Result<bool> {
    match format {
        Some(Format::Json) => write_out(&format!("{}\n", escape_hidden(&serde_json::to_string_pretty(value)?)))?,
        Some(Format::Yaml) => write_out(&serde_saphyr::to_string(value)?)?,
        Some(Format::Name) => names.into_iter().try_for_each(|name| result(&name))?,
        Some(Format::Wide) | None => return Ok(false),
    }
    Ok(true)
}

/// Prints one YAML document for each value, in the form that `kubectl apply` accepts.
pub fn print_documents(values: &[impl Serialize]) -> Result<()> {
    values.iter().try_for_each(|value| write_out(&format!("---\n{}", serde_saphyr::to_string(value)?)))
}

pub fn print_table(rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows.map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 3));
    }
    write_out(&format!("{}\n", table.trim_fmt()))
}

/// Prints one `label: value` pair per line.
pub fn print_fields(fields: Vec<(&str, String)>) -> Result<()> {
    print_table(fields.into_iter().map(|(label, value)| vec![format!("{label}:"), value]))
}

pub fn resource_name(name: &str) -> String {
    name_of::<StoredRepository>(name)
}

/// As `kubectl get -o name` prints it.
pub fn name_of<K: Resource<DynamicType = ()>>(name: &str) -> String {
    format!("{}.{}/{name}", K::kind(&()).to_lowercase(), K::group(&()))
}

pub fn result(text: &str) -> Result<()> {
    write_out(&lines(text))
}

/// Begins each note of `work` with `label`, so that it can be told from the notes of work beside it.
pub async fn labelled<T>(label: &str, work: impl Future<Output = T>) -> T {
    LABEL.scope(format!("{}{label}: ", current_label()), work).await
}

pub fn current_label() -> String {
    LABEL.try_with(String::clone).unwrap_or_default()
}

pub fn note(text: &str) {
    status_line::clear();
    // There is nowhere to report that standard error is closed.
    let _ = io::stderr().write_all(lines(&(current_label() + text)).as_bytes());
}

/// Like [`note`], but with the signature of [`result`].
pub fn progress(text: &str) -> Result<()> {
    note(text);
    Ok(())
}

pub fn warning(text: &str) {
    note(&format!("warning: {text}"));
}

pub fn error(error: &anyhow::Error) {
    note(&format!("error: {error:#}"));
}

pub fn or_none(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "<none>".to_owned(), |value| value.to_string())
}

pub fn yes_or_no(value: Option<bool>) -> String {
    value.map_or(UNKNOWN, |is_so| if is_so { "yes" } else { "no" }).to_owned()
}

/// The time between now and `time` in a single unit, as `kubectl get` prints an age.
pub fn distance(time: Timestamp) -> String {
    match time.duration_since(Timestamp::now()).as_secs().unsigned_abs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", (seconds + 43_200) / 86_400),
    }
}

pub fn ago(time: Timestamp) -> String {
    format!("{} ago", distance(time))
}

pub fn time_and_age(time: Timestamp) -> String {
    format!("{time} ({})", ago(time))
}

/// Prints text with its whitespace unchanged, such as a configuration file. The caller must quote the values.
pub fn verbatim(text: &str) -> Result<()> {
    if text.contains(|c: char| c.is_control() && c != '\n') {
        anyhow::bail!(
            "the output cannot be printed, because a name or a path in it contains a control character. Rename it."
        );
    }
    write_out(text)
}

/// Prints completions, in which a tab comes before the description.
pub fn print_candidates(candidates: &[String]) -> Result<()> {
    let line = |candidate: &String| candidate.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n";
    write_out(&candidates.iter().map(line).collect::<String>())
}

/// Keeps line breaks and indentation.
fn lines(text: &str) -> String {
    let indented =
        |line: &str| format!("{}{}\n", " ".repeat(line.chars().take_while(|c| *c == ' ').count()), printable(line));
    text.split('\n').map(indented).collect()
}

/// JSON escapes only the control characters below U+0020, but terminals also act on U+007F to U+009F.
pub(super) fn escape_hidden(json: &str) -> String {
    json.chars()
        .map(|c| if c.is_control() && c != '\n' { format!("\\u{:04x}", u32::from(c)) } else { c.into() })
        .collect()
}

fn write_out(text: &str) -> Result<()> {
    status_line::clear();
    match io::stdout().write_all(text.as_bytes()) {
        // The reader, such as `head`, has closed the pipe. That is not an error.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_keep_their_indentation_and_lose_their_controls() {
        assert_eq!(lines("a\x1b[2J\n  b\rc"), "a[2J\n  b c\n");
    }

    #[test]
    fn json_stays_the_same_value_without_raw_controls() {
        let json = escape_hidden(&serde_json::to_string("a\u{9b}\u{7f}ü").unwrap());
        assert_eq!(json, "\"a\\u009b\\u007fü\"");
    }
}
