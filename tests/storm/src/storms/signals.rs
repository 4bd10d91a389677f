//! Timers interrupt each thread at random instructions, handlers included, and each handler uses
//! every structure. Handlers also raise signals while they hold a lane, an end or a pin.

use std::{
    cell::Cell,
    mem, panic, process, ptr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use super::{
    load::{self, Collector},
    scramble,
};

/// The collector, and more writers than there are lanes.
pub const THREADS: usize = 5;
/// A thread's own code, and handlers nested three deep.
pub const DEPTHS: usize = 4;
const TIMERS: usize = 2;
/// A timer fires after up to this many nanoseconds.
const LONGEST_DELAY: u64 = 200_000;

static GOAL: AtomicU64 = AtomicU64::new(0);
static HANDLED: AtomicU64 = AtomicU64::new(0);
static FROM_TIMERS: AtomicU64 = AtomicU64::new(0);
static BY_DEPTH: [AtomicU64; DEPTHS] = [const { AtomicU64::new(0) }; DEPTHS];

thread_local! {
    // Constant and without a destructor, so no use of them allocates.
    static THREAD: Cell<usize> = const { Cell::new(0) };
    static DEPTH: AtomicU64 = const { AtomicU64::new(0) };
    static OWN_TIMERS: Cell<[libc::timer_t; TIMERS]> = const { Cell::new([ptr::null_mut(); TIMERS]) };
}

fn is_over() -> bool {
    HANDLED.load(Relaxed) >= GOAL.load(Relaxed)
}

fn timer_signal(timer: usize) -> i32 {
    libc::SIGRTMIN() + timer as i32
}

fn arm(timer: usize) {
    // A new delay each time. The same short one again and again would hold a thread in its handler.
    static ARMED: AtomicU64 = AtomicU64::new(0);
    let delay = 1 + scramble(ARMED.fetch_add(1, Relaxed)) % LONGEST_DELAY;
    // SAFETY: all zero is a valid time, and the timer is this thread's and still exists.
    unsafe {
        let mut time: libc::itimerspec = mem::zeroed();
        time.it_value.tv_nsec = delay as _;
        assert_eq!(libc::timer_settime(OWN_TIMERS.get()[timer], 0, &time, ptr::null_mut()), 0);
    }
}

extern "C" fn on_signal(signal: i32) {
    // A handler that interrupts this one puts the depth back before it returns.
    let depth = DEPTH.with(|depth| depth.fetch_add(1, Relaxed)) as usize + 1;
    let timer = (0..TIMERS).find(|&timer| timer_signal(timer) == signal);
    if !is_over() {
        if depth < DEPTHS {
            HANDLED.fetch_add(1, Relaxed);
            FROM_TIMERS.fetch_add(timer.is_some().into(), Relaxed);
            BY_DEPTH[depth].fetch_add(1, Relaxed);
            work(depth);
        }
        timer.into_iter().for_each(arm);
    }
    DEPTH.with(|depth| depth.fetch_sub(1, Relaxed));
}

fn work(depth: usize) {
    load::use_everything(THREAD.get() * DEPTHS + depth, || {
        if depth + 1 < DEPTHS {
            // SAFETY: the signal has a handler.
            unsafe { libc::raise(libc::SIGUSR1) };
        }
    });
}

fn install(signal: i32, flags: i32) {
    // SAFETY: all zero is a valid action, and `on_signal` has a handler's signature.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_RESTART | flags;
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
    }
}

/// Repeats `step` under this thread's timers until the storm is over.
fn run_under_timers(thread: usize, mut step: impl FnMut()) {
    THREAD.set(thread);
    // SAFETY: all zero is a valid event, and both pointers are to locals.
    OWN_TIMERS.set(std::array::from_fn(|timer| unsafe {
        let (mut event, mut id): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = libc::gettid();
        event.sigev_signo = timer_signal(timer);
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut id), 0);
        id
    }));
    (0..TIMERS).for_each(arm);
    while !is_over() {
        step();
    }
    for timer in OWN_TIMERS.get() {
        // SAFETY: no handler arms a timer once the storm is over.
        unsafe { libc::timer_delete(timer) };
    }
}

/// Without `must_nest` it passes although no handler interrupted another, as under ThreadSanitizer,
/// which holds a signal back until the running handler has returned.
pub fn run(signals: u64, must_nest: bool) {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
    GOAL.store(signals, Relaxed);
    install(libc::SIGUSR1, libc::SA_NODEFER);
    (0..TIMERS).for_each(|timer| install(timer_signal(timer), 0));

    let mut collector = Collector::new();
    thread::scope(|scope| {
        for thread in 1..THREADS {
            scope.spawn(move || {
                run_under_timers(thread, || {
                    (0..16).for_each(|_| work(0));
                    // With fewer cores than threads, the collector would seldom run.
                    thread::yield_now();
                });
            });
        }
        run_under_timers(0, || {
            collector.step();
            thread::yield_now();
        });
    });

    let by_depth = BY_DEPTH.each_ref().map(|count| count.load(Relaxed));
    let (handled, from_timers) = (HANDLED.load(Relaxed), FROM_TIMERS.load(Relaxed));
    println!("{handled} signals on {THREADS} threads, {from_timers} of them from timers");
    println!("  handlers at depths 1, 2 and 3: {:?}", &by_depth[1..]);
    collector.finish();
    let has_nested = by_depth[2] > 0 || !must_nest;
    assert!(from_timers > 0 && has_nested, "the storm was too calm to show anything");
}
