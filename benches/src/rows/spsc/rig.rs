//! What the rows of the core's structures share: heap storage, input, and a second thread.

use std::{
    alloc::{self, Layout},
    hint,
    mem::{self, MaybeUninit},
    slice,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Instant,
};

use sigring::MemoryError;

use crate::Lap;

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

/// Starts both jobs at once on a CPU each, and times the slower. Their results must add up to
/// `expected`.
pub fn on_two_threads(
    operations: u64,
    expected: u64,
    first: impl FnOnce() -> u64 + Send,
    second: impl FnOnce() -> u64 + Send,
) -> Lap {
    let ready = AtomicUsize::new(0);
    let start = |number| {
        keep_to_cpu(number);
        ready.fetch_add(1, Ordering::Relaxed);
        while ready.load(Ordering::Relaxed) < 2 {
            hint::spin_loop();
        }
        Instant::now()
    };
    let [(start_a, a, end_a), (start_b, b, end_b)] = thread::scope(|scope| {
        [
            scope.spawn(|| (start(0), first(), Instant::now())),
            scope.spawn(|| (start(1), second(), Instant::now())),
        ]
        .map(|thread| thread.join().expect("the job does not panic"))
    });
    assert_eq!(a.wrapping_add(b), expected, "the timed work gave a wrong result");
    Lap { elapsed: end_a.max(end_b) - start_a.min(start_b), operations }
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
