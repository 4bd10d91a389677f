//! Rows of the stack table. An operation counts one stack of 10 to 50 frames, 30 on average. The
//! peer uses the table's hash of a whole stack, has its room reserved, and allocates only for a
//! new stack.

use std::{
    collections::HashMap,
    hash::{BuildHasherDefault, Hasher},
    rc::Rc,
    slice,
    sync::Mutex,
};

use sigring::stack::StackTableView;

use super::harness;
use crate::{Case, Lap, Row};

const STACKS: usize = 1 << 12;
/// A little over half of it is used.
const WORDS: usize = 1 << 18;
const SAMPLES_PER_LAP: usize = 1 << 15;
const INPUT_SLICES: usize = 4;
const MAP: &str = "Mutex<HashMap>";

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("stack table/known stacks, one thread", || {
            known(stacks(STACKS), 1).goal(1.5, &[MAP])
        }),
        Case::new("stack table/known stacks, two threads", || {
            known(stacks(STACKS), 2).goal(2.0, &[MAP])
        }),
        Case::new("stack table/known, alike but for the root", || known(alike(), 1).show(&[MAP])),
        Case::new("stack table/new stacks", new),
        Case::new("stack table/refused when full", refused),
    ]
}

/// The table's own hash.
#[derive(Default)]
struct SameHash(u64);

impl Hasher for SameHash {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        // SAFETY: only the frames of a `[u64]` come here, since its length goes to `write_usize`.
        let frames = unsafe { slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / 8) };
        self.0 = StackTableView::hash(frames);
    }

    #[inline]
    fn write_usize(&mut self, _: usize) {}

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

/// Each stack's id and count.
type Counts = HashMap<Box<[u64]>, (u32, u64), BuildHasherDefault<SameHash>>;

struct Map {
    counts: Mutex<Counts>,
    most: usize,
}

impl Map {
    fn new(most: usize) -> Self {
        Self { counts: Mutex::new(Counts::with_capacity_and_hasher(most, <_>::default())), most }
    }

    #[inline]
    fn add(&self, frames: &[u64]) -> Option<u32> {
        let mut counts = self.counts.lock().expect("no add panics");
        if let Some((id, count)) = counts.get_mut(frames) {
            *count += 1;
            return Some(*id);
        }
        let id = counts.len() as u32;
        (counts.len() < self.most).then(|| counts.insert(frames.into(), (id, 1))).map(|_| id)
    }
}

fn table() -> Box<StackTableView> {
    harness::boxed(StackTableView::layout, StackTableView::init, WORDS)
}

#[inline(always)]
fn add(table: &StackTableView, frames: &[u64]) -> Option<u32> {
    table.add(frames).map(|added| added.id)
}

/// Distinct stacks, leaf first. They share their outer calls, as a program's do. One in eight also
/// has the depth and the inner half of an earlier one.
fn stacks(count: usize) -> Vec<Vec<u64>> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut stacks: Vec<Vec<u64>> = vec![Vec::new()];
    for number in 0..count as u64 {
        let relative = &stacks[random.usize(..stacks.len())];
        let unique = 0x5555_0010_0000 + number * 4;
        let mut stack = Vec::new();
        if number % 8 == 7 && !relative.is_empty() {
            stack.clone_from(relative);
            stack[relative.len() / 2] = unique;
        } else {
            let len = random.usize(10..=50);
            let shared = relative.len().saturating_sub(1).min(len - random.usize(1..6));
            stack.push(unique);
            stack.extend((1..len - shared).map(|_| 0x5555_0000_0000 + random.u64(..4096) * 37));
            stack.extend(&relative[relative.len() - shared..]);
        }
        stacks.push(stack);
    }
    stacks.split_off(1)
}

/// The table's worst case: neither the depth nor the first frames tell these apart.
fn alike() -> Vec<Vec<u64>> {
    let frame = |number: u64| 0x5555_0000_0000 + number * 37;
    (0..STACKS as u64).map(|root| (0..29).chain([root]).map(frame).collect()).collect()
}

#[inline(always)]
fn count(stacks: &[Vec<u64>], add: impl Fn(&[u64]) -> Option<u32>) -> u64 {
    stacks.iter().filter_map(|stack| add(stack)).map(std::hint::black_box).count() as u64
}

/// Stacks, and draws from them by Zipf's law. Each draw has its own copy of the frames, as it has
/// from a walk or a ring.
struct Input {
    stacks: Vec<Vec<u64>>,
    samples: Vec<Vec<u64>>,
}

impl Input {
    fn new(stacks: Vec<Vec<u64>>) -> Rc<Self> {
        let mut random = fastrand::Rng::with_seed(8);
        let ranks = harness::zipf(STACKS, &mut random).take(SAMPLES_PER_LAP * INPUT_SLICES);
        Rc::new(Self { samples: ranks.map(|rank| stacks[rank].clone()).collect(), stacks })
    }

    fn stretch(&self, number: usize) -> &[Vec<u64>] {
        &self.samples[number * SAMPLES_PER_LAP..][..SAMPLES_PER_LAP]
    }

    fn laps<Add: Fn(&[u64]) -> Option<u32> + Sync>(
        self: &Rc<Self>,
        threads: u64,
        add: Add,
    ) -> impl FnMut() -> Lap + use<Add> {
        assert_eq!(count(&self.stacks, &add), STACKS as u64);
        let (input, mut turn) = (Rc::clone(self), harness::in_turn(INPUT_SLICES));
        move || {
            let (input, add, all) = (&*input, &add, SAMPLES_PER_LAP as u64);
            let job = |number| move || count(input.stretch(number), add);
            match threads {
                1 => Lap::checked(all, all, job(turn())),
                _ => harness::on_two_threads(all, 2 * all, job(turn()), job(turn())),
            }
        }
    }
}

fn known(stacks: Vec<Vec<u64>>, threads: u64) -> Row {
    let (input, table, map) = (Input::new(stacks), table(), Map::new(STACKS));
    Row::ours(input.laps(threads, move |frames| add(&table, frames)))
        .peer(MAP, input.laps(threads, move |frames| map.add(frames)))
}

/// Emptying is not timed. For the peer that is a `free` for each stack.
fn new() -> Row {
    let (stacks, all) = (Rc::new(stacks(STACKS)), STACKS as u64);
    let (ours, map) = (Rc::clone(&stacks), Map::new(STACKS));
    Row::ours(move || {
        let table = table();
        Lap::checked(all, all, || count(&ours, |frames| add(&table, frames)))
    })
    .peer(MAP, move || {
        map.counts.lock().expect("no add panics").clear();
        Lap::checked(all, all, || count(&stacks, |frames| map.add(frames)))
    })
    .goal(2.0, &[MAP])
}

/// The peer refuses once it holds as many stacks as the table does.
fn refused() -> Row {
    let (mut stacks, table) = (stacks(4 * STACKS), table());
    let late = Rc::new(stacks.split_off(3 * STACKS));
    let map = Map::new(count(&stacks, |frames| add(&table, frames)) as usize);
    count(&stacks, |frames| map.add(frames));
    let (ours, all) = (Rc::clone(&late), STACKS as u64);
    Row::ours(move || Lap::checked(all, 0, || count(&ours, |frames| add(&table, frames))))
        .peer(MAP, move || Lap::checked(all, 0, || count(&late, |frames| map.add(frames))))
        .show(&[MAP])
}
