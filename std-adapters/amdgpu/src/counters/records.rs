//! A store's records, as they are and as questions want them.

use std::sync::Arc;

use hashbrown::HashMap;

use super::{Error, accumulators::Renamer, names};
use crate::store::{self, CounterId, KernelId, Record, Scan, Store};

/// The records that damage has left readable.
pub(super) struct Readable<'a> {
    store: &'a Store,
    scan: Scan<'a>,
}

impl<'a> Readable<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, scan: store.scan() }
    }

    /// False at the end. [`Store::condition`] has the damage, so only what came about since the
    /// store was opened is an error here.
    pub fn read(&mut self, record: &mut Record) -> Result<bool, Error> {
        let known = &self.store.condition().damage;
        let is_known = |offset| {
            let span = known.get(known.partition_point(|span| span.end <= offset));
            span.is_some_and(|span| span.contains(&offset))
        };
        loop {
            match self.scan.next_into(record).transpose() {
                Err(store::Error::Damaged { offset, .. }) if is_known(offset) => {}
                outcome => return Ok(outcome?.is_some()),
            }
        }
    }
}

/// Readable records, with one number for all spellings of a kernel, and with accumulators named
/// where the store's writer did not name them.
pub(super) struct Records<'a> {
    readable: Readable<'a>,
    accumulators: Renamer<'static>,
    numbers: HashMap<KernelId, usize>,
    numbers_by_name: HashMap<Arc<str>, usize>,
    /// The name of each kernel met so far, by its number.
    pub kernels: Vec<Arc<str>>,
    pub counters: CounterIds,
    /// The one that `next` has read.
    pub record: Record,
}

impl<'a> Records<'a> {
    pub fn new(store: &'a Store) -> Self {
        let readable = Readable::new(store);
        let counters = CounterIds { by_name: store.counter_ids(), made_up: Vec::new() };
        let mut accumulators = Renamer::new("");
        counters.by_name.iter().for_each(|(name, &id)| accumulators.note(name, id));
        Self {
            readable,
            accumulators,
            numbers: HashMap::new(),
            numbers_by_name: HashMap::new(),
            kernels: Vec::new(),
            counters,
            record: Record::default(),
        }
    }

    /// Reads a record, and returns its kernel's number.
    pub fn next(&mut self) -> Result<Option<usize>, Error> {
        if !self.readable.read(&mut self.record)? {
            return Ok(None);
        }
        let (store, id) = (self.readable.store, self.record.dispatch.kernel);
        self.accumulators
            .rename(store, &mut self.record.values, |name| Ok(self.counters.id(name)))?;
        Ok(Some(*self.numbers.entry(id).or_insert_with(|| {
            let name: Arc<str> = names::without_descriptor(&names::of_kernel(store, id)).into();
            *self.numbers_by_name.entry(name.clone()).or_insert_with(|| {
                self.kernels.push(name);
                self.kernels.len() - 1
            })
        })))
    }

    pub fn counter_name(&self, id: CounterId) -> Arc<str> {
        let made_up = self.counters.made_up.get((u32::MAX - id.0) as usize).cloned();
        made_up.unwrap_or_else(|| names::of_counter(self.readable.store, id))
    }
}

/// A store's counter ids, and more for names that it does not have. Those count down from the top.
pub(super) struct CounterIds {
    pub by_name: HashMap<Arc<str>, CounterId>,
    made_up: Vec<Arc<str>>,
}

impl CounterIds {
    pub fn id(&mut self, name: &str) -> CounterId {
        *self.by_name.entry(name.into()).or_insert_with(|| {
            self.made_up.push(name.into());
            CounterId(u32::MAX - (self.made_up.len() - 1) as u32)
        })
    }
}
