use anyhow::Result;
use borg_contract::{job::reading::Question, values::archive_path::ArchivePath};
use clap::Args;

use crate::{
    cluster::{
        ConnectionFlags,
        schedule::{
            jobs::Reader,
            origin::{Maker, Origin, archive_path},
        },
    },
    terminal::{output, stream::print_content},
};

#[derive(Args)]
#[command(after_help = "The output is the file byte for byte, and is complete only if the command exits with 0. On a \
terminal, control characters are replaced. You need no borg on this machine.

Examples:
  kubectl borg cat db config.yaml --before 7d
  kubectl borg cat all/web-data html/logo.png > logo.png")]
pub struct Cat {
    /// The schedule that made the archive, NAME/PVC for one PVC of a selector, or the name of a PVC
    name: Maker,
    /// The file, relative to the root of the source
    #[arg(value_parser = archive_path())]
    path: ArchivePath,
    #[command(flatten)]
    origin: Origin,
}

impl Cat {
    pub async fn run(mut self, connection: &ConnectionFlags) -> Result<()> {
        self.origin.route.read_passphrase()?;
        let cluster = connection.connect().await?;
        self.name.resolve(&cluster, &self.origin.route).await?;
        let schedule = self.origin.schedule(&cluster, Some(&self.name)).await?;
        let question =
            Question::File { choice: self.origin.choice(&cluster, Some(&self.name), &[]), path: self.path.clone() };
        let print = async |reader: &Reader<'_>| reader.ask(question.clone(), print_content).await;
        let ((), report) = self.origin.with_reader(&cluster, schedule.as_ref(), print).await?;
        if !report.message.is_empty() {
            output::warning(&report.message);
        }
        Ok(())
    }
}
