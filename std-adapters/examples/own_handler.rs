//! A whole stack profiler of your own, for the main thread. It prints folded stacks with their
//! milliseconds: `cargo run --example own_handler | inferno-flamegraph > flame.svg`.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use sigring::range::{Publisher, RangeTable};
    use sigring::stack::{
        Arch, LiveMemory, LoadedCode, Registers, RuleCache, StackTable, Stop, walk,
    };
    use std::{ffi::c_void, hint::black_box, mem, ptr, slice, sync::OnceLock};

    static MODULES: RangeTable<1024> = RangeTable::new();
    static RULES: RuleCache<{ 1 << 14 }> = RuleCache::new();
    static STACKS: StackTable<{ 1 << 20 }> = StackTable::new();
    static MAIN_STACK: OnceLock<std::ops::Range<u64>> = OnceLock::new();
    /// Stands for the outer frames of a stack that is not whole.
    const CUT: u64 = 0;

    extern "C" fn on_sample(_: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the kernel passes both to an `SA_SIGINFO` handler. A timer's overruns lie where
        // a sender's user id does. CPU timers fire on a tick, so each stands for one more period.
        let (registers, overruns) = unsafe { (Registers::from_context(context), (*info).si_uid()) };
        let bounds = MAIN_STACK.get().filter(|bounds| bounds.contains(&registers.sp));
        // SAFETY: a stack is mapped from its pointer up, and this program unloads no module.
        let (mut stack, mut code) = unsafe {
            let stack = LiveMemory::new(registers.sp..bounds.map_or(0, |bounds| bounds.end));
            (stack, LoadedCode::new(MODULES.pin(), &RULES))
        };
        let mut frames = [CUT; 129];
        let walk = walk(Arch::NATIVE, registers, &mut stack, &mut code, &mut frames[..128]);
        // Like the return addresses, the first frame now lies just after its instruction.
        frames[0] += 1;
        let len = walk.len + usize::from(walk.stop != Stop::Root);
        STACKS.add_weighted(&frames[..len], 1 + u64::from(overruns));
    }

    unsafe extern "C" fn add(module: *mut libc::dl_phdr_info, _: usize, to: *mut c_void) -> i32 {
        // SAFETY: the loader passes a module, whose headers have no padding, and our publisher.
        let (module, publisher) = unsafe { (&*module, &mut *to.cast::<Publisher>()) };
        let len = usize::from(module.dlpi_phnum) * size_of::<libc::Elf64_Phdr>();
        // SAFETY: as above.
        let headers = unsafe { slice::from_raw_parts(module.dlpi_phdr.cast(), len) };
        let mut ranges = LoadedCode::ranges(module.dlpi_addr, headers);
        ranges.try_for_each(|range| publisher.insert(range)).is_err().into()
    }

    #[inline(never)]
    fn count_primes() -> usize {
        (2..2_000_000u32).filter(|n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count()
    }

    #[inline(never)]
    fn sort_words() -> Vec<String> {
        let mut words: Vec<_> = (0..500_000u64).map(|n| (n * n % 999_983).to_string()).collect();
        words.sort();
        words
    }

    let mut publisher = MODULES.publisher()?;
    // SAFETY: `add` takes a publisher.
    if unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut publisher).cast()) } != 0 {
        return Err("there are too many modules".into());
    }
    publisher.publish()?;

    // SAFETY: the structures are plain data, and the handler calls only handler-safe operations.
    unsafe {
        let (mut attributes, mut start, mut size) = (mem::zeroed(), ptr::null_mut(), 0);
        libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
        libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
        MAIN_STACK.get_or_init(|| start as u64..start as u64 + size as u64);

        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_sample as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(libc::SIGPROF, &action, ptr::null_mut());
        let (mut event, mut timer) = (mem::zeroed::<libc::sigevent>(), ptr::null_mut());
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGPROF);
        event.sigev_notify_thread_id = libc::gettid();
        libc::timer_create(libc::CLOCK_THREAD_CPUTIME_ID, &mut event, &mut timer);
        let period = libc::timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        let times = libc::itimerspec { it_interval: period, it_value: period };
        libc::timer_settime(timer, 0, &times, ptr::null_mut());
        black_box((count_primes(), sort_words()));
        libc::timer_delete(timer);
    }

    for stack in STACKS.iter() {
        let mut names = Vec::new();
        for frame in stack.frames() {
            let known = names.len();
            backtrace::resolve(frame as *mut c_void, |symbol| {
                names.extend(symbol.name().map(|name| format!("{name:#}").replace(';', ",")));
            });
            if names.len() == known {
                names.push(if frame == CUT { "[cut]" } else { "[unknown]" }.into());
            }
        }
        names.reverse();
        println!("{} {}", names.join(";"), stack.count);
    }
    eprintln!("{} ms dropped", STACKS.dropped());
    STACKS.iter().next().map(drop).ok_or("no samples".into())
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
fn main() {
    eprintln!("this example needs Linux on x86-64 or aarch64");
}
