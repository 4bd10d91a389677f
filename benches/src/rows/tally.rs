//! Rows of the tally. An operation counts one sample, drawn by Zipf's law with exponent 1 from keys
//! that are all in the table already, unless the row says otherwise. With two threads, the time is
//! that of each.

use std::{collections::BTreeMap, ops::AddAssign, rc::Rc, sync::Mutex};

use dashmap::DashMap;
use foldhash::fast::FixedState;
use sigring::{
    interval::Intervals,
    tally::{Tally, TallyView},
};

use super::harness;
use crate::{Case, Lap, Row};

const INDICES: u32 = 8;
const SAMPLES_PER_LAP: usize = 1 << 17;
const INPUT_SLICES: usize = 32;
const BTREE: &str = "nested BTreeMap";

type Key = (u32, u64);

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (size, keys) in [("4k", 1 << 12), ("1M", 1 << 20)] {
        let name = |threads| format!("tally/Zipf, {size} keys, {threads}");
        cases.push(Case::new(name("one thread"), move || one_thread(keys)));
        cases.push(Case::new(name("two threads, sharded"), move || two_threads(keys)));
    }
    cases.push(Case::new("tally/Zipf, 4k keys, one writer on its own shard", own_shard));
    cases.push(Case::new("tally/64k new keys", new_keys));
    cases.push(Case::new("tally/refused when full, 4k slots", refused));
    cases.push(Case::new("tally/intervals of 4k keys, with each take", intervals));
    cases
}

struct Input {
    keys: Vec<Key>,
    samples: Vec<Key>,
}

impl Input {
    fn new(keys: usize) -> Rc<Self> {
        let mut random = fastrand::Rng::with_seed(7);
        // Instructions at uneven distances, in no order of heat.
        let mut keys: Vec<Key> = (0..keys as u64)
            .map(|number| {
                (random.u32(..INDICES), 0x5555_0000_0000 + number * 16 + random.u64(..16))
            })
            .collect();
        random.shuffle(&mut keys);
        let ranks = harness::zipf(keys.len(), &mut random).take(SAMPLES_PER_LAP * INPUT_SLICES);
        let samples = ranks.map(|rank| keys[rank]).collect();
        Rc::new(Self { keys, samples })
    }

    fn stretch(&self, number: usize) -> &[Key] {
        &self.samples[number * SAMPLES_PER_LAP..][..SAMPLES_PER_LAP]
    }

    /// Fills a table in the order that a profile would, and then with the keys not yet drawn.
    /// Returns what its counts must add up to.
    fn fill(&self, mut add: impl FnMut(Key) -> bool) -> u64 {
        count(self.stretch(0), &mut add) + count(&self.keys, &mut add)
    }

    fn laps<Table, Add: Fn(&mut Table, Key) -> bool>(
        self: &Rc<Self>,
        mut table: Table,
        add: Add,
        total: fn(&Table) -> u64,
    ) -> impl FnMut() -> Lap + use<Table, Add> {
        assert_eq!(self.fill(|key| add(&mut table, key)), total(&table));
        let (input, mut turn) = (Rc::clone(self), harness::in_turn(INPUT_SLICES));
        move || {
            let (samples, all) = (input.stretch(turn()), SAMPLES_PER_LAP as u64);
            Lap::checked(all, all, || count(samples, |key| add(&mut table, key)))
        }
    }

    /// `count_on` counts samples as thread 0 or 1.
    fn paired_laps<Count: Fn(usize, &[Key]) -> u64 + Sync>(
        self: &Rc<Self>,
        count_on: Count,
    ) -> impl FnMut() -> Lap + use<Count> {
        for thread in 0..2 {
            self.fill(|key| count_on(thread, &[key]) == 1);
        }
        let (input, mut turn) = (Rc::clone(self), harness::in_turn(INPUT_SLICES));
        move || {
            let (a, b, all) =
                (input.stretch(turn()), input.stretch(turn()), SAMPLES_PER_LAP as u64);
            harness::on_two_threads(all, 2 * all, || count_on(0, a), || count_on(1, b))
        }
    }
}

#[inline(always)]
fn count(samples: &[Key], mut add: impl FnMut(Key) -> bool) -> u64 {
    samples.iter().filter(|key| add(**key)).count() as u64
}

#[inline(always)]
fn bump<Count: AddAssign + From<bool>>(count: &mut Count) -> bool {
    *count += true.into();
    true
}

/// Twice as many slots as keys, as the tally's documentation advises.
fn tally(keys: usize) -> Box<TallyView> {
    harness::boxed(TallyView::layout, TallyView::init, 2 * keys)
}

fn dashmap(keys: usize) -> DashMap<Key, u64, FixedState> {
    DashMap::with_capacity_and_hasher(keys, FixedState::default())
}

/// Each row has another type of count. With several callers, `entry` would no longer be inlined.
fn hashbrown<Count>(keys: usize) -> hashbrown::HashMap<Key, Count, FixedState> {
    hashbrown::HashMap::with_capacity_and_hasher(keys, FixedState::default())
}

fn one_thread(keys: usize) -> Row {
    let input = Input::new(keys);
    let ours = input.laps(
        tally(keys),
        |tally, (index, address)| tally.add(index, address),
        |tally| tally.iter().map(|entry| entry.count).sum(),
    );
    let nested = input.laps(
        BTreeMap::<u32, BTreeMap<u64, u64>>::new(),
        |maps, (index, address)| bump(maps.entry(index).or_default().entry(address).or_default()),
        |maps| maps.values().flat_map(BTreeMap::values).sum(),
    );
    with_hash_maps(Row::ours(ours).peer(BTREE, nested).goal(4.0, &[BTREE]), &input)
        .show(&["hashbrown"])
}

fn own_shard() -> Row {
    const KEYS: usize = 1 << 12;
    let (input, tally) = (Input::new(KEYS), &*Box::leak(Box::new(Tally::<{ 2 * KEYS }>::new())));
    let ours = input.laps(
        (tally.claim_shard(0, 1).unwrap(), tally),
        |(shard, _), (index, address)| shard.add(index, address),
        |(_, tally)| tally.iter().map(|entry| entry.count).sum(),
    );
    with_hash_maps(Row::ours(ours), &input).goal(1.0, &["hashbrown"])
}

fn with_hash_maps(row: Row, input: &Rc<Input>) -> Row {
    let dashmap = input.laps(
        dashmap(input.keys.len()),
        |map, key| bump(&mut *map.entry(key).or_default()),
        |map| map.iter().map(|entry| *entry.value()).sum(),
    );
    let hashbrown = input.laps(
        hashbrown::<u64>(input.keys.len()),
        |map, key| bump(map.entry(key).or_default()),
        |map| map.values().sum(),
    );
    row.peer("dashmap", dashmap).peer("hashbrown", hashbrown).goal(3.0, &["dashmap"])
}

fn two_threads(keys: usize) -> Row {
    let (input, tally, map) = (Input::new(keys), tally(2 * keys), dashmap(keys));
    let ours = input.paired_laps(move |thread, samples| {
        let shard = tally.shard(thread, 2);
        count(samples, |(index, address)| shard.add(index, address))
    });
    let dashmap = input.paired_laps(move |_, samples| {
        count(samples, |key| bump(&mut *map.entry(key).or_default()))
    });
    Row::ours(ours).peer("dashmap", dashmap).goal(3.0, &["dashmap"])
}

/// Both have their room reserved. Emptying is not timed.
fn new_keys() -> Row {
    const KEYS: usize = 1 << 16;
    let (input, mut map, all) = (Input::new(KEYS), hashbrown::<i64>(KEYS), KEYS as u64);
    let ours = Rc::clone(&input);
    Row::ours(move || {
        let tally = tally(KEYS);
        Lap::checked(all, all, || count(&ours.keys, |(index, address)| tally.add(index, address)))
    })
    .peer("hashbrown", move || {
        // Ours has just been zeroed, so this brings the peer's buckets into the cache too.
        map.extend(input.keys.iter().map(|key| (*key, 0)));
        map.clear();
        Lap::checked(all, all, || count(&input.keys, |key| bump(map.entry(key).or_default())))
    })
    .goal(0.8, &["hashbrown"])
}

/// The peer only finds that the key is absent.
fn refused() -> Row {
    const SLOTS: usize = 1 << 12;
    let (input, tally, map) = (Input::new(4 * SLOTS), tally(SLOTS / 2), dashmap(SLOTS));
    let (early, late) = input.keys.split_at(3 * SLOTS);
    count(early, |key| tally.add(key.0, key.1) && map.insert(key, 1).is_none());
    let (ours, theirs, all) = (late.to_vec(), late.to_vec(), SLOTS as u64);
    Row::ours(move || Lap::checked(all, 0, || count(&ours, |key| tally.add(key.0, key.1))))
        .peer("dashmap", move || {
            Lap::checked(all, 0, || count(&theirs, |key| map.get_mut(&key).is_some()))
        })
        .show(&["dashmap"])
}

/// A lap is one interval: its adds from empty, each under its own pin or lock, and then the take.
fn intervals() -> Row {
    const KEYS: usize = 1 << 12;
    const MAP: &str = "Mutex<hashbrown>";
    fn laps<F: Fn(&[Key]) -> u64>(input: &Rc<Input>, interval: F) -> impl FnMut() -> Lap + use<F> {
        let (input, mut turn) = (Rc::clone(input), harness::in_turn(INPUT_SLICES));
        move || {
            let (samples, all) = (input.stretch(turn()), SAMPLES_PER_LAP as u64);
            Lap::checked(all, all, || interval(samples))
        }
    }
    let (input, map) = (Input::new(KEYS), Mutex::new(hashbrown::<usize>(KEYS)));
    let intervals = Intervals::new([(); 3].map(|()| Box::leak(tally(KEYS))));
    Row::ours(laps(&input, move |samples| {
        count(samples, |(index, address)| intervals.pin().add(index, address));
        let mut taken = 0;
        intervals.take(|entry| taken += entry.count).expect("nobody else takes");
        taken
    }))
    .peer(
        MAP,
        laps(&input, move |samples| {
            let lock = || map.lock().expect("no add panics");
            count(samples, |key| bump(lock().entry(key).or_default()));
            lock().drain().map(|(_, count)| count as u64).sum()
        }),
    )
    .show(&[MAP])
}
