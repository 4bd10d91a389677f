//! This thread's own stacks under a storm of signals, as libgcc finds them and as the core does.

use std::{
    ffi::{c_int, c_void},
    hint::black_box,
    mem, ptr, slice,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
};

use sigring_core::{
    range::{Range, RangeTable},
    stack::{Arch, LiveMemory, LoadedCode, Memory, Registers, RuleCache, Stop, Walk, walk},
};

const FRAMES: usize = 128;
const SAMPLES: usize = 1500;

static MODULES: RangeTable<256> = RangeTable::new();
/// Small, so that rules are evicted and evaluated again all the time.
static RULES: RuleCache<64> = RuleCache::new();
/// The bounds of the thread's stack and of its alternate one.
static STACKS: [[AtomicU64; 2]; 2] = [const { [const { AtomicU64::new(0) }; 2] }; 2];
static TAKEN: AtomicUsize = AtomicUsize::new(0);
static mut SAMPLED: [mem::MaybeUninit<Sample>; SAMPLES] =
    [const { mem::MaybeUninit::uninit() }; SAMPLES];

struct Sample {
    walk: Walk,
    ours: [u64; FRAMES],
    /// From the handler outwards, and then zeros.
    theirs: [u64; FRAMES],
}

struct Stacks;

impl Memory for Stacks {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        STACKS.iter().any(|[start, end]| {
            // SAFETY: both stacks outlive the sampling.
            unsafe { LiveMemory::new(start.load(Relaxed)..end.load(Relaxed)) }.read(address, into)
        })
    }
}

fn walk_from(registers: Registers, stack: &mut impl Memory, frames: &mut [u64]) -> Walk {
    // SAFETY: no module is ever unloaded.
    let mut code = unsafe { LoadedCode::new(MODULES.pin(), &RULES) };
    walk(Arch::NATIVE, registers, stack, &mut code, frames)
}

extern "C" fn on_sample(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let number = TAKEN.load(Relaxed);
    if number < SAMPLES {
        let (mut ours, mut theirs) = ([0; FRAMES], [0; FRAMES]);
        // SAFETY: the kernel's context, and room for that many. Only this handler writes samples.
        unsafe {
            let walk = walk_from(Registers::from_context(context), &mut Stacks, &mut ours);
            libc::backtrace(theirs.as_mut_ptr().cast(), FRAMES as c_int);
            SAMPLED[number].write(Sample { walk, ours, theirs });
        }
        TAKEN.store(number + 1, Relaxed);
    }
}

/// Calls back and forth between Rust and the C library.
#[inline(never)]
fn sort() {
    extern "C" fn compare(a: *const c_void, b: *const c_void) -> c_int {
        // SAFETY: `qsort` passes two of the numbers.
        let [a, b] = [a, b].map(|number| unsafe { *number.cast::<f64>() }.sin().to_string());
        a.cmp(&b) as c_int
    }
    let mut numbers: Vec<f64> = (0..200).map(f64::from).collect();
    // SAFETY: that many items of that size.
    unsafe { libc::qsort(numbers.as_mut_ptr().cast(), numbers.len(), 8, Some(compare)) };
}

#[inline(never)]
fn in_an_awkward_frame() {
    #[repr(align(4096))]
    struct Large(#[expect(dead_code)] mem::MaybeUninit<[u8; 1 << 20]>);
    let mut large = Large(mem::MaybeUninit::uninit());
    black_box(&mut large);
    sort();
    black_box(&mut large);
}

extern "C" fn on_own_signal(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
    black_box(sort as fn())();
    black_box(());
}

fn install(signal: c_int, handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)) {
    // SAFETY: all zero is a valid action, and the handler has the signature for these flags.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
    }
}

fn publish_modules() {
    unsafe extern "C" fn add(module: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        // SAFETY: the loader passes a module and its headers, which have no padding.
        let (bias, headers) = unsafe {
            let headers = slice::from_raw_parts((*module).dlpi_phdr, (*module).dlpi_phnum.into());
            ((*module).dlpi_addr, headers.align_to().1)
        };
        let mut publisher = MODULES.publisher().unwrap();
        LoadedCode::ranges(bias, headers).for_each(|range| publisher.insert(range).unwrap());
        publisher.publish().unwrap();
        0
    }
    // SAFETY: `add` takes no context.
    unsafe { libc::dl_iterate_phdr(Some(add), ptr::null_mut()) };
}

/// Where handlers return to. Under QEMU that is in no module, so it gets a range of its own.
fn publish_trampoline() -> u64 {
    static TRAMPOLINE: AtomicU64 = AtomicU64::new(0);
    extern "C" fn note(_: c_int, _: *mut libc::siginfo_t, _: *mut c_void) {
        let mut frames = [0u64; 2];
        // SAFETY: there is room for that many.
        unsafe { libc::backtrace(frames.as_mut_ptr().cast(), 2) };
        TRAMPOLINE.store(frames[1], Relaxed);
    }
    install(libc::SIGUSR1, note);
    // SAFETY: the signal has a handler. It interrupts nothing, so that may load libgcc.
    unsafe { libc::raise(libc::SIGUSR1) };
    let trampoline = TRAMPOLINE.load(Relaxed);
    if MODULES.pin().find(trampoline).is_none() {
        let mut publisher = MODULES.publisher().unwrap();
        // The walker asks for the byte before it, and only reads from the trampoline on.
        publisher.insert(Range { start: trampoline - 1, size: 1, id: 0 }).unwrap();
        publisher.insert(Range { start: trampoline, size: 8, id: 0 }).unwrap();
        publisher.publish().unwrap();
    }
    trampoline
}

/// Notes this thread's stack, and gives it an alternate one.
fn set_up_stacks() {
    let alternate = Vec::leak(vec![0u8; 1 << 18]);
    // SAFETY: each call fills in or reads the locals that it is given.
    let own = unsafe {
        let stack = libc::stack_t {
            ss_sp: alternate.as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: alternate.len(),
        };
        assert_eq!(libc::sigaltstack(&stack, ptr::null_mut()), 0);
        let (mut attributes, mut start, mut size) = (mem::zeroed(), ptr::null_mut(), 0);
        libc::pthread_getattr_np(libc::pthread_self(), &mut attributes);
        libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
        (start as u64, size)
    };
    for (bounds, (start, size)) in STACKS.iter().zip([own, (alternate.as_ptr() as u64, 1 << 18)]) {
        bounds[0].store(start, Relaxed);
        bounds[1].store(start + size as u64, Relaxed);
    }
}

/// Runs `work` until there are enough samples, each after the one before has been handled.
fn sample(work: impl Fn()) -> &'static [Sample] {
    // SAFETY: all zero is a valid event and time. Once the timer is gone, every sample has been
    // written for good.
    unsafe {
        let (mut event, mut timer): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = libc::gettid();
        event.sigev_signo = libc::SIGPROF;
        assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer), 0);
        while TAKEN.load(Relaxed) < SAMPLES {
            let mut time: libc::itimerspec = mem::zeroed();
            let taken = TAKEN.load(Relaxed);
            time.it_value.tv_nsec = 1 + taken as i64 * 7919 % 1_000_000;
            libc::timer_settime(timer, 0, &time, ptr::null_mut());
            while TAKEN.load(Relaxed) == taken {
                work();
            }
        }
        libc::timer_delete(timer);
        slice::from_raw_parts((&raw const SAMPLED).cast(), SAMPLES)
    }
}

/// The bytes of stack that `job` writes to, on a painted stack of its own.
fn stack_used(job: extern "C" fn()) -> usize {
    const PAINT: u8 = 0xc3;
    let mut stack = vec![PAINT; 1 << 16];
    // SAFETY: the new context runs on `stack`, and comes back to the old one, which stays put.
    unsafe {
        let (mut old, mut new): (libc::ucontext_t, libc::ucontext_t) = mem::zeroed();
        libc::getcontext(&mut new);
        (new.uc_stack.ss_sp, new.uc_stack.ss_size) = (stack.as_mut_ptr().cast(), stack.len());
        new.uc_link = &mut old;
        libc::makecontext(&mut new, job, 0);
        libc::swapcontext(&mut old, &new);
    }
    stack.iter().skip_while(|&&byte| byte == PAINT).count()
}

#[test]
fn whole_stacks_match_libgccs_and_take_under_two_kilobytes() {
    publish_modules();
    set_up_stacks();
    let trampoline = publish_trampoline();
    install(libc::SIGPROF, on_sample);
    install(libc::SIGUSR1, on_own_signal);
    let turn = AtomicUsize::new(0);
    let samples = sample(|| match turn.fetch_add(1, Relaxed) % 3 {
        0 => in_an_awkward_frame(),
        // SAFETY: the signal has a handler.
        1 => _ = unsafe { libc::raise(libc::SIGUSR1) },
        _ => sort(),
    });

    let (mut whole, mut nested) = (0, 0);
    for Sample { walk, ours, theirs } in samples {
        // The first two of libgcc's frames are the handler and the trampoline.
        let theirs: Vec<_> = theirs[2..].iter().copied().take_while(|&frame| frame != 0).collect();
        let ours = &ours[..walk.len];
        // libgcc stops where there is no rule, as in a PLT of some linkers.
        if walk.frame_pointer_steps > 0 || theirs.len() == 1 {
            assert!(ours.starts_with(&theirs), "{ours:x?} against {theirs:x?}");
        } else if walk.stop == Stop::Root {
            assert_eq!(ours, theirs);
            whole += 1;
            nested += usize::from(ours.contains(&trampoline));
        } else {
            assert!(theirs.starts_with(ours), "{walk:?}: {ours:x?} against {theirs:x?}");
        }
    }
    println!("{whole} of {SAMPLES} whole, {nested} of them through a signal frame");
    assert!(whole > SAMPLES * 9 / 10 && nested > 0);

    extern "C" fn cold_walk() {
        let (pc, words) = (libc::qsort as *const () as u64, [sort as *const () as u64 + 1; 2]);
        let sp = words.as_ptr().expose_provenance() as u64;
        // SAFETY: the words outlive it.
        let stack = &mut unsafe { LiveMemory::new(sp..sp + 16) };
        let walk = walk_from(Registers { pc, sp, fp: 0, lr: words[0] }, stack, &mut [0; 2]);
        TAKEN.store(walk.len, Relaxed);
    }
    // A new publication has no rule in the cache.
    MODULES.publisher().unwrap().publish().unwrap();
    let used = stack_used(cold_walk);
    println!("a walk that evaluates its rules takes {used} bytes of stack");
    assert!(TAKEN.load(Relaxed) == 2 && (500..2048).contains(&used));
}
