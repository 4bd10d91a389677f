//! The hook through which AddressSanitizer asks for its options.

use core::ffi::c_char;

/// Its runtime would refuse to start behind this library, which wraps nothing that it needs first.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}
