//! The worst case: percentiles of each handler-side operation, timed one call at a time inside a
//! real signal handler. Once while another thread hammers the same structure, and once with the
//! caches emptied before each call.

mod operations;

use std::{
    ffi::c_int,
    hint::black_box,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    thread,
    time::Instant,
};

use operations::{OPERATIONS, Operation};
use sigring_benches::{quantiles, runs_once};

const CONTENDED_CALLS: u64 = 100_000;
const COLD_CALLS: u64 = 2_000;
/// Twice the last-level cache of the machine in the docs.
const EVICTION_BYTES: usize = 64 << 20;

static CURRENT: AtomicUsize = AtomicUsize::new(0);
static TURN: AtomicU64 = AtomicU64::new(0);
static NANOS: AtomicU64 = AtomicU64::new(0);

fn calls(usually: u64) -> u64 {
    if runs_once() { 1 } else { usually }
}

extern "C" fn time_one_call(_: c_int) {
    let (call, turn) = (OPERATIONS[CURRENT.load(Relaxed)].call, TURN.load(Relaxed));
    // The first reading only brings the clock's own code back into the cache.
    black_box(Instant::now());
    let start = Instant::now();
    black_box(call(turn));
    NANOS.store(start.elapsed().as_nanos() as u64, Relaxed);
}

fn in_handler(index: usize, turn: u64) -> f64 {
    CURRENT.store(index, Relaxed);
    TURN.store(turn, Relaxed);
    // SAFETY: `main` installed the handler.
    unsafe { libc::raise(libc::SIGPROF) };
    NANOS.load(Relaxed) as f64
}

fn contended(index: usize, operation: &Operation) -> Vec<f64> {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for turn in (0..).take_while(|_| !is_done.load(Relaxed)) {
                black_box((operation.call)(turn));
                (operation.other_side)();
            }
        });
        let times = (0..calls(CONTENDED_CALLS)).map(|turn| in_handler(index, turn)).collect();
        is_done.store(true, Relaxed);
        times
    })
}

/// One sweep serves a call of every operation, so those that share a structure take turns at being
/// first after it.
fn cold() -> Vec<Vec<f64>> {
    let memory = vec![1u8; EVICTION_BYTES];
    let mut times = vec![Vec::new(); OPERATIONS.len()];
    for turn in 0.. {
        if times.iter().all(|times| times.len() as u64 >= calls(COLD_CALLS)) {
            break;
        }
        OPERATIONS.iter().for_each(|operation| (operation.other_side)());
        black_box(black_box(&memory).iter().step_by(64).fold(0, |sum, byte| sum ^ byte));
        let mut first = 0;
        for group in OPERATIONS.chunk_by(|a, b| a.structure == b.structure) {
            let index = first + turn as usize % group.len();
            times[index].push(in_handler(index, turn));
            first += group.len();
        }
    }
    times
}

pub fn main() {
    operations::prepare();
    // SAFETY: the handler calls only the clock and handler-safe operations.
    unsafe { libc::signal(libc::SIGPROF, time_one_call as *const () as usize) };
    let cells = |times: &[f64]| {
        quantiles(times, [0.5, 0.99, 0.999, 1.0]).map(|nanos| format!(" {nanos:.0} |")).concat()
    };
    let busy: Vec<_> =
        OPERATIONS.iter().enumerate().map(|(index, it)| contended(index, it)).collect();
    println!(
        "| Operation, ns | Contended p50 | p99 | p99.9 | Max | Cold p50 | p99 | p99.9 | Max |"
    );
    println!("|---|{}", "--:|".repeat(8));
    for ((operation, busy), cold) in OPERATIONS.iter().zip(busy).zip(cold()) {
        println!("| {}: {} |{}{}", operation.structure, operation.name, cells(&busy), cells(&cold));
    }
}
