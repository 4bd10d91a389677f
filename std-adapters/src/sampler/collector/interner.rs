//! Small numbers for values that repeat.

use std::hash::{BuildHasher, Hash};

use hashbrown::{DefaultHashBuilder, HashTable};

/// Ids count up from zero, and index [`Interner::values`].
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

impl<T: Hash + Eq> Interner<T> {
    pub fn intern(&mut self, value: T) -> u32 {
        let Self { values, ids, hasher } = self;
        let entry = ids.entry(
            hasher.hash_one(&value),
            |id| values[*id as usize] == value,
            |id| hasher.hash_one(&values[*id as usize]),
        );
        *entry
            .or_insert_with(|| {
                values.push(value);
                values.len() as u32 - 1
            })
            .get()
    }
}
