//! A profiler of your own: a SIGPROF handler that uses the range table, the tally and a ring.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use sigring::{range::Range, range::RangeTable, ring::record::RecordRing, tally::Tally};
    use std::{ffi::c_void, mem, ptr};

    static MODULES: RangeTable<256> = RangeTable::new();
    static HITS: Tally<4096> = Tally::new();
    static TIMELINE: RecordRing<4, 16384> = RecordRing::new();

    extern "C" fn on_sample(_: i32, _: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel passes a context to an `SA_SIGINFO` handler.
        let registers = unsafe { (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
        let address = registers[libc::REG_RIP as usize] as u64;
        if let Some(module) = MODULES.pin().find(address) {
            HITS.add(module.id as u32, address - module.start);
        }
        let _ = TIMELINE.push(&address.to_ne_bytes()); // The ring counts what it refuses.
    }

    let maps = std::fs::read_to_string("/proc/self/maps")?;
    let code: Vec<&str> = maps.lines().filter(|line| line.contains(" r-xp ")).collect();
    let mut publisher = MODULES.publisher()?;
    for (id, line) in (0..).zip(&code) {
        let mut bounds = line.split([' ', '-']).flat_map(|hex| u64::from_str_radix(hex, 16));
        let (start, end) = bounds.next().zip(bounds.next()).ok_or("a line without a range")?;
        publisher.insert(Range { start, size: end - start, id })?;
    }
    publisher.publish()?;

    // SAFETY: the structures are plain data, and the handler calls only handler-safe operations.
    unsafe {
        let (sa_sigaction, sa_flags) =
            (on_sample as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(
            libc::SIGPROF,
            &libc::sigaction { sa_sigaction, sa_flags, ..mem::zeroed() },
            ptr::null_mut(),
        );
        let (mut event, mut timer) = (mem::zeroed::<libc::sigevent>(), ptr::null_mut());
        event.sigev_signo = libc::SIGPROF;
        libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut event, &raw mut timer);
        let period = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        libc::timer_settime(
            timer,
            0,
            &libc::itimerspec { it_interval: period, it_value: period },
            ptr::null_mut(),
        );
        let primes = (2..2_000_000u32).filter(|n| (2..=n.isqrt()).all(|divisor| n % divisor != 0));
        println!("{} primes", primes.count());
        libc::timer_delete(timer);
    }

    let samples = TIMELINE.consumer()?.drain(|_| {});
    let hottest = HITS.iter().max_by_key(|entry| entry.count).ok_or("no samples")?;
    let module = code[hottest.index as usize].rsplit('/').next().unwrap_or_default();
    println!(
        "{} of {samples} samples at {:#x} in the code of {module}",
        hottest.count, hottest.address
    );
    Ok(())
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn main() {
    eprintln!("this example reads the registers of x86-64 Linux");
}
