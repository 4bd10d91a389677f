//! The stack table's and the intervals' part in a signal storm.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use sigring_core::{
    interval::Intervals,
    stack::{Entry, StackTable},
    tally::Tally,
};

use super::scramble;

/// More than any of the tables holds.
const KEYS: usize = 160;
const DEEPEST: usize = 20;

static STACKS: StackTable<1024> = StackTable::new();
static KEY_INTERVALS: Intervals<Tally<64>> = Intervals::new([const { Tally::new() }; 3]);
static STACK_INTERVALS: Intervals<StackTable<512>, 2> =
    Intervals::new([const { StackTable::new() }; 2]);

/// Counts by key.
struct Account([AtomicU64; KEYS]);

impl Account {
    const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; KEYS])
    }

    fn enter(&self, key: usize, count: u64) {
        self.0[key].fetch_add(count, Relaxed);
    }

    fn get(&self) -> [u64; KEYS] {
        self.0.each_ref().map(|count| count.load(Relaxed))
    }

    fn balance(&self, name: &str, found: &Self, offered: u64, dropped: u64) {
        let counted: u64 = found.get().iter().sum();
        println!("  {name}: {offered} offered, {counted} counted, {dropped} dropped");
        assert_eq!(found.get(), self.get(), "{name}: lost or duplicated");
        assert_eq!(offered, counted + dropped, "{name}: unaccounted for");
        assert_ne!(counted, 0, "{name}: nothing got through");
    }
}

/// For the stack table, the tally's intervals and the stack table's.
static ACCEPTED: [Account; 3] = [const { Account::new() }; 3];
static FOUND: [Account; 3] = [const { Account::new() }; 3];
static TIMES_NEW: Account = Account::new();
/// Each stack's id plus one, or zero.
static IDS: [AtomicU32; KEYS] = [const { AtomicU32::new(0) }; KEYS];

/// A stack ends with its key. Those of one depth differ only there.
fn stack(key: usize, frames: &mut [u64; DEEPEST]) -> &[u64] {
    let last = key % DEEPEST;
    *frames = std::array::from_fn(|at| if at == last { key as u64 } else { scramble(at as u64) });
    &frames[..=last]
}

fn key_of(entry: Entry<'_>) -> usize {
    let key = entry.frames().next_back().expect("an empty stack") as usize;
    assert!(entry.frames().eq(stack(key, &mut [0; DEEPEST]).iter().copied()), "a torn stack");
    key
}

/// Offers one sample to each. It calls `midway` while it holds the intervals' pins.
pub fn add(random: u64, midway: impl Fn()) {
    let (key, mut frames) = (random as usize % KEYS, [0; DEEPEST]);
    let frames = stack(key, &mut frames);
    if let Some(added) = STACKS.add(frames) {
        ACCEPTED[0].enter(key, 1);
        TIMES_NEW.enter(key, added.is_new.into());
        let known = IDS[key].swap(added.id + 1, Relaxed);
        assert!(known == 0 || known == added.id + 1, "a stack has two ids");
    }

    let (keys, stacks) = (KEY_INTERVALS.pin(), STACK_INTERVALS.pin());
    midway();
    ACCEPTED[1].enter(key, keys.add(key as u32, scramble(key as u64)).into());
    if let Some(added) = stacks.add(frames) {
        ACCEPTED[2].enter(key, 1);
        assert_eq!(stacks.get(added.id).map(key_of), Some(key), "a pinned table was emptied");
    }
    drop((keys, stacks));
    if (random >> 48).is_multiple_of(64) {
        take();
    }
}

/// Handlers take too, so either take may be refused.
fn take() {
    _ = KEY_INTERVALS.take(|entry| {
        assert_eq!(entry.address, scramble(entry.index.into()), "a torn key");
        FOUND[1].enter(entry.index as usize, entry.count);
    });
    _ = STACK_INTERVALS.take(|entry| FOUND[2].enter(key_of(entry), entry.count));
}

/// The collector's step.
pub fn read() {
    for entry in STACKS.iter() {
        let last = FOUND[0].0[key_of(entry)].swap(entry.count, Relaxed);
        assert!(last <= entry.count, "a count went back");
    }
    take();
}

/// Once every writer has stopped, and the collector has read again.
pub fn balance(offered: u64) {
    ACCEPTED[0].balance("stack table", &FOUND[0], offered, STACKS.dropped());
    ACCEPTED[1].balance("tally intervals", &FOUND[1], offered, KEY_INTERVALS.dropped());
    ACCEPTED[2].balance("stack intervals", &FOUND[2], offered, STACK_INTERVALS.dropped());
    assert_eq!(TIMES_NEW.get(), FOUND[0].get().map(|count| count.min(1)), "not new exactly once");
}
