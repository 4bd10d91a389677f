//! `timer_create`: libc starts the threads of `SIGEV_THREAD` itself, with every signal blocked.

use core::{
    ffi::c_int,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::{errno, lifecycle, next, signals::thread_state::ThreadSignalState, state};

type Notify = unsafe extern "C" fn(libc::sigval);

/// `sigevent`, with the members that the `libc` crate leaves out.
#[derive(Clone, Copy)]
#[repr(C)]
struct Event {
    value: libc::sigval,
    signal: c_int,
    how: c_int,
    notify: usize,
    rest: [usize; 5],
}

const _: () = assert!(size_of::<Event>() == size_of::<libc::sigevent>());

macro_rules! wrappers {
    ($($index:literal)*) => { [$(notify::<$index> as Notify),*] };
}

/// A wrapper gets only the program's value, so each of the program's functions has one of its own.
const WRAPPERS: [Notify; 16] = wrappers!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
/// Set once each, before the timer that uses it exists.
static FUNCTIONS: [AtomicUsize; WRAPPERS.len()] = [const { AtomicUsize::new(0) }; WRAPPERS.len()];

unsafe extern "C" fn notify<const INDEX: usize>(value: libc::sigval) {
    errno::keeping(|| lifecycle::begin_thread(ThreadSignalState::default(), None));
    // SAFETY: `wrap` put the program's function there.
    unsafe { core::mem::transmute::<usize, Notify>(FUNCTIONS[INDEX].load(Relaxed))(value) }
}

fn wrap(event: Event) -> Option<Event> {
    let is_its_place = |place: &AtomicUsize| {
        place
            .compare_exchange(0, event.notify, Relaxed, Relaxed)
            .unwrap_or_else(|it| it ^ event.notify)
            == 0
    };
    let index = FUNCTIONS.iter().position(is_its_place)?;
    Some(Event { notify: WRAPPERS[index] as usize, ..event })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn timer_create(
    clock: libc::clockid_t,
    event: *mut libc::sigevent,
    timer: *mut libc::timer_t,
) -> c_int {
    // SAFETY: the program passes an event or null.
    let threaded = unsafe { event.as_ref() }.filter(|it| it.sigev_notify == libc::SIGEV_THREAD);
    // SAFETY: `Event` has its layout.
    let copy = threaded.map(|_| unsafe { event.cast::<Event>().read() });
    let mut wrapped = copy.filter(|it| it.notify != 0 && state::probe().is_some()).and_then(wrap);
    let event = wrapped.as_mut().map_or(event, |wrapped| (&raw mut *wrapped).cast());
    // SAFETY: the program's own arguments, but for a function that calls its own.
    unsafe { next::timer_create(clock, event, timer) }
}
