//! The text in a store: names of counters and kernels, and notes.

use std::sync::{Arc, PoisonError, RwLockReadGuard, RwLockWriteGuard};

use hashbrown::HashMap;

use super::{
    CounterId, Error, KernelId, MAX_NAME_BYTES, MAX_NAMES, MAX_TEXT_BYTES, Record, Store, frame,
};

#[derive(Default)]
struct Names {
    ids: HashMap<Arc<str>, u32>,
    /// A map, because damage leaves gaps.
    names: HashMap<u32, Arc<str>>,
    /// Above every id in use, also those whose names were lost.
    next_id: u64,
}

impl Names {
    fn add(&mut self, id: u32, name: &str) {
        let name = self.names.entry(id).or_insert_with(|| name.into());
        self.ids.entry(name.clone()).or_insert(id);
        self.reserve(id);
    }

    fn reserve(&mut self, id: u32) {
        self.next_id = self.next_id.max(u64::from(id) + 1);
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    counters: Names,
    kernels: Names,
    notes: Vec<Arc<str>>,
    text_bytes: usize,
}

/// One more than the highest ids that a record may use.
#[derive(Clone, Copy)]
pub(super) struct IdBounds {
    pub counters: u64,
    pub kernels: u64,
}

impl Catalog {
    /// Takes in a name or note from the file, unless its body is malformed.
    pub fn load(&mut self, kind: u16, body: &[u8]) -> Option<()> {
        let (id, text) = body.split_first_chunk()?;
        self.add(kind, u32::from_le_bytes(*id), str::from_utf8(text).ok()?);
        Some(())
    }

    /// Keeps the ids of `record` from going to other names, should their own have been lost.
    pub fn reserve_ids(&mut self, record: &Record) {
        self.kernels.reserve(record.dispatch.kernel.0);
        if let Some(highest) = record.values.iter().map(|value| value.0).max() {
            self.counters.reserve(highest.0);
        }
    }

    pub fn id_bounds(&self) -> IdBounds {
        IdBounds { counters: self.counters.next_id, kernels: self.kernels.next_id }
    }

    fn names(&self, kind: u16) -> &Names {
        if kind == frame::COUNTER_NAME { &self.counters } else { &self.kernels }
    }

    fn add(&mut self, kind: u16, id: u32, text: &str) {
        self.text_bytes += text.len();
        match kind {
            frame::COUNTER_NAME => self.counters.add(id, text),
            frame::KERNEL_NAME => self.kernels.add(id, text),
            _ => self.notes.push(text.into()),
        }
    }

    fn check_room(&self, text: &str) -> Result<(), Error> {
        let count = self.counters.names.len() + self.kernels.names.len() + self.notes.len();
        if text.len() > MAX_NAME_BYTES {
            Err(Error::NameTooLong)
        } else if count >= MAX_NAMES || self.text_bytes + text.len() > MAX_TEXT_BYTES {
            Err(Error::TooManyNames)
        } else {
            Ok(())
        }
    }
}

impl Store {
    /// The id of the counter called `name`. A new name is added to the store.
    ///
    /// # Errors
    ///
    /// Only for a new name, as for [`add_note`](Self::add_note).
    pub fn counter(&self, name: &str) -> Result<CounterId, Error> {
        self.intern(frame::COUNTER_NAME, name).map(CounterId)
    }

    /// The id of the kernel called `name`. A new name is added to the store.
    ///
    /// # Errors
    ///
    /// Only for a new name, as for [`add_note`](Self::add_note).
    pub fn kernel(&self, name: &str) -> Result<KernelId, Error> {
        self.intern(frame::KERNEL_NAME, name).map(KernelId)
    }

    /// A counter's name, unless the id is not this store's or damage took the name.
    pub fn counter_name(&self, id: CounterId) -> Option<Arc<str>> {
        self.catalog().counters.names.get(&id.0).cloned()
    }

    /// A kernel's name, unless the id is not this store's or damage took the name.
    pub fn kernel_name(&self, id: KernelId) -> Option<Arc<str>> {
        self.catalog().kernels.names.get(&id.0).cloned()
    }

    /// Every counter's name, in no order.
    #[doc(hidden)]
    pub fn counter_ids(&self) -> HashMap<Arc<str>, CounterId> {
        let catalog = self.catalog();
        catalog.counters.ids.iter().map(|(name, &id)| (name.clone(), CounterId(id))).collect()
    }

    /// Keeps a piece of text with the records, such as where they came from.
    ///
    /// # Errors
    ///
    /// [`Error::NameTooLong`] or [`Error::TooManyNames`] past a limit, [`Error::ReadOnly`],
    /// [`Error::Forked`], and those of [`flush`](Self::flush) if the buffer is full.
    pub fn add_note(&self, text: &str) -> Result<(), Error> {
        self.check_process()?;
        self.add_text(&mut self.catalog_mut(), frame::NOTE, 0, text)
    }

    /// The notes, oldest first.
    pub fn notes(&self) -> Vec<Arc<str>> {
        self.catalog().notes.clone()
    }

    fn intern(&self, kind: u16, name: &str) -> Result<u32, Error> {
        if let Some(&id) = self.catalog().names(kind).ids.get(name) {
            return Ok(id);
        }
        self.check_process()?;
        let mut catalog = self.catalog_mut();
        // Another thread may have added it between the two locks.
        if let Some(&id) = catalog.names(kind).ids.get(name) {
            return Ok(id);
        }
        let id = u32::try_from(catalog.names(kind).next_id).map_err(|_| Error::TooManyNames)?;
        self.add_text(&mut catalog, kind, id, name)?;
        Ok(id)
    }

    fn add_text(&self, catalog: &mut Catalog, kind: u16, id: u32, text: &str) -> Result<(), Error> {
        catalog.check_room(text)?;
        let mut tail = self.tail();
        self.append_frame(&mut tail, kind, 4 + text.len(), |body| {
            body[..4].copy_from_slice(&id.to_le_bytes());
            body[4..].copy_from_slice(text.as_bytes());
            Ok(())
        })?;
        catalog.add(kind, id, text);
        tail.ids = catalog.id_bounds();
        Ok(())
    }

    fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        self.catalog.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn catalog_mut(&self) -> RwLockWriteGuard<'_, Catalog> {
        self.catalog.write().unwrap_or_else(PoisonError::into_inner)
    }
}
