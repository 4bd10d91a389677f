//! The functions that `coz.h`, the `coz` crate and our own marks look up by name.

use core::{
    ffi::{CStr, c_char, c_int},
    ptr,
};

use sigring_core::progress::{Kind, Point};

use crate::{causal, state};

#[unsafe(no_mangle)]
unsafe extern "C" fn _coz_get_counter(kind: c_int, name: *const c_char) -> *const Point {
    let point = state::probe().filter(|_| !name.is_null()).and_then(|probe| {
        // SAFETY: the program passes a string.
        let name = unsafe { CStr::from_ptr(name) };
        probe.channel.causal.points.point(Kind::from_number(kind as u32)?, name.to_bytes())
    });
    point.map_or(ptr::null(), ptr::from_ref)
}

/// Before a wake-up that no wrapper sees.
#[unsafe(no_mangle)]
extern "C" fn _coz_add_delays() {
    if let Some(thread) = causal::current().filter(|thread| !thread.delays.may_skip_timing()) {
        thread.delays.settle_at(causal::site(2));
    }
}

/// With the next, this marks a wait that no wrapper sees.
#[unsafe(no_mangle)]
extern "C" fn _coz_pre_block() {
    causal::current().inspect(|thread| thread.delays.begin_marked_wait(causal::site(3)));
}

#[unsafe(no_mangle)]
extern "C" fn _coz_post_block(was_woken: c_int) {
    if let Some(thread) = causal::current() {
        thread.delays.end_marked_wait(causal::Outcome::of(was_woken != 0));
    }
}
