//! The monotonic clock with no system call.
//!
//! The kernel's own function is called, because another library may replace libc's. It reads the time
//! stamp counter, which a program can make fault, so only a caller that would learn of that may
//! [`enable`] it.

use core::{
    ffi::{CStr, c_int},
    mem, ptr, slice,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use libc::{Elf64_Ehdr, Elf64_Shdr, Elf64_Sym};

use crate::sys;

type ClockGettime = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int;

const NAME: &CStr =
    if cfg!(target_arch = "x86_64") { c"__vdso_clock_gettime" } else { c"__kernel_clock_gettime" };
const SHT_DYNSYM: u32 = 11;

const UNSET: usize = 0;
const DISABLED: usize = 1;
/// One of those two, or the function's address. A thread that makes the counter fault does so only for
/// itself and the threads that it starts later, so this orders nothing.
static FUNCTION: AtomicUsize = AtomicUsize::new(UNSET);

/// Has [`sys::now`] use the vDSO, unless [`disable`] was called.
pub fn enable() {
    let _ = FUNCTION.compare_exchange(UNSET, find().unwrap_or(UNSET), Relaxed, Relaxed);
}

/// For good. Call it before the time stamp counter is made to fault.
pub fn disable() {
    FUNCTION.store(DISABLED, Relaxed);
}

#[inline]
pub(crate) fn now() -> Option<u64> {
    let function = Some(FUNCTION.load(Relaxed)).filter(|it| *it > DISABLED)?;
    let mut time = sys::timespec(0);
    // SAFETY: `find` gave the address of a function with this signature, and `time` is writable.
    let result = unsafe {
        mem::transmute::<usize, ClockGettime>(function)(libc::CLOCK_MONOTONIC, &raw mut time)
    };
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
    fn it_gives_the_system_calls_time_until_it_is_disabled() {
        enable();
        let by_call = || sys::time(libc::CLOCK_MONOTONIC).ok();
        assert!([by_call(), now(), by_call()].is_sorted());
        disable();
        enable();
        assert_eq!(now(), None);
    }
}
