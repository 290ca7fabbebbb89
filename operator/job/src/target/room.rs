//! Whether an archive fits into a volume that holds data. Borg deletes a file before it writes the archive's version.

use std::io::{self, Read};

use anyhow::{Result, bail};
use borg_contract::values::size::Size;

use super::{Plan, plan::HOLE_MARGIN};
use crate::borg::{
    client::{self, Client, location},
    failure::PermanentError,
    item,
};

const BLOCK_BYTES: u64 = 1 << 20;

/// A restore that destroys no file is always allowed.
pub fn expect(client: &Client, archive: &str, plan: &Plan) -> Result<()> {
    let is_at_stake = plan.replaces_a_file || plan.removed_count() > 0;
    let Some(free) = super::free_bytes()?.filter(|free| is_at_stake && plan.growth > *free) else { return Ok(()) };
    let growth = plan.growth.saturating_sub(saved_by_holes(client, archive, plan)?);
    if growth > free {
        let [growth, free] = [growth, free].map(|bytes| Size(bytes).approximate());
        bail!(PermanentError(format!(
            "The archive needs {growth} more than the files that it replaces, but the PVC has only {free} free. Make \
             room in the PVC, or restore into a new PVC with --to-claim NEW_NAME."
        )));
    }
    Ok(())
}

fn saved_by_holes(client: &Client, archive: &str, plan: &Plan) -> Result<u64> {
    if plan.large_files.is_empty() {
        return Ok(0);
    }
    let mut extract = client.command("extract");
    extract.arg("--stdout").args(plan.large_files.iter().map(|file| item::include("pf", &file.path)));
    let (log, saved) = client::run(extract.args([item::EXCLUDE_THE_REST, &location(archive)]), |mut contents| {
        plan.large_files
            .iter()
            .map(|file| Ok(certain_holes((&mut contents).take(file.size))?.min(file.growth)))
            .sum::<io::Result<u64>>()
    })?;
    client.unless_failed(log).and(Ok(saved?))
}

/// The bytes of `content` that borg is sure to leave as holes.
pub(super) fn certain_holes(mut content: impl Read) -> io::Result<u64> {
    let (zeros, mut block, mut run, mut holes) = (vec![0; BLOCK_BYTES as usize], Vec::new(), 0_u64, 0);
    while (&mut content).take(BLOCK_BYTES).read_to_end(&mut block)? > 0 {
        run = if block == zeros { run + BLOCK_BYTES } else { 0 };
        holes += if run > HOLE_MARGIN { BLOCK_BYTES } else { 0 };
        block.clear();
    }
    Ok(holes)
}
