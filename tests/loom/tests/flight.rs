//! Loom models of the flight recorder. A lane holds two records.
#![cfg(loom)]

mod common;

use std::{mem, num::NonZeroU32, rc::Rc};

use common::spawn;
use sigring_core::ring::flight::{FlightRecorder, Owner};
use sigring_loom::{explore, explore_within};

/// The records' first bytes, and how many were overwritten.
fn snapshot<const LANES: usize>(recorder: &FlightRecorder<LANES, 32>) -> (Vec<u8>, u64) {
    let mut seen = Vec::new();
    let summary = recorder.snapshot(&mut [0; 32], |record| {
        assert_eq!(record.bytes(), [record.bytes()[0]; 8], "torn");
        seen.push(record.bytes()[0]);
    });
    (seen, summary.unwrap().overwritten)
}

/// A lane that has had `start` records gets `before` more, and then `meanwhile` during a snapshot.
fn a_snapshot_is_a_true_stretch(position: u32, start: u64, before: u8, meanwhile: u8) {
    explore_within(if meanwhile == 1 { 3 } else { 1 }, 10, move || {
        let recorder = Rc::new(FlightRecorder::<1, 32>::new());
        recorder.view().start_at(position, start);
        (0..before).for_each(|n| recorder.push(&[n; 8]).unwrap());
        let all = before + meanwhile;
        let writer = spawn(&recorder, move |recorder| {
            let mut lane = recorder.lane().unwrap();
            (before..all).for_each(|n| lane.push(&[n; 8]).unwrap());
        });
        let reader = spawn(&recorder, snapshot);
        writer.join().unwrap();
        let (seen, overwritten) = reader.join().unwrap();
        let first = u8::try_from(overwritten - start).unwrap();
        let end = first + seen.len() as u8;
        assert_eq!(seen, Vec::from_iter(first..end));
        assert!((before..=all).contains(&end) && first <= all - 2, "{first}..{end}");
        assert_eq!(snapshot(&recorder), (vec![all - 2, all - 1], start + u64::from(all) - 2));
    });
}

#[test]
fn a_record_that_is_being_overwritten_is_not_seen() {
    a_snapshot_is_a_true_stretch(1, 0, 2, 1);
}

#[test]
fn a_reader_that_is_lapped_still_counts() {
    a_snapshot_is_a_true_stretch(1, 0, 1, 2);
}

#[test]
fn the_count_is_whole_while_an_era_begins_and_both_cursors_wrap() {
    a_snapshot_is_a_true_stretch(2u32.wrapping_neg(), u32::MAX.into(), 0, 2);
}

#[test]
fn two_writers_hand_one_lane_over() {
    explore(10, || {
        let recorder = Rc::new(FlightRecorder::<1, 32>::new());
        let push = |n| spawn(&recorder, move |it| it.push(&[n; 8]).ok().map(|()| n));
        let accepted = [1, 2].map(push).into_iter().filter_map(|writer| writer.join().unwrap());
        let accepted: Vec<u8> = accepted.collect();
        let (mut seen, overwritten) = snapshot(&recorder);
        seen.sort_unstable();
        assert_eq!(accepted.len() as u64 + recorder.dropped(), 2);
        assert_eq!((seen, overwritten), (accepted, 0));
    });
}

#[test]
fn a_reclaimed_lane_keeps_what_its_dead_writer_finished() {
    static DEAD: Owner = Owner::new(NonZeroU32::MIN);
    explore(3, || {
        let recorder = Rc::new(FlightRecorder::<1, 32>::new());
        let mut lane = recorder.view().with_owner(&DEAD).lane().unwrap();
        let heir = spawn(&recorder, |recorder| recorder.push(&[2; 8]).is_ok());
        lane.push(&[1; 8]).unwrap();
        mem::forget(lane);
        // SAFETY: the only lane with that id was forgotten.
        unsafe { recorder.view().reclaim(|owner| owner == NonZeroU32::MIN) };
        let len = 1 + usize::from(heir.join().unwrap());
        assert_eq!(snapshot(&recorder), ([1, 2][..len].to_vec(), 0));
    });
}
