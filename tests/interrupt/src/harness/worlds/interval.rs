//! Intervals. An abandoned add costs one table, and an abandoned take the right to take.

use std::{cell::Cell, mem};

use sigring_core::{
    ClaimError,
    interval::{Intervals, Table},
    stack::StackTable,
    tally::Tally,
};

use crate::harness::{
    explore::{Operation, State, World},
    step::stepped,
};

const OLD: u64 = 0;
const NEW: u64 = 1;
/// The check adds the keys after those, to each table in turn.
const KEYS: usize = 8;

/// A table of two slots.
pub trait Kind: Table + Default + 'static {
    const NAME: &str;

    fn add(intervals: &Intervals<Self>, key: u64) -> bool;
    fn take(intervals: &Intervals<Self>, visit: impl Fn(u64, u64)) -> Result<(), ClaimError>;
}

impl Kind for Tally<2> {
    const NAME: &str = "Intervals of 3 tallies of 2 slots";

    fn add(intervals: &Intervals<Self>, key: u64) -> bool {
        intervals.pin().add(0, key)
    }

    fn take(intervals: &Intervals<Self>, visit: impl Fn(u64, u64)) -> Result<(), ClaimError> {
        intervals.take(|entry| visit(entry.address, entry.count))
    }
}

impl Kind for StackTable<16> {
    const NAME: &str = "Intervals of 3 stack tables of 16 words";

    fn add(intervals: &Intervals<Self>, key: u64) -> bool {
        intervals.pin().add(&[key]).is_some()
    }

    fn take(intervals: &Intervals<Self>, visit: impl Fn(u64, u64)) -> Result<(), ClaimError> {
        intervals.take(|entry| visit(entry.frames().next().unwrap(), entry.count))
    }
}

pub type OfTallies = Turns<Tally<2>>;
pub type OfStackTables = Turns<StackTable<16>>;

#[derive(Default)]
struct Account {
    in_doubt: Cell<u64>,
    accepted: Cell<u64>,
    taken: Cell<u64>,
}

#[derive(Default)]
pub struct Turns<T: Kind> {
    intervals: Intervals<T>,
    accounts: [Account; KEYS],
    refused: Cell<u64>,
    takes_under_way: Cell<u32>,
    forgotten_pins: u32,
}

impl<T: Kind> Turns<T> {
    /// Each forgotten pin holds a table of its own.
    fn new(forgotten_pins: u32) -> Self {
        let mut world = Self { forgotten_pins, ..Self::default() };
        world.intervals.skip_pins(2usize.wrapping_neg());
        world.take();
        for _ in 0..forgotten_pins {
            mem::forget(world.intervals.pin());
            world.take();
        }
        world.add(OLD);
        world
    }

    fn add(&self, key: u64) -> bool {
        let account = &self.accounts[key as usize];
        account.in_doubt.update(|count| count + 1);
        let had_room = stepped(|| T::add(&self.intervals, key));
        account.in_doubt.update(|count| count - 1);
        if had_room { &account.accepted } else { &self.refused }.update(|count| count + 1);
        had_room
    }

    fn take(&self) {
        let before = self.accounts.each_ref().map(|account| account.accepted.get());
        let others = self.takes_under_way.get();
        self.takes_under_way.set(others + 1);
        let visit = |key, count| self.accounts[key as usize].taken.update(|taken| taken + count);
        let result = stepped(|| T::take(&self.intervals, visit));
        self.takes_under_way.set(others);
        assert!(result.is_ok() || others > 0, "a take was refused for nothing");
        for (Account { in_doubt, accepted, taken }, before) in self.accounts.iter().zip(before) {
            assert!(taken.get() <= accepted.get() + in_doubt.get(), "a count was taken twice");
            assert!(result.is_err() || taken.get() >= before, "an add missed its interval");
        }
    }
}

impl<T: Kind> World for Turns<T> {
    const NAME: &str = T::NAME;
    const STATES: &[State<Self>] = &[
        State::new("pins about to wrap", || Self::new(0)),
        State::new("one table held for good", || Self::new(1)),
        State::new("no spare table", || Self::new(2)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("pin, add to a known key, drop", |world, _| _ = world.add(OLD)),
        Operation::handler_safe("pin, add of a new key, drop", |world, _| _ = world.add(NEW)),
        Operation::handler_safe("take", |world, _| world.take()),
    ];

    fn check(&'static self, abandoned: bool) {
        self.take();
        let has_spare = self.forgotten_pins + u32::from(abandoned) < 2;
        for key in NEW + 1..KEYS as u64 {
            let had_room = self.add(key);
            assert!(had_room || !has_spare || self.takes_under_way.get() > 0, "keys pile up");
            self.take();
        }
        let unreported = self.intervals.dropped() - self.refused.get();
        assert!(unreported <= abandoned.into(), "{unreported} more dropped than refused");
    }
}
