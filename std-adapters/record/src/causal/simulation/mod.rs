//! Programs on a simulated clock, under the accounting that runs in real ones. Each predicted gain is
//! compared with that of really shortening the work.

mod machine;

use std::{sync::Mutex, thread};

use sigring_core::delay::Experiment;
use sigring_probe::{
    causal::{
        Host,
        shares::Shares,
        thread::{DelayedThread, InheritedDelay, Outcome},
    },
    shm::causal::{Causal, Phase},
};

use super::{
    Doubt, Measure, Measurement, Samples, Setup, SourceFrame, Study, Target, snapshot::Snapshot,
};
use Step::*;
use machine::{Core, Machine};

const MICROS: u64 = 1000;
const SAMPLE_PERIOD: u64 = 1003 * MICROS;
/// The semaphore that counts the visits for the profiler.
const PROGRESS: usize = 7;
const KEY: u16 = 0;
const SPARE: u16 = 1;
const OTHER: u16 = 2;

#[derive(Clone, Copy)]
enum Step {
    /// A function, and about how many microseconds.
    Work(u16, u64),
    Sleep(u16, u64),
    /// On a semaphore, through a wrapper.
    Post(usize),
    Wait(usize),
    /// The same through a pipe.
    Write(usize),
    Read(usize),
    /// The same with no wrapper.
    HiddenPost(usize),
    HiddenWait(usize),
    /// Has the thread that begins with `Start` run once, up to its `Exit`, which posts to a semaphore.
    Spawn(usize),
    Start(usize),
    Exit(usize),
    /// A wait for something outside the program.
    Outside(u64),
    /// The same for the answer to a request, which comes this long after that was sent.
    Request(u64),
    /// The virtual machine's host takes this long.
    Steal(u64),
    Progress,
}

/// Each thread repeats its steps.
type Program<'a> = &'a [&'a [Step]];

struct Process {
    causal: Box<Causal>,
    shares: Box<Shares>,
    inherited: Mutex<Option<InheritedDelay>>,
    /// The real speed-up, on an idle host.
    change: Option<Experiment>,
}

impl Process {
    fn run_thread(&self, core: &Core<'_>, steps: &[Step], seed: u64) {
        let new = |inherited| DelayedThread::new(&self.causal, &self.shares, core, inherited, 0);
        let (mut thread, mut random) = (new(None), fastrand::Rng::with_seed(seed));
        let mut length = |function, micros: u64| {
            let nanos = micros * random.u64(MICROS * 9 / 10..=MICROS * 11 / 10);
            nanos - self.change.filter(|it| it.target == function).map_or(0, |it| it.saving(nanos))
        };
        for (site, step) in (10..).zip(steps).cycle().take_while(|_| !core.is_over()) {
            match *step {
                Work(function, micros) => work(core, &thread, function, length(function, micros)),
                Sleep(function, micros) => {
                    thread.sleep(
                        site,
                        || (1 << function, None),
                        || core.sleep(length(function, micros)),
                    );
                }
                Post(semaphore) | Wait(semaphore) => {
                    thread.before_wait(site);
                    if matches!(step, Post(_)) {
                        core.post(semaphore)
                    } else {
                        core.wait(semaphore)
                    }
                    thread.after_wait(|| Outcome::Woken);
                }
                Write(pipe) => thread.transfer(site, true, || core.post(pipe), || Outcome::Woken),
                Read(pipe) => thread.transfer(site, false, || core.wait(pipe), || Outcome::Woken),
                Request(micros) => {
                    let due = thread.transfer(
                        site,
                        true,
                        || core.now() + micros * MICROS,
                        || Outcome::Unaided,
                    );
                    thread.before_poll(!site);
                    core.sleep(due.saturating_sub(core.now()));
                    thread.after_wait(|| Outcome::Unaided);
                }
                HiddenPost(semaphore) => core.post(semaphore),
                HiddenWait(semaphore) => core.wait(semaphore),
                Spawn(semaphore) => {
                    let inherited = thread.delay_for_child(site);
                    *self.inherited.lock().unwrap() = inherited;
                    core.post(semaphore);
                }
                Start(semaphore) => {
                    core.wait(semaphore);
                    let inherited = *self.inherited.lock().unwrap();
                    thread = new(inherited);
                }
                Exit(semaphore) => {
                    thread.end(0);
                    core.post(semaphore);
                }
                Outside(micros) => thread.outside(|| core.sleep(micros * MICROS)),
                Steal(micros) => {
                    core.stall(if self.change.is_none() { micros * MICROS } else { 0 })
                }
                Progress => core.post(PROGRESS),
            }
        }
    }
}

fn work(core: &Core<'_>, thread: &DelayedThread<'_, &Core<'_>>, function: u16, mut left: u64) {
    while left > 0 {
        let to_sample = SAMPLE_PERIOD - core.cpu_time() % SAMPLE_PERIOD;
        core.work(left.min(to_sample));
        if left >= to_sample {
            if thread.wants_sample() {
                thread.see(1 << function, 1, 0);
            }
            thread.after_sample();
        }
        left = left.saturating_sub(to_sample);
    }
}

struct Profiler<'a> {
    core: Core<'a>,
    causal: &'a Causal,
}

impl Profiler<'_> {
    fn after(&self, visits: u64) -> Snapshot {
        (0..visits).for_each(|_| self.core.wait(PROGRESS));
        Snapshot::of(self.causal, (&self.core).now())
    }

    /// Also gives the real time that the visits took.
    fn measure(&self, phase: Phase, visits: u64) -> (Measurement, f64) {
        self.causal.begin(phase, (&self.core).now());
        let (first, began) = (self.after(4), (&self.core).now());
        let measurement = Measurement { visits, ..self.after(visits).since(&first) };
        (measurement, ((&self.core).now() - began) as f64)
    }
}

fn simulate<T>(
    program: Program<'_>,
    change: Option<Experiment>,
    profile: impl FnOnce(&Profiler<'_>) -> T,
) -> T {
    // SAFETY: both are atomics, and start as zeros.
    let (causal, shares) =
        unsafe { (Box::new_zeroed().assume_init(), Box::new_zeroed().assume_init()) };
    let process = &Process { causal, shares, inherited: Mutex::new(None), change };
    let machine = &Machine::new(1 + program.len());
    thread::scope(|scope| {
        for (id, steps) in (1..).zip(program) {
            scope.spawn(move || process.run_thread(&machine.core(id), steps, id as u64));
        }
        let profiler = Profiler { core: machine.core(0), causal: &process.causal };
        profiler.after(100);
        profile(&profiler)
    })
}

fn real_gain(program: Program<'_>, target: u16, speedup: u8) -> f64 {
    let [usual, faster] = [0, speedup].map(|speedup| {
        simulate(program, Some(Experiment { target, speedup }), |it| it.measure(Phase::Idle, 100).1)
    });
    100.0 * (1.0 - faster / usual)
}

/// `key`, and then `spare`.
fn predict(program: Program<'_>) -> Vec<Target> {
    let frame = |function| SourceFrame { function, line: None, is_inlined: false };
    let busy = Vec::from(["key", "spare"].map(|name| (vec![frame(name)], 1)));
    let mut study = Study::new(&Setup::default().target("key").target("spare"));
    study.review(&Samples { busy: busy.clone(), asleep: Vec::new() });
    simulate(program, None, |profiler| {
        for _ in 0..4 {
            for experiment in study.next_block(true) {
                study.add(experiment, profiler.measure(study.phase_for(experiment), 50).0);
            }
        }
    });
    let mut targets = study.report(Measure::Runs, &busy, Vec::new(), Vec::new()).targets;
    targets.sort_by_key(|it| it.id);
    targets
}

/// `halved` is about what halving `key` gains, as worked out by hand.
#[track_caller]
fn check(halved: f64, program: Program<'_>) {
    assert!((real_gain(program, KEY, 50) - halved).abs() < 2.0, "{}", real_gain(program, KEY, 50));
    for (target, speedup) in predict(program).iter().flat_map(|it| [(it, 25), (it, 50)]) {
        let (real, point) = (real_gain(program, target.id, speedup), target.at(speedup));
        let is_close = point
            .is_some_and(|it| (it.gain - real).abs() < 3.0 && (it.low..=it.high).contains(&real));
        assert!(
            is_close,
            "{} at {speedup}% gains {real:.1}, not {point:?} {:?}",
            target.name, target.withheld
        );
    }
}

#[test]
fn a_barrier() {
    check(
        30.0,
        &[&[Work(KEY, 2000), Post(0), Wait(1), Progress], &[Work(SPARE, 1400), Post(1), Wait(0)]],
    );
}

#[test]
fn a_stretch_that_is_only_partly_in_the_target() {
    let mixed = [Work(OTHER, 300), Work(KEY, 1000), Work(OTHER, 500), Post(0), Wait(1), Progress];
    check(22.0, &[&mixed, &[Work(SPARE, 1100), Work(OTHER, 300), Post(1), Wait(0)]]);
}

#[test]
fn an_event_loop_and_its_worker() {
    let worker = [Read(0), Work(KEY, 2000), Write(1), Work(SPARE, 300)];
    check(33.0, &[&[Write(0), Read(1), Work(OTHER, 1000), Progress], &worker]);
}

#[test]
fn a_short_branch_that_ends_before_the_delay_is_earned() {
    check(
        30.0,
        &[&[Spawn(0), Work(KEY, 2000), Wait(1), Progress], &[Start(0), Work(SPARE, 1400), Exit(1)]],
    );
    check(
        30.0,
        &[&[Post(0), Sleep(KEY, 2000), Wait(1), Progress], &[Wait(0), Sleep(SPARE, 1400), Post(1)]],
    );
}

#[test]
fn a_long_branch_in_a_new_thread() {
    let parent = [Work(OTHER, 300), Spawn(0), Work(SPARE, 900), Wait(1), Progress];
    check(33.0, &[&parent, &[Start(0), Work(KEY, 1500), Exit(1)]]);
}

#[test]
fn a_wait_for_the_outside_is_no_hand_over() {
    check(
        25.0,
        &[&[Work(KEY, 1000), Request(1000), Progress], &[Work(SPARE, 1000), Sleep(OTHER, 200)]],
    );
    check(
        25.0,
        &[&[Work(KEY, 1000), Outside(1000), Progress], &[Work(SPARE, 1000), Sleep(OTHER, 200)]],
    );
}

#[test]
fn a_busy_host_gives_an_idle_ones_result() {
    let robbed = [Work(KEY, 2000), Steal(300), Post(0), Wait(1), Progress];
    check(30.0, &[&robbed, &[Work(SPARE, 1400), Post(1), Wait(0)]]);
}

#[test]
fn a_hidden_wait_withholds_a_gain_only_if_it_matters() {
    let event_loop = [HiddenPost(0), HiddenWait(1), Work(SPARE, 1000), Progress];
    let key = &predict(&[&event_loop, &[HiddenWait(0), Work(KEY, 2000), HiddenPost(1)]])[0];
    assert_eq!(key.doubt_at(50), Some(Doubt::HiddenWaits), "{key:?}");

    check(
        50.0,
        &[&[Work(KEY, 2000), HiddenPost(0), Post(1), Progress], &[HiddenWait(0), Work(SPARE, 300)]],
    );
}

#[test]
fn many_threads_in_the_target_are_slowed_by_no_more_than_its_speed_up_explains() {
    let worker = [Work(KEY, 2000), Wait(0), Work(OTHER, 10), Post(0)];
    let first = [Post(0), Work(KEY, 2000), Progress, Wait(0)];
    let program = [&first[..], &worker, &worker, &worker, &worker, &worker, &worker, &worker];
    let experiment = Some(Experiment { target: KEY, speedup: 50 });
    let phases = [Phase::Idle, Phase::Measuring { experiment, forgives_hidden: false }];
    let [usual, slowed] =
        simulate(&program, None, |it| phases.map(|phase| it.measure(phase, 100).1));
    assert!(slowed < 2.0 * usual, "{}", slowed / usual);
}
