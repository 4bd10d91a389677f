//! Rows of the SPSC ring. An operation is one item pushed and popped.

mod chunks;
mod ends;

use std::{array, hint};

use ends::{Pop, Push};
use ringbuf::traits::Split;
use sigring::ring::spsc::SpscRingView;

use super::harness;
use crate::{Case, Lap, Row};

const CAPACITY: usize = 4096;
const BATCH: usize = 64;
/// The words in a page.
const PLACES: usize = 512;
const PEERS: &[&str] = &["rtrb", "ringbuf", "heapless"];

type Item<const WORDS: usize> = [u64; WORDS];

/// The items that a lap pushes round after round. Their number does not divide the capacity, so
/// reading a stale slot gives a wrong sum.
type Round<const WORDS: usize> = [Item<WORDS>; 3 * BATCH];

#[derive(Clone, Copy)]
struct Work {
    two_threads: bool,
    batched: bool,
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (threads, two_threads) in [("one thread", false), ("two threads", true)] {
        for (calls, batched) in [("single", false), ("batched", true)] {
            let work = Work { two_threads, batched };
            let name = |item| format!("spsc/{item}, {threads}, {calls}");
            cases.push(Case::new(name("u64"), move || held::<1>(work)));
            cases.push(Case::new(name("64 B"), move || held::<8>(work)));
        }
        let name = format!("spsc/u64, {threads}, in place");
        cases.push(Case::new(name, move || chunks::row(two_threads)));
    }
    cases.push(Case::new("spsc/u64, one thread, claim per push", claim_per_push));
    cases
}

fn ring<T: 'static>() -> Box<SpscRingView<T>> {
    harness::boxed(SpscRingView::<T>::layout, SpscRingView::init, CAPACITY)
}

fn held<const WORDS: usize>(work: Work) -> Row {
    let ring = ring::<Item<WORDS>>();
    let ours =
        work.laps(move |turn| turn.lap(&mut ring.producer().ok(), &mut ring.consumer().ok()));
    with_peers::<WORDS>(Row::ours(ours), work).goal(1.0, PEERS)
}

fn claim_per_push() -> Row {
    let (ring, work) = (ring::<Item<1>>(), Work { two_threads: false, batched: false });
    let ours = work.laps(move |turn| turn.lap(&mut Some(&*ring), &mut ring.consumer().ok()));
    with_peers::<1>(Row::ours(ours), work).show(PEERS)
}

fn with_peers<const WORDS: usize>(row: Row, work: Work) -> Row {
    let mut queue = Box::new(heapless::spsc::Queue::<Item<WORDS>, CAPACITY>::new());
    let heapless = move |turn: Turn| {
        let (producer, consumer) = queue.split();
        turn.lap(&mut Some(producer), &mut Some(consumer))
    };
    row.peer("rtrb", work.laps(owning::<WORDS>(rtrb::RingBuffer::new(CAPACITY))))
        .peer("ringbuf", work.laps(owning::<WORDS>(ringbuf::HeapRb::new(CAPACITY).split())))
        .peer("heapless", work.laps(heapless))
}

fn owning<const WORDS: usize>(
    (producer, consumer): (impl Push<Item<WORDS>>, impl Pop<Item<WORDS>>),
) -> impl FnMut(Turn) -> Lap {
    let (mut producer, mut consumer) = (Some(producer), Some(consumer));
    move |turn| turn.lap(&mut producer, &mut consumer)
}

impl Work {
    /// Numbers the laps, so that every queue's items go through the same places.
    fn laps(self, mut lap: impl FnMut(Turn) -> Lap) -> impl FnMut() -> Lap {
        let mut number = harness::in_turn(PLACES);
        move || lap(Turn { work: self, number: number() })
    }
}

struct Turn {
    work: Work,
    number: usize,
}

impl Turn {
    fn lap<const WORDS: usize>(
        self,
        producer: &mut Option<impl Push<Item<WORDS>>>,
        consumer: &mut Option<impl Pop<Item<WORDS>>>,
    ) -> Lap {
        let mut memory = [(); 2].map(|()| vec![0; PLACES + size_of::<Round<WORDS>>() / 8]);
        let [round, buffer] = memory.each_mut();
        let (round, buffer) = (place(round, 37 * self.number), place(buffer, 101 * self.number));
        *round = array::from_fn(|place| [place as u64; WORDS]);
        let round: &Round<WORDS> = hint::black_box(round);
        let rounds = if self.work.batched { 4096 } else { 1024 } / WORDS;
        let (items, sum) = ((rounds * round.len()) as u64, rounds as u64 * sum_of(round));
        match (self.work.two_threads, self.work.batched) {
            (false, false) => Lap::checked(items, sum, || {
                hold(producer, consumer, |p, c| alternate(p, c, round, rounds))
            }),
            (false, true) => Lap::checked(items, sum, || {
                hold(producer, consumer, |p, c| alternate_batches(p, c, round, rounds, buffer))
            }),
            (true, false) => harness::on_two_threads(
                items,
                sum,
                || hold(producer, &mut Some(()), |end, ()| produce(end, round, rounds)),
                || hold(consumer, &mut Some(()), |end, ()| consume(end, items)),
            ),
            (true, true) => harness::on_two_threads(
                items,
                sum,
                || hold(producer, &mut Some(()), |end, ()| produce_batches(end, round, rounds)),
                || hold(consumer, &mut Some(()), |end, ()| consume_batches(end, items, buffer)),
            ),
        }
    }
}

/// Items that start at word `number` of a page. A copy's speed depends on where its two sides lie in
/// their pages, so each lap has other places, the same for every queue.
fn place<const WORDS: usize, const LEN: usize>(
    memory: &mut [u64],
    number: usize,
) -> &mut [Item<WORDS>; LEN] {
    let start = number.wrapping_sub(memory.as_ptr().addr() / 8) % PLACES;
    memory[start..].as_chunks_mut().0.first_chunk_mut().expect("room for a page and the items")
}

/// Runs `work` in a function of its own, with the ends as local variables of the thread that uses
/// them. The compiler cannot see that two ends belong to one queue.
#[inline(never)]
fn hold<A, B>(
    a: &mut Option<A>,
    b: &mut Option<B>,
    work: impl FnOnce(&mut A, &mut B) -> u64,
) -> u64 {
    let (mut first, mut second) = a.take().zip(b.take()).expect("the last lap gave the ends back");
    let result = work(&mut first, &mut second);
    (*a, *b) = (Some(first), Some(second));
    result
}

#[inline(always)]
fn sum_of<const WORDS: usize>(items: &[Item<WORDS>]) -> u64 {
    items.as_flattened().iter().sum()
}

#[inline(always)]
fn alternate<const WORDS: usize>(
    producer: &mut impl Push<Item<WORDS>>,
    consumer: &mut impl Pop<Item<WORDS>>,
    round: &Round<WORDS>,
    rounds: usize,
) -> u64 {
    let mut sum = 0;
    for _ in 0..rounds {
        for &item in round {
            assert!(producer.one(item));
            sum += sum_of(&[consumer.one().expect("an item was pushed")]);
        }
    }
    sum
}

#[inline(always)]
fn alternate_batches<const WORDS: usize>(
    producer: &mut impl Push<Item<WORDS>>,
    consumer: &mut impl Pop<Item<WORDS>>,
    round: &Round<WORDS>,
    rounds: usize,
    buffer: &mut [Item<WORDS>; BATCH],
) -> u64 {
    let mut sum = 0;
    for _ in 0..rounds {
        for batch in round.as_chunks::<BATCH>().0 {
            assert_eq!(producer.many(batch), BATCH);
            let popped = consumer.many(buffer);
            sum += sum_of(&buffer[..popped]);
        }
    }
    sum
}

#[inline(always)]
fn produce<const WORDS: usize>(
    producer: &mut impl Push<Item<WORDS>>,
    round: &Round<WORDS>,
    rounds: usize,
) -> u64 {
    for _ in 0..rounds {
        for &item in round {
            while !producer.one(item) {
                hint::spin_loop();
            }
        }
    }
    0
}

#[inline(always)]
fn consume<const WORDS: usize>(consumer: &mut impl Pop<Item<WORDS>>, mut items: u64) -> u64 {
    let mut sum = 0;
    while items > 0 {
        match consumer.one() {
            Some(item) => (sum, items) = (sum + sum_of(&[item]), items - 1),
            None => hint::spin_loop(),
        }
    }
    sum
}

#[inline(always)]
fn produce_batches<const WORDS: usize>(
    producer: &mut impl Push<Item<WORDS>>,
    round: &Round<WORDS>,
    rounds: usize,
) -> u64 {
    for _ in 0..rounds {
        for batch in round.as_chunks::<BATCH>().0 {
            let mut pushed = producer.many(batch);
            while pushed < BATCH {
                hint::spin_loop();
                pushed += producer.many(&batch[pushed..]);
            }
        }
    }
    0
}

#[inline(always)]
fn consume_batches<const WORDS: usize>(
    consumer: &mut impl Pop<Item<WORDS>>,
    mut items: u64,
    buffer: &mut [Item<WORDS>; BATCH],
) -> u64 {
    let mut sum = 0;
    while items > 0 {
        match consumer.many(buffer) {
            0 => hint::spin_loop(),
            popped => (sum, items) = (sum + sum_of(&buffer[..popped]), items - popped as u64),
        }
    }
    sum
}
