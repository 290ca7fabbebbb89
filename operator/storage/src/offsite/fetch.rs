//! Reads a checkpoint from the bucket.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;

use super::{
    Catalog, Listed,
    bucket::{Bucket, Error, ErrorKind},
};
use crate::{
    checkpoint::{Contents, Object},
    format::disk::checksum,
    parallel,
};

const MAX_CONTENTS_BYTES: u64 = 128 << 20;

impl Catalog {
    pub fn contents(&self, bucket: &Bucket, listed: &Listed) -> Result<Contents, Error> {
        let object = &listed.checkpoint.contents;
        let damaged = |fault: &str| {
            let message =
                format!("The checkpoint {} cannot be read, because the object {} {fault}.", listed.id, object.name);
            Error::new(ErrorKind::Damaged, message)
        };
        let stored = self.get(bucket, object, MAX_CONTENTS_BYTES)?;
        let stored = stored.filter(|stored| checksum(stored) == listed.checkpoint.contents_sha256);
        let stored = stored.ok_or_else(|| damaged("is damaged or missing"))?;
        Contents::from_stored(&stored).map_err(|cause| damaged(&format!("is not valid: {cause}")))
    }

    fn get(&self, bucket: &Bucket, object: &Object, max_bytes: u64) -> Result<Option<Vec<u8>>, Error> {
        let versions = || self.objects.get(&object.name).into_iter().flatten().filter(|found| !found.is_delete_marker);
        // A bucket that was copied as a whole has other version IDs.
        let version = versions().find(|found| found.id == object.version_id).or_else(|| versions().next());
        let Some(version) = version else { return Ok(None) };
        Object { name: object.name.clone(), version_id: version.id.clone(), bytes: object.bytes.min(max_bytes) }
            .download(bucket)
    }
}

impl Object {
    /// `None` if the object is missing or too large. The caller checks the hash.
    pub fn download(&self, bucket: &Bucket) -> Result<Option<Vec<u8>>, Error> {
        match bucket.get(&self.name, &self.version_id, self.bytes) {
            Err(error) if matches!(error.kind, ErrorKind::ObjectMissing | ErrorKind::Damaged) => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}

/// Passes each of the `wanted` packs to `place`, and the bytes done and their total to `progress`. A pack that is
/// missing is skipped, so that everything else can still be saved. Each of the `threads` holds one pack in memory.
pub fn download(
    (bucket, catalog): (&Bucket, &Catalog),
    contents: &Contents,
    wanted: &[u64],
    threads: usize,
    place: impl Fn(u64, &[u8]) -> Result<()> + Sync,
    progress: impl Fn(u64, u64) -> Result<()> + Sync,
) -> Result<()> {
    let packs = || wanted.iter().filter_map(|number| contents.packs.get_key_value(number));
    let (done, total) = (AtomicU64::new(0), packs().map(|(_, pack)| pack.bytes).sum());
    progress(0, total)?;
    parallel::try_each(threads, packs(), |(number, pack)| {
        if let Some(bytes) = catalog.get(bucket, pack, u64::MAX)? {
            place(*number, &bytes)?;
            bucket.recycle(bytes);
        }
        progress(done.fetch_add(pack.bytes, Ordering::Relaxed) + pack.bytes, total)
    })
}
