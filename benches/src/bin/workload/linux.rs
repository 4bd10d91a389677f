//! The program that profilers are measured on. It prints the nanoseconds of its timed part, and the
//! samples that its own profiler kept.
//!
//! `workload PROFILER HZ raise SIGNAL COUNT KIB` times signals that it sends itself.
//! `workload PROFILER HZ compute` times a fixed amount of arithmetic.
//! `workload PROFILER HZ gaps` gives the median time for which an interrupt stops a thread.

use std::{
    ffi::{CStr, c_char, c_int},
    hint::black_box,
    mem,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

const FRAMES: u32 = 30;
/// Enough to fill every cache and table, and to touch each page of a lane.
const WARM_UP: u32 = 200;
/// Samples come apart in time, as under a real clock.
const PAUSE: Duration = Duration::from_micros(100);

/// Starts a profiler, and returns the function that counts its samples.
fn start(profiler: &str, hz: &str) -> Box<dyn FnOnce() -> u64> {
    match profiler {
        "none" => Box::new(|| 0),
        "empty-handler" => {
            static SEEN: AtomicU64 = AtomicU64::new(0);
            extern "C" fn count(_: c_int) {
                SEEN.fetch_add(1, Relaxed);
            }
            // SAFETY: the handler only counts.
            unsafe { libc::signal(libc::SIGPROF, count as *const () as usize) };
            Box::new(|| SEEN.load(Relaxed))
        }
        "silent-event" => start_event(hz, None),
        "signalling-event" => {
            drop(start_event(hz, Some(libc::SIGPROF)));
            start("empty-handler", hz)
        }
        "pprof-rs" => {
            let guard = pprof::ProfilerGuard::new(hz.parse().unwrap()).unwrap();
            Box::new(move || {
                guard.report().build_unresolved().unwrap().data.values().sum::<isize>() as u64
            })
        }
        "gperftools" => start_gperftools(hz),
        _ => panic!("unknown profiler {profiler}"),
    }
}

/// A perf event on this thread's user time, like the sampler's.
fn start_event(hz: &str, signal: Option<c_int>) -> Box<dyn FnOnce() -> u64> {
    const SOFTWARE_OF_64_BYTES: u64 = 1 | 64 << 32;
    const TASK_CLOCK: u64 = 1;
    const USER_ONLY: u64 = 3 << 5;
    const F_SETSIG: c_int = 10;
    let period = 1_000_000_000 / hz.parse::<u64>().unwrap();
    let attributes = [SOFTWARE_OF_64_BYTES, TASK_CLOCK, period, 0, 0, USER_ONLY, 0, 0];
    // SAFETY: the attributes are as long as they say, and each command takes an integer.
    unsafe {
        let event = libc::syscall(libc::SYS_perf_event_open, &attributes, 0, -1, -1, 0) as c_int;
        assert!(event >= 0, "perf events are refused");
        if let Some(signal) = signal {
            libc::signal(signal, libc::SIG_IGN);
            libc::fcntl(event, libc::F_SETOWN, libc::getpid());
            libc::fcntl(event, F_SETSIG, signal);
            libc::fcntl(event, libc::F_SETFL, libc::O_ASYNC);
        }
    }
    Box::new(|| 0)
}

fn start_gperftools(hz: &str) -> Box<dyn FnOnce() -> u64> {
    #[repr(C)]
    struct State(c_int, libc::time_t, [c_char; 1024], c_int);
    // SAFETY: the process has one thread, and the signatures and `State` are those of `profiler.h`.
    unsafe {
        std::env::set_var("CPUPROFILE_FREQUENCY", hz);
        let library = libc::dlopen(c"libprofiler.so.0".as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null(), "gperftools' libprofiler.so.0 is not installed");
        let function = |name: &CStr| libc::dlsym(library, name.as_ptr());
        let start: extern "C" fn(*const c_char) -> c_int =
            mem::transmute(function(c"ProfilerStart"));
        let read_state: extern "C" fn(&mut State) =
            mem::transmute(function(c"ProfilerGetCurrentState"));
        assert_ne!(start(c"gperftools.prof".as_ptr()), 0);
        Box::new(move || {
            let mut state = State(0, 0, [0; 1024], 0);
            read_state(&mut state);
            state.3 as u64
        })
    }
}

#[inline(never)]
fn below_frames<const BYTES: usize>(frames: u32, work: &dyn Fn() -> Duration) -> Duration {
    let locals = [0u8; BYTES];
    black_box(&locals);
    black_box(if frames == 0 { work() } else { below_frames::<BYTES>(frames - 1, work) })
}

/// The signal looks like a perf event's, which is what sigring takes for its clock's.
fn raise(signal: c_int, count: u32) -> Duration {
    const POLL_IN: c_int = 1;
    // SAFETY: `siginfo_t` is plain data, and the other two calls take no arguments.
    let (mut info, pid, tid) =
        unsafe { (mem::zeroed::<libc::siginfo_t>(), libc::getpid(), libc::gettid()) };
    info.si_code = POLL_IN;
    let times = (0..WARM_UP + count).map(|_| {
        let start = Instant::now();
        // SAFETY: the signal goes to this thread, which has a handler for it.
        let sent = unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, tid, signal, &info) };
        let elapsed = start.elapsed();
        assert_eq!(sent, 0);
        while start.elapsed() < PAUSE {}
        elapsed
    });
    times.collect::<Vec<_>>()[WARM_UP as usize..].iter().sum()
}

fn compute() -> Duration {
    let start = Instant::now();
    black_box(
        (0..black_box(300_000_000u64)).fold(1, |state: u64, n| state.wrapping_mul(0x9e37_79b9) ^ n),
    );
    start.elapsed()
}

fn median_gap() -> Duration {
    const GAPS: usize = 1000;
    const MIN_GAP: Duration = Duration::from_nanos(1500);
    let (mut gaps, mut before) = (vec![Duration::MAX; GAPS], Instant::now());
    for gap in &mut gaps {
        *gap = loop {
            let now = Instant::now();
            match now - mem::replace(&mut before, now) {
                gap if gap >= MIN_GAP => break gap,
                _ => {}
            }
        };
    }
    *gaps.select_nth_unstable(GAPS / 2).1
}

pub fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let count_samples = start(arguments[0], arguments[1]);
    let elapsed = match arguments[2..] {
        ["compute"] => below_frames::<240>(FRAMES, &compute),
        ["gaps"] => below_frames::<240>(FRAMES, &median_gap),
        ["raise", signal, count, kib] => {
            let work = || raise(signal.parse().unwrap(), count.parse().unwrap());
            if kib == "8" {
                below_frames::<240>(FRAMES, &work)
            } else {
                below_frames::<1060>(FRAMES, &work)
            }
        }
        _ => panic!("unknown job"),
    };
    println!("{} {}", elapsed.as_nanos(), count_samples());
}
