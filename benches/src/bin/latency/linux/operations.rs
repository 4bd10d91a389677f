//! The operations that `latency` times, on structures of a profiler's size.

use std::{hint::black_box, sync::{OnceLock, atomic::{AtomicU64, Ordering::Relaxed}}};

use sigring::{
    backtrace,
    event::{Block, Event, EventSet},
    handle::{Handle, HandleCounter, Registry},
    range::{Range, RangeTable},
    ring::{record::RecordRing, spsc::SpscRing},
    stack::StackTable,
    tally::Tally,
    waitcnt::{Instruction, Target, Tracker},
};

pub struct Operation {
    pub structure: &'static str,
    pub name: &'static str,
    /// Takes the number of the call, and returns something of the result.
    pub call: fn(u64) -> u64,
    /// What the consumer, publisher or collector does.
    pub other_side: fn(),
}

const KEYS: u64 = 1024;

static ITEMS: SpscRing<u64, 4096> = SpscRing::new();
static RECORDS: RecordRing<8, 65536> = RecordRing::new();
static HITS: Tally<8192> = Tally::new();
static STACKS: StackTable<{ 1 << 16 }> = StackTable::new();
static RANGES: RangeTable<1024> = RangeTable::new();
static HANDLES: HandleCounter = HandleCounter::new();
static OBJECTS: Registry<u64, 2048> = Registry::new();
static LIVE: [AtomicU64; KEYS as usize] = [const { AtomicU64::new(0) }; KEYS as usize];
static EVENTS: OnceLock<EventSet<128>> = OnceLock::new();

fn key(turn: u64) -> u64 {
    turn.wrapping_mul(0x9e37_79b9) % KEYS
}

fn addresses(turn: u64) -> [u64; 16] {
    std::array::from_fn(|index| key(turn + index as u64) << 12)
}

fn event(key: u64) -> Event {
    Event::new(Block::SQ, 0, key as u32 % 128)
}

pub fn prepare() {
    backtrace::init().unwrap();
    let mut ranges: Vec<_> =
        (0..KEYS).map(|id| Range { start: id << 12, size: 4096, id }).collect();
    let mut publisher = RANGES.publisher().unwrap();
    publisher.build(&mut ranges).unwrap();
    publisher.publish().unwrap();
    for (value, handle) in (0..).zip(&LIVE) {
        handle.store(OBJECTS.insert(value).unwrap().get(), Relaxed);
    }
    let mut events = EventSet::new();
    events.insert_slice(&(0..128).map(event).collect::<Vec<_>>()).unwrap();
    EVENTS.get_or_init(|| events);
}

fn pop_items() {
    ITEMS.consumer().unwrap().clear();
}

fn drain_records() {
    RECORDS.consumer().unwrap().drain(|_| {});
}

fn republish() {
    // With every spare snapshot pinned, the next turn publishes.
    let _ = RANGES.publisher().unwrap().publish();
}

fn collect() {
    OBJECTS.collect();
}

fn pin_object(turn: u64) -> u64 {
    let handle = Handle::new(LIVE[key(turn) as usize].load(Relaxed));
    handle.and_then(|handle| OBJECTS.pin(handle).ok()).map_or(0, |value| *value)
}

/// Walks under `depth` more frames of this function.
#[inline(never)]
fn walk_under(depth: usize) -> u64 {
    if depth > 0 {
        return black_box(walk_under(black_box(depth - 1)));
    }
    let mut frames = [0; 30];
    backtrace::here(&mut frames);
    assert_ne!(frames[29], 0, "the walk was cut");
    frames[29]
}

fn track_a_load_and_a_wait(_: u64) -> u64 {
    let (mut tracker, mut retired) = (Tracker::<16>::new(), 0);
    let target = Target::from_name("gfx942").unwrap();
    for text in black_box(["global_load_dword v1, v0, s[0:1]", "s_waitcnt vmcnt(0)"]) {
        tracker.step(&Instruction::decode(text, target).unwrap(), 0, |_| retired += 1);
    }
    retired
}

const fn operation(
    structure: &'static str,
    name: &'static str,
    call: fn(u64) -> u64,
    other_side: fn(),
) -> Operation {
    Operation { structure, name, call, other_side }
}

/// Those of one structure stand together.
pub static OPERATIONS: &[Operation] = &[
    operation("Floor", "an empty call", |turn| turn, || {}),
    operation("SPSC", "claim and push", |turn| ITEMS.push(turn).is_ok().into(), pop_items),
    operation("SPSC", "claim and push 16", |turn| ITEMS.push_slice(&[turn; 16]) as u64, pop_items),
    operation(
        "Record ring",
        "push 256 B",
        |_| RECORDS.push(&[1; 256]).is_ok().into(),
        drain_records,
    ),
    operation(
        "Record ring",
        "reserve and commit",
        |_| RECORDS.reserve(256).map(|it| it.commit()).is_ok().into(),
        drain_records,
    ),
    operation("Tally", "add", |turn| HITS.add(0, key(turn)).into(), || {}),
    operation("Tally", "add 16", |turn| HITS.add_slice(1, &addresses(turn)) as u64, || {}),
    operation(
        "Range table",
        "pin and find",
        |turn| RANGES.pin().find(key(turn) << 12).map_or(0, |it| it.id),
        republish,
    ),
    operation(
        "Range table",
        "pin and find 16",
        |turn| RANGES.pin().find_batch(&addresses(turn), &mut [None; 16]) as u64,
        republish,
    ),
    operation("Walker", "30 frames, in one call", |_| walk_under(30), || {}),
    operation("Stack table", "add 30 frames", |turn| STACKS.add(&[key(turn); 30]).is_some().into(), || {}),
    operation("Handle counter", "next", |_| HANDLES.next().map_or(0, Handle::get), || {}),
    operation("Registry", "pin and unpin", pin_object, collect),
    operation(
        "Registry",
        "insert and remove",
        |turn| OBJECTS.insert(turn).is_ok_and(|it| OBJECTS.remove(it)).into(),
        collect,
    ),
    operation(
        "Event set",
        "find",
        |turn| EVENTS.get().and_then(|it| it.find(event(key(turn)))).is_some().into(),
        || {},
    ),
    operation("Wait tracker", "decode and step twice", track_a_load_and_a_wait, || {}),
];
