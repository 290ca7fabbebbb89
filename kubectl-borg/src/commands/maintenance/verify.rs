use std::process::ExitCode;

use anyhow::Result;
use borg_contract::{
    upkeep::{outcome::DamagedSegment, task::Task},
    values::size::Size,
};
use clap::Args;
use serde::Serialize;

use crate::{cluster::ConnectionFlags, server::upkeep::UpkeepFlags, terminal::NEEDS_ATTENTION};

#[derive(Args)]
#[command(
    after_help = "This reads every segment at full speed, compares the segments with the index, and records the \
result in the Verified condition. It takes no lock and needs no passphrase. The server does the same by itself, slowly, \
every 30 days or as --verify-every sets.

Examples:
  kubectl borg verify photos
  kubectl borg verify photos -o json"
)]
pub struct Verify {
    /// The repository's name
    name: String,
    #[command(flatten)]
    upkeep: UpkeepFlags,
}

/// This is printed by `-o json`, so its fields are a public format.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Verified {
    sound: bool,
    segments: u64,
    bytes: u64,
    damaged_segments: Vec<DamagedSegment>,
    problem: Option<String>,
}

impl Verify {
    pub async fn run(self, connection: &ConnectionFlags) -> Result<ExitCode> {
        let cluster = connection.connect().await?;
        let id = cluster.repository(&self.name)?;
        let found = self.upkeep.perform(&cluster, &id, Task::Verify).await?;
        let problem = found.trouble.map(|trouble| cluster.render(&id.name, &trouble));
        let read = format!("{} ({} segments, {})", id.name, found.segments, Size(found.bytes).approximate());
        let sentences = match &problem {
            None => format!("No errors found in {read}."),
            Some(problem) => {
                let lines =
                    found.damaged_segments.iter().map(|one| format!("Segment {} {}.\n", one.segment, one.fault));
                format!("Found trouble in {read}.\n{}{problem}", lines.collect::<String>())
            }
        };
        let facts = Verified {
            sound: problem.is_none(),
            segments: found.segments,
            bytes: found.bytes,
            damaged_segments: found.damaged_segments,
            problem,
        };
        self.upkeep.report(&id, &facts, &sentences)?;
        Ok(if facts.sound { ExitCode::SUCCESS } else { NEEDS_ATTENTION.into() })
    }
}
