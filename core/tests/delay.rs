//! The delay account, one call at a time and on a simulated clock. `tests/loom` has its races.
#![cfg(all(not(loom), target_has_atomic = "64"))]

use std::collections::VecDeque;

use Step::{ForgivenSleep, Post, Sleep, Wait, Work};
use sigring_core::delay::{DelayAccount, Experiment, LocalDelay};

#[test]
fn a_saving_is_exact_and_at_most_the_whole() {
    for nanos in [0, 1, 99, 100, 1999, u64::MAX] {
        for speedup in 0..=u8::MAX {
            let exact = u128::from(nanos) * u128::from(speedup.min(100)) / 100;
            assert_eq!(u128::from(Experiment { target: 0, speedup }.saving(nanos)), exact);
        }
    }
}

#[test]
fn an_experiment_reads_back_and_cancels_only_older_debts() {
    let account = DelayAccount::new();
    assert_eq!((account.experiment(), account.total()), (None, 0));
    let (mut runner, mut other) = (account.join(), account.join());
    let extremes = [(0, 0), (u16::MAX, 0), (0, u8::MAX)];
    let experiments = extremes.map(|(target, speedup)| Some(Experiment { target, speedup }));
    for (round, experiment) in (1..).zip(experiments.into_iter().chain([None])) {
        account.earn(&mut runner, 100);
        account.begin(experiment);
        account.earn(&mut runner, 7);
        assert_eq!(account.experiment(), experiment);
        assert_eq!((account.owed(&mut other), account.total()), (7, round * 107));
    }
}

#[test]
fn threads_that_save_side_by_side_owe_only_the_difference() {
    let account = DelayAccount::new();
    let (mut first, mut second) = (account.join(), account.join());
    account.earn(&mut first, 100);
    account.earn(&mut second, 130);
    let (mut child, mut newcomer) = (first, account.join());
    assert_eq!([&mut first, &mut child].map(|local| account.owed(local)), [30, 30]);
    assert_eq!([&mut second, &mut newcomer].map(|local| account.owed(local)), [0, 0]);
    account.forgive(&mut first, u64::MAX);
    assert_eq!((account.owed(&mut first), account.total()), (0, 130));
}

#[test]
fn the_total_stops_at_the_top() {
    let account = DelayAccount::new();
    let (mut runner, mut other) = (account.join(), account.join());
    (0..2).for_each(|_| account.earn(&mut runner, u64::MAX - 1));
    assert_eq!(account.owed(&mut other), u64::MAX);
    account.forgive(&mut other, u64::MAX);
    assert_eq!((account.owed(&mut other), account.total()), (0, u64::MAX));
}

const HOT: u16 = 0;
const COLD: u16 = 1;

#[derive(Clone, Copy)]
enum Step {
    /// A target, and its time.
    Work(u16, u64),
    Sleep(u16, u64),
    /// The mistake of taking a sleep for a hand-over.
    ForgivenSleep(u64),
    /// On a semaphore, of which the other ways to wait are made.
    Wait(usize),
    Post(usize),
}

#[derive(Default)]
struct Thread {
    delay: LocalDelay,
    steps_taken: usize,
    /// When its step or pause ends, or since when it is blocked.
    clock: u64,
    is_blocked: bool,
    /// What it enters in the account at that end.
    earned: u64,
    forgiven: u64,
}

/// Threads that each repeat their steps on a core of their own, and two semaphores' first values.
struct Program<'a>(&'a [&'a [Step]], [u32; 2]);

impl Program<'_> {
    /// The time, less the delay, in which the first thread does a thousand rounds.
    fn time(&self, experiment: Option<Experiment>) -> u64 {
        let account = DelayAccount::new();
        account.begin(experiment);
        let mut threads = Vec::from_iter(self.0.iter().map(|_| Thread::default()));
        let mut semaphores = self.1.map(|value| (value, VecDeque::new()));
        while threads[0].steps_taken < 1000 * self.0[0].len() {
            let ready = (0..threads.len()).filter(|&at| !threads[at].is_blocked);
            let at = ready.min_by_key(|&at| threads[at].clock).expect("a deadlock");
            let thread = &mut threads[at];
            account.forgive(&mut thread.delay, std::mem::take(&mut thread.forgiven));
            account.earn(&mut thread.delay, thread.earned);
            thread.earned = account.owed(&mut thread.delay);
            thread.clock += thread.earned;
            if thread.earned > 0 {
                continue;
            }
            let step = self.0[at][thread.steps_taken % self.0[at].len()];
            thread.steps_taken += 1;
            let now = thread.clock;
            match step {
                Work(target, time) | Sleep(target, time) => {
                    let experiment = account.experiment().filter(|it| it.target == target);
                    thread.clock += time;
                    thread.earned = experiment.map_or(0, |it| it.saving(time));
                }
                ForgivenSleep(time) => (thread.clock, thread.forgiven) = (now + time, time),
                Wait(which) => match &mut semaphores[which] {
                    (0, waiters) => {
                        waiters.push_back(at);
                        thread.is_blocked = true;
                    }
                    (value, _) => *value -= 1,
                },
                Post(which) => match semaphores[which].1.pop_front() {
                    Some(waiter) => {
                        let woken = &mut threads[waiter];
                        woken.forgiven = now - woken.clock;
                        (woken.clock, woken.is_blocked) = (now, false);
                    }
                    None => semaphores[which].0 += 1,
                },
            }
        }
        threads[0].clock - account.total()
    }

    /// The whole percent gained by cutting the hot target by 25% and 50%, and the cold one by 50%.
    fn gains(&self) -> [i32; 3] {
        let baseline = self.time(None) as f64;
        [(HOT, 25), (HOT, 50), (COLD, 50)].map(|(target, speedup)| {
            let time = self.time(Some(Experiment { target, speedup })) as f64;
            (100.0 * (1.0 - time / baseline)).round() as i32
        })
    }
}

fn gains_at_a_barrier(first: Step, second: Step) -> [i32; 3] {
    Program(&[&[first, Post(0), Wait(1)], &[second, Post(1), Wait(0)]], [0, 0]).gains()
}

#[test]
fn a_barrier_gains_until_its_other_side_is_the_slower() {
    assert_eq!(gains_at_a_barrier(Work(HOT, 2000), Work(COLD, 1400)), [25, 30, 0]);
}

#[test]
fn a_bounded_queue_gains_until_its_producer_is_the_slower() {
    let (items, room) = (0, 1);
    let consumer = [Wait(items), Post(room), Work(HOT, 1000)];
    let producer = [Work(COLD, 600), Wait(room), Post(items)];
    assert_eq!(Program(&[&consumer, &producer], [0, 4]).gains(), [25, 40, 0]);
}

#[test]
fn a_mutex_gains_until_it_is_no_longer_contended() {
    // A round takes two turns of 500 inside; with those halved, 250 inside and 300 outside.
    let steps = [Wait(0), Work(HOT, 500), Post(0), Work(COLD, 300)];
    assert_eq!(Program(&[&steps, &steps], [1, 0]).gains(), [25, 45, 0]);
}

#[test]
fn a_sleep_holds_the_program_back_and_is_not_forgiven() {
    assert_eq!(gains_at_a_barrier(Sleep(HOT, 2000), Work(COLD, 1200)), [25, 40, 0]);
    assert_eq!(gains_at_a_barrier(ForgivenSleep(2000), Work(COLD, 1200)), [0, 0, 30]);
}
