//! A whole stack profiler of your own, for every thread. `cargo run --example own_handler -- FILE` saves
//! a flame graph, or any other format that the file's name asks for.

#[cfg(sampler)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use sigring::{
        backtrace, backtrace::SignalContext, profile::ProfileBuilder, stack::StackTable,
    };
    use std::{hint::black_box, mem, ptr, thread, time::Duration};

    static STACKS: StackTable<{ 1 << 20 }> = StackTable::new();

    extern "C" fn on_sample(_: i32, _: &libc::siginfo_t, context: &SignalContext) {
        let mut frames = [0; 128];
        let walk = backtrace::interrupted(context, &mut frames);
        STACKS.add(&frames[..walk.len]);
    }

    backtrace::init()?;
    let (mut timer, period) = (ptr::null_mut(), libc::timespec { tv_sec: 0, tv_nsec: 10_000_000 });
    // SAFETY: the structures are plain data, and the handler calls only handler-safe operations.
    unsafe {
        let (sa_sigaction, sa_flags) =
            (on_sample as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(
            libc::SIGPROF,
            &libc::sigaction { sa_sigaction, sa_flags, ..mem::zeroed() },
            ptr::null_mut(),
        );
        // From Linux 6.4 on, this timer signals the thread that is running.
        let mut event: libc::sigevent = mem::zeroed();
        event.sigev_signo = libc::SIGPROF;
        libc::timer_create(libc::CLOCK_PROCESS_CPUTIME_ID, &mut event, &mut timer);
        libc::timer_settime(
            timer,
            0,
            &libc::itimerspec { it_interval: period, it_value: period },
            ptr::null_mut(),
        );
    }

    let is_prime = |n: &u32| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    let primes = thread::spawn(move || (2..2_000_000).filter(is_prime).count());
    black_box(Vec::from_iter((0..500_000u64).map(|n| (n * n % 999_983).to_string()))).sort();
    black_box(primes.join().is_ok());

    let mut builder = ProfileBuilder::new();
    builder.add_table("all threads", &STACKS, Duration::from_nanos(period.tv_nsec as u64));
    let profile = builder.finish();
    std::env::args_os().nth(1).map(|path| profile.save(path)).transpose()?;
    println!("most time is in {}", profile.functions().first().ok_or("no samples")?.name);
    Ok(())
}

#[cfg(not(sampler))]
fn main() {
    eprintln!("this example needs Linux with glibc, on x86-64 or aarch64");
}
