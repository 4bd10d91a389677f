//! `dlclose`, `exit` and `_exit`: note the modules while they are still there.

use core::ffi::{c_int, c_void};

use crate::{next, notes};

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(library: *mut c_void) -> c_int {
    notes::send_if_sampled();
    // SAFETY: the program's own argument.
    let result = unsafe { next::dlclose(library) };
    notes::end_epoch();
    result
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

extern "C" fn at_exit() {
    notes::send_if_sampled();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _exit(status: c_int) -> ! {
    notes::send_if_sampled();
    // SAFETY: the program's own argument.
    unsafe { next::_exit(status) }
}
