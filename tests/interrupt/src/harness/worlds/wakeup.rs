//! The wake-up. An abandoned call costs its own amount, and strands no sleeper.

use std::cell::{Cell, RefCell};

use sigring_core::ring::wakeup::{Sleep, Wake, Wakeup};

use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

const WANTED: usize = 2;

pub struct Wakeups {
    wakeup: &'static Wakeup,
    /// Stands for a ring that nobody drains.
    waiting: Cell<usize>,
    /// The amounts, and the urgent calls, of writers that have returned.
    notified: Cell<usize>,
    sleep: RefCell<Option<Sleep<'static>>>,
    is_consumer_busy: Cell<bool>,
    /// Whether the system call was made since the sleep was announced.
    has_woken: Cell<bool>,
}

impl Wakeups {
    fn new(waiting: usize, is_asleep: bool) -> Self {
        let (sleep, is_consumer_busy, has_woken) = Default::default();
        let (wakeup, notified) = (Box::leak(Box::default()), Cell::new(waiting));
        let world = Self {
            wakeup,
            waiting: Cell::new(waiting),
            notified,
            sleep,
            is_consumer_busy,
            has_woken,
        };
        is_asleep.then(|| world.sleep(Caller::Setup));
        world
    }

    fn send(&self, wake: Wake<'_>) {
        // Volatile, so that it stays in its place among the stepped instructions.
        // SAFETY: a cell's pointer is valid.
        unsafe { self.has_woken.as_ptr().write_volatile(true) };
        wake.sent();
    }

    fn notify(&self, _: Caller) {
        self.waiting.update(|waiting| waiting + 1);
        stepped(|| self.wakeup.notify(1).map(|wake| self.send(wake)));
        self.notified.update(|notified| notified + 1);
    }

    fn notify_now(&self, _: Caller) {
        self.waiting.update(|waiting| waiting + WANTED);
        stepped(|| self.wakeup.notify_now().map(|wake| self.send(wake)));
        self.notified.update(|notified| notified + WANTED);
    }

    /// Ends the last sleep, and announces another.
    fn sleep(&self, _: Caller) {
        if self.is_consumer_busy.replace(true) {
            return;
        }
        let (wakeup, last) = (self.wakeup, self.sleep.take());
        self.has_woken.set(false);
        let sleep = stepped(|| {
            drop(last);
            // SAFETY: a cell's pointer is valid.
            wakeup.prepare_sleep(WANTED, || unsafe { self.waiting.as_ptr().read_volatile() })
        });
        self.sleep.replace(sleep);
        self.is_consumer_busy.set(false);
    }
}

impl World for Wakeups {
    const NAME: &str = "Wake-up";
    const STATES: &[State<Self>] = &[
        State::new("awake", || Self::new(1, false)),
        State::new("asleep", || Self::new(0, true)),
        State::new("asleep, one short", || Self::new(1, true)),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("notify, sent", Self::notify),
        Operation::handler_safe("notify_now, sent", Self::notify_now),
        Operation::handler_safe("drop a sleep, prepare_sleep", Self::sleep),
    ];

    fn check(&'static self, abandoned: bool) {
        let is_stranded = || {
            let is_woken = |sleep: &Sleep<'_>| sleep.is_over() && self.has_woken.get();
            self.notified.get() >= WANTED && !self.sleep.borrow().as_ref().is_none_or(is_woken)
        };
        assert!(abandoned || !is_stranded(), "a wake-up was lost");
        (0..WANTED).for_each(|_| self.notify(Caller::Check));
        assert!(!is_stranded(), "later writers leave the consumer asleep");

        // A new consumer, after at most one early end.
        drop(self.sleep.take());
        let prepare = || self.wakeup.prepare_sleep(WANTED, || 0);
        let _sleep = prepare().or_else(prepare).expect("nobody can sleep");
        assert!(self.wakeup.notify(1).is_none() && self.wakeup.notify(1).is_some());
    }
}
