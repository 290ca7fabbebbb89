//! The server's copy of the config for each repokey. Copies are never removed, because any of them may hold the only
//! repokey that opens the archives.

use std::{collections::BTreeMap, fs, io, path::PathBuf};

use borg_storage::format::{
    config::Config,
    disk::{self, is_checksum, modified, unless_missing},
};

use super::Volume;

pub fn directory(volume: &Volume) -> PathBuf {
    volume.own("configs")
}

pub fn keep(volume: &Volume, repokey: &str, text: &str) -> io::Result<()> {
    let path = directory(volume).join(repokey);
    if path.exists() { Ok(()) } else { disk::replace(&path, text.as_bytes()) }
}

/// The copy for `repokey`. If that is empty because the history is lost, this is the newest copy.
pub fn find(volume: &Volume, repokey: &str) -> io::Result<Option<Config>> {
    let copies = disk::entries(&directory(volume))?.into_iter().map(|entry| entry.path());
    let newest = copies.filter(|path| path.extension().is_none());
    let newest = newest.max_by_key(|path| path.metadata().ok().map(|metadata| modified(&metadata)));
    let path = if repokey.is_empty() { newest } else { Some(directory(volume).join(repokey)) };
    let text = path.map(|path| unless_missing(fs::read_to_string(path))).transpose()?.flatten();
    Ok(text.map(|text| Config { text }))
}

/// By file name.
pub fn all(volume: &Volume) -> io::Result<BTreeMap<String, String>> {
    let copies = disk::entries(&directory(volume))?.into_iter();
    let named = copies.filter_map(|copy| Some((copy.file_name().into_string().ok()?, copy.path())));
    let read = |(name, path)| Ok((name, String::from_utf8_lossy(&fs::read(path)?).into_owned()));
    named.filter(|(name, _)| is_checksum(name)).map(read).collect()
}
