//! What a prefix holds, as anyone with the credentials sees it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{
    SMALL_REQUESTS,
    bucket::{Bucket, Error, ErrorKind, Lock, Version},
    names,
    names::{CHECKPOINTS, Name, PROBES},
};
use crate::{
    checkpoint::{Checkpoint, FORMAT_VERSION, Object, is_id},
    parallel,
};

pub(super) const MAX_CHECKPOINT_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub id: String,
    /// When the bucket stored it.
    pub time: Timestamp,
    pub checkpoint: Checkpoint,
}

#[derive(Debug, Default)]
pub struct Catalog {
    /// Oldest first.
    pub checkpoints: Vec<Listed>,
    /// What no volume of ours would have done, as sentences with their times, oldest first.
    pub tampering: Vec<(Timestamp, String)>,
    /// The IDs of earlier checkpoints that are in an archive storage class, and when they were stored.
    pub archived: Vec<(String, Timestamp)>,
    /// The versions of each object, oldest first.
    pub(super) objects: BTreeMap<String, Vec<Version>>,
}

impl Catalog {
    pub fn read(bucket: &Bucket) -> Result<Self, Error> {
        let mut catalog = Self::default();
        let mut versions = bucket.list("")?;
        versions.sort_by_key(|version| version.stored);
        for version in versions {
            catalog.objects.entry(version.name.clone()).or_default().push(version);
        }
        let is_checkpoint = |version: &&Version| {
            !version.is_delete_marker && Name::parse(&version.name).is_some_and(|name| name.folder == CHECKPOINTS)
        };
        let stored = catalog.objects.values().flatten().filter(is_checkpoint);
        let (bodies, outcome) = parallel::collect(SMALL_REQUESTS, stored, |version| {
            match bucket.get(&version.name, &version.id, MAX_CHECKPOINT_BYTES) {
                // It has expired since the listing.
                Err(error) if error.kind == ErrorKind::ObjectMissing => Ok(None),
                Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
                // An attacker can store an object that cannot be read, which must not hide the others.
                body => Ok(Some((version.clone(), body))),
            }
        });
        outcome?;
        let bodies: Vec<(Version, Result<Vec<u8>, Error>)> = bodies.into_iter().flatten().collect();
        if let Some((_, Err(error))) = bodies.first()
            && bodies.iter().all(|(_, body)| body.as_ref().is_err_and(|error| error.kind != ErrorKind::Damaged))
        {
            return Err(error.clone());
        }
        catalog.take_in(bodies);
        Ok(catalog)
    }

    fn take_in(&mut self, mut bodies: Vec<(Version, Result<Vec<u8>, Error>)>) {
        bodies.sort_by_key(|(version, _)| version.stored);
        // The volume has made a later checkpoint in place of one that a lifecycle rule has moved.
        let volume_of = |version: &Version| Name::parse(&version.name).map(|name| name.volume.to_owned());
        let readable = bodies.iter().filter(|(_, body)| body.is_ok());
        let newest = BTreeMap::from_iter(readable.map(|(version, _)| (volume_of(version), version.stored)));
        let is_superseded = |(version, body): &mut (Version, Result<Vec<u8>, Error>)| {
            body.as_ref().is_err_and(|error| error.kind == ErrorKind::ObjectArchived)
                && newest.get(&volume_of(version)) > Some(&version.stored)
        };
        let archived = bodies.extract_if(.., is_superseded);
        self.archived = archived
            .filter_map(|(version, _)| Some((Name::parse(&version.name)?.id.to_owned(), version.stored)))
            .collect();
        let mut by_id = BTreeMap::new();
        for (version, body) in bodies {
            let body = body.map_err(|error| format!("cannot be read: {}", error.message.trim_end_matches('.')));
            match body.and_then(|body| Ok(parse(&version, &body)?)) {
                // A request that was repeated stores the same bytes twice.
                Ok(listed) => drop(by_id.entry(listed.id.clone()).or_insert(listed)),
                Err(fault) => self.tampering.push((version.stored, format!("The object {} {fault}.", version.name))),
            }
        }
        self.checkpoints = by_id.into_values().collect();
        self.checkpoints.sort_by_key(|listed| (listed.time, listed.checkpoint.position.sequence));

        let ours = self.objects.iter().filter(|(name, _)| Name::parse(name).is_some_and(|name| name.folder != PROBES));
        for (name, versions) in ours {
            let is_other = |version: &&Version| versions.first().is_some_and(|first| first.bytes != version.bytes);
            for version in versions.iter().filter(|version| version.is_delete_marker || is_other(version)) {
                let act = if version.is_delete_marker { "was hidden by a delete marker" } else { "was overwritten" };
                self.tampering.push((version.stored, format!("The object {name} {act}.")));
            }
        }
        self.tampering.sort();
    }

    /// The newest checkpoint, if it is of a damaged repository and so has later backups than `chosen`.
    pub fn incomplete_after(&self, chosen: &Listed) -> Option<&Listed> {
        self.checkpoints.last().filter(|last| !last.checkpoint.complete && last.id != chosen.id)
    }

    /// The lock on the checkpoint's own object, which may have ended.
    pub fn lock_of(&self, bucket: &Bucket, listed: &Listed) -> Result<Option<Lock>, Error> {
        let name = names::of_checkpoint(&listed.checkpoint.position.volume, &listed.id);
        let version = self.objects.get(&name).and_then(|versions| versions.first());
        Ok(version.map(|version| bucket.lock_of(&name, &version.id)).transpose()?.flatten())
    }

    /// Whether the bucket lists every object that the checkpoint needs.
    pub fn has_all_of(&self, bucket: &Bucket, listed: &Listed) -> Result<bool, Error> {
        let archived = bucket.archive_classes(self.objects.values().flatten())?;
        let is_listed = |pack: &Object| {
            self.objects.get(&pack.name).is_some_and(|versions| {
                versions
                    .iter()
                    .any(|version| version.bytes == pack.bytes && !archived.contains(&*version.storage_class))
            })
        };
        match self.contents(bucket, listed) {
            Err(error) if matches!(error.kind, ErrorKind::Damaged | ErrorKind::ObjectArchived) => Ok(false),
            contents => Ok(contents?.packs.values().all(is_listed)),
        }
    }

    /// The first object that is not a probe. A prefix without one has never been used.
    pub fn first_object(&self) -> Option<&str> {
        self.objects.keys().map(String::as_str).find(|name| Name::parse(name).is_none_or(|name| name.folder != PROBES))
    }

    /// The longer prefixes that have checkpoints, each without the catalog's own.
    pub fn prefixes(&self) -> BTreeSet<&str> {
        let is_checkpoint = |name: &str| Name::parse(name).is_some_and(|name| name.folder == CHECKPOINTS);
        let splits = self.objects.keys().flat_map(|name| {
            name.match_indices('/').filter_map(|(at, _)| Some((name.get(..at)?, name.get(at + 1..)?)))
        });
        splits.filter(|(_, rest)| is_checkpoint(rest)).map(|(prefix, _)| prefix).collect()
    }

    /// The bytes that each volume has stored.
    pub fn volumes(&self) -> BTreeMap<&str, u64> {
        let mut volumes = BTreeMap::new();
        for version in self.objects.values().flatten() {
            if let Some(name) = Name::parse(&version.name) {
                *volumes.entry(name.volume).or_default() += version.bytes;
            }
        }
        volumes
    }
}

pub(super) fn parse(version: &Version, body: &[u8]) -> Result<Listed, &'static str> {
    const DAMAGED: &str = "is damaged or forged";
    let name = Name::parse(&version.name).filter(|name| name.id == Checkpoint::id_of(body)).ok_or(DAMAGED)?;
    let value: serde_json::Value = serde_json::from_slice(body).map_err(|_| DAMAGED)?;
    if value.get("version").and_then(serde_json::Value::as_u64) > Some(FORMAT_VERSION.into()) {
        return Err("has a newer format, which only a later release can read");
    }
    let checkpoint: Checkpoint = serde_json::from_value(value).map_err(|_| DAMAGED)?;
    if checkpoint.position.volume != name.volume || !checkpoint.ancestors.iter().all(|earlier| is_id(&earlier.volume)) {
        return Err(DAMAGED);
    }
    Ok(Listed { id: name.id.to_owned(), time: version.stored, checkpoint })
}
