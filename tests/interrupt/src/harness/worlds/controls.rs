//! Structures that break the promises, to show that the harness can tell.

use std::{
    cell::Cell,
    hint::black_box,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use crossbeam_queue::ArrayQueue;

use crate::harness::{
    explore::{Caller, Operation, State, World},
    process::{self, Verdict},
    step::stepped,
};

/// Each side waits for the other to finish with a slot.
pub struct Crossbeam(ArrayQueue<u64>);

impl Crossbeam {
    fn new(items: u64) -> Self {
        let queue = ArrayQueue::new(2);
        (0..items).for_each(|item| queue.push(item).unwrap());
        Self(queue)
    }
}

impl World for Crossbeam {
    const NAME: &str = "crossbeam's ArrayQueue";
    const STATES: &[State<Self>] =
        &[State::new("empty", || Self::new(0)), State::new("full", || Self::new(2))];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("push", |world, _| _ = stepped(|| world.0.push(7))),
        Operation::handler_safe("pop", |world, _| _ = stepped(|| world.0.pop())),
    ];

    fn check(&'static self, _: bool) {
        assert!(self.0.len() <= 2);
    }
}

/// A counter with one fault in each operation.
#[derive(Default)]
pub struct Planted {
    count: AtomicU64,
    calls: Cell<u64>,
}

impl Planted {
    fn add(&self, call: impl FnOnce(&AtomicU64)) {
        stepped(|| call(&self.count));
        self.calls.update(|calls| calls + 1);
    }
}

impl World for Planted {
    const NAME: &str = "A counter with planted faults";
    const STATES: &[State<Self>] = &[State::new("zero", Self::default)];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("load, then store", |world, _: Caller| {
            world.add(|count| count.store(black_box(count.load(Relaxed)) + 1, Relaxed));
        }),
        Operation::handler_safe("retry until it wins", |world, _| {
            world.add(|count| _ = count.fetch_update(Relaxed, Relaxed, |count| Some(count + 1)));
        }),
        Operation::handler_safe("yield", |_, _| stepped(thread::yield_now)),
        Operation::handler_safe("allocate", |_, _| drop(stepped(|| Box::new(7)))),
    ];

    fn check(&'static self, abandoned: bool) {
        let extra = self.count.load(Relaxed).checked_sub(self.calls.get());
        if extra.is_none_or(|extra| extra > abandoned.into()) {
            process::exit(Verdict::Wrong);
        }
    }
}
