//! Rows of the SPSC ring. An operation is one item pushed and popped.

mod ends;
pub(super) mod rig;

use std::{array, hint};

use ends::{Pop, Push};
use ringbuf::traits::Split;
use sigring::ring::spsc::SpscRingView;

use crate::{Case, Lap, Row};

const CAPACITY: usize = 4096;
const BATCH: usize = 64;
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
    }
    cases.push(Case::new("spsc/u64, one thread, claim per push", claim_per_push));
    cases
}

fn ring<T: 'static>() -> Box<SpscRingView<T>> {
    rig::boxed(SpscRingView::<T>::layout, SpscRingView::init, CAPACITY)
}

fn held<const WORDS: usize>(work: Work) -> Row {
    let ring = ring::<Item<WORDS>>();
    let ours = Row::ours(move || work.lap(ring.producer().unwrap(), ring.consumer().unwrap()).0);
    with_peers::<WORDS>(ours, work).goal(1.0, PEERS)
}

fn claim_per_push() -> Row {
    let (ring, work) = (ring::<Item<1>>(), Work { two_threads: false, batched: false });
    let ours = Row::ours(move || work.lap(&*ring, ring.consumer().unwrap()).0);
    with_peers::<1>(ours, work).show(PEERS)
}

fn with_peers<const WORDS: usize>(row: Row, work: Work) -> Row {
    let mut queue = Box::new(heapless::spsc::Queue::<Item<WORDS>, CAPACITY>::new());
    row.peer("rtrb", work.laps::<WORDS>(rtrb::RingBuffer::new(CAPACITY)))
        .peer("ringbuf", work.laps::<WORDS>(ringbuf::HeapRb::new(CAPACITY).split()))
        .peer("heapless", move || {
            let (producer, consumer) = queue.split();
            work.lap(producer, consumer).0
        })
}

impl Work {
    fn laps<const WORDS: usize>(
        self,
        ends: (impl Push<Item<WORDS>>, impl Pop<Item<WORDS>>),
    ) -> impl FnMut() -> Lap {
        let mut ends = Some(ends);
        move || {
            let (producer, consumer) = ends.take().expect("the last lap gave the ends back");
            let (lap, producer, consumer) = self.lap(producer, consumer);
            ends = Some((producer, consumer));
            lap
        }
    }

    /// Takes the ends by value to give each a cache line of its own, as if its thread owned it.
    fn lap<const WORDS: usize, P: Push<Item<WORDS>>, C: Pop<Item<WORDS>>>(
        self,
        producer: P,
        consumer: C,
    ) -> (Lap, P, C) {
        #[repr(align(128))]
        struct Apart<T>(T);
        let mut ends = (Apart(producer), Apart(consumer));
        let (Apart(producer), Apart(consumer)) = hint::black_box(&mut ends);

        let round: &Round<WORDS> = &hint::black_box(array::from_fn(|place| [place as u64; WORDS]));
        let rounds = if self.batched { 4096 } else { 2048 } / WORDS;
        let (items, sum) = ((rounds * round.len()) as u64, rounds as u64 * sum_of(round));
        let lap = match (self.two_threads, self.batched) {
            (false, false) => {
                Lap::checked(items, sum, || alternate(producer, consumer, round, rounds))
            }
            (false, true) => {
                Lap::checked(items, sum, || alternate_batches(producer, consumer, round, rounds))
            }
            (true, false) => rig::on_two_threads(
                items,
                sum,
                || produce(producer, round, rounds),
                || consume(consumer, items),
            ),
            (true, true) => rig::on_two_threads(
                items,
                sum,
                || produce_batches(producer, round, rounds),
                || consume_batches(consumer, items),
            ),
        };
        (lap, ends.0.0, ends.1.0)
    }
}

#[inline(always)]
fn sum_of<const WORDS: usize>(items: &[Item<WORDS>]) -> u64 {
    items.as_flattened().iter().sum()
}

#[inline(never)]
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

#[inline(never)]
fn alternate_batches<const WORDS: usize>(
    producer: &mut impl Push<Item<WORDS>>,
    consumer: &mut impl Pop<Item<WORDS>>,
    round: &Round<WORDS>,
    rounds: usize,
) -> u64 {
    let (mut sum, mut buffer) = (0, [[0; WORDS]; BATCH]);
    for _ in 0..rounds {
        for batch in round.as_chunks::<BATCH>().0 {
            assert_eq!(producer.many(batch), BATCH);
            let popped = consumer.many(&mut buffer);
            sum += sum_of(&buffer[..popped]);
        }
    }
    sum
}

#[inline(never)]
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

#[inline(never)]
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

#[inline(never)]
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

#[inline(never)]
fn consume_batches<const WORDS: usize>(
    consumer: &mut impl Pop<Item<WORDS>>,
    mut items: u64,
) -> u64 {
    let (mut sum, mut buffer) = (0, [[0; WORDS]; BATCH]);
    while items > 0 {
        match consumer.many(&mut buffer) {
            0 => hint::spin_loop(),
            popped => (sum, items) = (sum + sum_of(&buffer[..popped]), items - popped as u64),
        }
    }
    sum
}
