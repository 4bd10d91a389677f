//! Small numbers for values that repeat. Ids count up from zero, and index `values`.

use std::hash::{BuildHasher, Hash};

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::model::Call;

#[derive(Debug)]
pub struct Interner<T> {
    pub values: Vec<T>,
    ids: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), ids: HashTable::new(), hasher: DefaultHashBuilder::default() }
    }
}

impl<T> Interner<T> {
    /// Gives `value` an id that [`intern`](Self::intern) will never return, so it may be changed.
    pub fn push(&mut self, value: T) -> u32 {
        self.values.push(value);
        self.values.len() as u32 - 1
    }

    /// Frees the index.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }
}

impl<T: Hash + Eq> Interner<T> {
    fn find(&self, hash: u64, value: &T) -> Option<u32> {
        self.ids.find(hash, |id| self.values[*id as usize] == *value).copied()
    }

    pub fn intern(&mut self, value: T) -> u32 {
        let hash = self.hasher.hash_one(&value);
        if let Some(id) = self.find(hash, &value) {
            return id;
        }
        let id = self.push(value);
        self.ids.insert_unique(hash, id, |id| self.hasher.hash_one(&self.values[*id as usize]));
        id
    }
}

impl Interner<Call> {
    /// Most of a new stack is a chain in which each call directly follows its caller. Those are found
    /// by their index, so the hash table grows by one entry a stack, and not by one a frame.
    pub(super) fn call(&mut self, caller: Option<u32>, location: u32) -> u32 {
        let call = Call::new(caller, location);
        let next = caller.map_or(0, |caller| caller + 1);
        match self.values.get(next as usize) {
            None => self.push(call),
            Some(found) if *found == call => next,
            Some(_) => self.intern(call),
        }
    }

    pub(super) fn find_call(&self, caller: Option<u32>, location: u32) -> Option<u32> {
        let (call, next) = (Call::new(caller, location), caller.map_or(0, |caller| caller + 1));
        let is_next = self.values.get(next as usize) == Some(&call);
        is_next.then_some(next).or_else(|| self.find(self.hasher.hash_one(call), &call))
    }
}
