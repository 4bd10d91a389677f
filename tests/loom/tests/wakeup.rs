//! Loom models of the wake-up. A sleeper stays blocked unless its word has changed and some writer
//! was told to make the system call, so that is what each model asks for.
#![cfg(loom)]

mod common;

use std::rc::Rc;

use common::spawn;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use sigring_core::ring::{
    record::RecordRing,
    wakeup::{Wake, Wakeup},
};
use sigring_loom::explore;

/// A wake-up, and the weakest ring that there can be: a relaxed count for each writer.
#[derive(Default)]
struct Shared {
    wakeup: Wakeup,
    pushed: [AtomicUsize; 2],
}

impl Shared {
    /// Whether this writer made the system call.
    fn push(&self, writer: usize) -> bool {
        self.pushed[writer].store(1, Relaxed);
        self.wakeup.notify(1).map(Wake::sent).is_some()
    }

    fn waiting(&self) -> usize {
        self.pushed.iter().map(|count| count.load(Relaxed)).sum()
    }
}

#[test]
fn a_record_is_seen_or_its_writer_wakes_the_consumer() {
    explore(3, || {
        let shared = Rc::new((RecordRing::<1, 32>::new(), Wakeup::new()));
        let consumer = shared.0.consumer().unwrap();
        let writer = spawn(&shared, |(ring, wakeup)| {
            ring.push(&[1; 8]).unwrap();
            wakeup.notify(8).map(Wake::sent).is_some()
        });
        let sleep = shared.1.prepare_sleep(1, || consumer.unread_bytes());
        let has_woken = writer.join().unwrap();
        assert!(sleep.is_none_or(|sleep| sleep.is_over() && has_woken));
    });
}

#[test]
fn the_amounts_of_two_writers_add_up() {
    explore(50, || {
        let shared = Rc::new(Shared::default());
        let writers = [0, 1].map(|writer| spawn(&shared, move |shared| shared.push(writer)));
        let sleep = shared.wakeup.prepare_sleep(2, || shared.waiting());
        let has_woken = writers.map(|writer| writer.join().unwrap()).contains(&true);
        assert!(sleep.is_none_or(|sleep| sleep.is_over() && has_woken));
    });
}

#[test]
fn a_writer_that_is_late_for_one_sleep_does_not_silence_the_next() {
    explore(20, || {
        // The count of sleeps wraps between the two.
        let shared = Rc::new(Shared { wakeup: Wakeup::with_sleeps_left(1), ..Shared::default() });
        let first = shared.wakeup.prepare_sleep(1, || 0).unwrap();
        let late = spawn(&shared, |shared| shared.push(0));
        drop(first);
        let second = shared.wakeup.prepare_sleep(1, || 0);
        // This writer dies before its system call.
        let is_owed = shared.wakeup.notify(1).is_some();
        let has_woken = late.join().unwrap();
        let is_still_owed = shared.wakeup.notify(1).is_some();
        assert!(second.is_none_or(|sleep| sleep.is_over() && (is_still_owed || has_woken)));
        assert!(is_owed || !is_still_owed);
    });
}

#[test]
fn an_urgent_call_ends_this_sleep_or_the_next_and_shows_its_cause() {
    explore(3, || {
        let shared = Rc::new(Shared::default());
        let writer = spawn(&shared, |shared| {
            shared.pushed[0].store(1, Relaxed);
            shared.wakeup.notify_now().map(Wake::sent).is_some()
        });
        // A sleep that is ended or times out, and another sleep.
        let was_ended = shared.wakeup.prepare_sleep(100, || 0).is_none_or(|sleep| sleep.is_over());
        assert!(!was_ended || shared.waiting() == 1);
        let sleep = shared.wakeup.prepare_sleep(100, || 0);
        assert!(sleep.is_some() || shared.waiting() == 1);
        let has_woken = writer.join().unwrap();
        assert!(was_ended || sleep.is_none_or(|sleep| sleep.is_over() && has_woken));
    });
}
