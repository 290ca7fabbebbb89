//! Compares the ledger with a listing of its sub-prefix, to find what has vanished and what someone else has added.

use std::{
    collections::{BTreeSet, HashMap},
    io,
};

use serde::{Deserialize, Serialize};

use super::{
    Ledger,
    bucket::Version,
    names::{self, CHECKPOINTS, Name, PROBES},
};
use crate::checkpoint::Object;

/// Someone else has changed this volume's sub-prefix. It is reported until a person has seen it.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Intrusion {
    pub id: String,
    /// What was found, as a sentence.
    pub finding: String,
    /// Until then, what the intruder has added stays, so that it makes a restore ask.
    pub is_released: bool,
}

impl Ledger {
    /// An object that is missing stays recorded, so a listing that is wrong can cause an upload, but never a deletion.
    /// An object in one of the `archive_classes` cannot be read, and so counts as missing.
    pub(super) fn audit(&mut self, listing: &[Version], archive_classes: &BTreeSet<&str>) -> io::Result<()> {
        let mut newly_archived = None;
        let present = listing.iter().filter(|version| !version.is_delete_marker);
        let listed: HashMap<(&str, &str), &Version> =
            present.clone().map(|found| ((&*found.name, &*found.id), found)).collect();
        for recorded in self.objects.values_mut().filter(|recorded| recorded.is_in(&self.volume)) {
            let Object { name, version_id, bytes } = &recorded.object;
            let is_same = |found: &&Version| found.bytes == *bytes && found.has_etag(recorded.etag.as_deref());
            let found = listed.get(&(name, version_id)).filter(|found| is_same(found)).copied();
            let archived = found.filter(|found| archive_classes.contains(&*found.storage_class));
            if !recorded.is_archived {
                newly_archived = newly_archived.or(archived.cloned());
            }
            recorded.is_archived = archived.is_some();
            recorded.is_missing = recorded.is_damaged || found.is_none() || archived.is_some();
        }
        self.give_up_missing();

        let own: BTreeSet<&str> = self.checkpoints.iter().map(|kept| kept.id.as_str()).collect();
        let mut names = present.filter_map(|version| Name::parse(&version.name));
        let finding = if names.any(|name| name.folder == CHECKPOINTS && !own.contains(name.id)) {
            Some(self.leave_volume()?)
        } else if self.intrusion.is_some() {
            None
        } else if let Some(version) = self.foreign_versions(listing).first() {
            Some(format!("Someone else has deleted or overwritten objects, such as {}.", version.name))
        } else {
            newly_archived.map(|Version { name, storage_class, .. }| {
                format!(
                    "Objects such as {name} were moved to the storage class {storage_class:.40}, in which they cannot be \
                     read, so they are uploaded again. Remove the bucket's lifecycle rule that moves them."
                )
            })
        };
        if let Some(finding) = finding {
            self.intrusion = Some(Intrusion { id: names::random_id()?, finding, is_released: false });
        }
        Ok(())
    }

    /// Makes the next checkpoint due if the newest needs an object that is missing, and has it stored again.
    pub(super) fn give_up_missing(&mut self) {
        for recorded in self.objects.values().filter(|recorded| recorded.is_missing) {
            self.checkpoints.iter_mut().filter(|kept| recorded.is_needed_by(kept)).for_each(|kept| kept.stamp.clear());
        }
        self.keep_segments_in(|recorded| !recorded.is_missing);
    }

    /// The delete markers and the other versions on top of our objects. A repeated upload of ours has the same size.
    pub(super) fn foreign_versions<'a>(&self, listing: &'a [Version]) -> Vec<&'a Version> {
        let own = self.objects.values().map(|recorded| &recorded.object);
        let own: HashMap<&str, &Object> = own.map(|object| (object.name.as_str(), object)).collect();
        let is_foreign = |version: &&Version| {
            let is_data = |name: Name<'_>| name.volume == self.volume && name.folder != PROBES;
            let is_other = |object: &&Object| object.version_id != version.id && object.bytes != version.bytes;
            Name::parse(&version.name).is_some_and(is_data)
                && (version.is_delete_marker || own.get(version.name.as_str()).is_some_and(is_other))
        };
        listing.iter().filter(is_foreign).collect()
    }

    /// A clone of this volume has the same ledger, and so has this volume after it is reverted to a snapshot. The other
    /// writer's checkpoints may need any object, so from now on nothing is deleted there.
    fn leave_volume(&mut self) -> io::Result<String> {
        let own = self.newest().filter(|newest| newest.position.volume == self.volume);
        self.ancestors.extend(own.map(|newest| newest.position.clone()));
        let left = std::mem::replace(&mut self.volume, names::random_id()?);
        self.segments.clear();
        self.batches.clear();
        Ok(format!(
            "There are checkpoints under the ID {left} that this volume has no record of. It was cloned or reverted, or \
             they are forged. They stay, and this volume now writes under another ID."
        ))
    }
}
