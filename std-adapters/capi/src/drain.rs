//! From a signal handler, through a record ring, into a store.

use std::{ffi::c_void, mem::MaybeUninit, ptr::NonNull, sync::Arc};

use sigring::{
    futex,
    ring::{
        record::{Geometry, PushError, RecordRingView},
        wakeup::Wakeup,
    },
    store::{Drain, push_record},
};

use crate::{
    argument::{array, input, optional},
    error::{Failure, Refusal, report, sigring_status, sigring_status::*, status},
    object::{Kind, Object, close, shared, vacant},
    record::{Visitor, pairs, sigring_dispatch, sigring_record_fn, sigring_value},
    store::{sigring_store, status_of},
};

/// A record ring that handlers push counter records to, and a thread that moves them into a store and
/// flushes after each batch. The thread sleeps while the ring is empty.
#[repr(C)]
pub struct sigring_drain {
    opaque: [u64; 4],
}

impl Object for sigring_drain {
    type State = Running;
    const KIND: Kind = Kind::Drain;
}

/// Its fields are dropped in this order, so the thread ends before what it borrows.
pub(crate) struct Running {
    thread: Drain,
    ring: RecordRingView<'static>,
    wakeup: Arc<Wakeup>,
    _memory: Vec<MaybeUninit<u8>>,
}

const BAD_GEOMETRY: Refusal = Refusal(
    SIGRING_ERROR_BAD_CAPACITY,
    "a ring has 1 to 65,536 lanes, each a power of two from 32 to 2^30 bytes",
);

/// Opens `drain` on a ring of `lanes` and `lane_bytes`, as for `sigring_ring_layout`. A record takes at
/// most 35 bytes, 8 for each detail and 12 for each value, and has to fit in half a lane. The drain's
/// thread calls the optional `on_stored` with each record that it has appended.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_drain_start(
    drain: *mut sigring_drain,
    store: *mut sigring_store,
    lanes: usize,
    lane_bytes: usize,
    on_stored: sigring_record_fn,
    context: *mut c_void,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (open, store, visitor) =
            unsafe { (vacant(drain)?, shared(store)?, Visitor::new(on_stored, context)) };
        let geometry = Geometry { lanes, lane_bytes };
        let layout = RecordRingView::layout(geometry).map_err(|_| BAD_GEOMETRY)?;
        let (mut memory, wakeup) = (Vec::new(), Arc::new(Wakeup::new()));
        let len = layout.size() + layout.align();
        memory
            .try_reserve_exact(len)
            .map_err(|error| Failure::new(SIGRING_ERROR_SYSTEM, &error))?;
        memory.resize(len, MaybeUninit::uninit());
        let padding = memory.as_ptr().align_offset(layout.align());
        // SAFETY: neither moves, and `Running` keeps both until the thread has ended.
        let (bytes, word) =
            unsafe { (NonNull::from(&mut memory[padding..]).as_mut(), &*Arc::as_ptr(&wakeup)) };
        let ring = RecordRingView::init(bytes, geometry).map_err(|_| BAD_GEOMETRY)?;
        let consumer = ring.consumer().expect("a new ring has no consumer");
        let on_stored = move |position, record: &_| visitor.visit(position, record);
        let thread = Drain::spawn_with_wakeup(consumer, word, store.clone(), on_stored)
            .map_err(|error| Failure::new(SIGRING_ERROR_SYSTEM, &error))?;
        open(Running { thread, ring, wakeup, _memory: memory });
        Ok(())
    })
}

/// Puts a record in the ring, and wakes the drain's thread. The ids are its store's, asked for outside
/// the handler. A record that is refused as `TOO_LONG`, `FULL` or `BUSY` is counted as dropped. In a
/// forked child it is `CLOSED`.
///
/// **Async-signal-safe.** It calls `futex` if the thread sleeps.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_drain_push(
    drain: *mut sigring_drain,
    dispatch: *const sigring_dispatch,
    values: *const sigring_value,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (drain, dispatch, values) =
            unsafe { (shared(drain)?, input(dispatch)?, array(values, len)?) };
        if drain.thread.is_inherited() {
            return Err(Refusal(SIGRING_ERROR_CLOSED, "the drain stayed in the parent process"));
        }
        let pushed = push_record(drain.ring, &dispatch.to_rust()?, pairs(values));
        futex::notify(&drain.wakeup, 1);
        pushed.map_err(|error| match error {
            PushError::TooLong => Refusal(SIGRING_ERROR_TOO_LONG, "the record is too long"),
            PushError::Busy => Refusal(SIGRING_ERROR_BUSY, "other writers hold every lane"),
            _ => Refusal(SIGRING_ERROR_FULL, "the ring is full"),
        })
    })
}

/// Stores what was pushed, flushes, and closes the drain. The optional `stored` and `dropped` count the
/// records that are in the store, and those that the ring or the store refused. If the store refused
/// one or could not be flushed, they are set all the same, and the status says why.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_drain_finish(
    drain: *mut sigring_drain,
    stored: *mut u64,
    dropped: *mut u64,
) -> sigring_status {
    report(|| {
        // SAFETY: the header's rules.
        let (set_stored, set_dropped, drain) =
            unsafe { (optional(stored)?, optional(dropped)?, close(drain)?) };
        let outcome = drain.thread.finish();
        let (stored, lost) =
            outcome.as_ref().map_or_else(|error| (error.stored, error.lost), |stored| (*stored, 0));
        set_stored(stored);
        set_dropped(drain.ring.dropped().saturating_add(lost));
        outcome.map(drop).map_err(|error| Failure::new(status_of(&error.source), &error))
    })
}
