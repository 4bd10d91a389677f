//! The record ring against a plain model, and at its edges.
#![cfg(not(loom))]

mod common;

use std::{collections::VecDeque, mem, num::NonZeroU32, ptr::NonNull, thread};

use proptest::prelude::*;
use sigring_core::{
    MemoryError,
    ring::record::{Consumer, Geometry, Owner, PushError, RecordRing, RecordRingView},
};

fn drained(consumer: &mut Consumer<'_>) -> Vec<Vec<u8>> {
    let mut records = Vec::new();
    let count = consumer.drain(|record| {
        let mut copy = vec![0; record.copy_to(&mut [])];
        record.copy_to(&mut copy);
        assert_eq!(copy, record.bytes());
        records.push(copy);
    });
    assert_eq!(count, records.len());
    records
}

fn id(id: u32) -> NonZeroU32 {
    NonZeroU32::new(id).unwrap()
}

/// A lane as the docs describe it: a record takes 8 bytes more, rounded up, in one piece.
#[derive(Clone)]
struct ModelLane {
    records: VecDeque<Vec<u8>>,
    offset: usize,
    used: usize,
}

impl ModelLane {
    const BYTES: usize = 128;

    fn push(&mut self, reserved: usize, record: &[u8]) -> bool {
        let size = |len: usize| 8 + len.next_multiple_of(8);
        let before_end = Self::BYTES - self.offset;
        let skipped = if size(reserved) > before_end { before_end } else { 0 };
        let fits = self.used + skipped + size(reserved) <= Self::BYTES;
        if fits {
            self.used += skipped + size(record.len());
            self.offset = (self.offset + skipped + size(record.len())) % Self::BYTES;
            self.records.push_back(record.to_vec());
        }
        fits
    }
}

#[derive(Clone, Debug)]
enum Step {
    Push { record: Vec<u8>, spare: usize },
    PushKept(Vec<u8>),
    Drain,
}

fn step() -> impl Strategy<Value = Step> {
    let record = || prop::collection::vec(any::<u8>(), 0..60);
    prop_oneof![
        4 => (record(), 0..12usize).prop_map(|(record, spare)| Step::Push { record, spare }),
        2 => record().prop_map(Step::PushKept),
        1 => Just(Step::Drain),
    ]
}

#[repr(align(256))]
struct Memory([u8; 4096]);

const SMALL: Geometry = Geometry { lanes: 2, lane_bytes: 128 };

proptest! {
    #![proptest_config(common::seeded(256))]

    #[test]
    fn behaves_like_a_queue_per_lane(steps in prop::collection::vec(step(), 0..200), back in 0..64u32) {
        let ring = RecordRing::<3, { ModelLane::BYTES }>::new();
        let start = (8 * back).wrapping_neg();
        // SAFETY: the ring is new.
        unsafe { ring.view().start_at(start) };
        let offset = start as usize % ModelLane::BYTES;
        let mut model = vec![ModelLane { records: VecDeque::new(), offset, used: 0 }; 3];
        let (mut kept, mut consumer) = (ring.lane().unwrap(), ring.consumer().unwrap());
        let mut refused = 0;
        for step in steps.into_iter().chain([Step::Drain]) {
            let (result, record, reserved, lanes) = match step {
                Step::Push { record, spare } => {
                    let reserved = record.len() + spare;
                    let result = ring.reserve(reserved).map(|mut reservation| {
                        reservation.truncate(record.len());
                        reservation.copy_from_slice(&record);
                        reservation.commit();
                    });
                    (result, record, reserved, &mut model[1..])
                }
                Step::PushKept(record) => (kept.push(&record), record.clone(), record.len(), &mut model[..1]),
                Step::Drain => {
                    model.iter_mut().for_each(|lane| lane.used = 0);
                    let expected: Vec<_> = model.iter_mut().flat_map(|lane| lane.records.drain(..)).collect();
                    prop_assert_eq!(drained(&mut consumer), expected);
                    continue;
                }
            };
            let expected = if reserved > 56 {
                Err(PushError::TooLong)
            } else if lanes.iter_mut().any(|lane| lane.push(reserved, &record)) {
                Ok(())
            } else {
                Err(PushError::Full)
            };
            prop_assert_eq!(result, expected);
            refused += u64::from(result.is_err());
        }
        prop_assert_eq!((ring.dropped(), consumer.damaged()), (refused, 0));
    }

    #[test]
    fn recovers_from_any_scribble(scribbles in prop::collection::vec(any::<(usize, u8)>(), 1..300)) {
        let mut memory = Box::new(Memory([0; 4096]));
        let memory = NonNull::from(&mut memory.0[..]);
        let size = RecordRingView::layout(SMALL).unwrap().size();
        // SAFETY: zeroed memory that outlives the view.
        let ring = unsafe { RecordRingView::attach(memory, SMALL) }.unwrap();
        let mut cursors = [0; 2];
        let mut consumer = ring.consumer().unwrap().with_private_cursors(&mut cursors);
        while ring.push(&[7; 20]).is_ok() {}
        for (offset, byte) in scribbles {
            // SAFETY: inside the memory, while no operation runs.
            unsafe { memory.cast::<u8>().add(offset % size).write(byte) };
            let _ = ring.push(&[byte; 9]);
        }
        prop_assert!(drained(&mut consumer).len() <= 2 * 128 / 8);
        // SAFETY: no writer holds a lane.
        unsafe { consumer.reclaim(|_| true) };
        prop_assert_eq!(ring.push(b"after"), Ok(()));
        prop_assert_eq!(drained(&mut consumer), [b"after"]);
    }
}

#[test]
fn an_empty_lane_takes_the_longest_record_at_every_cursor() {
    for start in (0..256).step_by(8) {
        let ring = RecordRing::<1, 256>::new();
        // SAFETY: the ring is new.
        unsafe { ring.view().start_at(start) };
        let longest = vec![9; ring.view().max_record_len()];
        assert_eq!(ring.push(&longest), Ok(()), "at {start}");
        assert_eq!(drained(&mut ring.consumer().unwrap()), [longest]);
    }
}

#[test]
fn a_dead_writer_costs_its_lane_until_it_is_reclaimed() {
    let (ring, dead) = (RecordRing::<2, 64>::new(), Owner::new(id(7)));
    let mut lane = ring.view().with_owner(&dead).lane().unwrap();
    lane.push(b"kept").unwrap();
    mem::forget(lane.reserve(8).unwrap());
    mem::forget(lane);

    let live = ring.lane().unwrap();
    assert_eq!(ring.push(b"no lane"), Err(PushError::Busy));
    let mut consumer = ring.consumer().unwrap();
    // SAFETY: the lane of owner 7 was forgotten.
    assert_eq!(unsafe { consumer.reclaim(|owner| owner == id(7)) }, 1);
    ring.push(b"again").unwrap();
    assert_eq!(drained(&mut consumer), [&b"kept"[..], b"again"]);
    drop(live);
}

#[test]
fn a_new_id_owns_none_of_the_old_lanes() {
    let (ring, owner) = (RecordRing::<2, 64>::new(), Owner::new(id(1)));
    let view = ring.view().with_owner(&owner);
    let (mut lane, reservation) = (view.lane().unwrap(), view.reserve(4).unwrap());
    owner.set(id(2));
    assert_eq!(lane.push(b"x"), Err(PushError::Disowned));
    reservation.commit();
    drop(lane);
    assert!(view.lane().is_none());
    assert_eq!((drained(&mut ring.consumer().unwrap()).len(), ring.dropped()), (0, 2));
}

#[test]
fn an_uncommitted_reservation_is_counted_and_frees_its_lane() {
    let ring = RecordRing::<1, 64>::new();
    drop(ring.reserve(4).unwrap());
    ring.push(b"next").unwrap();
    assert_eq!(drained(&mut ring.consumer().unwrap()), [b"next"]);
    assert_eq!(ring.dropped(), 1);
}

#[test]
fn a_held_read_makes_writers_fail_and_not_wait() {
    let ring = RecordRing::<1, 32>::new();
    while ring.push(b"12345678").is_ok() {}
    let mut refusals = Vec::new();
    ring.consumer().unwrap().drain(|_| refusals.push(ring.push(b"12345678")));
    assert_eq!(refusals, [Err(PushError::Full), Ok(())]);
}

#[test]
fn there_is_one_consumer_at_a_time() {
    let ring = RecordRing::<1, 32>::new();
    let first = ring.consumer();
    assert!(first.is_ok() && ring.consumer().is_err() && ring.consumer().is_err());
    drop(first);
    assert!(ring.consumer().is_ok());
}

#[test]
fn more_threads_than_lanes_lose_nothing_uncounted() {
    static RING: RecordRing<2, 1024> = RecordRing::new();
    let mut consumer = RING.consumer().unwrap();
    let mut delivered = 0;
    let mut drain = || {
        delivered += consumer.drain(|record| {
            let bytes = record.bytes();
            assert!(bytes.iter().all(|&byte| usize::from(byte) == bytes.len()), "torn: {bytes:?}");
        });
    };
    let write =
        || (0..20_000).map(|n| n % 50).filter(|&n| RING.push(&[n as u8; 50][..n]).is_ok()).count();
    let writers: Vec<_> = (0..8).map(|_| thread::spawn(write)).collect();
    while !writers.iter().all(|writer| writer.is_finished()) {
        drain();
    }
    let accepted: usize = writers.into_iter().map(|writer| writer.join().unwrap()).sum();
    drain();
    assert_eq!((delivered, RING.dropped()), (accepted, 160_000 - accepted as u64));
}

#[test]
fn a_64_mb_ring_is_built_without_the_stack() {
    static RING: RecordRing<16, { 4 << 20 }> = RecordRing::new();
    let on_a_small_stack = || {
        let geometry = RING.view().geometry();
        let layout = RecordRingView::layout(geometry).unwrap();
        let mut memory = Box::<[u8]>::new_uninit_slice(layout.size() + layout.align());
        let skip = memory.as_ptr().align_offset(layout.align());
        for ring in [RING.view(), RecordRingView::init(&mut memory[skip..], geometry).unwrap()] {
            ring.push(b"big").unwrap();
            assert_eq!(drained(&mut ring.consumer().unwrap()), [b"big"]);
        }
    };
    thread::Builder::new().stack_size(256 << 10).spawn(on_a_small_stack).unwrap().join().unwrap();
}

#[test]
fn bad_memory_is_refused_with_its_cause() {
    let mut memory = Box::new(Memory([0; 4096]));
    let mut error = |bytes: std::ops::Range<usize>, geometry| {
        // SAFETY: zeroed memory, and the view is not used.
        unsafe { RecordRingView::attach(NonNull::from(&mut memory.0[bytes]), geometry) }.err()
    };
    assert_eq!(error(0..4096, SMALL), None);
    assert_eq!(error(0..256, SMALL), Some(MemoryError::TooSmall));
    assert_eq!(error(4..4096, SMALL), Some(MemoryError::Misaligned));
    for (lanes, lane_bytes) in [(0, 64), (1, 16), (1, 100), (usize::MAX, 64)] {
        assert_eq!(error(0..4096, Geometry { lanes, lane_bytes }), Some(MemoryError::BadCapacity));
    }
}

#[test]
fn an_inherited_reservation_neither_writes_nor_counts() {
    let (ring, owner) = (RecordRing::<1, 64>::new(), Owner::new(id(1)));
    let mut inherited = ring.view().with_owner(&owner).reserve(8).unwrap();
    owner.set(id(1));
    assert_eq!(inherited.len(), 8);
    owner.set(id(2));
    assert!(inherited.is_empty() && inherited.as_mut().is_empty());
    drop(inherited);
    assert_eq!((ring.dropped(), ring.lane().is_none()), (0, true));
}

#[test]
fn an_id_that_comes_round_again_revives_nothing() {
    let (ring, owner) = (RecordRing::<2, 64>::new(), Owner::new(id(1)));
    let (view, mut consumer) = (ring.view().with_owner(&owner), ring.consumer().unwrap());
    let (mut old_lane, mut old_reservation) = (view.lane().unwrap(), view.reserve(4).unwrap());
    owner.set(id(2));
    // SAFETY: the owner has given up all that it held under that id.
    assert_eq!(unsafe { consumer.reclaim(|owner| owner == id(1)) }, 2);
    owner.set(id(1));

    let mut heirs = [view.reserve(4).unwrap(), view.reserve(4).unwrap()];
    heirs.iter_mut().for_each(|heir| heir.copy_from_slice(b"heir"));
    assert_eq!(old_lane.push(b"late"), Err(PushError::Disowned));
    old_reservation.fill(0);
    old_reservation.commit();
    drop(old_lane);
    assert!(view.lane().is_none());
    heirs.into_iter().for_each(|heir| heir.commit());
    assert_eq!((drained(&mut consumer), ring.dropped()), (vec![b"heir".to_vec(); 2], 2));
}

#[test]
fn a_dead_consumer_is_taken_over_only_on_proof() {
    let (ring, dead, heir) = (RecordRing::<1, 64>::new(), Owner::new(id(7)), Owner::new(id(8)));
    let mut cursors = [0];
    let consumer = ring.view().with_owner(&dead).consumer().unwrap();
    let mut consumer = consumer.with_private_cursors(&mut cursors);
    (1..=3).for_each(|byte| ring.push(&[byte]).unwrap());
    assert!(common::panics(|| _ = consumer.drain(|record| assert_eq!(record.bytes(), [1]))));
    mem::forget(consumer);

    // SAFETY: the consumer with id 7 was forgotten, and no other ever has that id.
    let take_over =
        || unsafe { ring.view().with_owner(&heir).take_over_consumer(|owner| owner == id(7)) };
    assert!(ring.consumer().is_err());
    let mut consumer = take_over().unwrap();
    assert!(take_over().is_err());
    assert_eq!((drained(&mut consumer), consumer.damaged()), (vec![vec![2], vec![3]], 0));
    drop(consumer);
    assert!(take_over().is_ok());
}

#[test]
fn a_lone_writer_fills_many_lanes_in_order_round_after_round() {
    let ring = RecordRing::<128, 128>::new();
    let (mut consumer, _kept) = (ring.consumer().unwrap(), ring.lane());
    for records in [300, 7, 250, 300] {
        let record = |number: usize| vec![number as u8; number * 7 % 33];
        (0..records).for_each(|number| ring.push(&record(number)).unwrap());
        assert_eq!(drained(&mut consumer), Vec::from_iter((0..records).map(record)));
    }
}

#[test]
fn the_hint_hides_no_room() {
    let ring = RecordRing::<8, 32>::new();
    let mut kept: Vec<_> = (0..3).map(|_| ring.lane().unwrap()).collect();
    let fill = || (0..).take_while(|_| ring.push(&[1; 8]).is_ok()).count();
    assert_eq!(fill(), 10);
    while kept.pop().is_some() {
        assert_eq!(fill(), 2);
    }
    assert_eq!((ring.push(&[]), ring.dropped()), (Err(PushError::Full), 5));
}

#[test]
fn a_writer_keeps_its_lane_through_a_drain_that_leaves_records_there() {
    let ring = RecordRing::<8, 64>::new();
    let mut consumer = ring.consumer().unwrap();
    (0..5).for_each(|number| ring.push(&[number]).unwrap());
    consumer.drain(|record| _ = (record.bytes() == [4]).then(|| ring.push(&[5])));
    ring.push(&[6]).unwrap();
    assert_eq!(drained(&mut consumer), [[5], [6]]);
}
