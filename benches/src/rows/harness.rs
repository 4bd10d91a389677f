//! What the rows of the core's structures share: heap storage, input, and a second thread.

use std::{
    alloc::{self, Layout},
    iter,
    mem::{self, MaybeUninit},
    slice, thread,
    time::{Duration, Instant},
};

use sigring::MemoryError;

use crate::{Lap, placement::PingPong};

/// After long use, an operation may take 1.2 times as long as in a fresh structure.
pub const AS_WHEN_FRESH: f64 = 1.0 / 1.2;

type Init<View> =
    fn(&'static mut [MaybeUninit<u8>], usize) -> Result<&'static mut View, MemoryError>;

/// A view in ordinary heap memory, as its peers have.
pub fn boxed<View: ?Sized>(
    layout: fn(usize) -> Result<Layout, MemoryError>,
    init: Init<View>,
    capacity: usize,
) -> Box<View> {
    let layout = layout(capacity).expect("a valid capacity");
    // SAFETY: no view is empty. It fills the allocation, so the box frees it with the same layout.
    unsafe {
        let memory = alloc::alloc(layout);
        assert!(!memory.is_null(), "out of memory");
        let memory = slice::from_raw_parts_mut(memory.cast(), layout.size());
        Box::from_raw(init(memory, capacity).expect("memory of the view's layout"))
    }
}

/// Numbers one stretch of a long input after another, so that no lap finds the last one's data in
/// the cache or its branches in the predictor.
pub fn in_turn(stretches: usize) -> impl FnMut() -> usize {
    let mut turns = (0..stretches).cycle();
    move || turns.next().expect("at least one stretch")
}

/// Ranks below `count`, drawn by Zipf's law with exponent 1.
pub fn zipf(count: usize, random: &mut fastrand::Rng) -> impl Iterator<Item = usize> {
    let mut total = 0.0;
    let add_share = |rank| {
        total += 1.0 / rank as f64;
        total
    };
    let shares: Vec<f64> = (1..=count).map(add_share).collect();
    iter::repeat_with(move || {
        let point = random.f64() * total;
        shares.partition_point(|share| *share < point)
    })
}

/// Starts both jobs at once on a CPU each, and times the slower. Their results must add up to
/// `expected`. A lap in which another program took a thread's CPU times the scheduler, so it is run
/// again, a few times at most.
pub fn on_two_threads(
    operations: u64,
    expected: u64,
    first: impl FnMut() -> u64 + Send,
    second: impl FnMut() -> u64 + Send,
) -> Lap {
    on_two_threads_then(operations, expected, first, second, || 0)
}

/// Like [`on_two_threads`], with a third job that runs afterwards and is not timed.
pub fn on_two_threads_then(
    operations: u64,
    expected: u64,
    mut first: impl FnMut() -> u64 + Send,
    mut second: impl FnMut() -> u64 + Send,
    mut afterwards: impl FnMut() -> u64,
) -> Lap {
    let mut tries_left = 8;
    loop {
        let ping_pong = PingPong::default();
        let [a, b] = thread::scope(|scope| {
            [
                scope.spawn(|| run(0, &ping_pong, &mut first)),
                scope.spawn(|| run(1, &ping_pong, &mut second)),
            ]
            .map(|thread| thread.join().expect("the job does not panic"))
        });
        let result = a.result.wrapping_add(b.result).wrapping_add(afterwards());
        assert_eq!(result, expected, "the timed work gave a wrong result");
        tries_left -= 1;
        if !(a.preempted || b.preempted) || tries_left == 0 {
            let elapsed = a.end.max(b.end) - a.start.min(b.start);
            return Lap { elapsed, operations, round_trip: Some(a.round_trip) };
        }
    }
}

struct Run {
    round_trip: Duration,
    start: Instant,
    result: u64,
    end: Instant,
    preempted: bool,
}

fn run(cpu: usize, ping_pong: &PingPong, job: &mut impl FnMut() -> u64) -> Run {
    keep_to_cpu(cpu);
    let before = preemptions();
    Run {
        round_trip: ping_pong.round_trip(cpu),
        start: Instant::now(),
        result: job(),
        end: Instant::now(),
        preempted: preemptions() > before,
    }
}

fn preemptions() -> libc::c_long {
    // SAFETY: all zero is a valid `rusage`, which the call fills in.
    unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw
    }
}

/// Keeps this thread to the `number`th CPU that it may use, if there is one.
fn keep_to_cpu(number: usize) {
    // SAFETY: all zero is an empty set, and each call is given the size of its set.
    unsafe {
        let (mut allowed, mut chosen): (libc::cpu_set_t, libc::cpu_set_t) = mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed);
        let mut cpus =
            (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &allowed));
        if let Some(cpu) = cpus.nth(number) {
            libc::CPU_SET(cpu, &mut chosen);
            libc::sched_setaffinity(0, size_of_val(&chosen), &chosen);
        }
    }
}
