//! Rust values on the heap, behind the opaque structs that C declares.
//!
//! As in `libsigring`, an object's first word is a cookie made of its address and its kind, so that a
//! zeroed, closed or copied object, or one of another type, is refused.
//!
//! # Safety
//!
//! Each function here needs a pointer that follows the header's rules, for as long as its result is
//! in use. Those for [`close`] include that no other call on the object is under way.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use crate::{
    argument::checked,
    error::{Refusal, sigring_status::SIGRING_ERROR_CLOSED},
};

/// An opaque struct of the header.
pub(crate) trait Object {
    type State: 'static;
    const KIND: Kind;
}

pub(crate) enum Kind {
    Sampler = 1,
    Store,
    Drain,
    Symbolizer,
    Labels,
}

#[repr(C)]
struct Contents<T> {
    cookie: AtomicUsize,
    /// From a box, while the cookie is set.
    state: AtomicPtr<T>,
}

/// An object's contents, and the cookie that it has while it is open.
#[inline]
unsafe fn contents<O: Object>(
    object: *const O,
) -> Result<(&'static Contents<O::State>, usize), Refusal> {
    const {
        assert!(size_of::<Contents<O::State>>() <= size_of::<O>());
        assert!(align_of::<Contents<O::State>>() <= align_of::<O>());
    }
    let cookie = (object.addr() ^ (O::KIND as usize).wrapping_mul(0xbf58_476d_1ce4_e5b9)) | 1;
    // SAFETY: the object is valid, and the assertions show that the contents fit in it.
    Ok((unsafe { checked(object)?.cast().as_ref() }, cookie))
}

/// What opens an object, whatever it holds now.
pub(crate) unsafe fn vacant<O: Object>(object: *mut O) -> Result<impl FnOnce(O::State), Refusal> {
    // SAFETY: the contracts are the same.
    let (contents, cookie) = unsafe { contents(object) }?;
    Ok(move |state| {
        contents.state.store(Box::into_raw(Box::new(state)), Ordering::Relaxed);
        // Release: pairs with `state`, for a handler that is already running.
        contents.cookie.store(cookie, Ordering::Release);
    })
}

#[inline]
unsafe fn state<O: Object>(object: *const O) -> Result<*mut O::State, Refusal> {
    // SAFETY: the contracts are the same.
    let (contents, cookie) = unsafe { contents(object) }?;
    // Acquire: pairs with the store in `vacant`.
    if contents.cookie.load(Ordering::Acquire) != cookie {
        return Err(Refusal(
            SIGRING_ERROR_CLOSED,
            "the object was never opened, was closed, or is a copy",
        ));
    }
    Ok(contents.state.load(Ordering::Relaxed))
}

#[inline]
pub(crate) unsafe fn shared<O: Object>(object: *const O) -> Result<&'static O::State, Refusal> {
    // SAFETY: the cookie shows that the box is there.
    unsafe { Ok(&*state(object)?) }
}

/// Takes the state out, and leaves the object closed.
pub(crate) unsafe fn close<O: Object>(object: *mut O) -> Result<O::State, Refusal> {
    // SAFETY: the cookie shows that the box is there, and with the cookie gone nobody finds it again.
    unsafe {
        let state = state(object)?;
        // SeqCst: it has no partner, and keeps the box's end behind it as a handler sees them.
        contents(object)?.0.cookie.swap(0, Ordering::SeqCst);
        Ok(*Box::from_raw(state))
    }
}
