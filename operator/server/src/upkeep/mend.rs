//! Makes again what needs no copy: the index, the config, and the entry that ends a commit.

use std::path::Path;

use anyhow::Result;
use borg_contract::integrity::DamageKind;
use borg_storage::format::segments;

use super::{audience::Audience, check::Check};
use crate::volume::history::{self, History};

/// Whether [`run`] has anything to do.
pub fn is_due(repository: &Path, history: &History, puts_back: bool) -> Result<bool> {
    let lacks_index = history.last_commit().is_some() && segments::index(repository)?.is_none();
    // A new index would hide a segment that is still missing.
    let wants_check = history.awaits_check() || (!history.is_damaged() && (history.needs_new_index || lacks_index));
    Ok(wants_check || (puts_back && can_put_back(repository, history)?))
}

/// Only while a commit is lost does this list the segments.
pub fn can_put_back(repository: &Path, history: &History) -> Result<bool> {
    Ok(history.integrity.has(DamageKind::ConfigMissing)
        || (history.damaged_segments().is_empty() && history::lacks_only_its_commit(repository, history)?))
}

/// Without `puts_back`, this makes only the index. No client may be connected. Returns whether it has changed anything.
pub fn run(repository: &Path, audience: &mut Audience<'_>, puts_back: bool) -> Result<bool> {
    let mut changed = false;
    // Only with the config does a lost commit show.
    for _ in [DamageKind::ConfigMissing, DamageKind::CommitLost] {
        let history = history::update(repository, |history| Ok(history.clone()))?;
        if puts_back && can_put_back(repository, &history)? && history::put_back(repository, &history)? {
            changed = true;
            history::want_verify(repository)?;
        }
    }
    let history = history::current(repository)?;
    // A commit counts as back only once the index leads to its manifest.
    let awaits_index = changed && history.integrity.has(DamageKind::CommitLost) && history.lacks_no_segment();
    if awaits_index || is_due(repository, &history, false)? {
        Check::default().by_borg(repository, audience)?;
        changed = true;
    }
    Ok(changed)
}
