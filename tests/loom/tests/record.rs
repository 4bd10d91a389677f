//! Loom models of the record ring.
#![cfg(loom)]

use std::{mem, num::NonZeroU32};

use loom::{sync::Arc, thread};
use sigring_core::ring::record::{Consumer, Owner, PushError, RecordRing};
use sigring_loom::{explore, explore_within};

fn first_bytes(consumer: &mut Consumer<'_>) -> Vec<u8> {
    let mut seen = Vec::new();
    consumer.drain(|record| {
        let bytes = record.bytes();
        assert!(bytes.iter().all(|byte| *byte == bytes[0]), "torn: {bytes:?}");
        seen.push(bytes[0]);
    });
    assert_eq!(consumer.damaged(), 0);
    seen
}

/// Runs `work` on a new thread, with the ring.
fn spawn<R: Send + Sync + 'static, T: 'static>(
    ring: &Arc<R>,
    work: impl FnOnce(&R) -> T + 'static,
) -> thread::JoinHandle<T> {
    let ring = Arc::clone(ring);
    thread::spawn(move || work(&ring))
}

fn drain_once<const LANES: usize>(ring: &RecordRing<LANES, 32>) -> Vec<u8> {
    ring.consumer().map_or(Vec::new(), |mut consumer| first_bytes(&mut consumer))
}

#[test]
fn a_kept_lane_delivers_in_order_while_its_bytes_are_reused() {
    explore(50, || {
        let ring = Arc::new(RecordRing::<1, 32>::new());
        // SAFETY: the ring is new. The second record then wraps both the lane and `u32`.
        unsafe { ring.view().start_at(24u32.wrapping_neg()) };
        let writer = spawn(&ring, |ring| {
            let mut lane = ring.lane().unwrap();
            (1..=4).filter(|&n| lane.push(&[n; 8]).is_ok()).collect::<Vec<u8>>()
        });
        let reader = spawn(&ring, |ring| [drain_once(ring), drain_once(ring)].concat());
        let (accepted, mut seen) = (writer.join().unwrap(), reader.join().unwrap());
        seen.extend(drain_once(&ring));
        assert_eq!(seen, accepted);
        assert_eq!(accepted.len() as u64 + ring.dropped(), 4);
    });
}

#[test]
fn a_full_lane_is_written_again_only_after_it_was_read() {
    explore(3, || {
        let ring = Arc::new(RecordRing::<1, 32>::new());
        (1..=2).for_each(|n| ring.push(&[n; 8]).unwrap());
        let reader = spawn(&ring, drain_once);
        let writer = spawn(&ring, |ring| ring.push(&[3; 8]).is_ok());
        let (seen, accepted) = (reader.join().unwrap(), writer.join().unwrap());
        assert_eq!([seen, drain_once(&ring)].concat(), [1, 2, 3][..2 + usize::from(accepted)]);
    });
}

/// The writers' copy of the tail says that the lane is full, so each looks at the tail itself. That
/// may have passed the head that it read.
#[test]
fn a_lane_that_is_drained_meanwhile_is_not_taken_for_full() {
    explore(10, || {
        let ring = Arc::new(RecordRing::<1, 32>::new());
        (1..=2).for_each(|n| ring.push(&[n; 8]).unwrap());
        drain_once(&ring);
        let slow = spawn(&ring, |ring| ring.push(&[3; 8]));
        let quick = spawn(&ring, |ring| (ring.push(&[4; 8]), drain_once(ring)).0);
        assert!(![slow, quick].map(|it| it.join().unwrap()).contains(&Err(PushError::Full)));
    });
}

fn two_writers_account_for_every_record<const LANES: usize>() {
    explore(100, || {
        let ring = Arc::new(RecordRing::<LANES, 32>::new());
        let writers = [1, 2].map(|n| spawn(&ring, move |ring| ring.push(&[n; 8]).ok().map(|()| n)));
        let reader = spawn(&ring, drain_once);
        let accepted: Vec<u8> = writers.into_iter().filter_map(|w| w.join().unwrap()).collect();
        let mut seen = reader.join().unwrap();
        seen.extend(drain_once(&ring));
        seen.sort_unstable();
        assert_eq!(seen, accepted);
        assert_eq!(accepted.len() as u64 + ring.dropped(), 2);
    });
}

#[test]
fn two_writers_hand_one_lane_over() {
    two_writers_account_for_every_record::<1>();
}

#[test]
fn two_writers_spread_over_two_lanes() {
    two_writers_account_for_every_record::<2>();
}

#[test]
fn consumers_in_turn_deliver_each_record_once() {
    explore(4, || {
        let ring = Arc::new(RecordRing::<1, 32>::new());
        ring.push(&[1; 8]).unwrap();
        let readers = [(); 2].map(|()| spawn(&ring, drain_once));
        assert_eq!(readers.map(|reader| reader.join().unwrap()).concat(), [1]);
    });
}

#[test]
fn a_reclaimed_lane_keeps_what_its_dead_writer_committed() {
    static DEAD: Owner = Owner::new(NonZeroU32::MIN);
    explore(10, || {
        let ring = Arc::new(RecordRing::<1, 32>::new());
        let dying = spawn(&ring, |ring| {
            let mut lane = ring.view().with_owner(&DEAD).lane()?;
            lane.push(&[1; 8]).unwrap();
            mem::forget(lane);
            Some(1)
        });
        let heir = spawn(&ring, |ring| ring.push(&[2; 8]).ok().map(|()| 2));
        let committed = dying.join().unwrap();
        // SAFETY: the only writer with that id has been joined.
        unsafe { ring.consumer().unwrap().reclaim(|owner| owner == NonZeroU32::MIN) };
        let accepted: Vec<u8> = committed.into_iter().chain(heir.join().unwrap()).collect();
        let mut seen = drain_once(&ring);
        seen.sort_unstable();
        assert_eq!(seen, accepted);
    });
}

#[test]
fn one_of_two_heirs_takes_over_from_a_dead_consumer() {
    static DEAD: Owner = Owner::new(NonZeroU32::MIN);
    explore(4, || {
        let ring = Arc::new(RecordRing::<1, 32>::new());
        ring.push(&[1; 8]).unwrap();
        mem::forget(ring.view().with_owner(&DEAD).consumer());
        let heirs = [(); 2].map(|()| {
            spawn(&ring, |ring| {
                // SAFETY: the only consumer with that id was forgotten.
                let heir =
                    unsafe { ring.view().take_over_consumer(|owner| owner == NonZeroU32::MIN) };
                heir.map(|heir| first_bytes(&mut mem::ManuallyDrop::new(heir))).ok()
            })
        });
        let winners: Vec<_> = heirs.into_iter().filter_map(|heir| heir.join().unwrap()).collect();
        assert_eq!(winners, [[1]]);
    });
}

#[test]
fn a_moving_hint_refuses_no_record_that_has_room() {
    explore(100, || {
        let ring = Arc::new(RecordRing::<5, 32>::new());
        (1..=3).for_each(|n| ring.push(&[n; 8]).unwrap());
        let writer = spawn(&ring, |ring| (4..=5).for_each(|n| ring.push(&[n; 8]).unwrap()));
        let mut seen = drain_once(&ring);
        writer.join().unwrap();
        seen.extend(drain_once(&ring));
        seen.sort_unstable();
        assert_eq!(seen, [1, 2, 3, 4, 5]);
    });
}

/// Each writer is refused `refusals` times, while the count is read.
fn the_count_of_drops_only_grows(start: usize, refusals: &'static [usize]) {
    explore_within(1, 10, move || {
        let ring = Arc::new(RecordRing::<1, 32>::new());
        ring.view().start_dropped_at(start);
        let refuse =
            |&times| spawn(&ring, move |ring| (0..times).for_each(|_| _ = ring.reserve(99)));
        let writers: Vec<_> = refusals.iter().map(refuse).collect();
        let meanwhile = spawn(&ring, RecordRing::dropped).join().unwrap();
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        let end = start.saturating_add(refusals.iter().sum()) as u64;
        assert!((start as u64..=end).contains(&meanwhile), "{meanwhile}");
        assert_eq!(ring.dropped(), end);
    });
}

#[test]
fn the_count_of_drops_never_reads_small_as_it_overflows() {
    the_count_of_drops_only_grows(usize::MAX - 1, &[1, 1]);
}

#[test]
fn the_count_of_drops_is_exact_half_way() {
    the_count_of_drops_only_grows(usize::MAX / 2, &[2]);
}
