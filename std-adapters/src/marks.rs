//! Marks for a hand-over that `sigring causal` cannot see, such as a spin or an inline futex call.
//!
//! While nobody profiles, each is a load and a branch. A function's first call is not for signal handlers.
//!
//! ```
//! use std::sync::atomic::{AtomicBool, Ordering};
//!
//! use sigring::marks;
//!
//! static IS_READY: AtomicBool = AtomicBool::new(false);
//!
//! std::thread::spawn(|| {
//!     marks::before_wake();
//!     IS_READY.store(true, Ordering::Release);
//! });
//!
//! marks::before_wait();
//! while !IS_READY.load(Ordering::Acquire) {
//!     std::hint::spin_loop();
//! }
//! marks::after_wait(true);
//! ```

use std::{
    ffi::{CStr, c_int},
    sync::OnceLock,
};

/// One of the profiler's functions. Those that take no argument ignore it.
type Hook = OnceLock<Option<extern "C" fn(c_int)>>;

#[inline]
fn call(hook: &Hook, name: &CStr, argument: c_int) {
    if let Some(function) = hook.get_or_init(|| look_up(name)) {
        function(argument);
    }
}

#[cfg(unix)]
#[cold]
fn look_up(name: &CStr) -> Option<extern "C" fn(c_int)> {
    // SAFETY: a profiler defines the function so.
    unsafe {
        let function = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        std::mem::transmute::<*mut std::ffi::c_void, Option<extern "C" fn(c_int)>>(function)
    }
}

/// No profiler runs there, but a portable program still has to build.
#[cfg(not(unix))]
fn look_up(_: &CStr) -> Option<extern "C" fn(c_int)> {
    None
}

/// The thread is about to let another go on.
#[inline]
pub fn before_wake() {
    static HOOK: Hook = Hook::new();
    call(&HOOK, c"_coz_add_delays", 0);
}

/// The thread is about to wait for another, until [`after_wait`]. Marked waits do not nest.
#[inline]
pub fn before_wait() {
    static HOOK: Hook = Hook::new();
    call(&HOOK, c"_coz_pre_block", 0);
}

/// The wait is over. `was_woken` is false if it timed out, or if something outside the program ended it.
#[inline]
pub fn after_wait(was_woken: bool) {
    static HOOK: Hook = Hook::new();
    call(&HOOK, c"_coz_post_block", was_woken.into());
}
