//! Intervals: adds beside takes, while tables are emptied and used again.
#![cfg(loom)]

mod common;

use std::rc::Rc;

use common::spawn;
use sigring_core::{
    interval::{Intervals, Table},
    stack::StackTable,
    tally::Tally,
};
use sigring_loom::explore;

/// Each table's count of pins wraps at its second pin.
fn about_to_wrap<T: Table + Default>() -> Rc<Intervals<T, 2>> {
    let mut intervals = Intervals::default();
    intervals.skip_pins(usize::MAX - 1);
    Rc::new(intervals)
}

/// Each key is added with itself as its weight, so a count under the wrong key shows.
fn take(keys: &Intervals<Tally<2>, 2>) -> Vec<u64> {
    let mut taken = Vec::new();
    let visited = keys.take(|entry| {
        assert_eq!(entry.count % entry.address, 0);
        taken.extend((0..entry.count / entry.address).map(|_| entry.address));
    });
    assert!(visited.is_ok() || taken.is_empty());
    taken
}

fn sorted(mut keys: Vec<u64>) -> Vec<u64> {
    keys.sort_unstable();
    keys
}

#[test]
fn an_add_to_a_known_or_a_new_key_is_in_exactly_one_interval() {
    for key in [3, 5] {
        explore(20, move || {
            let keys = about_to_wrap::<Tally<2>>();
            keys.pin().add_weighted(0, 3, 3);
            let adding = spawn(&keys, move |keys| assert!(keys.pin().add_weighted(0, key, key)));
            let taking = spawn(&keys, |keys| [take(keys), take(keys)]);
            let [first, second] = taking.join().unwrap();
            adding.join().unwrap();
            assert!(first.contains(&3));
            assert_eq!(sorted([first, second, take(&keys)].concat()), [3, key]);
        });
    }
}

#[test]
fn two_takers_share_the_counts() {
    explore(4, || {
        let keys = about_to_wrap::<Tally<2>>();
        keys.pin().add_pairs(0, &[(3, 3), (5, 5)]);
        let taken = [(); 2].map(|()| spawn(&keys, take)).map(|thread| thread.join().unwrap());
        assert_eq!(sorted(taken.concat()), [3, 5]);
    });
}

#[test]
fn a_stack_is_whole_in_a_table_that_is_used_again() {
    fn take(stacks: &Intervals<StackTable<16>, 2>) -> Vec<u64> {
        let mut taken = Vec::new();
        stacks.take(|entry| taken.extend(entry.frames().chain([entry.count]))).unwrap();
        taken
    }
    explore(20, || {
        let stacks = about_to_wrap::<StackTable<16>>();
        stacks.pin().add_weighted(&[3], 30);
        let adding = spawn(&stacks, |stacks| stacks.pin().add_weighted(&[5], 50).unwrap());
        let taking = spawn(&stacks, |stacks| [take(stacks), take(stacks)].concat());
        let taken = taking.join().unwrap();
        adding.join().unwrap();
        let taken = [taken, take(&stacks)].concat();
        assert!(taken == [3, 30, 5, 50] || taken == [5, 50, 3, 30], "{taken:?}");
    });
}
