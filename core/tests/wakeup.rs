//! The wake-up's answers, one call at a time. `tests/loom` has its races.
#![cfg(not(loom))]

use std::mem;

use sigring_core::ring::{
    record::{RecordRing, record_size},
    wakeup::Wakeup,
};

fn word(wakeup: &Wakeup) -> u32 {
    // SAFETY: no other thread has this wake-up.
    unsafe { wakeup.word().read() }
}

#[test]
fn a_writer_with_no_sleeper_is_told_nothing_and_leaves_nothing() {
    let wakeup = Wakeup::new();
    assert!(wakeup.notify(usize::MAX).is_none());
    assert!(wakeup.prepare_sleep(1, || 0).is_some());
    assert!(wakeup.notify(1).is_none());
}

#[test]
fn a_sleep_ends_when_the_amount_is_reached_and_no_sooner() {
    let wakeup = Wakeup::new();
    let sleep = wakeup.prepare_sleep(10, || 4).unwrap();
    assert!(wakeup.notify(4).is_none() && wakeup.notify(0).is_none());
    assert!(!sleep.is_over() && word(&wakeup) == sleep.value());
    assert!(wakeup.notify(1).is_some());
    assert!(sleep.is_over() && word(&wakeup) != sleep.value());
}

#[test]
fn there_is_no_sleep_when_enough_waits() {
    let wakeup = Wakeup::new();
    for (amount, waiting) in [(0, 1), (1, 1), (10, 10), (usize::MAX, usize::MAX)] {
        assert!(wakeup.prepare_sleep(amount, || waiting).is_none());
        assert!(wakeup.notify(usize::MAX).is_none());
    }
    for (amount, waiting) in [(0, 0), (10, 9), (usize::MAX, 1 << 30)] {
        let sleep = wakeup.prepare_sleep(amount, || waiting).unwrap();
        assert!(wakeup.notify(usize::MAX).is_some() && sleep.is_over());
    }
}

#[test]
fn writers_are_told_to_wake_until_one_has() {
    let wakeup = Wakeup::new();
    let _sleep = wakeup.prepare_sleep(5, || 0).unwrap();
    for _ in 0..10 {
        assert!(wakeup.notify(usize::MAX).is_some() && wakeup.notify(1).is_some());
    }
    wakeup.notify(1).unwrap().sent();
    assert!(wakeup.notify(1).is_none() && wakeup.notify_now().is_none());
}

#[test]
fn a_late_call_does_not_speak_for_a_later_sleep() {
    let wakeup = Wakeup::new();
    let first = wakeup.prepare_sleep(1, || 0).unwrap();
    let late = wakeup.notify(1).unwrap();
    assert!(first.is_over());
    drop(first);
    let _second = wakeup.prepare_sleep(1, || 0).unwrap();
    assert!(wakeup.notify(1).is_some());
    late.sent();
    assert!(wakeup.notify(1).is_some());
}

#[test]
fn an_urgent_call_cancels_one_sleep() {
    let wakeup = Wakeup::new();
    assert!(wakeup.notify_now().is_none());
    assert!(wakeup.prepare_sleep(100, || 0).is_none());
    let sleep = wakeup.prepare_sleep(100, || 0).unwrap();
    assert!(wakeup.notify_now().is_some() && sleep.is_over());
}

#[test]
fn an_urgent_call_just_after_a_time_out_ends_the_next_sleep() {
    for has_asked in [true, false] {
        let wakeup = Wakeup::new();
        let sleep = wakeup.prepare_sleep(100, || 0).unwrap();
        assert!(!has_asked || !sleep.is_over());
        wakeup.notify_now().unwrap().sent();
        drop(sleep);
        assert!(wakeup.prepare_sleep(100, || 0).is_none());
        assert!(wakeup.prepare_sleep(100, || 0).is_some());
    }
}

#[test]
fn a_consumer_that_died_asleep_has_a_successor() {
    let wakeup = Wakeup::new();
    mem::forget(wakeup.prepare_sleep(1, || 0));
    let _sleep = wakeup.prepare_sleep(2, || 0).unwrap();
    assert!(wakeup.notify(1).is_none() && wakeup.notify(1).is_some());
}

#[test]
fn unread_bytes_counts_every_lane_until_it_is_drained() {
    let ring = RecordRing::<2, 64>::new();
    let (mut consumer, mut lane) = (ring.consumer().unwrap(), ring.lane().unwrap());
    lane.push(&[]).unwrap();
    ring.push(&[1; 9]).unwrap();
    assert_eq!(consumer.unread_bytes(), 8 + 24);
    assert_eq!([0, 9, usize::MAX].map(record_size), [8, 24, usize::MAX - 7]);
    consumer.drain(|_| ());
    assert_eq!(consumer.unread_bytes(), 0);
}
