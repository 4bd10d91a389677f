//! The tally and the stack table, alone and in intervals.

use sigring_core::{interval::Intervals, stack::StackTableView, tally::TallyView};

use super::{Fill, Operation, Scalable};
use crate::harness::{step::stepped, worlds::memory};

/// Some of these find room late, and some not at all.
const NEW_KEYS: std::ops::Range<u64> = 1 << 40..(1 << 40) + 4;

pub struct Counts(&'static TallyView, Intervals<&'static mut TallyView, 2>);

impl Scalable for Counts {
    const NAME: &str = "Tally";
    const OPERATIONS: &[Operation<Self>] = &[
        ("add to a known key", |Self(tally, _)| {
            tally.add(0, 0);
            stepped(|| tally.add(0, 0));
        }),
        ("add of a new key", |Self(tally, _)| {
            NEW_KEYS.for_each(|key| _ = stepped(|| tally.add(0, key)));
        }),
        ("shard, add_weighted of 2^50", |Self(tally, _)| {
            NEW_KEYS
                .for_each(|key| _ = stepped(|| tally.shard(1, 2).add_weighted(0, key, 1 << 50)));
        }),
        ("dropped", |Self(tally, all)| _ = stepped(|| (tally.dropped(), all.dropped()))),
        ("Intervals::pin, add, drop", |Self(_, intervals)| {
            NEW_KEYS.for_each(|key| _ = stepped(|| intervals.pin().add(0, key)));
        }),
    ];

    fn build(capacity: usize, fill: Fill) -> Self {
        let filled = || {
            let memory = memory(TallyView::layout(capacity).unwrap());
            let tally = TallyView::init(memory, capacity).unwrap();
            (0..).filter(|&key| tally.add(0, key)).take(fill.of(capacity)).for_each(drop);
            tally
        };
        Self(filled(), Intervals::new([filled(), filled()]))
    }
}

pub struct Stacks(&'static StackTableView, Intervals<&'static mut StackTableView, 2>);

/// The capacity here is that of the index, which shallow stacks fill first.
impl Scalable for Stacks {
    const NAME: &str = "Stack table, by slots";
    const OPERATIONS: &[Operation<Self>] = &[
        ("add of a known stack", |Self(table, _)| {
            table.add(&[0]);
            stepped(|| table.add(&[0]));
        }),
        ("add of a new stack of 30", |Self(table, _)| {
            NEW_KEYS.map(|key| [key; 30]).for_each(|stack| _ = stepped(|| table.add(&stack)));
        }),
        ("get, dropped", |Self(table, _)| _ = stepped(|| (table.get(1), table.dropped()))),
        ("Intervals::pin, add, drop", |Self(_, intervals)| {
            NEW_KEYS.for_each(|key| _ = stepped(|| intervals.pin().add(&[key])));
        }),
    ];

    fn build(slots: usize, fill: Fill) -> Self {
        let filled = || {
            let memory = memory(StackTableView::layout(8 * slots).unwrap());
            let table = StackTableView::init(memory, 8 * slots).unwrap();
            (0..).filter_map(|key| table.add(&[key])).take(fill.of(slots)).for_each(drop);
            table
        };
        Self(filled(), Intervals::new([filled(), filled()]))
    }
}
