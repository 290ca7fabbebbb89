//! Notices another volume that writes another history of this repository under the same prefix. A restore then cannot
//! choose a checkpoint by itself.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    Intrusion, Listed, Writer,
    bucket::{ErrorKind, Version},
    catalog::{self, MAX_CHECKPOINT_BYTES},
    choice::covers,
    names::{self, CHECKPOINTS, Name},
};
use crate::checkpoint::Checkpoint;

impl Writer<'_> {
    /// `others` are the objects outside this volume's sub-prefix. What was there before this volume began is no news.
    pub(super) fn look_for_rivals(&mut self, others: &[Version]) -> Result<()> {
        let ledger = &*self.ledger;
        let Some((oldest, newest)) = ledger.stored().next().zip(ledger.newest()) else { return Ok(()) };
        let since = ledger.last_rival.unwrap_or(oldest.time);
        let mut news =
            Vec::from_iter(others.iter().filter(|version| !version.is_delete_marker && version.stored > since));
        news.sort_by_key(|version| version.stored);
        let newest_of_each = BTreeMap::from_iter(news.into_iter().filter_map(|version| {
            Name::parse(&version.name).filter(|name| name.folder == CHECKPOINTS).map(|name| (name.volume, version))
        }));
        let own = Checkpoint {
            repository_id: ledger.repository_id.clone(),
            position: newest.position.clone(),
            ancestors: ledger.ancestors.clone(),
            ..Checkpoint::default()
        };
        for (volume, version) in newest_of_each {
            let body = match self.bucket.get(&version.name, &version.id, MAX_CHECKPOINT_BYTES) {
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error.into()),
                body => body.unwrap_or_default(),
            };
            let Ok(Listed { id, time, checkpoint }) = catalog::parse(version, &body) else { continue };
            if !covers(&own, &checkpoint) && self.ledger.intrusion.is_none() {
                let finding = format!(
                    "The volume {volume} writes another history of this repository to the same prefix, such as the \
                     checkpoint {id} of {time:.0}. Give one of the two repositories another prefix, or stop copying it."
                );
                self.ledger.intrusion = Some(Intrusion { id: names::random_id()?, finding, is_released: false });
                self.ledger.last_rival = Some(time);
            }
        }
        Ok(())
    }
}
