//! What each thread and handler does in a signal storm, and the accounts that have to balance.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sigring_core::{
    handle::{Handle, HandleCounter, PinError, Registry},
    range::{Publisher, Range, RangeTable},
    ring::{
        flight::FlightRecorder,
        mpsc::{self, MpscRing},
        record::{self, RecordRing},
        spsc::{self, SpscRing},
    },
    tally::{Entry, Tally},
};

use super::{
    causal, record as bytes, rules, scramble,
    signals::{DEPTHS, THREADS},
    tables,
};

/// A writer is one thread at one depth, so its calls never overlap.
const WRITERS: usize = THREADS * DEPTHS;
const RANGE_COUNT: u64 = 40;
/// With a slot in each of two shards, more than the tally holds.
const KEYS: usize = 160;

// All small, so that they are often full, busy and wrapping.
static RECORDS: RecordRing<3, 4096> = RecordRing::new();
static FLIGHT: FlightRecorder<2, 1024> = FlightRecorder::new();
static ITEMS: SpscRing<[u64; 2], 64> = SpscRing::starting_at(u32::MAX - 1000);
static TYPED: MpscRing<[u64; 2], 3, 1024> = MpscRing::starting_at(usize::MAX - 1000);
static TALLY: Tally<256> = Tally::new();
static RANGES: RangeTable<{ RANGE_COUNT as usize }> = RangeTable::new();
static OBJECTS: Registry<Object, 32> = Registry::new();
static NUMBERS: HandleCounter = HandleCounter::new();

/// How many ids, and the sum of their hashes: equal for equal sets, whatever their order.
struct Account(AtomicU64, AtomicU64);

impl Account {
    const fn new() -> Self {
        Self(AtomicU64::new(0), AtomicU64::new(0))
    }

    fn enter(&self, id: u64) {
        self.0.fetch_add(1, Relaxed);
        self.1.fetch_add(scramble(id), Relaxed);
    }

    fn get(&self) -> (u64, u64) {
        (self.0.load(Relaxed), self.1.load(Relaxed))
    }
}

/// What a structure took in, and what came out of it.
struct Flow {
    accepted: Account,
    delivered: Account,
}

impl Flow {
    const fn new() -> Self {
        Self { accepted: Account::new(), delivered: Account::new() }
    }

    fn balance(&self, name: &str, offered: u64, dropped: u64) {
        let (delivered, _) = self.delivered.get();
        println!("  {name}: {offered} offered, {delivered} delivered, {dropped} dropped");
        assert_eq!(self.delivered.get(), self.accepted.get(), "{name}: lost or duplicated");
        assert_eq!(offered, delivered + dropped, "{name}: unaccounted for");
        assert_ne!(delivered, 0, "{name}: nothing got through");
    }
}

static CALLS: [AtomicU64; WRITERS] = [const { AtomicU64::new(0) }; WRITERS];
static RECORD_FLOW: Flow = Flow::new();
static ITEM_FLOW: Flow = Flow::new();
static TYPED_FLOW: Flow = Flow::new();
static OBJECT_FLOW: Flow = Flow::new();
static NUMBERS_GIVEN: Account = Account::new();
static KEY_COUNTS: [AtomicU64; KEYS] = [const { AtomicU64::new(0) }; KEYS];
/// The handle of some writer's latest object.
static SHARED_HANDLE: AtomicU64 = AtomicU64::new(0);

/// An id and its hash.
struct Object([u64; 2]);

impl Object {
    fn check(&self) -> u64 {
        // SAFETY: a reference is readable. Volatile, so that each check reads it again.
        let [id, hash] = unsafe { (&raw const self.0).read_volatile() };
        assert_eq!(hash, scramble(id), "a torn or dropped object");
        id
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        OBJECT_FLOW.delivered.enter(self.check());
        // SAFETY: the field is ours. Volatile, so that a reader that is too late sees it.
        unsafe { (&raw mut self.0).write_volatile([0; 2]) };
    }
}

fn range(publication: u64, place: u64) -> Range {
    let shift = publication % 0x40;
    Range { start: 0x1000 * (place + 1) - shift, size: 2 * shift + 1, id: publication }
}

/// Offers one thing to each structure. Now and then it calls `meanwhile` in the middle.
pub fn use_everything(writer: usize, meanwhile: impl Fn()) {
    let id = CALLS[writer].fetch_add(1, Relaxed) * WRITERS as u64 + writer as u64;
    let random = scramble(id);
    let midway = |place| ((random >> 32) % 8 == place).then(&meanwhile);

    if let Ok(mut reservation) = RECORDS.reserve(bytes::len(id)) {
        midway(0);
        bytes::fill(id, &mut reservation);
        reservation.commit();
        RECORD_FLOW.accepted.enter(id);
    }

    let record = &mut [0; bytes::MAX_LEN][..bytes::len(id)];
    bytes::fill(id, record);
    let _ = FLIGHT.push(record);
    if random.is_multiple_of(64) {
        read_flight_recorder();
    }

    let producer = (random & 1 == 0).then(|| ITEMS.producer().ok()).flatten();
    midway(1);
    let pushed = match producer {
        // A short chunk counts no loss. The ring's length can only fall while we hold this end.
        Some(mut producer) if random & 2 == 0 && ITEMS.len() < ITEMS.capacity() => {
            producer.write_chunk_uninit(2).commit_from([[id, random]]) == 1
        }
        Some(mut producer) => producer.push_slice(&[[id, random]]) == 1,
        None => ITEMS.push([id, random]).is_ok(),
    };
    pushed.then(|| ITEM_FLOW.accepted.enter(id));

    let producer = (random & 4 == 0).then(|| TYPED.producer().ok()).flatten();
    midway(4);
    let pushed = producer.map_or_else(|| TYPED.push([id, random]), |mut it| it.push([id, random]));
    pushed.is_ok().then(|| TYPED_FLOW.accepted.enter(id));

    let key = random % KEYS as u64;
    if TALLY.shard(writer / DEPTHS, 2).add(key as u32, scramble(key)) {
        KEY_COUNTS[key as usize].fetch_add(1, Relaxed);
    }

    causal::add(random);
    tables::add(random, || _ = midway(7));

    let (snapshot, place) = (RANGES.pin(), random % RANGE_COUNT);
    let publication = snapshot.find(0x1000).expect("a range is missing").id;
    midway(2);
    assert_eq!(snapshot.find(0x1000 * (place + 1)), Some(range(publication, place)));
    drop(snapshot);

    rules::walk_a_stack(random);
    use_registry(id, || _ = midway(3));
    NUMBERS_GIVEN.enter(NUMBERS.next().unwrap().get());
}

/// Checks each record, and returns how many were ever pushed.
fn read_flight_recorder() -> u64 {
    let summary = FLIGHT.snapshot(&mut [0; 1024], |record| _ = bytes::check(record.bytes()));
    summary.map(|summary| summary.records as u64 + summary.overwritten).unwrap()
}

fn use_registry(id: u64, midway: impl Fn()) {
    let own = OBJECTS.insert(Object([id, scramble(id)])).map_err(std::mem::forget).ok();
    let other = match own {
        Some(own) => {
            OBJECT_FLOW.accepted.enter(id);
            assert_eq!(OBJECTS.pin(own).expect("a live object was not found").check(), id);
            SHARED_HANDLE.swap(own.get(), Relaxed)
        }
        None => SHARED_HANDLE.load(Relaxed),
    };
    let pinned = Handle::new(other).and_then(|other| OBJECTS.pin(other).ok());
    let before = pinned.as_deref().map(Object::check);
    if let Some(own) = own {
        assert!(OBJECTS.remove(own));
        assert_eq!(OBJECTS.pin(own).err(), Some(PinError::NotFound));
    }
    midway();
    assert_eq!(pinned.as_deref().map(Object::check), before, "a pinned object changed");
}

/// The side that is not in a handler: it drains, publishes, collects and reads.
pub struct Collector {
    records: record::Consumer<'static>,
    items: spsc::Consumer<'static, [u64; 2]>,
    typed: mpsc::Consumer<'static, [u64; 2]>,
    publisher: Publisher<'static>,
    publications: u64,
    last_items: [Option<u64>; WRITERS],
    last_typed: [Option<u64>; WRITERS],
    counts: [u64; KEYS],
}

impl Collector {
    pub fn new() -> Self {
        // SAFETY: nothing uses the ring yet.
        unsafe { RECORDS.view().start_at(u32::MAX - 50_000) };
        let mut collector = Self {
            records: RECORDS.consumer().unwrap(),
            items: ITEMS.consumer().unwrap(),
            typed: TYPED.consumer().unwrap(),
            publisher: RANGES.publisher().unwrap(),
            publications: 0,
            last_items: [None; WRITERS],
            last_typed: [None; WRITERS],
            counts: [0; KEYS],
        };
        collector.step();
        collector
    }

    pub fn step(&mut self) {
        self.records.drain(|record| RECORD_FLOW.delivered.enter(bytes::check(record.bytes())));

        let chunk = self.items.read_chunk(8);
        let (in_place, mut items) = (<[_; 2]>::from(chunk.as_slices()).concat(), [[0; 2]; 64]);
        chunk.commit(8);
        let len = self.items.pop_slice(&mut items);
        for [id, hash] in in_place.iter().chain(&items[..len]).copied().chain(self.items.pop()) {
            assert_eq!(hash, scramble(id), "a torn item");
            let last = self.last_items[id as usize % WRITERS].replace(id);
            assert!(last < Some(id), "items came out of order");
            ITEM_FLOW.delivered.enter(id);
        }

        self.typed.drain(|[id, hash]| {
            assert_eq!(hash, scramble(id), "a torn typed item");
            let last = self.last_typed[id as usize % WRITERS].replace(id);
            assert!(last < Some(id), "a writer's typed items came out of order");
            TYPED_FLOW.delivered.enter(id);
        });
        RECORDS.prefault();
        TYPED.prefault();

        let mut ranges: [_; RANGE_COUNT as usize] =
            std::array::from_fn(|n| range(self.publications, n as u64));
        self.publisher.build(&mut ranges).unwrap();
        self.publications += u64::from(self.publisher.publish().is_ok());

        OBJECTS.collect();

        tables::read();
        causal::read();

        for entry in TALLY.read_all(&mut [Entry::default(); KEYS]).unwrap() {
            assert_eq!(entry.address, scramble(entry.index.into()), "a torn key");
            let last = std::mem::replace(&mut self.counts[entry.index as usize], entry.count);
            assert!(last <= entry.count, "a count went back");
        }
    }

    /// Balances the accounts, once every writer has stopped.
    pub fn finish(mut self) {
        self.step();
        let offered = CALLS.iter().map(|calls| calls.load(Relaxed)).sum();
        RECORD_FLOW.balance("record ring", offered, RECORDS.dropped());
        assert_eq!(self.records.damaged(), 0);
        let (pushed, dropped) = (read_flight_recorder(), FLIGHT.dropped());
        println!("  flight recorder: {offered} offered, {pushed} recorded, {dropped} dropped");
        assert_eq!(offered, pushed + dropped, "flight recorder: unaccounted for");
        ITEM_FLOW.balance("SPSC ring", offered, ITEMS.dropped());
        TYPED_FLOW.balance("typed ring", offered, TYPED.dropped());
        OBJECT_FLOW.balance("registry", offered, OBJECTS.dropped());

        let counted: u64 = self.counts.iter().sum();
        println!("  tally: {offered} offered, {counted} counted, {} dropped", TALLY.dropped());
        assert_eq!(self.counts, KEY_COUNTS.each_ref().map(|count| count.load(Relaxed)));
        assert_eq!(offered, counted + TALLY.dropped());

        tables::balance(offered);
        causal::balance(offered);

        println!("  range table: {offered} look-ups in {} publications", self.publications);
        rules::balance();
        let all_numbers = (1..=offered).map(scramble).fold(0, u64::wrapping_add);
        assert_eq!(NUMBERS_GIVEN.get(), (offered, all_numbers), "a handle was given twice");
    }
}
