//! The handle counter. An abandoned call costs one number.

use std::cell::{Cell, RefCell};

use sigring_core::handle::HandleCounter;

use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

pub struct Counter {
    counter: HandleCounter,
    handles: u64,
    given: RefCell<Vec<u64>>,
    refused: Cell<u64>,
}

impl Counter {
    fn new(counter: HandleCounter, handles: u64) -> Self {
        Self { counter, handles, given: RefCell::default(), refused: Cell::new(0) }
    }

    fn next(&self, _: Caller) {
        let counter = &self.counter;
        match stepped(move || counter.next()) {
            Ok(handle) => self.given.borrow_mut().push(handle.get()),
            Err(_) => self.refused.update(|refused| refused + 1),
        }
    }
}

impl World for Counter {
    const NAME: &str = "Handle counter";
    const STATES: &[State<Self>] = &[
        State::new("new", || Self::new(HandleCounter::new(), u64::MAX)),
        State::new("two left", || Self::new(HandleCounter::with_handles_left(2), 2)),
        State::new("one left", || Self::new(HandleCounter::with_handles_left(1), 1)),
        State::new("exhausted", || Self::new(HandleCounter::with_handles_left(0), 0)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[Operation::handler_safe("next", Self::next)];

    fn check(&'static self, abandoned: bool) {
        (0..3).for_each(|_| self.next(Caller::Check));
        let (mut given, refused, doubt) =
            (self.given.take(), self.refused.get(), u64::from(abandoned));
        given.sort_unstable();
        assert!(given.is_sorted_by(|a, b| a < b), "a handle was given twice");
        let len = given.len() as u64;
        assert!(
            len == 0 || given[given.len() - 1] - given[0] < len + doubt,
            "numbers were skipped"
        );
        assert!(len <= self.handles && (refused == 0 || len + doubt >= self.handles));
        assert!((refused..=refused + doubt).contains(&self.counter.dropped()));
    }
}
