//! A simulated machine with a core for each thread. Its threads are real ones, since the accounting pauses
//! in the middle of a call, but only the one that is next by the simulated clock runs.

use std::{
    cell::Cell,
    sync::{Condvar, Mutex, MutexGuard},
};

use sigring_probe::causal::{Host, Switches};

/// From a wake-up until the thread runs.
const WAKE_LATENCY: u64 = 5_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Until {
    Time(u64),
    Posted(usize),
}

struct State {
    now: u64,
    running: usize,
    threads: Vec<Until>,
    semaphores: [u32; 8],
    is_over: bool,
}

pub(super) struct Machine {
    state: Mutex<State>,
    turns: Vec<Condvar>,
}

impl Machine {
    /// Thread 0 runs first.
    pub fn new(threads: usize) -> Self {
        let state = State {
            now: 0,
            running: 0,
            threads: vec![Until::Time(0); threads],
            semaphores: [0; 8],
            is_over: false,
        };
        Self {
            state: Mutex::new(state),
            turns: Vec::from_iter((0..threads).map(|_| Condvar::new())),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Returns at the thread's first turn.
    pub fn core(&self, id: usize) -> Core<'_> {
        drop(self.turns[id].wait_while(self.state(), |it| it.running != id && !it.is_over));
        Core { machine: self, id, cpu: Cell::new(0), switches: Cell::default() }
    }
}

/// Dropping one stops the machine, and every wait then returns at once.
pub(super) struct Core<'a> {
    machine: &'a Machine,
    id: usize,
    cpu: Cell<u64>,
    switches: Cell<Switches>,
}

impl Drop for Core<'_> {
    fn drop(&mut self) {
        self.machine.state().is_over = true;
        self.machine.turns.iter().for_each(Condvar::notify_one);
    }
}

impl Core<'_> {
    pub fn is_over(&self) -> bool {
        self.machine.state().is_over
    }

    fn yield_until(&self, until: Until) {
        let mut state = self.machine.state();
        state.threads[self.id] = until;
        let times = state.threads.iter().enumerate().filter_map(|(id, until)| match until {
            Until::Time(time) => Some((*time, id)),
            Until::Posted(_) => None,
        });
        (state.now, state.running) = times.min().unwrap_or((state.now, self.id));
        self.machine.turns[state.running].notify_one();
        drop(
            self.machine.turns[self.id]
                .wait_while(state, |it| it.running != self.id && !it.is_over),
        );
    }

    /// Time that the kernel sees nothing of.
    pub fn stall(&self, nanos: u64) {
        self.yield_until(Until::Time(self.now() + nanos));
    }

    pub fn work(&self, nanos: u64) {
        self.cpu.update(|cpu| cpu + nanos);
        self.stall(nanos);
    }

    fn block(&self, until: Until) {
        self.switches.update(|it| Switches { voluntary: it.voluntary + 1, ..it });
        self.yield_until(until);
    }

    pub fn sleep(&self, nanos: u64) {
        self.block(Until::Time(self.now() + nanos));
    }

    pub fn post(&self, semaphore: usize) {
        let mut state = self.machine.state();
        match state.threads.iter().position(|it| *it == Until::Posted(semaphore)) {
            Some(waiter) => state.threads[waiter] = Until::Time(state.now + WAKE_LATENCY),
            None => state.semaphores[semaphore] += 1,
        }
    }

    pub fn wait(&self, semaphore: usize) {
        let mut state = self.machine.state();
        if state.semaphores[semaphore] > 0 {
            state.semaphores[semaphore] -= 1;
        } else {
            drop(state);
            self.block(Until::Posted(semaphore));
        }
    }
}

impl Host for &Core<'_> {
    fn now(&self) -> u64 {
        self.machine.state().now
    }

    fn cpu_time(&self) -> u64 {
        self.cpu.get()
    }

    fn switches(&self) -> Switches {
        self.switches.get()
    }

    fn thread_id(&self) -> u32 {
        self.id as u32
    }

    fn pause(&self, nanos: u64, _: impl Fn() -> bool) {
        // As a real pause does, a short one spins.
        if nanos < 120_000 { self.work(nanos) } else { self.sleep(nanos) }
    }
}
