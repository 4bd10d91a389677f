//! One thread on a scripted kernel. `sigring-record` tests the gains of whole programs.

use std::{cell::Cell, sync::atomic::Ordering::Relaxed};

use sigring_core::delay::Experiment;

use super::{
    Host, Switches,
    shares::Shares,
    stopwatch::{Absence, Stopwatch},
    thread::DelayedThread,
};
use crate::shm::causal::{Causal, Phase};

const MS: u64 = 1_000_000;
const HALVED: Option<Experiment> = Some(Experiment { target: 0, speedup: 50 });

#[derive(Default)]
struct Kernel {
    now: Cell<u64>,
    cpu: Cell<u64>,
    switches: Cell<Switches>,
    /// By how much each pause is too long.
    overshoot: Cell<u64>,
}

impl Kernel {
    fn work(&self, nanos: u64) {
        self.steal(nanos);
        self.cpu.update(|cpu| cpu + nanos);
    }

    fn steal(&self, nanos: u64) {
        self.now.update(|now| now + nanos);
    }

    fn block(&self, nanos: u64) {
        self.steal(nanos);
        self.switches.update(|it| Switches { voluntary: it.voluntary + 1, ..it });
    }
}

impl Host for &Kernel {
    fn now(&self) -> u64 {
        self.now.get()
    }

    fn cpu_time(&self) -> u64 {
        self.cpu.get()
    }

    fn switches(&self) -> Switches {
        self.switches.get()
    }

    fn thread_id(&self) -> u32 {
        1
    }

    fn pause(&self, nanos: u64, _: impl Fn() -> bool) {
        self.block(nanos + self.overshoot.get());
    }
}

fn in_phase(
    experiment: Option<Experiment>,
    test: impl FnOnce(&Kernel, &DelayedThread<'_, &Kernel>, &Causal),
) {
    // SAFETY: both are atomics, and start as zeros.
    let (causal, shares) = unsafe {
        (Box::<Causal>::new_zeroed().assume_init(), Box::<Shares>::new_zeroed().assume_init())
    };
    causal.begin(Phase::Measuring { experiment, forgives_hidden: false }, 0);
    let kernel = Kernel::default();
    test(&kernel, &DelayedThread::new(&causal, &shares, &kernel, None, 0), &causal);
}

fn another_earns(causal: &Causal, nanos: u64) {
    causal.account.earn(&mut causal.account.join(), nanos);
}

#[test]
fn the_hosts_time_is_made_up_for_even_in_a_baseline() {
    in_phase(None, |kernel, thread, causal| {
        kernel.steal(2 * MS);
        thread.settle_at(9);
        assert_eq!((causal.stolen.load(Relaxed), causal.account.total()), (2 * MS, 2 * MS));
        another_earns(causal, MS);
        kernel.overshoot.set(MS);
        thread.settle_at(9);
        assert_eq!(causal.account.total(), 4 * MS);
    });
}

#[test]
fn a_wait_in_a_forked_child_is_not_the_hosts_time() {
    in_phase(None, |kernel, thread, causal| {
        (0..5).for_each(|_| kernel.block(MS));
        thread.settle_at(9);
        // A raw `fork` runs no handlers, and the child's counts start again.
        kernel.switches.take();
        kernel.block(2 * MS);
        thread.settle_at(9);
        assert_eq!((causal.stolen.load(Relaxed), causal.account.total()), (0, 0));
    });
}

#[test]
fn a_wait_before_a_pause_is_not_the_hosts_time() {
    let kernel = &Kernel::default();
    let mut watch = Stopwatch::start(&kernel);
    kernel.block(2 * MS);
    watch.leave_out(&kernel, true, || kernel.block(MS));
    let (lap, absence) = watch.lap(&kernel);
    assert!(lap.absent == 2 * MS && matches!(absence, Some(Absence::Blocked)));

    // Nor does the pause's own switch make a wait of what the host takes.
    watch.leave_out(&kernel, true, || kernel.block(MS));
    kernel.steal(MS);
    assert!(matches!(watch.lap(&kernel).1, Some(Absence::Stolen)));
}

#[test]
fn a_short_pause_that_lasts_long_takes_nothing_from_the_next_stretch() {
    in_phase(None, |kernel, thread, causal| {
        another_earns(causal, 10_000);
        kernel.overshoot.set(2 * MS);
        thread.settle_at(9);
        kernel.work(3 * MS);
        thread.settle_at(9);
        assert!(causal.busy.load(Relaxed) >= 3 * MS - 50_000);
    });
}

#[test]
fn a_sleep_from_before_the_experiment_earns_only_for_its_part_in_it() {
    in_phase(None, |kernel, thread, causal| {
        let sleep = || {
            kernel.block(990 * MS);
            causal.begin(
                Phase::Measuring { experiment: HALVED, forgives_hidden: false },
                kernel.now.get(),
            );
            kernel.block(10 * MS);
        };
        thread.sleep(9, || (1, None), sleep);
        assert_eq!(causal.account.total(), 5 * MS);
    });
}

#[test]
fn pauses_that_are_always_too_long_add_a_bounded_delay() {
    in_phase(HALVED, |kernel, thread, causal| {
        kernel.overshoot.set(10 * MS);
        for _ in 0..100 {
            another_earns(causal, 10_000);
            thread.settle_at(9);
        }
        assert!(causal.account.total() <= kernel.now.get() / 4 + 6 * MS);
    });
}
