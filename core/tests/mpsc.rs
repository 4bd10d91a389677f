//! The typed ring for many producers. `tests/loom` has its races.
#![cfg(not(loom))]

mod common;

use std::{collections::VecDeque, iter, mem, thread};

use common::{Drops, Memory, PageAligned, on_small_stack, panics};
use proptest::{collection::vec, prelude::*};
use sigring_core::{
    ClaimError, MemoryError,
    ring::mpsc::{self, MpscRing, MpscRingView, PushError},
};

/// Pushes with and without a producer, and pops, against one queue.
fn follow_a_queue(ring: MpscRingView<'_, [u32; 3]>, steps: &[u8]) {
    let (mut model, mut dropped) = (VecDeque::new(), 0);
    let (mut consumer, mut producer) = (ring.consumer().unwrap(), None::<mpsc::Producer<'_, _>>);
    for (number, step) in (0..).zip(steps) {
        let item = [number; 3];
        let pushed = match (step, &mut producer) {
            (0..3, Some(producer)) => producer.push(item),
            (0..6, _) => ring.push(item),
            (6, _) => {
                producer = producer.take().map_or_else(|| ring.producer().ok(), |_| None);
                continue;
            }
            _ => {
                assert_eq!(consumer.pop(), model.pop_front());
                continue;
            }
        };
        match pushed {
            Ok(()) => model.push_back(item),
            Err(error) => {
                assert_eq!(error.into_inner(), item);
                assert!(producer.is_some() || model.len() == ring.capacity());
                dropped += 1;
            }
        }
        assert_eq!((consumer.len(), ring.dropped()), (model.len(), dropped));
    }
    assert!(iter::from_fn(|| consumer.pop()).eq(model));
}

proptest! {
    #![proptest_config(common::seeded(300))]

    #[test]
    fn one_threads_items_arrive_in_the_order_pushed(
        lanes in 1..8usize,
        lane_capacity in 1..9usize,
        before_wrap in 0..200usize,
        steps in vec(0..11u8, 300),
    ) {
        let mut memory = Memory::new(MpscRingView::<[u32; 3]>::layout(lanes, lane_capacity).unwrap());
        let ring = MpscRingView::init(memory.exact(), lanes, lane_capacity).unwrap();
        assert!(ring.lane_capacity() >= lane_capacity);
        follow_a_queue(ring, &steps);
        follow_a_queue(MpscRing::<_, 3, 128>::starting_at(before_wrap.wrapping_neg()).view(), &steps);
    }
}

#[test]
fn more_threads_than_lanes_each_keep_their_order() {
    const ITEMS: u32 = 5000;
    let ring = &MpscRing::<(usize, u32), 3, 256>::new();
    thread::scope(|scope| {
        for writer in 0..5 {
            scope.spawn(move || {
                let mut producer = None;
                for number in 0..ITEMS {
                    if number % 50 == 0 {
                        producer = producer.take().map_or_else(|| ring.producer().ok(), |_| None);
                    }
                    let item = (writer, number);
                    while match &mut producer {
                        Some(producer) => producer.push(item).is_err(),
                        None => ring.push(item).is_err(),
                    } {
                        thread::yield_now();
                    }
                }
            });
        }
        let (mut consumer, mut next, mut swapped) = (ring.consumer().unwrap(), [0; 5], 0);
        while next != [ITEMS; 5] {
            consumer.drain(|(writer, number)| {
                swapped += u32::from(number != next[writer]);
                next[writer] += 1;
            });
            thread::yield_now();
        }
        assert_eq!(swapped, 0);
    });
}

#[test]
fn a_producer_follows_one_that_came_and_went_during_its_life() {
    let ring = MpscRing::<u8, 2, 128>::new();
    let mut outer = ring.producer().unwrap();
    ring.producer().unwrap().push(1).unwrap();
    outer.push(2).unwrap();
    ring.producer().unwrap().push(3).unwrap();
    let mut consumer = ring.consumer().unwrap();
    assert!(iter::from_fn(|| consumer.pop()).eq([1, 2, 3]));
}

#[test]
fn a_producer_gets_the_lane_with_the_most_room() {
    let ring = MpscRing::<u8, 3, 64>::new();
    ring.push(0).and(ring.producer().unwrap().push(1)).unwrap();
    let mut producer = ring.producer().unwrap();
    assert_eq!([2, 3, 4].map(|item| producer.push(item).is_ok()), [true, true, false]);
}

#[test]
fn a_busy_producer_starves_no_other_and_keeps_no_drain_going() {
    let ring = MpscRing::<u8, 2, 64>::new();
    let [mut quiet, mut busy] = [(); 2].map(|()| ring.producer().unwrap());
    assert_eq!((ring.push(9), ring.producer().err()), (Err(PushError::Busy(9)), Some(ClaimError)));
    busy.push(0).and(quiet.push(1)).unwrap();
    let mut seen = Vec::new();
    ring.consumer().unwrap().drain(|item| {
        seen.push(item);
        let _ = busy.push(0);
    });
    assert_eq!(seen, [0, 1, 0, 0]);
}

#[test]
fn each_item_is_dropped_once_even_if_one_panics_and_the_ends_were_forgotten() {
    let drops = Drops::<5>::new();
    let ring = MpscRing::<_, 2, 64>::new();
    let refused = drops.items_with_panic(2).filter_map(|item| ring.push(item).err()).count();
    let mut consumer = ring.consumer().unwrap();
    drop(consumer.pop());
    assert_eq!((refused, drops.counts()), (1, [1, 0, 0, 0, 1]));
    mem::forget((consumer, ring.producer()));
    assert!(panics(|| drop(ring)));
    assert_eq!(drops.counts(), [1; 5]);
}

#[test]
fn items_may_be_empty_or_over_aligned() {
    let units = MpscRing::<(), 1, 32>::new();
    assert_eq!([(); 3].map(|()| units.push(()).is_ok()), [true, true, false]);
    assert_eq!(units.consumer().unwrap().drain(drop), 2);

    let pages = Box::new(MpscRing::<PageAligned, 1, { mpsc::lane_bytes::<PageAligned>(1) }>::new());
    pages.push(PageAligned(7)).unwrap();
    assert_eq!(pages.consumer().unwrap().pop(), Some(PageAligned(7)));
}

#[test]
fn bad_memory_is_refused_with_its_cause() {
    type Ring<'a> = MpscRingView<'a, u64>;
    for (lanes, capacity) in [(0, 1), (1, 0), (1 << 17, 1), (1, 1 << 26), (1, usize::MAX)] {
        assert_eq!(Ring::layout(lanes, capacity), Err(MemoryError::BadCapacity));
    }
    let mut memory = Memory::new(Ring::layout(2, 4).unwrap());
    assert_eq!(Ring::init(memory.short(), 2, 4).err(), Some(MemoryError::TooSmall));
    assert_eq!(Ring::init(memory.misaligned(), 2, 4).err(), Some(MemoryError::Misaligned));
}

#[test]
fn a_64_mb_ring_is_built_without_the_stack() {
    static RING: MpscRing<u64, 16, { 4 << 20 }> = MpscRing::new();
    on_small_stack(|| {
        RING.push(7).unwrap();
        assert_eq!(RING.consumer().unwrap().pop(), Some(7));
    });
}
