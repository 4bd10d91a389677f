//! The stack table: races for a slot and for the last words, and reads beside writers.
#![cfg(loom)]

mod common;

use std::rc::Rc;

use common::spawn;
use sigring_core::stack::{StackTable, StackTableView};
use sigring_loom::explore;

fn counts(table: &StackTableView) -> Vec<(Vec<u64>, u64)> {
    let mut counts: Vec<_> = table.iter().map(|e| (e.frames().collect(), e.count)).collect();
    counts.sort();
    counts
}

/// With fewer frames, a search would come back to the first slot, and hide a wrong look at it.
#[test]
fn a_stack_is_new_once_and_has_one_id() {
    explore(10, || {
        let table = Rc::new(StackTable::<16>::new());
        let add = |weight| spawn(&table, move |table| table.add_weighted(&[8; 5], weight).unwrap());
        let [a, b] = [10, 100].map(add).map(|thread| thread.join().unwrap());
        assert!(a.id == b.id && a.is_new != b.is_new && a.count.max(b.count) == 110);
        assert_eq!(counts(&table), [(vec![8; 5], 110)]);
    });
}

/// Their depth and first frames are the same, and so is their first slot.
#[test]
fn the_loser_of_a_slot_takes_another() {
    explore(10, || {
        let table = Rc::new(StackTable::<16>::new());
        let stack = |root| vec![1, 1, 1, 1, root];
        let add = |root| spawn(&table, move |table| table.add_weighted(&stack(root), root));
        assert!([3, 5].map(add).into_iter().all(|thread| thread.join().unwrap().unwrap().is_new));
        assert_eq!(counts(&table), [(stack(3), 3), (stack(5), 5)]);
    });
}

#[test]
fn stacks_that_race_for_the_last_words_are_counted_or_dropped() {
    explore(4, || {
        let table = Rc::new(StackTable::<16>::new());
        let add = |n| spawn(&table, move |table| table.add_weighted(&[n; 6], n).is_some());
        let (kept, lost) = match [3, 5].map(add).map(|thread| thread.join().unwrap()) {
            [true, false] => (3, 5),
            [false, true] => (5, 3),
            other => panic!("room for one took {other:?}"),
        };
        assert_eq!((counts(&table), table.dropped()), (vec![(vec![kept; 6], kept)], lost));
    });
}

#[test]
fn a_reader_sees_whole_stacks() {
    explore(4, || {
        let table = Rc::new(StackTable::<16>::new());
        let adding = spawn(&table, |table| table.add_weighted(&[3, 5], 7).unwrap());
        let reading = spawn(&table, |table| counts(table));
        assert!(reading.join().unwrap().iter().all(|seen| *seen == (vec![3, 5], 7)));
        adding.join().unwrap();
    });
}
