//! The server's JSON files. Each has a version, so that a later release can tell what it reads.

use std::{
    fs::{self, File},
    io::{self, BufReader, Seek},
    path::Path,
};

use borg_storage::format::disk::{self, unless_missing};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

const VERSION: u32 = 1;

/// Reading through [`Versioned`] would take several times the file's size in memory.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize)]
pub struct Versioned<T> {
    pub version: u32,
    #[serde(flatten)]
    pub record: T,
}

impl<T: Serialize> Versioned<T> {
    pub fn write(&self, path: &Path) -> io::Result<()> {
        disk::replace_with(path, |file| Ok(serde_json::to_writer(file, self)?))
    }
}

/// `None` if the file is missing, damaged or of another version.
pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let Some(mut file) = unless_missing(File::open(path))? else { return Ok(None) };
    let is_known = parse(&mut file)?.is_some_and(|Header { version }| version == VERSION);
    if is_known { parse(&mut file) } else { Ok(None) }
}

fn parse<T: DeserializeOwned>(file: &mut File) -> io::Result<Option<T>> {
    file.rewind()?;
    match serde_json::from_reader(BufReader::new(file)) {
        Err(error) if error.is_io() => Err(error.into()),
        parsed => Ok(parsed.ok()),
    }
}

pub fn write(path: &Path, record: &impl Serialize) -> io::Result<()> {
    Versioned { version: VERSION, record }.write(path)
}

pub fn remove(path: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(path)).map(drop)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_damaged_record_is_none_but_one_that_cannot_be_read_is_an_error() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("record.json");
        assert_eq!(read::<Value>(&path).unwrap(), None);
        write(&path, &json!({"bytes": 7})).unwrap();
        assert_eq!(read(&path).unwrap(), Some(json!({"version": 1, "bytes": 7})));
        for damaged in ["", r#"{"version":1"#, r#"{"version":1}x"#, r#"{"version":2}"#] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(read::<Value>(&path).unwrap(), None, "{damaged}");
        }
        assert!(read::<Value>(directory.path()).is_err());
    }
}
