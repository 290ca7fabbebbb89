//! A set that keeps only a 128-bit hash of each path, so that millions of paths fit in memory.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
};

#[derive(Default)]
pub struct PathSet {
    hashers: [RandomState; 2],
    hashes: HashSet<[u64; 2]>,
}

impl PathSet {
    pub fn insert(&mut self, path: &[u8]) {
        self.hashes.insert(self.hash(path));
    }

    pub fn contains(&self, path: &[u8]) -> bool {
        self.hashes.contains(&self.hash(path))
    }

    fn hash(&self, path: &[u8]) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(path))
    }
}
