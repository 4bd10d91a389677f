//! The faults of signal-based profilers that can be avoided without interposing.

use std::{
    ffi::{CString, c_int},
    hint::black_box,
    io, mem, panic,
    process::Command,
    ptr,
    sync::{
        Barrier,
        atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use sigring::sampler::Sampler;

use crate::{burn, cpu_time, on_each_clock, seconds_in, support};

fn set_blocked(how: c_int, signal: c_int) {
    // SAFETY: the set is plain data.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&raw mut set, signal);
        libc::pthread_sigmask(how, &set, ptr::null_mut());
    }
}

fn set_handler(signal: c_int, handler: Option<extern "C" fn(c_int)>, flags: c_int) {
    // SAFETY: `sigaction` is plain data, and the handlers below are signal-safe.
    unsafe {
        let sa_sigaction = handler.map_or(libc::SIG_DFL, |handler| handler as usize);
        libc::sigaction(
            signal,
            &libc::sigaction { sa_sigaction, sa_flags: flags, ..mem::zeroed() },
            ptr::null_mut(),
        );
    }
}

fn raise(signal: c_int) {
    // SAFETY: the caller has installed a handler.
    unsafe { libc::raise(signal) };
}

#[test]
fn errno_is_kept_and_no_sleep_is_interrupted() {
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options.hz(10_000)).unwrap();
        // The rounds differ in length, or they could keep step with the scheduler tick and dodge the timer.
        for sleeps in (1..20).cycle().take(200) {
            let pause = libc::timespec { tv_sec: 0, tv_nsec: 20_000 };
            // SAFETY: `pause` is valid, and closing -1 only sets errno.
            unsafe {
                assert!((0..sleeps).all(|_| libc::nanosleep(&pause, ptr::null_mut()) == 0));
                libc::close(-1);
            }
            burn(1);
            assert_eq!(io::Error::last_os_error().raw_os_error(), Some(libc::EBADF));
        }
        assert!(seconds_in(&sampler.stop().unwrap(), "burn") > 0.1);
    });
}

#[test]
fn the_programs_handlers_get_their_own_signals_and_no_others() {
    static SEEN: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: c_int) {
        SEEN.fetch_add(1, Relaxed);
    }
    on_each_clock(|options| {
        let signals = [libc::SIGPROF, libc::SIGTRAP, libc::SIGURG];
        signals.iter().for_each(|signal| set_handler(*signal, Some(count), 0));
        let sampler = Sampler::start_with(options).unwrap();
        burn(60);
        signals.into_iter().for_each(raise);
        // One of the clock's signals stays pending until after the stop.
        set_blocked(libc::SIG_BLOCK, libc::SIGWINCH);
        burn(30);
        assert!(seconds_in(&sampler.stop().unwrap(), "burn") > 0.02);
        set_blocked(libc::SIG_UNBLOCK, libc::SIGWINCH);
        assert_eq!(SEEN.swap(0, Relaxed), 3);
        signals.iter().for_each(|signal| set_handler(*signal, None, 0));
    });
}

#[test]
fn a_thread_that_blocks_the_signal_is_reported_and_survives_it_after_the_stop() {
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options).unwrap();
        let turn = Barrier::new(2);
        let gaps = thread::scope(|scope| {
            scope.spawn(|| {
                set_blocked(libc::SIG_BLOCK, libc::SIGURG);
                burn(100);
                turn.wait();
                turn.wait();
                set_blocked(libc::SIG_UNBLOCK, libc::SIGURG);
            });
            turn.wait();
            let gaps = sampler.stop().map(|profile| profile.coverage().gaps().join("\n"));
            turn.wait();
            gaps.unwrap()
        });
        assert!(gaps.contains("1 thread blocked SIGURG") && gaps.contains("is missing"), "{gaps}");
    });
}

#[test]
fn children_and_loops_of_malloc_and_panics_survive() {
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options.hz(10_000)).unwrap();
        let end = cpu_time() + Duration::from_millis(200);
        while cpu_time() < end {
            for size in 0..500 {
                black_box(vec![0u8; size * 99]);
                assert!(panic::catch_unwind(|| panic::resume_unwind(Box::new(size))).is_err());
            }
            assert_eq!(support::succeed(Command::new("/bin/echo").env_clear()), "\n");
        }
        assert!(sampler.stop().unwrap().coverage().samples > 10);
    });
}

#[test]
fn a_handler_on_a_minimal_alternate_stack_survives() {
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;
    const FENCE: usize = 64 << 10;
    extern "C" fn spin(_: c_int) {
        burn(30);
    }
    on_each_clock(|options| {
        set_handler(libc::SIGUSR1, Some(spin), libc::SA_ONSTACK);
        // SAFETY: the stack is a new mapping above a fence, and stays mapped.
        let earlier = unsafe {
            let ss_size = libc::getauxval(AT_MINSIGSTKSZ) as usize + 1024;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let ss_sp = libc::mmap(ptr::null_mut(), FENCE + ss_size, libc::PROT_NONE, flags, -1, 0)
                .byte_add(FENCE);
            libc::mprotect(ss_sp, ss_size, libc::PROT_READ | libc::PROT_WRITE);
            let mut earlier = mem::zeroed();
            assert_eq!(
                libc::sigaltstack(&libc::stack_t { ss_sp, ss_size, ss_flags: 0 }, &raw mut earlier),
                0
            );
            earlier
        };
        let sampler = Sampler::start_with(options.hz(10_000)).unwrap();
        raise(libc::SIGUSR1);
        burn(40);
        assert!(sampler.stop().unwrap().coverage().samples > 0);
        // SAFETY: this is the stack that the thread had.
        unsafe { libc::sigaltstack(&earlier, ptr::null_mut()) };
    });
}

#[test]
fn a_handler_keeps_its_stack_and_is_sampled_where_there_is_room() {
    static DISTANCE: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn uses_much_stack(_: c_int) {
        let locals = black_box([1u8; 256 << 10]);
        DISTANCE.fetch_sub(locals.as_ptr().addr(), Relaxed);
        burn(40);
    }
    fn distance_of(signal: c_int, from: usize) -> usize {
        DISTANCE.store(from, Relaxed);
        raise(signal);
        DISTANCE.load(Relaxed)
    }
    fn set_alternate(ss_sp: *mut u8, ss_size: usize, ss_flags: c_int) {
        let stack = libc::stack_t { ss_sp: ss_sp.cast(), ss_size, ss_flags };
        // SAFETY: the caller disables the stack before it frees the memory.
        assert_eq!(unsafe { libc::sigaltstack(&stack, ptr::null_mut()) }, 0);
    }
    on_each_clock(|options| {
        set_handler(libc::SIGUSR1, Some(uses_much_stack), libc::SA_ONSTACK);
        // With both handled, the sampler has to pass one of them on.
        let ours = [libc::SIGURG, libc::SIGWINCH];
        ours.iter().for_each(|signal| set_handler(*signal, Some(uses_much_stack), 0));
        let sampler = Sampler::start_with(options).unwrap();
        let work = || {
            let mut roomy = vec![0u8; 1 << 20];
            let (own_top, roomy_top) = ((&raw const roomy).addr(), roomy.as_ptr_range().end.addr());
            burn(40);
            let beside_rusts = distance_of(libc::SIGWINCH, own_top);
            set_alternate(ptr::null_mut(), 0, libc::SS_DISABLE);
            burn(20);
            let with_none = distance_of(libc::SIGUSR1, own_top);
            set_alternate(roomy.as_mut_ptr(), roomy.len(), 0);
            let on_roomy = distance_of(libc::SIGUSR1, roomy_top);
            set_alternate(ptr::null_mut(), 0, libc::SS_DISABLE);
            [beside_rusts, with_none, on_roomy]
        };
        let distances = thread::spawn(work).join().unwrap();
        let seconds = seconds_in(&sampler.stop().unwrap(), "uses_much_stack");
        ours.iter().for_each(|signal| set_handler(*signal, None, 0));
        assert!(distances.iter().all(|it| (256 << 10..600 << 10).contains(it)), "{distances:?}");
        assert!((0.05..0.11).contains(&seconds), "{seconds} s");
    });
}

#[test]
fn a_handler_that_replaces_ours_stops_the_clocks() {
    static SEEN: AtomicU32 = AtomicU32::new(0);
    extern "C" fn count(_: c_int) {
        SEEN.fetch_add(1, Relaxed);
    }
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options).unwrap();
        // By then the sampler has found the program idle.
        thread::sleep(Duration::from_millis(100));
        set_handler(libc::SIGURG, Some(count), libc::SA_RESTART);
        thread::sleep(Duration::from_millis(500));
        SEEN.store(0, Relaxed);
        burn(40);
        let gaps = sampler.stop().unwrap().coverage().gaps().join("\n");
        set_handler(libc::SIGURG, None, 0);
        assert!(SEEN.load(Relaxed) == 0 && gaps.contains("changed the action of SIGURG"), "{gaps}");
    });
}

#[test]
fn a_deep_recursion_is_marked_and_counted() {
    #[inline(never)]
    fn recurse(depth: u32) {
        if depth == 0 {
            burn(100);
        } else {
            recurse(black_box(depth - 1))
        }
        black_box(depth);
    }
    on_each_clock(|options| {
        let sampler = Sampler::start_with(options).unwrap();
        recurse(10_000);
        let profile = sampler.stop().unwrap();
        let coverage = profile.coverage();
        assert!(coverage.too_deep * 10 > coverage.samples * 8, "{coverage:?}");
        assert!(
            profile
                .stacks()
                .any(|stack| stack.frames[0] == "[truncated]"
                    && stack.frames[1].ends_with("recurse"))
        );
    });
}

#[test]
fn two_libraries_at_one_address_each_get_their_half() {
    let folder = tempfile::tempdir().unwrap();
    on_each_clock(|options| {
        let libraries = ["in_a", "in_b"].map(|name| {
            let source = format!(
                "void {name}(void) {{ for (int i = 0; i < 1000000; i++) __asm__ volatile(\"\"); }}"
            );
            std::fs::write(folder.path().join("plugin.c"), source).unwrap();
            let mut compile = Command::new("/usr/bin/cc");
            support::succeed(
                compile
                    .env("PATH", "/usr/bin")
                    .current_dir(&folder)
                    .args(["-O2", "-shared", "plugin.c", "-o", name]),
            );
            [folder.path().join(name).to_str().unwrap(), name]
                .map(|text| CString::new(text).unwrap())
        });
        let profile_at_one_address = |_| {
            let sampler = Sampler::start_with(options).unwrap();
            // SAFETY: each library defines that one function, which takes and returns nothing.
            let addresses = libraries.each_ref().map(|[path, name]| unsafe {
                let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
                let function = libc::dlsym(library, name.as_ptr());
                let end = cpu_time() + Duration::from_millis(250);
                while cpu_time() < end {
                    mem::transmute::<*mut libc::c_void, extern "C" fn()>(function)();
                }
                libc::dlclose(library);
                function
            });
            Some(sampler.stop().unwrap()).filter(|_| addresses[0] == addresses[1])
        };
        // The sampler's own threads may map memory between the two.
        let profile = (0..5).find_map(profile_at_one_address).unwrap();
        for name in ["in_a", "in_b"] {
            let seconds = seconds_in(&profile, name);
            assert!((0.2..0.3).contains(&seconds), "{name}: {seconds} s");
        }
    });
}
