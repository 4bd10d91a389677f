//! The calls that wait under a mask of their own. If a raw system call has blocked a clock's signal, it
//! stays blocked in them, or a pending one would end the wait. The call is also noted for handlers.

use core::{ffi::c_int, ptr};

use libc::sigset_t;
use sigring_probe::sys;

use crate::{
    next::{self, Word},
    signals::{actions, thread_state, word, word_mut},
    state,
};

unsafe fn waiting(mask: *const sigset_t, call: impl Fn(*const sigset_t) -> c_int) -> c_int {
    if mask.is_null() || state::probe().is_none() {
        return call(mask);
    }
    // SAFETY: the program passes a set, and zeros are one too.
    let (mut real, wanted) = unsafe { (core::mem::zeroed::<sigset_t>(), word(&*mask)) };
    *word_mut(&mut real) = wanted
        | sys::change_mask(libc::SIG_BLOCK, 0) & actions::taken_bits() & !actions::handled_bits();
    let Some(stack) = thread_state::own_stack() else { return call(ptr::from_ref(&real)) };
    loop {
        stack.wait.begin(wanted, (&raw const real).addr());
        let result = call(ptr::from_ref(&real));
        if !stack.wait.end() {
            return result;
        }
    }
}

macro_rules! waits {
    ($(fn $name:ident($($before:ident: $type:ty),*; mask $(, $after:ident)?) is $around:ident $first:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($before: $type,)* mask: *const sigset_t $(, $after: Word)?) -> c_int {
            // SAFETY: the program's own arguments, but for a mask of ours.
            let call = || unsafe { waiting(mask, |mask| next::$name($($before,)* mask $(, $after)?)) };
            #[cfg(feature = "causal")]
            if let Some(thread) = crate::causal::current() {
                // SAFETY: they are the call's first arguments.
                return unsafe { super::polling::$around(thread, $name as *const () as u64, $first, call) };
            }
            call()
        }
    )*};
}

waits! {
    fn ppoll(descriptors: Word, count: Word, timeout: Word; mask) is in_poll [descriptors, count];
    fn __ppoll_chk(descriptors: Word, count: Word, timeout: Word; mask, bytes) is in_poll [descriptors, count];
    fn pselect(count: c_int, read: Word, write: Word, except: Word, timeout: Word; mask) is in_select [count as Word, read, write];
    fn epoll_pwait(poller: c_int, events: Word, count: c_int, timeout: c_int; mask) is in_epoll [poller as Word, events];
    fn epoll_pwait2(poller: c_int, events: Word, count: c_int, timeout: Word; mask) is in_epoll [poller as Word, events];
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigsuspend(mask: *const sigset_t) -> c_int {
    // SAFETY: the program's own argument, but for a mask of ours.
    let call = || unsafe { waiting(mask, |mask| next::sigsuspend(mask)) };
    // A shell waits for its children here.
    #[cfg(feature = "causal")]
    if let Some(thread) = crate::causal::current() {
        let kind = sigsuspend as *const () as u64;
        return thread.hand_over(kind, call, |_| crate::causal::Outcome::Woken);
    }
    call()
}
