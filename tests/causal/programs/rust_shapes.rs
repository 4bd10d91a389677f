//! Like `shapes.c`, on `std::sync`. It finds its counter as the `coz` crate does.

use std::{
    env,
    ffi::{c_char, c_int, c_void},
    hint::black_box,
    mem, process, ptr,
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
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
fn key(micros: u64) {
    spin(black_box(micros) * KEY_WORK.load(Relaxed));
}

#[inline(never)]
fn spare(micros: u64) {
    spin(black_box(micros) * SPARE_WORK.load(Relaxed));
}

fn end_round() {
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
    // From 100 on it counts rounds, as in shapes.c.
    let progress = if *seconds >= 100.0 { rounds as f64 } else { started.elapsed().as_secs_f64() };
    if progress >= *seconds {
        println!("{}", started.elapsed().as_nanos() / u128::from(rounds));
        process::exit(0);
    }
}

fn queue() {
    let (sender, receiver) = mpsc::sync_channel(4);
    thread::spawn(move || while sender.send(spare(600)).is_ok() {});
    for () in receiver {
        key(1000);
        end_round();
    }
}

fn mutex() {
    static LOCK: Mutex<()> = Mutex::new(());
    let work = || loop {
        spare(300);
        let _held = LOCK.lock();
        key(700);
        end_round();
    };
    thread::spawn(work);
    work()
}

/// Each round is one long task and three short ones, for two workers.
fn pool() {
    let (submit, tasks) = mpsc::channel::<fn()>();
    let (finish, finished) = mpsc::channel();
    let tasks = &*Box::leak(Box::new(Mutex::new(tasks)));
    for finish in [finish.clone(), finish] {
        thread::spawn(move || loop {
            let task = tasks.lock().unwrap().recv().unwrap();
            finish.send(task()).unwrap();
        });
    }
    loop {
        let round: [fn(); 4] = [|| key(2000), || spare(400), || spare(400), || spare(400)];
        round.into_iter().for_each(|task| submit.send(task).unwrap());
        finished.iter().take(round.len()).for_each(drop);
        end_round();
    }
}

fn main() {
    let arguments: Vec<String> = env::args().collect();
    if let [_, _, _, function, percent] = &arguments[..] {
        let work = if function == "key" { &KEY_WORK } else { &SPARE_WORK };
        work.fetch_sub(10 * percent.parse::<u64>().unwrap(), Relaxed);
    }
    TIME.set((Instant::now(), arguments[2].parse().unwrap())).unwrap();
    match &*arguments[1] {
        "queue" => queue(),
        "mutex" => mutex(),
        _ => pool(),
    }
}
