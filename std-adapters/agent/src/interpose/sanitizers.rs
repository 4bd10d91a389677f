//! AddressSanitizer's runtime refuses to start unless it is the first library that `dl_iterate_phdr`
//! lists. This library wraps nothing that the runtime needs first, so in a sanitized program it lists
//! itself last. The option that turns the check off would not do: the program may set its own options.

use core::ffi::{c_int, c_void};

use libc::dl_phdr_info;

use crate::{
    next::{self, Visitor},
    optional_symbols,
};

unsafe extern "C" {
    /// The linker puts it at this library's load address.
    safe static __ehdr_start: u8;
}

struct Pass {
    visit: Visitor,
    data: *mut c_void,
    /// Only this library, or only the others.
    wants_own: bool,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn dl_iterate_phdr(visit: Visitor, data: *mut c_void) -> c_int {
    if !optional_symbols::has_address_sanitizer() {
        // SAFETY: the program's own arguments.
        return unsafe { next::dl_iterate_phdr(visit, data) };
    }
    let pass = |wants_own| {
        let mut pass = Pass { visit, data, wants_own };
        // SAFETY: `filter` takes a `Pass`, which outlives the call.
        unsafe { next::dl_iterate_phdr(filter, (&raw mut pass).cast()) }
    };
    match pass(false) {
        0 => pass(true),
        stopped => stopped,
    }
}

unsafe extern "C" fn filter(module: *mut dl_phdr_info, size: usize, pass: *mut c_void) -> c_int {
    // SAFETY: the loader passes `module`, and `pass` holds the program's own arguments.
    unsafe {
        let Pass { visit, data, wants_own } = *pass.cast::<Pass>();
        let is_own = (*module).dlpi_addr == (&raw const __ehdr_start) as u64;
        if is_own == wants_own { visit(module, size, data) } else { 0 }
    }
}
