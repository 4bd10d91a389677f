//! The typed ring for many producers. An abandoned push costs one lane, and an abandoned pop the
//! consumer's end until it is taken over.

use std::{cell::Cell, iter};

use sigring_core::ring::mpsc::{MpscRing, MpscRingView};

use super::ledger::{Item, Ledger};
use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

const LANES: usize = 2;
/// Three items, and a rest that is skipped.
const LANE_BYTES: usize = 128;

pub struct Mpsc {
    ring: MpscRingView<'static, Item>,
    ledger: Ledger,
    main_pops: Cell<bool>,
}

impl Mpsc {
    /// The sequence numbers are about to wrap.
    fn new(pushed: usize, popped: usize, pushed_again: usize) -> Self {
        let number = (2 * (pushed + pushed_again) + 2).wrapping_neg();
        let ring =
            Box::leak(Box::new(MpscRing::<_, LANES, LANE_BYTES>::starting_at(number))).view();
        let world = Self { ring, ledger: Ledger::default(), main_pops: Cell::new(false) };
        (0..pushed).for_each(|_| world.push(Caller::Setup));
        (0..popped).for_each(|_| world.pop(Caller::Setup));
        (0..pushed_again).for_each(|_| world.push(Caller::Setup));
        world
    }

    fn offer(&self, caller: Caller, call: impl FnOnce(Item) -> bool) {
        let [item] = self.ledger.offer(caller);
        let is_accepted = call(item);
        self.ledger.settle(&[item], is_accepted.into());
    }

    fn push(&self, caller: Caller) {
        let ring = self.ring;
        self.offer(caller, |item| stepped(move || ring.push(item).is_ok()));
    }

    fn push_kept(&self, caller: Caller) {
        let Ok(mut producer) = self.ring.producer() else { return };
        self.offer(caller, |item| stepped(|| producer.push(item).is_ok()));
    }

    fn keep_and_release(&self, _: Caller) {
        let ring = self.ring;
        stepped(move || drop(ring.producer()));
    }

    /// In a handler, it stands for a thread that gets two items into different lanes in one moment.
    fn push_into_both(&self, caller: Caller) {
        let Ok(mut producer) = self.ring.producer() else { return };
        self.offer(caller, |item| self.ring.push(item).is_ok());
        self.offer(caller, |item| stepped(|| producer.push(item).is_ok()));
    }

    fn pop(&self, caller: Caller) {
        let Ok(mut consumer) = self.ring.consumer() else { return };
        self.main_pops.set(self.main_pops.get() || caller == Caller::Main);
        let inside = self.ledger.inside();
        let popped = stepped(|| consumer.pop());
        assert!(popped.is_some() || inside == 0, "a pop missed an item");
        popped.into_iter().for_each(|item| self.ledger.take(caller, item));
    }
}

impl World for Mpsc {
    const NAME: &str = "Typed ring for many producers";
    const STATES: &[State<Self>] = &[
        State::new("empty", || Self::new(0, 0, 0)),
        State::new("the second lane is ahead of the first", || Self::new(4, 3, 1)),
        State::new("full", || Self::new(6, 0, 0)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("push", Self::push),
        Operation::handler_safe("Producer::push", Self::push_kept),
        Operation::handler_safe("Producer::push, after a push", Self::push_into_both),
        Operation::handler_safe("producer, drop", Self::keep_and_release),
        Operation::handler_safe("Consumer::pop", Self::pop),
        Operation::not_for_handlers("prefault", |world, _| stepped(|| world.ring.prefault())),
    ];

    fn check(&'static self, abandoned: bool) {
        let lost_a_pop = abandoned && self.main_pops.get();
        assert_eq!(self.ring.consumer().is_err(), lost_a_pop);
        // SAFETY: the main caller has returned, or never will.
        let mut consumer = unsafe { self.ring.take_over_consumer() }.unwrap();
        let mut producers: Vec<_> = iter::from_fn(|| self.ring.producer().ok()).collect();
        assert!(producers.len() + usize::from(abandoned) >= LANES, "lanes were lost");

        consumer.drain(|item| self.ledger.take(Caller::Check, item));
        self.offer(Caller::Check, |item| producers[0].push(item).is_ok());
        assert_eq!(consumer.drain(|item| self.ledger.take(Caller::Check, item)), 1);
        assert!(self.ledger.inside() <= usize::from(lost_a_pop), "items were lost");
        self.ledger.check_dropped(self.ring.dropped());
        self.ledger.check_order();
    }
}
