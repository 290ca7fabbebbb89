//! A model of a Borg repository, and of what Borg does with one. It knows nothing of the server.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

const MANIFEST: u32 = 0;

#[derive(Clone, Debug, PartialEq)]
pub struct Archive {
    pub id: u64,
    pub chunks: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Put(u32),
    Delete(u32),
    Manifest(u64, Rc<Vec<Archive>>),
    Commit,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    /// When it was written, which no other segment was.
    pub second: i64,
    pub entries: Vec<Entry>,
    /// The entry that fails its checksum.
    pub rotten: Option<usize>,
    /// Bytes that follow the last whole entry.
    pub rest: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    pub transaction: u64,
    /// The segment and the position of each object.
    pub places: BTreeMap<u32, (u64, usize)>,
    pub hints: Vec<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Repository {
    pub has_config: bool,
    pub segments: BTreeMap<u64, Segment>,
    pub index: Option<Index>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    CannotOpen,
    Integrity,
    NotFound,
}

impl Segment {
    pub fn new(second: i64, entries: Vec<Entry>) -> Self {
        Self { second, entries, rotten: None, rest: 0 }
    }

    pub fn bytes(&self) -> u64 {
        let size = |entry: &Entry| match entry {
            Entry::Put(_) => 100,
            Entry::Delete(_) => 41,
            Entry::Manifest(_, archives) => 200 + 10 * archives.len() as u64,
            Entry::Commit => 9,
        };
        8 + self.rest + self.entries.iter().map(size).sum::<u64>()
    }

    pub fn is_intact(&self) -> bool {
        self.rotten.is_none() && self.rest == 0
    }

    fn is_commit(&self) -> bool {
        self.is_intact() && self.entries == [Entry::Commit]
    }
}

impl Repository {
    pub fn last_commit(&self) -> Option<u64> {
        self.segments.iter().rfind(|(_, segment)| segment.is_commit()).map(|(number, _)| *number)
    }

    /// The transaction of an index that borg was killed before it could replace.
    pub fn outdated_index(&self) -> Option<u64> {
        self.index.as_ref().map(|index| index.transaction).filter(|indexed| Some(*indexed) < self.last_commit())
    }

    /// Brings the index up to the last commit.
    pub fn open(&mut self) -> Result<(), Error> {
        if !self.has_config {
            return Err(Error::CannotOpen);
        }
        let last = self.last_commit().ok_or(Error::CannotOpen)?;
        if self.index.as_ref().is_none_or(|index| index.transaction != last) {
            self.index = Some(self.replay(self.index.clone().filter(|index| index.transaction < last), last)?);
        }
        Ok(())
    }

    fn replay(&self, from: Option<Index>, last: u64) -> Result<Index, Error> {
        let (first, mut places) = from.map_or((0, BTreeMap::new()), |index| (index.transaction + 1, index.places));
        for (number, segment) in self.segments.range(first..=last) {
            if !segment.is_intact() {
                return Err(Error::Integrity);
            }
            for (position, entry) in segment.entries.iter().enumerate() {
                match entry {
                    Entry::Put(chunk) => places.insert(*chunk, (*number, position)),
                    Entry::Manifest(..) => places.insert(MANIFEST, (*number, position)),
                    Entry::Delete(chunk) => places.remove(chunk),
                    Entry::Commit => None,
                };
            }
        }
        Ok(Index {
            transaction: last,
            places,
            hints: self.segments.range(..=last).map(|(number, _)| *number).collect(),
        })
    }

    fn get(&self, object: u32) -> Result<&Entry, Error> {
        let (number, position) =
            self.index.as_ref().and_then(|index| index.places.get(&object)).ok_or(Error::NotFound)?;
        let segment = self.segments.get(number).filter(|segment| segment.rotten != Some(*position));
        let is_it = |entry: &&Entry| match entry {
            Entry::Manifest(..) => object == MANIFEST,
            other => **other == Entry::Put(object),
        };
        segment.and_then(|segment| segment.entries.get(*position)).filter(is_it).ok_or(Error::Integrity)
    }

    pub fn manifest(&self) -> Result<(u64, Vec<Archive>), Error> {
        let Entry::Manifest(id, archives) = self.get(MANIFEST)? else { return Err(Error::Integrity) };
        Ok((*id, archives.to_vec()))
    }

    pub fn extract(&self, archive: &Archive) -> Result<(), Error> {
        archive.chunks.iter().try_for_each(|chunk| self.get(*chunk).map(drop))
    }

    /// What `borg check --archives-only` sees, which reads no chunk.
    pub fn indexes_all_of(&self, archive: &Archive) -> bool {
        self.index.as_ref().is_some_and(|index| archive.chunks.iter().all(|chunk| index.places.contains_key(chunk)))
    }

    /// Writes a transaction that leaves `archives`, without its index. Borg takes every chunk that an archive names for
    /// stored.
    pub fn commit(&mut self, before: &[Archive], archives: Vec<Archive>, clock: &mut i64) {
        let named = |all: &[Archive]| BTreeSet::from_iter(all.iter().flat_map(|archive| archive.chunks.clone()));
        let (old, new) = (named(before), named(&archives));
        let puts = new.difference(&old).copied().map(Entry::Put);
        let data = Vec::from_iter(puts.chain(old.difference(&new).copied().map(Entry::Delete)));
        self.append(data.chunks(2).map(<[Entry]>::to_vec), Entry::Manifest(*clock as u64, archives.into()), clock);
    }

    fn append(&mut self, data: impl Iterator<Item = Vec<Entry>>, manifest: Entry, clock: &mut i64) {
        let last = self.last_commit();
        self.segments.retain(|number, _| Some(*number) <= last);
        for (entries, number) in
            data.chain([vec![manifest], vec![Entry::Commit]]).zip(last.map_or(0, |last| last + 1)..)
        {
            *clock += 1;
            self.segments.insert(number, Segment::new(*clock, entries));
        }
    }

    /// Moves what is still needed out of every segment that has anything else, commits, and removes those segments.
    pub fn compact(&mut self, clock: &mut i64) -> Result<(), Error> {
        let places = self.index.clone().unwrap_or_default().places;
        let is_needed = |number: u64, position, entry: &Entry| matches!(entry, Entry::Put(chunk) if places.get(chunk) == Some(&(number, position)));
        let (mut sparse, mut moved) = (Vec::new(), Vec::new());
        for (number, segment) in self.segments.range(..=self.last_commit().unwrap()) {
            let all = segment.entries.iter().enumerate();
            let needed = Vec::from_iter(
                all.filter(|(position, entry)| is_needed(*number, *position, entry)).map(|(_, entry)| entry.clone()),
            );
            if needed.is_empty() || needed.len() < segment.entries.len() {
                if !segment.is_intact() {
                    return Err(Error::Integrity);
                }
                sparse.push(*number);
                moved.extend(Some(needed).filter(|needed| !needed.is_empty()));
            }
        }
        let manifest = self.get(MANIFEST)?.clone();
        self.append(moved.into_iter(), manifest, clock);
        self.segments.retain(|number, _| !sparse.contains(number));
        Ok(())
    }

    /// `borg check --repository-only`
    pub fn check(&mut self) -> bool {
        self.open().is_ok()
            && self.replay(None, self.last_commit().unwrap()).map(|index| index.places).ok()
                == self.index.clone().map(|index| index.places)
    }

    /// The first half of `borg check --repository-only --repair`, which leaves the index as it is.
    pub fn cut_out_damage(&mut self, clock: &mut i64) {
        let last = self.last_commit();
        self.segments.retain(|number, _| last.is_none_or(|last| *number <= last));
        for segment in self.segments.values_mut() {
            segment.rotten.take().map(|position| segment.entries.remove(position));
            segment.rest = 0;
        }
        if self.last_commit().is_none() {
            *clock += 1;
            let next = self.segments.keys().next_back().map_or(0, |last| last + 1);
            self.segments.insert(next, Segment::new(*clock, vec![Entry::Commit]));
        }
    }
}
