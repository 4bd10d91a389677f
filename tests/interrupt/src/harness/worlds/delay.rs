//! The delay account. An abandoned call costs what it would have earned, or cancelled.

use std::cell::Cell;

use sigring_core::delay::{DelayAccount, Experiment, LocalDelay};

use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

const EXPERIMENT: Option<Experiment> = Some(Experiment { target: 0x1234, speedup: 50 });
const BLOCKED: u64 = 8;

#[derive(Default)]
pub struct Delays {
    account: DelayAccount,
    /// By caller.
    locals: [Cell<LocalDelay>; 4],
    /// The most that the main caller's `earn` has to raise the total to, from where it started.
    reach: Cell<u64>,
    highest_total: Cell<u64>,
    is_profiler_busy: Cell<bool>,
}

fn nanos(mut local: LocalDelay) -> u64 {
    let empty = DelayAccount::new();
    empty.owed(&mut local);
    empty.total()
}

impl Delays {
    fn new(debt: u64) -> Self {
        let world = Self::default();
        world.call(Caller::Setup, |local| world.account.earn(local, debt));
        world
    }

    /// The total below which debts are cancelled.
    fn floor(&self) -> u64 {
        self.account.total() - self.account.owed(&mut LocalDelay::default())
    }

    /// Returns the least and the most delay that the call can have started from, and where it ended.
    fn call(&self, caller: Caller, call: impl FnOnce(&mut LocalDelay)) -> [u64; 3] {
        let mut local = self.locals[caller as usize].get();
        let least = nanos(local).max(self.floor());
        call(&mut local);
        self.locals[caller as usize].set(local);
        let total = self.account.total();
        assert!(self.highest_total.replace(total) <= total, "the total went back");
        [least, least.max(self.floor()), nanos(local)]
    }

    /// With two amounts, the winner of a race can be below the loser or above it.
    fn earn<const NANOS: u64>(&self, caller: Caller) {
        if caller == Caller::Main {
            self.reach.set(self.floor() + NANOS);
        }
        let [least, most, ended] =
            self.call(caller, |local| stepped(|| self.account.earn(local, NANOS)));
        assert!((least + NANOS..=most + NANOS).contains(&ended), "earnings were lost");
    }

    fn forgive(&self, caller: Caller) {
        let before = self.account.total();
        let [least, most, ended] =
            self.call(caller, |local| stepped(|| self.account.forgive(local, BLOCKED)));
        let after = self.account.total();
        assert!(ended >= before.min(least + BLOCKED), "too little was forgiven");
        assert!(ended <= after.clamp(most, most + BLOCKED), "too much was forgiven");
    }

    fn owed(&self, caller: Caller) {
        let (before, mut owed) = (self.account.total(), 0);
        let [least, most, ended] =
            self.call(caller, |local| owed = stepped(|| self.account.owed(local)));
        assert!((least..=most).contains(&ended), "asking changed the delay");
        assert!((before..=self.account.total().max(ended)).contains(&(ended + owed)));
    }

    fn begin(&self, _: Caller) {
        if self.is_profiler_busy.replace(true) {
            return;
        }
        let before = self.account.total();
        stepped(|| self.account.begin(EXPERIMENT));
        assert!(self.account.experiment() == EXPERIMENT && self.floor() >= before);
        self.is_profiler_busy.set(false);
    }
}

impl World for Delays {
    const NAME: &str = "Delay account";
    const STATES: &[State<Self>] = &[
        State::new("new", || Self::new(0)),
        State::new("a small debt", || Self::new(5)),
        State::new("a large debt", || Self::new(100)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("earn a little", Self::earn::<10>),
        Operation::handler_safe("earn much", Self::earn::<300>),
        Operation::handler_safe("owed", Self::owed),
        Operation::handler_safe("forgive", Self::forgive),
        Operation::handler_safe("begin", Self::begin),
    ];

    fn check(&'static self, abandoned: bool) {
        assert!([None, EXPERIMENT].contains(&self.account.experiment()), "a torn experiment");
        [Caller::Main, Caller::Handler].into_iter().for_each(|caller| self.owed(caller));
        let largest = self.locals.iter().map(|local| nanos(local.get())).max().unwrap();
        let total = self.account.total();
        assert!(total == largest || abandoned && total == self.reach.get().max(largest));

        let (mut runner, mut other) = (self.account.join(), LocalDelay::default());
        self.account.begin(None);
        self.account.earn(&mut runner, 3);
        assert_eq!((self.account.owed(&mut other), self.account.total()), (3, total + 3));
    }
}
