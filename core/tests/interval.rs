//! Intervals: each add in exactly one, and room for good.
#![cfg(not(loom))]

mod common;

use std::{collections::BTreeMap, mem, thread};

use common::Memory;
use proptest::prelude::*;
use sigring_core::{
    ClaimError,
    interval::{Intervals, Pinned},
    stack::{StackTable, StackTableView},
    tally::{Tally, TallyView},
};
use static_assertions::assert_impl_all;

assert_impl_all!(Intervals<Tally<1>>: Send, Sync);
assert_impl_all!(Intervals<&'static mut StackTableView>: Send, Sync);
assert_impl_all!(Pinned<'static, TallyView>: Send, Sync);

type Counts = BTreeMap<u64, u64>;

fn take<const N: usize, const TABLES: usize>(intervals: &Intervals<Tally<N>, TABLES>) -> Counts {
    let mut counts = Counts::new();
    intervals.take(|entry| *counts.entry(entry.address).or_default() += entry.count).unwrap();
    counts
}

fn take_stacks(intervals: &Intervals<&mut StackTableView>) -> Counts {
    let mut counts = Counts::new();
    let taken = intervals.take(|entry| {
        let key = entry.frames().next().unwrap();
        assert!(entry.frames().eq([key; 3]));
        *counts.entry(key).or_default() += entry.count;
    });
    taken.unwrap();
    counts
}

#[derive(Clone, Debug)]
enum Step {
    Pin,
    Unpin(usize),
    /// Under a pin that is held, or else under one of its own.
    Add(usize, u64, u64),
    Take,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        1 => Just(Step::Pin),
        2 => (0..3usize).prop_map(Step::Unpin),
        6 => (0..4usize, 0..12u64, 0..4u64).prop_map(|(pin, key, n)| Step::Add(pin, key, n)),
        3 => Just(Step::Take),
    ];
    prop::collection::vec(step, 0..120)
}

/// Returns the weight that was refused.
fn follow_model<Guard>(
    steps: &[Step],
    pin: impl Fn() -> Guard,
    add: impl Fn(&Guard, u64, u64) -> bool,
    take: impl Fn() -> Counts,
) -> u64 {
    let (mut pins, mut model, mut refused) = (Vec::new(), Counts::new(), 0);
    for step in steps.iter().chain([&Step::Take]) {
        match *step {
            Step::Pin => pins.push(pin()),
            Step::Unpin(number) => drop((number < pins.len()).then(|| pins.remove(number))),
            Step::Add(number, key, weight) => {
                if !add(pins.get(number).unwrap_or(&pin()), key, weight) {
                    refused += weight;
                } else if weight > 0 {
                    *model.entry(key).or_default() += weight;
                }
            }
            Step::Take => assert_eq!(take(), mem::take(&mut model)),
        }
    }
    drop(pins);
    assert_eq!(take(), Counts::new());
    assert!((100..104).all(|key| add(&pin(), key, 1)), "old keys take up room");
    refused
}

proptest! {
    #![proptest_config(common::seeded(300))]

    #[test]
    fn a_take_gives_what_was_added_since_the_last(steps in steps(), before_wrap in 0..20usize) {
        let mut keys = Intervals::<Tally<4>, 2>::default();
        keys.skip_pins(before_wrap.wrapping_neg());
        let add = |tally: &Pinned<TallyView>, key, weight| tally.add_weighted(0, key, weight);
        assert_eq!(follow_model(&steps, || keys.pin(), add, || take(&keys)), keys.dropped());

        let mut memory = [(); 3].map(|()| Memory::new(StackTableView::layout(32).unwrap()));
        let stacks = Intervals::new(memory.each_mut().map(|m| StackTableView::init(m.exact(), 32).unwrap()));
        let add = |table: &Pinned<StackTableView>, key, n| table.add_weighted(&[key; 3], n).is_some();
        assert_eq!(follow_model(&steps, || stacks.pin(), add, || take_stacks(&stacks)), stacks.dropped());
    }
}

#[test]
fn changing_keys_never_fill_it_while_two_tables_are_left() {
    let (keys, stacks) =
        (Intervals::<Tally<2>, 4>::default(), Intervals::<StackTable<16>>::default());
    for interval in 0..10_000 {
        assert_eq!(keys.pin().add_slice(0, &[interval, !interval]), 2);
        assert!(stacks.pin().add(&[interval; 12]).unwrap().is_new);
        if interval == 10 || interval == 21 {
            mem::forget(keys.pin());
        }
        assert_eq!(take(&keys), Counts::from([(interval, 1), (!interval, 1)]));
        stacks.take(|entry| assert!(entry.frames().eq([interval; 12]))).unwrap();
    }
}

#[test]
fn the_last_table_keeps_counting_its_keys() {
    let keys = Intervals::<Tally<1>, 2>::default();
    mem::forget(keys.pin());
    assert!(take(&keys).is_empty());
    for weight in 1..5 {
        assert!(keys.pin().add_weighted(0, 7, weight));
        assert_eq!(take(&keys), Counts::from([(7, weight)]));
    }
    assert!(keys.pin().is_empty() && !keys.pin().add(0, 8));
    assert_eq!(keys.dropped(), 1);
}

#[test]
fn what_the_tables_came_with_is_in_the_first_interval() {
    let tables = [1, 2, 3].map(|key| (Tally::<1>::new(), key));
    tables.iter().for_each(|(tally, key)| assert!(tally.add(0, *key)));
    let keys = Intervals::new(tables.map(|(tally, _)| tally));
    assert_eq!(take(&keys), Counts::from([(1, 1), (2, 1), (3, 1)]));
}

#[test]
fn a_take_inside_a_take_is_refused_and_a_panic_loses_no_other_count() {
    let keys = Intervals::<Tally<4>>::default();
    keys.pin().add_slice(0, &[1, 2, 3]);
    let (mut seen, mut inner) = (Counts::new(), Ok(()));
    assert!(common::panics(|| {
        _ = keys.take(|entry| {
            seen.insert(entry.address, entry.count);
            inner = keys.take(drop);
            std::panic::resume_unwind(Box::new("a planned panic"));
        });
    }));
    assert_eq!((seen.len(), inner), (1, Err(ClaimError)));
    take(&keys).into_iter().for_each(|(key, count)| *seen.entry(key).or_default() += count);
    assert_eq!(seen, Counts::from([(1, 1), (2, 1), (3, 1)]));
}

#[test]
fn threads_add_while_intervals_are_taken() {
    static KEYS: Intervals<Tally<256>> = Intervals::new([const { Tally::new() }; 3]);
    let mut total = Counts::new();
    let mut take_more =
        || take(&KEYS).into_iter().for_each(|(key, n)| *total.entry(key).or_default() += n);
    thread::scope(|scope| {
        let add_all = || (0..20_000).for_each(|sample| assert!(KEYS.pin().add(0, sample % 10)));
        let threads = [(); 4].map(|()| scope.spawn(add_all));
        while !threads.iter().all(|thread| thread.is_finished()) {
            take_more();
        }
    });
    take_more();
    assert_eq!(total, (0..10).map(|key| (key, 8000)).collect());
}
