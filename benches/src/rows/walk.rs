//! Rows of the walker. An operation takes the registers and writes 30 return addresses of this
//! thread's own stack, whose frames belong to 30 functions of different sizes.

use std::{
    arch::asm,
    ffi::{c_int, c_void},
    hint::black_box,
    mem, slice,
    time::Instant,
};

use framehop::{
    ExplicitModuleSectionInfo, Module, MustNotAllocateDuringUnwind, Unwinder,
    x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64},
};
use sigring::{
    backtrace,
    range::RangeTable,
    stack::{Arch, Code, LiveMemory, LoadedCode, Registers, RuleCacheView, walk},
};

use super::harness::{self, AS_WHEN_FRESH};
use crate::{Case, Lap, Row};

const FRAMES: usize = 30;
const WARM_WALKS: u64 = 1 << 14;
const COLD_WALKS: u64 = 1 << 6;
/// As many rules as framehop's cache holds.
const RULES: usize = 512;

const CHAINS: [Chain; 8] = [
    descend::<0, 0>,
    descend::<1, 0>,
    descend::<2, 0>,
    descend::<3, 0>,
    descend::<4, 0>,
    descend::<5, 0>,
    descend::<6, 0>,
    descend::<7, 0>,
];

type Frames = [u64; FRAMES];
/// Calls its argument under 30 functions of its own.
type Chain = fn(&mut dyn FnMut());
type TheirCache = CacheX86_64<MustNotAllocateDuringUnwind>;
type TheirUnwinder = UnwinderX86_64<&'static [u8], MustNotAllocateDuringUnwind>;
type Backtrace = unsafe extern "C" fn(*mut *mut c_void, c_int) -> c_int;

pub fn cases() -> Vec<Case> {
    vec![
        Case::new("walk/30 frames, warm", warm),
        Case::new("walk/warm, after 100 republications", || long_used(republish)),
        Case::new("walk/warm, after 20k one-off addresses", || long_used(look_up_one_offs)),
        Case::new("walk/30 frames, cold", cold),
        Case::new("walk/30 frames, in one call", in_one_call),
    ]
}

fn warm() -> Row {
    let (modules, unwinder) = modules();
    let (our_cache, mut their_cache) = (our_cache(), TheirCache::new_in());
    let unw_backtrace = libunwind();
    let mut theirs = move |chain, walks| {
        let before = their_cache.stats().misses();
        let lap = lap(chain, walks, &mut |frames| framehop(&unwinder, &mut their_cache, frames));
        (lap, their_cache.stats().misses() - before)
    };
    // Two addresses that share a slot of framehop's cache would keep it from getting warm.
    let chain = CHAINS.into_iter().min_by_key(|&chain| theirs(chain, 1000).1).unwrap();
    Row::ours(move || lap(chain, WARM_WALKS, &mut |frames| ours(modules, &our_cache, frames)))
        .peer("framehop", move || theirs(chain, WARM_WALKS).0)
        .peer("libunwind", move || {
            lap(chain, WARM_WALKS, &mut |frames| trace(unw_backtrace, frames))
        })
        .goal(1.5, &["framehop"])
        .goal(1.5, &["libunwind"])
}

/// Each lap follows more of `wear`, which is given a way to walk the stack, and the walks that warm
/// the cache again are timed with the rest. The peers' caches are left alone.
fn long_used(wear: fn(&RangeTable<256>, &RuleCacheView, &dyn Fn())) -> Row {
    const FRESH: &str = "sigring, a fresh cache";
    let ((modules, _), (unchanged, _)) = (modules(), modules());
    let (used, fresh, unw_backtrace) = (our_cache(), our_cache(), libunwind());
    let walks = |modules, cache: &RuleCacheView, walks| {
        lap(CHAINS[0], walks, &mut |frames| ours(modules, cache, frames))
    };
    Row::ours(move || {
        wear(modules, &used, &|| _ = walks(modules, &used, 1));
        walks(modules, &used, WARM_WALKS)
    })
    .peer("libunwind", move || {
        lap(CHAINS[0], WARM_WALKS, &mut |frames| trace(unw_backtrace, frames))
    })
    .peer(FRESH, move || walks(unchanged, &fresh, WARM_WALKS))
    .goal(1.5, &["libunwind"])
    .goal(AS_WHEN_FRESH, &[FRESH])
}

/// As each `dlopen` does.
fn republish(modules: &RangeTable<256>, _: &RuleCacheView, walk: &dyn Fn()) {
    for _ in 0..100 {
        walk();
        modules.publisher().unwrap().publish().unwrap();
    }
}

/// As the innermost frames of samples are.
fn look_up_one_offs(modules: &RangeTable<256>, cache: &RuleCacheView, walk: &dyn Fn()) {
    let text = modules.pin().find(libc::getpid as *const () as u64).unwrap();
    // SAFETY: no module is unloaded.
    let mut code = unsafe { LoadedCode::new(modules.pin(), cache) };
    for _ in 0..100 {
        (0..200).for_each(|_| _ = code.rule(text.start + fastrand::u64(..text.size)).unwrap());
        walk();
    }
}

/// With finding the stack's bounds and the modules, as the peers do.
fn in_one_call() -> Row {
    backtrace::init().unwrap();
    let unw_backtrace = libunwind();
    Row::ours(|| lap(CHAINS[0], WARM_WALKS, &mut |frames| _ = backtrace::here(frames)))
        .peer("libunwind", move || {
            lap(CHAINS[0], WARM_WALKS, &mut |frames| trace(unw_backtrace, frames))
        })
        .peer("glibc", || {
            lap(CHAINS[0], WARM_WALKS / 16, &mut |frames| trace(libc::backtrace, frames))
        })
        .goal(1.0, &["libunwind"])
        .goal(10.0, &["glibc"])
}

/// Each walk has an empty cache. libunwind's cannot be emptied, and libgcc has none.
fn cold() -> Row {
    let (modules, unwinder) = modules();
    Row::ours(move || {
        let caches: Vec<_> = (0..COLD_WALKS).map(|_| our_cache()).collect();
        let mut caches = caches.iter();
        lap(CHAINS[0], COLD_WALKS, &mut |frames| ours(modules, caches.next().unwrap(), frames))
    })
    .peer("framehop", move || {
        let mut caches: Vec<_> = (0..COLD_WALKS).map(|_| TheirCache::new_in()).collect();
        let mut caches = caches.iter_mut();
        lap(CHAINS[0], COLD_WALKS, &mut |frames| {
            framehop(&unwinder, caches.next().unwrap(), frames)
        })
    })
    .peer("libgcc", || lap(CHAINS[0], COLD_WALKS, &mut |frames| trace(libc::backtrace, frames)))
    .goal(1.0, &["framehop"])
    .show(&["libgcc"])
}

fn our_cache() -> Box<RuleCacheView> {
    harness::boxed(RuleCacheView::layout, RuleCacheView::init, RULES)
}

#[inline(always)]
fn registers() -> Registers {
    let (pc, sp, fp);
    // SAFETY: it only copies registers.
    unsafe {
        asm!("lea rax, [rip]; mov rcx, rsp; mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp)
    };
    Registers { pc, sp, fp, lr: 0 }
}

/// The 30 frames take far less than this, and the thread's stack goes on above them.
const STACK_BYTES: u64 = 1 << 16;

#[inline(always)]
fn ours(modules: &RangeTable<256>, cache: &RuleCacheView, frames: &mut Frames) {
    let registers = registers();
    // SAFETY: the walk ends inside this thread's stack, and no module is unloaded.
    let (mut stack, mut code) = unsafe {
        let stack = LiveMemory::new(registers.sp..registers.sp + STACK_BYTES);
        (stack, LoadedCode::new(modules.pin(), cache))
    };
    walk(Arch::NATIVE, registers, &mut stack, &mut code, frames);
}

#[inline(always)]
fn framehop(unwinder: &TheirUnwinder, cache: &mut TheirCache, frames: &mut Frames) {
    let Registers { pc, sp, fp, .. } = registers();
    let mut read = |address: u64| match address.wrapping_sub(sp) < STACK_BYTES {
        // SAFETY: the walk ends inside this thread's stack.
        true => Ok(unsafe { (address as *const u64).read_unaligned() }),
        false => Err(()),
    };
    let mut walk = unwinder.iter_frames(pc, UnwindRegsX86_64::new(pc, sp, fp), cache, &mut read);
    for frame in frames {
        let Ok(Some(address)) = walk.next() else { break };
        *frame = address.address();
    }
}

#[inline(always)]
fn trace(backtrace: Backtrace, frames: &mut Frames) {
    // SAFETY: there is room for that many. Using the result keeps this frame on the stack.
    black_box(unsafe { backtrace(frames.as_mut_ptr().cast(), FRAMES as c_int) });
}

/// Times `walker` under the 30 functions. Its last frame has to be the one that libgcc finds.
fn lap(chain: Chain, walks: u64, walker: &mut dyn FnMut(&mut Frames)) -> Lap {
    #[inline(never)]
    fn sum_of_last(walks: u64, walker: &mut dyn FnMut(&mut Frames)) -> u64 {
        let (mut frames, mut sum) = ([0; FRAMES], 0);
        for _ in 0..walks {
            black_box(&mut *walker)(&mut frames);
            sum += mem::take(&mut frames[FRAMES - 1]);
        }
        sum
    }
    let mut lap = None;
    chain(&mut || {
        let last = sum_of_last(1, &mut |frames| trace(libc::backtrace, frames));
        let start = Instant::now();
        let sum = sum_of_last(walks, walker);
        lap = Some(Lap::new(start.elapsed(), walks));
        assert_eq!(sum, last * walks, "the walk ended in another frame");
    });
    lap.expect("the innermost function ran")
}

#[inline(never)]
fn descend<const CHAIN: usize, const LEVEL: usize>(innermost: &mut dyn FnMut()) {
    macro_rules! levels {
        ($($level:literal)*) => { [$(descend::<CHAIN, $level>),*] };
    }
    let levels: [Chain; FRAMES] = levels!(
        1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30
    );
    let locals = black_box([[CHAIN; 3]; LEVEL]);
    match levels.get(LEVEL) {
        Some(next) => next(innermost),
        None => innermost(),
    }
    black_box(&locals);
}

fn libunwind() -> Backtrace {
    // SAFETY: the library's function has this signature.
    unsafe {
        let library = libc::dlopen(c"libunwind.so.8".as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null(), "this row needs Debian's libunwind8");
        let function: Option<Backtrace> =
            mem::transmute(libc::dlsym(library, c"unw_backtrace".as_ptr()));
        function.expect("libunwind has unw_backtrace")
    }
}

/// This process's modules, for us and for framehop.
fn modules() -> (&'static RangeTable<256>, TheirUnwinder) {
    type Loaded = Vec<(u64, &'static [libc::Elf64_Phdr])>;
    unsafe extern "C" fn note(module: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> i32 {
        // SAFETY: the loader passes a module that stays loaded, and the list from below.
        unsafe {
            let headers = slice::from_raw_parts((*module).dlpi_phdr, (*module).dlpi_phnum.into());
            (*all.cast::<Loaded>()).push(((*module).dlpi_addr, headers));
        }
        0
    }
    let mut loaded = Loaded::new();
    // SAFETY: `note` takes this list.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut loaded).cast()) };

    let (table, mut unwinder) = (&*Box::leak(Box::new(RangeTable::new())), TheirUnwinder::new());
    let mut publisher = table.publisher().unwrap();
    for (bias, headers) in loaded {
        // SAFETY: program headers have no padding.
        let bytes = unsafe { headers.align_to().1 };
        let ranges: Vec<_> = LoadedCode::ranges(bias, bytes).collect();
        ranges.iter().for_each(|&range| publisher.insert(range).unwrap());
        let code = ranges.iter().find(|range| range.id != LoadedCode::DATA).unwrap();
        let Some(data) = ranges.iter().find(|range| range.contains(code.id)) else { continue };
        let end = data.start + data.size;
        // SAFETY: the rest of a read-only segment.
        let from = |at: u64| unsafe { slice::from_raw_parts(at as *const u8, (end - at) as usize) };
        let distance = i32::from_le_bytes(from(code.id)[4..8].try_into().unwrap());
        let eh_frame = (code.id + 4).wrapping_add_signed(distance.into());
        let sections = ExplicitModuleSectionInfo {
            eh_frame_hdr_svma: Some(code.id - bias..end - bias),
            eh_frame_hdr: Some(from(code.id)),
            eh_frame_svma: Some(eh_frame - bias..end - bias),
            eh_frame: Some(from(eh_frame)),
            ..Default::default()
        };
        let addresses = code.start..code.start + code.size;
        unwinder.add_module(Module::new(String::new(), addresses, bias, sections));
    }
    publisher.publish().unwrap();
    (table, unwinder)
}
