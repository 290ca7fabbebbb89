//! `restore --dry-run`.

use std::io::BufRead;

use anyhow::Result;
use borg_contract::job::{
    ExtractRequest,
    reading::{Change, ChangeAction, Question},
};

use super::Restoration;
use crate::{
    cluster::schedule::jobs::{Reader, each_line},
    terminal::{output, stream::ListPrinter},
};

impl Restoration {
    pub(super) async fn preview(&self, reader: &Reader<'_>, request: ExtractRequest, claim: &str) -> Result<()> {
        let (archive, format) = (request.archive.clone(), self.output);
        let print = move |answer: &mut dyn BufRead| {
            let mut printer = ListPrinter::new(format);
            each_line(answer, |change: Change| printer.print(&change, || change.path.to_string(), || row(&change)))?;
            Ok(printer)
        };
        let (printer, _) = reader.ask(Question::Changes(request), print).await?;
        let count = printer.count;
        printer.finish()?;
        output::note(&format!(
            "Paths that {archive} would change in the PVC {claim}: {count} (dry run). Files with the archive's size and \
             time are not listed, but would be written again too."
        ));
        Ok(())
    }
}

fn row(change: &Change) -> String {
    let verb = match change.action {
        ChangeAction::Add => "add",
        ChangeAction::Replace => "replace",
        ChangeAction::Remove => "remove",
        ChangeAction::MoveAside => "move aside",
    };
    format!("{verb:<10} {}", change.path)
}
