//! Faults that other queues and maps have shipped, where a structure's own tests do not cover them.
#![cfg(not(loom))]

mod common;

use std::mem;

use common::{Drops, Memory, on_small_stack, panics};
use sigring_core::{
    event::{Block, Event, EventSetView, MAX_CAPACITY},
    handle::Registry,
    ring::{
        record::{PushError, RecordRing},
        spsc::SpscRing,
    },
    waitcnt::TrackerView,
};

#[test]
fn a_lane_stays_full_while_its_positions_wrap() {
    let ring = RecordRing::<1, 64>::new();
    // SAFETY: the ring is new.
    unsafe { ring.view().start_at(160u32.wrapping_neg()) };
    let (mut consumer, mut next) = (ring.consumer().unwrap(), 0u64..);
    let mut fill = || {
        ring.push(&next.next().unwrap().to_le_bytes()).unwrap();
    };
    (0..4).for_each(|_| fill());
    let mut seen = Vec::new();
    for _ in 0..5 {
        consumer.drain(|record| {
            // The record before this one has just made room for one.
            if !seen.is_empty() {
                fill();
            }
            assert_eq!(ring.push(&[0; 8]), Err(PushError::Full));
            seen.push(u64::from_le_bytes(record.bytes().try_into().unwrap()));
        });
    }
    assert!(seen.len() > 12 && seen.iter().copied().eq(0..seen.len() as u64), "{seen:?}");
    assert_eq!(ring.dropped(), seen.len() as u64);
}

#[test]
fn a_panic_in_a_visit_delivers_that_record_again_and_no_other() {
    let ring = RecordRing::<1, 64>::new();
    (1..=3).for_each(|byte| ring.push(&[byte]).unwrap());
    let mut seen = Vec::new();
    assert!(panics(|| {
        ring.consumer().unwrap().drain(|record| {
            seen.push(record.bytes()[0]);
            assert_ne!(seen.len(), 2);
        });
    }));
    ring.consumer().unwrap().drain(|record| seen.push(record.bytes()[0]));
    assert_eq!(seen, [1, 2, 2, 3]);
}

#[test]
fn a_forgotten_reservation_leaves_its_kept_lane_working() {
    let ring = RecordRing::<1, 64>::new();
    let mut lane = ring.lane().unwrap();
    mem::forget(lane.reserve(24).unwrap());
    lane.push(b"next").unwrap();
    assert_eq!(ring.consumer().unwrap().drain(|record| assert_eq!(record.bytes(), b"next")), 1);
}

#[test]
fn a_forgotten_end_makes_the_other_fail_and_not_wait() {
    let ring = SpscRing::<u8, 2>::new();
    mem::forget(ring.consumer().unwrap());
    assert_eq!((ring.push_slice(&[1, 2, 3]), ring.dropped()), (2, 1));

    let ring = SpscRing::<u8, 2>::new();
    ring.push(1).unwrap();
    mem::forget(ring.producer().unwrap());
    assert!(ring.push(2).is_err());
    let mut consumer = ring.consumer().unwrap();
    assert_eq!((consumer.pop(), consumer.pop(), ring.dropped()), (Some(1), None, 1));
}

#[test]
fn a_dropped_registry_drops_each_object_once_even_if_one_panics() {
    let drops = Drops::<4>::new();
    let registry = Registry::<_, 4>::new();
    let handles: Vec<_> =
        drops.items_with_panic(1).map(|item| registry.insert(item).unwrap()).collect();
    registry.remove(handles[2]);
    mem::forget(registry.pin(handles[3]));
    assert!(panics(|| drop(registry)));
    assert_eq!(drops.counts(), [1; 4]);
}

#[test]
fn the_largest_event_set_and_tracker_are_built_in_place() {
    on_small_stack(|| {
        let mut memory = Memory::new(EventSetView::layout(MAX_CAPACITY).unwrap());
        let set = EventSetView::init(memory.exact(), MAX_CAPACITY).unwrap();
        set.insert(Event::new(Block::SQ, 0, 1)).unwrap();
        assert_eq!((set.len(), set.capacity()), (1, MAX_CAPACITY));

        let mut memory = Memory::new(TrackerView::layout(4096).unwrap());
        assert_eq!(TrackerView::init(memory.exact(), 4096).unwrap().capacity(), 4096);
    });
}
