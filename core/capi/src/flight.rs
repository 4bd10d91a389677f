//! The flight recorder.

use core::{ffi::c_void, mem::MaybeUninit, num::NonZeroU32};

use sigring_core::ring::flight::{FlightRecorderView, Geometry, Lane, Owner};

use crate::{
    argument::{array, array_mut, optional},
    consumer::sigring_is_gone_fn,
    memory::{attach, give_layout, init, sigring_layout},
    object::{Kind, Object, exclusive, query, release, shared, vacant},
    status::{sigring_status, sigring_status::*, status},
};

/// A flight recorder: a ring that overwrites its oldest records, and that anybody may read at any
/// time. A writer takes the first free lane, and order holds within a lane. Each process has its
/// own `sigring_flight`; only the memory is shared.
#[repr(C)]
pub struct sigring_flight {
    opaque: [u64; 16],
}

impl Object for sigring_flight {
    type State = Recorder;
    const KIND: Kind = Kind::Flight;
}

pub(crate) struct Recorder {
    view: FlightRecorderView<'static>,
    owner: Owner,
}

impl Recorder {
    fn new(view: FlightRecorderView<'static>) -> Self {
        Self { view, owner: Owner::new(NonZeroU32::MAX) }
    }

    #[inline]
    fn view(&self) -> FlightRecorderView<'_> {
        self.view.with_owner(&self.owner)
    }
}

/// A lane of a flight recorder that one writer keeps. Its records stay in order, and no other
/// writer overwrites them meanwhile. One thread at a time, but a handler that interrupts a push is not
/// refused: its record, which may be a crash's last, goes to another lane.
#[repr(C)]
pub struct sigring_flight_lane {
    opaque: [u64; 24],
}

impl Object for sigring_flight_lane {
    type State = Kept;
    const KIND: Kind = Kind::FlightLane;
}

pub(crate) struct Kept {
    /// Never changes, so a caller that finds the lane busy can still reach the other lanes.
    recorder: &'static Recorder,
    lane: Lane<'static>,
}

/// A record in a snapshot.
#[repr(C)]
pub struct sigring_flight_record {
    /// In the snapshot's buffer, and 8-aligned if that is.
    pub bytes: *const c_void,
    /// How many bytes.
    pub len: usize,
    /// The index of its lane.
    pub lane: usize,
    /// How many records its lane had before it.
    pub number: u64,
}

/// Gets a record, which lasts until this returns.
pub type sigring_flight_visit_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, record: *const sigring_flight_record)>;

/// The memory for a flight recorder. The sizes are as for `sigring_ring_layout`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_layout(
    lanes: usize,
    lane_bytes: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(FlightRecorderView::layout(Geometry { lanes, lane_bytes }), layout) }
}

/// Opens `flight` as an empty recorder in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_init(
    flight: *mut sigring_flight,
    memory: *mut c_void,
    size: usize,
    lanes: usize,
    lane_bytes: usize,
) -> sigring_status {
    let geometry = Geometry { lanes, lane_bytes };
    let set_up = |memory| FlightRecorderView::init(memory, geometry).map(Recorder::new);
    // SAFETY: the header's rules.
    unsafe { init(flight, memory, size, set_up) }
}

/// Opens `flight` on memory that other processes may be using or have left, and leaves that as it
/// is. It may be read-only, for snapshots. All-zero memory is an empty recorder. Garbage reads as
/// empty, and refuses pushes until `sigring_flight_recover`. A recorder with other lanes is
/// `BAD_CAPACITY`: here, or at each push and snapshot if it was still all zero here.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_attach(
    flight: *mut sigring_flight,
    memory: *mut c_void,
    size: usize,
    lanes: usize,
    lane_bytes: usize,
) -> sigring_status {
    // SAFETY: the header's rules, and what this function asks of the memory.
    unsafe {
        attach(flight, memory, size, |memory| {
            FlightRecorderView::attach(memory, Geometry { lanes, lane_bytes }).map(Recorder::new)
        })
    }
}

/// Frees every lane, keeps the records, and clears whatever is garbage. Call it after a reset or
/// restart, while no writer runs. The optional `was_used` says whether it found a used recorder.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_recover(
    flight: *mut sigring_flight,
    was_used: *mut bool,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (flight, was_used) = unsafe { (shared(flight)?, optional(was_used)?) };
        // SAFETY: this function asks that no writer runs.
        was_used.set(unsafe { flight.view.recover() });
        Ok(())
    })
}

/// Like `sigring_ring_set_owner`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_set_owner(
    flight: *mut sigring_flight,
    owner: u32,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let flight = unsafe { shared(flight) }?;
        flight.owner.set(NonZeroU32::new(owner).ok_or(SIGRING_ERROR_INVALID)?);
        Ok(())
    })
}

/// Copies a record into the first free lane, over that lane's oldest. One that is refused as
/// `TOO_LONG` or `BUSY` is counted as dropped.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_push(
    flight: *mut sigring_flight,
    record: *const c_void,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (flight, record) = unsafe { (shared(flight)?, array(record.cast(), len)?) };
        Ok(flight.view().push(record)?)
    })
}

/// Opens `lane` on a free lane of the recorder, or gives `BUSY`, as `sigring_ring_lane` does.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_keep_lane(
    flight: *mut sigring_flight,
    lane: *mut sigring_flight_lane,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (recorder, lane) = unsafe { (shared(flight)?, vacant(lane)?) };
        lane.open(Kept { recorder, lane: recorder.view().lane().ok_or(SIGRING_ERROR_BUSY)? });
        Ok(())
    })
}

/// Copies a record into the lane. One that is refused as `TOO_LONG` or `DISOWNED` is counted as
/// dropped. If the caller has interrupted the lane's writer, this is `sigring_flight_push`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_lane_push(
    lane: *mut sigring_flight_lane,
    record: *const c_void,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (record, kept) = unsafe { (array(record.cast(), len)?, exclusive(lane)) };
        if let Err(SIGRING_ERROR_BUSY) = kept {
            // SAFETY: a busy lane is open, and nothing writes this field while it is.
            let recorder = unsafe { (*vacant(lane)?.state()).recorder };
            return Ok(recorder.view().push(record)?);
        }
        Ok(kept?.lane.push(record)?)
    })
}

/// Gives the lane back, and closes it.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_lane_release(
    lane: *mut sigring_flight_lane,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(lane) }
}

/// Passes each record to `visit`, lane by lane and oldest first, and leaves them in the recorder.
/// It stops no writer, and no record is torn. The optional `overwritten` counts the older records.
///
/// It copies one lane at a time into `buffer`, so `size` is at least `lane_bytes`. Records that a
/// writer reaches during that copy count as overwritten.
///
/// **Handler-safe**, if `visit` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_snapshot(
    flight: *const sigring_flight,
    buffer: *mut c_void,
    size: usize,
    visit: sigring_flight_visit_fn,
    context: *mut c_void,
    overwritten: *mut u64,
) -> sigring_status {
    status(|| {
        let visit = visit.ok_or(SIGRING_ERROR_NULL)?;
        // SAFETY: the header's rules.
        let (recorder, buffer, overwritten) = unsafe {
            let buffer = array_mut(buffer.cast::<MaybeUninit<u8>>(), size)?;
            (shared(flight)?.view, buffer, optional(overwritten)?)
        };
        let buffer = buffer.get_mut(..recorder.geometry().lane_bytes);
        let buffer = buffer.ok_or(SIGRING_ERROR_TOO_SMALL)?;
        buffer.fill(MaybeUninit::new(0));
        // SAFETY: they were all just set.
        let summary = recorder.snapshot(unsafe { buffer.assume_init_mut() }, |record| {
            let (bytes, lane, number) = (record.bytes(), record.lane(), record.number());
            let record = sigring_flight_record {
                bytes: bytes.as_ptr().cast(),
                len: bytes.len(),
                lane,
                number,
            };
            // SAFETY: the caller's function gets its own context, and a record that lasts the call.
            unsafe { visit(context, &record) }
        })?;
        overwritten.set(summary.overwritten);
        Ok(())
    })
}

/// Frees each lane whose owner `is_gone`, and counts them in the optional `count`. Its records
/// stay. The death or exec of its process is proof; a time-out is not.
///
/// **Handler-safe**, if `is_gone` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_reclaim(
    flight: *mut sigring_flight,
    is_gone: sigring_is_gone_fn,
    context: *mut c_void,
    count: *mut usize,
) -> sigring_status {
    status(|| {
        let is_gone = is_gone.ok_or(SIGRING_ERROR_NULL)?;
        // SAFETY: the header's rules.
        let (flight, count) = unsafe { (shared(flight)?, optional(count)?) };
        // SAFETY: the caller's function gets its own context, and answers only on proof.
        count.set(unsafe { flight.view.reclaim(|owner| is_gone(context, owner.get())) });
        Ok(())
    })
}

/// The longest record that the recorder takes: half a lane, less 8 bytes.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_max_record_len(
    flight: *const sigring_flight,
    len: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(flight, len, |flight| flight.view.max_record_len()) }
}

/// How many records were refused, in all processes. Those that were overwritten are not.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_flight_dropped(
    flight: *const sigring_flight,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(flight, dropped, |flight| flight.view.dropped()) }
}
