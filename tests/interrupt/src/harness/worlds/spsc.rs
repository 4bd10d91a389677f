//! The SPSC ring. An abandoned call costs the end that it was on, until that is taken over.

use std::cell::Cell;

use sigring_core::ring::spsc::{SpscRing, SpscRingView};

use super::ledger::{Item, Ledger};
use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

const CAPACITY: usize = 4;
const BATCH: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum End {
    Producer,
    /// And how many items the call may take.
    Consumer(usize),
}

pub struct Spsc {
    ring: &'static SpscRingView<Item>,
    ledger: Ledger,
    /// The end that the main caller is using.
    in_use: Cell<Option<End>>,
}

impl Spsc {
    fn new(position: u32, items: usize) -> Self {
        let ring = &**Box::leak(Box::new(SpscRing::<_, CAPACITY>::starting_at(position)));
        let world = Self { ring, ledger: Ledger::default(), in_use: Cell::new(None) };
        (0..items).for_each(|_| world.push(Caller::Setup));
        world
    }

    fn using(&self, caller: Caller, end: End) {
        if caller == Caller::Main {
            self.in_use.set(Some(end));
        }
    }

    /// Runs a call that returns how many of its items it pushed. It may refuse only what would not
    /// have fitted, or because the main caller has the producer's end.
    fn offer<const N: usize>(&self, caller: Caller, call: impl FnOnce(&[Item; N]) -> usize) {
        let is_shared = self.in_use.get() == Some(End::Producer);
        self.using(caller, End::Producer);
        let (inside, offered) = (self.ledger.inside(), self.ledger.accepted());
        let items = self.ledger.offer(caller);
        let pushed = call(&items);
        let ahead = inside + self.ledger.accepted() - offered;
        assert!(
            pushed == N || is_shared || ahead + pushed >= CAPACITY,
            "refused with room to spare"
        );
        self.ledger.settle(&items, pushed);
    }

    fn push(&self, caller: Caller) {
        let ring = self.ring;
        self.offer(caller, |&[item]| match stepped(move || ring.push(item)) {
            Ok(()) => 1,
            Err(error) => {
                assert_eq!(error.into_inner(), item);
                0
            }
        });
    }

    fn push_slice(&self, caller: Caller) {
        let ring = self.ring;
        self.offer::<BATCH>(caller, |items| {
            let items = &items[..];
            stepped(move || ring.push_slice(items))
        });
    }

    fn push_all(&self, caller: Caller) {
        let (ring, is_shared) = (self.ring, self.in_use.get() == Some(End::Producer));
        self.using(caller, End::Producer);
        let (inside, offered) = (self.ledger.inside(), self.ledger.accepted());
        let items = &self.ledger.offer::<2>(caller)[..];
        let is_pushed = stepped(move || ring.push_all(items)).is_ok();
        let ahead = inside + self.ledger.accepted() - offered;
        assert!(is_pushed || is_shared || ahead + 2 > CAPACITY, "refused with room to spare");
        self.ledger.settle(items, if is_pushed { 2 } else { 0 });
    }

    fn push_held(&self, caller: Caller) {
        let Ok(mut producer) = self.ring.producer() else { return };
        self.offer(caller, |&[item]| stepped(|| producer.push(item)).is_ok().into());
    }

    /// Asks only for what fits, since a short chunk counts no loss.
    fn write_chunk(&self, caller: Caller) {
        let Ok(mut producer) = self.ring.producer() else { return };
        if CAPACITY - self.ring.len() >= 2 {
            self.offer::<2>(caller, |&items| {
                stepped(|| producer.write_chunk_uninit(2).commit_from(items))
            });
        }
    }

    fn read_chunk(&self, caller: Caller) {
        self.using(caller, End::Consumer(BATCH));
        let Ok(mut consumer) = self.ring.consumer() else { return };
        let buffer = &mut [Item::default(); BATCH];
        let (peeked, len) = stepped(|| {
            let peeked = consumer.peek().copied();
            let chunk = consumer.read_chunk(BATCH);
            let ((first, second), len) = (chunk.as_slices(), chunk.len());
            buffer
                .iter_mut()
                .zip(first.iter().chain(second))
                .for_each(|(copy, item)| *copy = *item);
            chunk.commit(len);
            (peeked, len)
        });
        assert!(peeked.is_none_or(|peeked| peeked == buffer[0]));
        buffer[..len].iter().for_each(|&item| self.ledger.take(caller, item));
    }

    /// A handler has no proof that the main caller is dead, so only that one takes over.
    fn take_over(&self, caller: Caller) {
        let ring = self.ring;
        if caller == Caller::Main {
            self.using(caller, End::Producer);
            // SAFETY: a handler gives back what it claims before this goes on.
            stepped(move || drop(unsafe { ring.take_over_producer() }));
        }
    }

    fn pop(&self, caller: Caller) {
        self.using(caller, End::Consumer(1));
        let ring = self.ring;
        let item = stepped(move || ring.consumer().ok()?.pop());
        item.into_iter().for_each(|item| self.ledger.take(caller, item));
    }

    fn pop_held(&self, caller: Caller) {
        self.using(caller, End::Consumer(1));
        let Ok(mut consumer) = self.ring.consumer() else { return };
        stepped(|| consumer.pop()).into_iter().for_each(|item| self.ledger.take(caller, item));
    }

    fn pop_slice(&self, caller: Caller) {
        self.using(caller, End::Consumer(BATCH));
        let Ok(mut consumer) = self.ring.consumer() else { return };
        let buffer = &mut [Item::default(); BATCH][..];
        let len = stepped(|| consumer.pop_slice(buffer));
        buffer[..len].iter().for_each(|&item| self.ledger.take(caller, item));
    }

    fn counts(&self, _: Caller) {
        let (ring, refused) = (self.ring, self.ledger.refused());
        let (len, dropped) = stepped(move || (ring.len(), ring.dropped()));
        assert!(len <= CAPACITY && dropped >= refused);
    }
}

impl World for Spsc {
    const NAME: &str = "SPSC ring";
    const STATES: &[State<Self>] = &[
        State::new("empty", || Self::new(0, 0)),
        State::new("partly full", || Self::new(0, 2)),
        State::new("full", || Self::new(0, CAPACITY)),
        State::new("about to wrap", || Self::new(u32::MAX - 1, 1)),
        State::new("full across the wrap", || Self::new(u32::MAX, CAPACITY)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("push", Self::push),
        Operation::handler_safe("push_slice of 3", Self::push_slice),
        Operation::handler_safe("push_all of 2", Self::push_all),
        Operation::handler_safe("Producer::push", Self::push_held),
        Operation::handler_safe("consumer, pop, drop", Self::pop),
        Operation::handler_safe("Consumer::pop", Self::pop_held),
        Operation::handler_safe("Consumer::pop_slice of 3", Self::pop_slice),
        Operation::handler_safe("write_chunk_uninit, commit_from of 2", Self::write_chunk),
        Operation::handler_safe("peek, read_chunk of 3, commit", Self::read_chunk),
        Operation::handler_safe("take_over_producer, drop", Self::take_over),
        Operation::handler_safe("len, dropped", Self::counts),
    ];

    fn check(&'static self, abandoned: bool) {
        let Self { ring, ledger, .. } = self;
        let lost = self.in_use.get().filter(|_| abandoned);
        let has_producer = ring.producer().is_ok();
        assert!(has_producer || lost == Some(End::Producer), "the producer's end is lost");

        // The items of an abandoned call are all there or all gone.
        let (len, inside) = (ring.len(), ledger.inside());
        let if_finished = match lost {
            Some(End::Consumer(batch)) => inside.saturating_sub(batch),
            _ => CAPACITY.min(inside + ledger.in_doubt()),
        };
        assert!(
            len == inside || len == if_finished,
            "{len} items, and not {inside} or {if_finished}"
        );

        for round in 0..3 {
            let is_taken_over = round > 0 && abandoned;
            if is_taken_over {
                // SAFETY: the main caller never resumes.
                drop(unsafe { (ring.take_over_producer(), ring.take_over_consumer()) });
            }
            let items = ledger.offer::<{ CAPACITY + 1 }>(Caller::Check);
            let room = if has_producer || is_taken_over { CAPACITY - ring.len() } else { 0 };
            assert_eq!(ring.push_slice(&items), room);
            ledger.settle(&items, room);
            match ring.consumer() {
                Ok(mut end) => std::iter::from_fn(|| end.pop())
                    .for_each(|item| ledger.take(Caller::Check, item)),
                Err(_) => {
                    assert!(
                        matches!(lost, Some(End::Consumer(_))) && !is_taken_over,
                        "the consumer's end is lost"
                    )
                }
            }
        }
        assert_eq!(ledger.inside(), inside.saturating_sub(len), "items went missing");
        ledger.check_dropped(ring.dropped());
        ledger.check_order();
    }
}
