//! Deletes everything that one volume has stored.

use super::{
    Catalog, SMALL_REQUESTS,
    bucket::{Bucket, Error, Version},
    names::{CHECKPOINTS, Name},
};
use crate::parallel;

impl Catalog {
    /// The checkpoints go first. If one of them is locked, all data stays, so that whatever is listed can be restored.
    pub fn forget(&self, bucket: &Bucket, volume: &str) -> Result<(), Error> {
        let named = self.objects.values().flatten().filter_map(|version| Some((Name::parse(&version.name)?, version)));
        let (mut checkpoints, rest): (Vec<_>, Vec<_>) =
            named.filter(|(name, _)| name.volume == volume).partition(|(name, _)| name.folder == CHECKPOINTS);
        let delete = |(_, version): (Name<'_>, &Version)| bucket.delete(&version.name, &version.id);
        // The newest is locked for longest, so a refusal comes before anything is deleted.
        checkpoints.sort_by_key(|(_, version)| (version.is_delete_marker, std::cmp::Reverse(version.stored)));
        checkpoints.into_iter().try_for_each(delete)?;
        parallel::try_each(SMALL_REQUESTS, rest, delete)
    }
}
