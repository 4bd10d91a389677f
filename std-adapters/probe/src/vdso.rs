//! The monotonic clocks with no system call.
//!
//! The kernel's own function is called, because another library may replace libc's. For the exact clock
//! it reads the time stamp counter, which a program can make fault. The coarse clock is always safe.

use core::{
    ffi::{CStr, c_int},
    mem, ptr, slice,
    sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed},
};

use libc::{Elf64_Ehdr, Elf64_Shdr, Elf64_Sym};

use crate::sys::{self, syscall};

type ClockGettime = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;

const NAME: &CStr =
    if cfg!(target_arch = "x86_64") { c"__vdso_clock_gettime" } else { c"__kernel_clock_gettime" };
const SHT_DYNSYM: u32 = 11;

/// The function's address, or zero. The vDSO is there from the start, so this orders nothing.
static FUNCTION: AtomicUsize = AtomicUsize::new(0);

const UNKNOWN: u8 = 0;
const ALLOWED: u8 = 1;
const FORBIDDEN: u8 = 2;
/// Whether the time stamp counter may be read. A thread forbids it only for itself and the threads that
/// it starts later, so this orders nothing.
static COUNTER: AtomicU8 = AtomicU8::new(UNKNOWN);

/// Has [`sys::coarse_now`] use the vDSO.
pub fn enable() {
    FUNCTION.store(find().unwrap_or(0), Relaxed);
}

/// Has [`sys::now`] use it too, until [`forbid_counter`]. For a caller that sees the program's `prctl`.
pub fn allow_counter() {
    let mut mode: c_int = 0;
    // SAFETY: the call only fills `mode`. It fails with `EINVAL` where the counter cannot be forbidden.
    let asked = unsafe { syscall!(SYS_prctl, libc::PR_GET_TSC, &raw mut mode) };
    if mode == libc::PR_TSC_ENABLE || asked == Err(libc::EINVAL) {
        let _ = COUNTER.compare_exchange(UNKNOWN, ALLOWED, Relaxed, Relaxed);
    }
}

/// For good. Call it before the time stamp counter is made to fault.
pub fn forbid_counter() {
    COUNTER.store(FORBIDDEN, Relaxed);
}

#[inline]
pub(crate) fn now() -> Option<u64> {
    (COUNTER.load(Relaxed) == ALLOWED).then(|| read(libc::CLOCK_MONOTONIC))?
}

#[inline]
pub(crate) fn coarse_now() -> Option<u64> {
    read(libc::CLOCK_MONOTONIC_COARSE)
}

#[inline]
fn read(clock: libc::clockid_t) -> Option<u64> {
    let (function, mut time) = (FUNCTION.load(Relaxed), sys::timespec(0));
    // SAFETY: `find` gave the address of a function with this signature, and `time` is writable.
    let result =
        unsafe { mem::transmute::<usize, Option<ClockGettime>>(function)?(clock, &raw mut time) };
    (result == 0).then(|| sys::nanos(time))
}

fn find() -> Option<usize> {
    // SAFETY: the kernel maps the vDSO's whole file there, with its tables aligned and its names ended.
    unsafe {
        let base = Some(libc::getauxval(libc::AT_SYSINFO_EHDR) as usize).filter(|it| *it != 0)?;
        let at = |offset: u64| ptr::with_exposed_provenance::<u8>(base + offset as usize);
        let file = &*at(0).cast::<Elf64_Ehdr>();
        let sections: &[Elf64_Shdr] =
            slice::from_raw_parts(at(file.e_shoff).cast(), file.e_shnum.into());
        let table = sections.iter().find(|it| it.sh_type == SHT_DYNSYM)?;
        let names = sections.get(table.sh_link as usize)?.sh_offset;
        let count = table.sh_size as usize / size_of::<Elf64_Sym>();
        let symbols: &[Elf64_Sym] = slice::from_raw_parts(at(table.sh_offset).cast(), count);
        let name_of = |it: &Elf64_Sym| CStr::from_ptr(at(names + u64::from(it.st_name)).cast());
        let symbol = symbols.iter().find(|it| name_of(it) == NAME)?;
        let code = sections.get(usize::from(symbol.st_shndx))?;
        Some(at(code.sh_offset + symbol.st_value.checked_sub(code.sh_addr)?).addr())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_system_calls_times_and_the_exact_one_only_while_that_is_allowed() {
        enable();
        let by_call = |clock| sys::time(clock).ok();
        let (exact, coarse) = (libc::CLOCK_MONOTONIC, libc::CLOCK_MONOTONIC_COARSE);
        assert!([by_call(coarse), coarse_now(), by_call(coarse)].is_sorted());
        assert_eq!(now(), None);
        allow_counter();
        assert!([by_call(exact), now(), by_call(exact)].is_sorted());
        forbid_counter();
        allow_counter();
        assert_eq!(now(), None);
    }
}
