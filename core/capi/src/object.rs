//! Rust values kept in the opaque structs that C declares.
//!
//! An object's first word is its *cookie*, made of its address and its kind. That stands in for
//! Rust's ownership: a zeroed, released or copied object, or one of another type, is refused.
//!
//! # Safety
//!
//! Each function here needs a pointer that follows the header's rules, for as long as its result is
//! in use. Those for [`exclusive`] and [`close`] include that no other thread uses the object.

use core::{
    ops::{Deref, DerefMut},
    ptr::NonNull,
    sync::atomic::{AtomicUsize, Ordering, compiler_fence},
};

use crate::{
    argument::{checked, output},
    status::{Result, sigring_status, sigring_status::*, status},
};

/// In a cookie: always set, so that no cookie is zero.
const OPEN: usize = 1;
/// In a cookie: a call or a reservation has the state to itself.
const BUSY: usize = 2;

/// An opaque struct of the header.
pub(crate) trait Object {
    type State: 'static;
    const KIND: Kind;
}

pub(crate) enum Kind {
    Ring = 1,
    Lane,
    Reservation,
    Consumer,
    Counter,
    Registry,
    Pin,
    Tally,
    StackTable,
    TallyIntervals,
    StackIntervals,
    RangeTable,
    Publisher,
    Snapshot,
    EventSet,
    Tracker,
    RuleCache,
    SpscRing,
    SpscProducer,
    SpscConsumer,
    Flight,
    FlightLane,
    MpscRing,
    MpscProducer,
    MpscConsumer,
}

#[repr(C)]
struct Contents<T> {
    cookie: AtomicUsize,
    state: T,
}

/// The parts of an object, open or not.
pub(crate) struct Parts<T> {
    cookie: &'static AtomicUsize,
    /// What the cookie holds while the object is open and idle.
    open: usize,
    state: NonNull<T>,
}

impl<T> Parts<T> {
    #[inline]
    pub(crate) fn state(&self) -> *const T {
        self.state.as_ptr()
    }

    #[inline]
    pub(crate) fn open(self, state: T) {
        // SAFETY: `vacant` found room for it, and nobody reads it before the cookie is set.
        unsafe { self.state.write(state) };
        // Release: pairs with `opened`, for a handler that is already running.
        self.cookie.store(self.open, Ordering::Release);
    }
}

/// An object to open, whatever it holds now.
#[inline]
pub(crate) unsafe fn vacant<O: Object>(object: *const O) -> Result<Parts<O::State>> {
    const {
        assert!(size_of::<Contents<O::State>>() <= size_of::<O>());
        assert!(align_of::<Contents<O::State>>() <= align_of::<O>());
    }
    let contents = checked(object)?.cast::<Contents<O::State>>().as_ptr();
    let salt = (O::KIND as usize).wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as usize);
    let open = (object.addr() ^ salt) & !BUSY | OPEN;
    // SAFETY: the object is valid, and the assertions show that the contents fit in it.
    let (cookie, state) =
        unsafe { (&(*contents).cookie, NonNull::new_unchecked(&raw mut (*contents).state)) };
    Ok(Parts { cookie, open, state })
}

#[inline]
unsafe fn opened<O: Object>(object: *const O) -> Result<Parts<O::State>> {
    // SAFETY: the contracts are the same.
    let parts = unsafe { vacant(object) }?;
    // Acquire: pairs with `Parts::open` and the drop of `Exclusive`.
    match parts.cookie.load(Ordering::Acquire) ^ parts.open {
        0 => Ok(parts),
        BUSY => Err(SIGRING_ERROR_BUSY),
        _ => Err(SIGRING_ERROR_CLOSED),
    }
}

#[inline]
pub(crate) unsafe fn shared<O: Object>(object: *const O) -> Result<&'static O::State> {
    // SAFETY: the cookie shows that the state is set, and that no `Exclusive` has it.
    Ok(unsafe { opened(object)?.state.as_ref() })
}

/// The body of a function that gives one fact about an object.
#[inline]
pub(crate) unsafe fn query<O: Object, T>(
    object: *const O,
    answer: *mut T,
    ask: impl FnOnce(&O::State) -> T,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (state, answer) = unsafe { (shared(object)?, output(answer)?) };
        answer.set(ask(state));
        Ok(())
    })
}

/// Like [`query`], for a state that a handler could otherwise change while it is read.
#[inline]
pub(crate) unsafe fn query_exclusive<O: Object, T>(
    object: *const O,
    answer: *mut T,
    ask: impl FnOnce(&O::State) -> T,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (state, answer) = unsafe { (exclusive(object)?, output(answer)?) };
        answer.set(ask(&state));
        Ok(())
    })
}

/// The body of a `_release` function.
#[inline]
pub(crate) unsafe fn release<O: Object>(object: *mut O) -> sigring_status {
    // SAFETY: the contracts are the same.
    status(|| unsafe { close(object) }.map(drop))
}

/// Takes the state out, and leaves the object closed.
#[inline]
pub(crate) unsafe fn close<O: Object>(object: *mut O) -> Result<O::State> {
    // SAFETY: the state is set, and with the cookie gone nobody reads it again.
    unsafe { Ok(replace_cookie(object, |_| 0)?.state.read()) }
}

#[inline]
pub(crate) unsafe fn exclusive<O: Object>(object: *const O) -> Result<Exclusive<O::State>> {
    // SAFETY: the contracts are the same.
    unsafe { replace_cookie(object, |open| open | BUSY) }.map(Exclusive)
}

/// Needs no compare-and-swap: the only rival is a handler on this thread, and one that runs between
/// the check and the store has finished with the object before this goes on. By the header's rules
/// it has not released it, nor left a reservation open.
#[inline]
unsafe fn replace_cookie<O: Object>(
    object: *const O,
    cookie: impl FnOnce(usize) -> usize,
) -> Result<Parts<O::State>> {
    // SAFETY: the contracts are the same.
    let parts = unsafe { opened(object) }?;
    // Relaxed: no other thread uses the object, so this has no partner.
    parts.cookie.store(cookie(parts.open), Ordering::Relaxed);
    // Keeps every use of the state after the store, as a handler sees it.
    compiler_fence(Ordering::SeqCst);
    Ok(parts)
}

/// An object's state, which handlers and callbacks find busy until this is dropped.
pub(crate) struct Exclusive<T>(Parts<T>);

impl<T> Deref for Exclusive<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the state is set, and the busy cookie keeps others from it.
        unsafe { self.0.state.as_ref() }
    }
}

impl<T> DerefMut for Exclusive<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { self.0.state.as_mut() }
    }
}

impl<T> Drop for Exclusive<T> {
    #[inline]
    fn drop(&mut self) {
        // Release: pairs with `opened`.
        self.0.cookie.store(self.0.open, Ordering::Release);
    }
}
