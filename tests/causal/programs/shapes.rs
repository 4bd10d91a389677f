//! Like `shapes.h`. It finds its counter as the `coz` crate does.

use std::{
    env,
    ffi::{c_char, c_int, c_void},
    hint::black_box,
    mem, process, ptr,
    sync::{
        OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Instant,
};

unsafe extern "C" {
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

static KEY_WORK: AtomicU64 = AtomicU64::new(1000);
static SPARE_WORK: AtomicU64 = AtomicU64::new(1000);
static TIME: OnceLock<(Instant, f64)> = OnceLock::new();

#[inline(always)]
fn spin(steps: u64) {
    black_box((0..steps).fold(1, |state: u64, step| state.wrapping_mul(0x9e37_79b9) ^ step));
}

#[inline(never)]
pub fn key(micros: u64) {
    spin(black_box(micros) * KEY_WORK.load(Relaxed));
}

#[inline(never)]
pub fn spare(micros: u64) {
    spin(black_box(micros) * SPARE_WORK.load(Relaxed));
}

pub fn end_round() {
    type GetCounter = extern "C" fn(c_int, *const c_char) -> Option<&'static AtomicUsize>;
    static COUNTER: OnceLock<Option<&AtomicUsize>> = OnceLock::new();
    static ROUNDS: AtomicU64 = AtomicU64::new(1);
    // SAFETY: a profiler defines the function so.
    let counter = COUNTER.get_or_init(|| unsafe {
        let function = dlsym(ptr::null_mut(), c"_coz_get_counter".as_ptr());
        mem::transmute::<*mut c_void, Option<GetCounter>>(function)?(1, c"round".as_ptr())
    });
    counter.inspect(|counter| _ = counter.fetch_add(1, Relaxed));
    let (rounds, (started, seconds)) = (ROUNDS.fetch_add(1, Relaxed), TIME.get().unwrap());
    // From 100 on it counts rounds, as in shapes.h.
    let progress = if *seconds >= 100.0 { rounds as f64 } else { started.elapsed().as_secs_f64() };
    if progress >= *seconds {
        println!("{}", started.elapsed().as_nanos() / u128::from(rounds));
        process::exit(0);
    }
}

/// Returns the shape.
pub fn begin() -> String {
    let arguments: Vec<String> = env::args().collect();
    if let [_, _, _, function, percent] = &arguments[..] {
        let work = if function == "key" { &KEY_WORK } else { &SPARE_WORK };
        work.fetch_sub(10 * percent.parse::<u64>().unwrap(), Relaxed);
    }
    TIME.set((Instant::now(), arguments[2].parse().unwrap())).unwrap();
    arguments[1].clone()
}
