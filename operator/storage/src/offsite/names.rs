//! The names of objects, which have the form `VOLUME/FOLDER/FILE`.

use std::io;

use crate::checkpoint::is_id;

pub(super) const CHECKPOINTS: &str = "checkpoints";
pub(super) const CONTENTS: &str = "contents";
pub(super) const PACKS: &str = "packs";
/// Small objects that prove that the bucket can be written. They hold nothing, and are deleted again.
pub(super) const PROBES: &str = "probes";

pub(super) struct Name<'a> {
    pub volume: &'a str,
    pub folder: &'a str,
    /// The ID at the start of the file's name: that of a checkpoint, or of the batch that uploaded any other object.
    pub id: &'a str,
}

impl<'a> Name<'a> {
    /// `None` for an object that is not ours.
    pub fn parse(name: &'a str) -> Option<Self> {
        let (volume, rest) = name.split_once('/')?;
        let (folder, file) = rest.split_once('/')?;
        let id = file.split(['-', '.']).next()?;
        (is_id(volume) && [CHECKPOINTS, CONTENTS, PACKS, PROBES].contains(&folder)).then_some(Self {
            volume,
            folder,
            id,
        })
    }
}

pub(super) fn of_checkpoint(volume: &str, id: &str) -> String {
    format!("{volume}/{CHECKPOINTS}/{id}.json")
}

pub(super) fn random_id() -> io::Result<String> {
    getrandom::u64().map(|random| format!("{random:016x}")).map_err(|error| io::Error::other(error.to_string()))
}
