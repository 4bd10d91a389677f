//! The stack table. An abandoned add costs its stack's words, and its weight is counted whole or
//! not at all.

use std::{cell::RefCell, collections::BTreeMap};

use sigring_core::stack::{Added, Entry, StackTableView};

use super::memory;
use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

/// In every state but the empty one.
const OLD: &[u64] = &[1, 2, 3, 4, 5];
/// Its search starts at the slot of [`OLD`].
const ALIKE: &[u64] = &[1, 2, 3, 4, 6];
const NEW: &[u64] = &[9];
/// Too much to add without looking at the sum.
const HEAVY: u64 = 1 << 50;

struct Call {
    frames: Vec<u64>,
    weight: u64,
    /// `None` until it has returned.
    result: Option<Option<Added>>,
}

type Weights = BTreeMap<Vec<u64>, u64>;

pub struct Stacks {
    table: &'static StackTableView,
    calls: RefCell<Vec<Call>>,
}

impl Stacks {
    fn new(words: usize) -> Self {
        let memory = memory(StackTableView::layout(words).unwrap());
        Self { table: StackTableView::init(memory, words).unwrap(), calls: RefCell::default() }
    }

    fn with(self, frames: &[u64], weight: u64) -> Self {
        self.add(frames, weight);
        self
    }

    fn add(&self, frames: &[u64], weight: u64) -> Option<Added> {
        let (table, number) = (self.table, self.calls.borrow().len());
        self.calls.borrow_mut().push(Call { frames: frames.to_vec(), weight, result: None });
        let added = stepped(move || table.add_weighted(frames, weight));
        self.calls.borrow_mut()[number].result = Some(added);
        added
    }

    fn weights(&self, wanted: impl Fn(Option<Option<Added>>) -> bool) -> Weights {
        let mut weights = Weights::new();
        for call in self.calls.borrow().iter().filter(|call| wanted(call.result)) {
            *weights.entry(call.frames.clone()).or_default() += call.weight;
        }
        weights
    }

    /// Each count lies between what was surely in before the read and what may be in after it.
    fn read(&self) -> Weights {
        let (table, least) = (self.table, self.weights(|result| result.flatten().is_some()));
        let mut entries: Vec<Entry<'_>> = Vec::with_capacity(table.capacity());
        stepped(|| entries.extend(table.iter()));
        let seen: Weights = entries.iter().map(|e| (e.frames().collect(), e.count)).collect();
        let most = self.weights(|result| result != Some(None));
        assert_eq!(seen.len(), entries.len(), "a stack has two ids");
        assert!(least.iter().all(|(key, n)| seen.get(key) >= Some(n)), "counts went missing");
        assert!(seen.iter().all(|(key, n)| most.get(key) >= Some(n)), "a torn stack or count");
        seen
    }

    fn get(&self, _: Caller) {
        let table = self.table;
        let entries = stepped(move || [table.get(0), table.get(1)]);
        let most = self.weights(|result| result != Some(None));
        for entry in entries.into_iter().flatten() {
            assert!(most[&entry.frames().collect::<Vec<_>>()] >= entry.count);
        }
    }

    fn check_accounts(&self) {
        let counted: u64 = self.read().values().sum();
        let [offered, in_doubt]: [u64; 2] = [true, false]
            .map(|returned| self.weights(|result| result.is_some() == returned).values().sum());
        let accounted = counted + self.table.dropped();
        assert!([offered, offered + in_doubt].contains(&accounted), "{accounted} of {offered}");

        let calls = self.calls.borrow();
        for entry in self.table.iter() {
            let of_stack = calls.iter().filter(|call| entry.frames().eq(call.frames.clone()));
            let added = of_stack.clone().filter_map(|call| call.result?);
            assert!(added.clone().all(|added| added.id == entry.id), "a wrong id");
            let times_new = added.filter(|added| added.is_new).count();
            let is_in_doubt = of_stack.clone().any(|call| call.result.is_none());
            assert!(times_new == 1 || times_new == 0 && is_in_doubt, "new {times_new} times");
        }
    }
}

impl World for Stacks {
    const NAME: &str = "Stack table, 16 words to 1,024";
    const STATES: &[State<Self>] = &[
        State::new("empty", || Self::new(32)),
        State::new("one slot and 7 words left", || Self::new(16).with(OLD, 1)),
        State::new("full", || Self::new(16).with(&[7], 1).with(OLD, 1)),
        State::new("a count at its limit", || {
            Self::new(32).with(OLD, StackTableView::MAX_COUNT - 1)
        }),
        State::large("128 slots, nearly all in use", || {
            (0..160).fold(Self::new(1024).with(OLD, 1), |world, key| world.with(&[key << 8], 1))
        }),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("add of a known stack of 5", |world, _| _ = world.add(OLD, 1)),
        Operation::handler_safe("add of a stack like it", |world, _| _ = world.add(ALIKE, 1)),
        Operation::handler_safe("add_weighted of 2^50", |world, _| _ = world.add(NEW, HEAVY)),
        Operation::handler_safe("get of 2", Self::get),
        Operation::handler_safe("iter", |world, _| _ = world.read()),
    ];

    fn check(&'static self, _: bool) {
        self.check_accounts();
        // The calls have taken at most 22 of its 28 words, and 3 of its 4 slots.
        if self.table.capacity() == 32 {
            assert!(self.add(&[7; 4], 1).is_some(), "room is lost");
            self.check_accounts();
        }
    }
}
