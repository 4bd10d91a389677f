//! The ring of fixed-size items for many producers.

use core::{ffi::c_void, ptr::NonNull};

use sigring_core::ring::mpsc::untyped;

use crate::{
    argument::{array_mut, checked, output},
    memory::{give_layout, init, sigring_layout},
    object::{Kind, Object, exclusive, query, query_exclusive, release, shared, vacant},
    spsc_ring::Byte,
    status::{Result, sigring_status, sigring_status::*, status},
};

/// Items of one size, from any thread or handler to one consumer. If one push returns before another
/// begins, its item comes out first, unless they are by two producers that are both open.
#[repr(C)]
pub struct sigring_mpsc_ring {
    opaque: [u64; 16],
}

/// A lane of a `sigring_mpsc_ring` that one writer keeps. One thread at a time.
#[repr(C)]
pub struct sigring_mpsc_producer {
    opaque: [u64; 28],
}

/// The reading end of a `sigring_mpsc_ring`. It never waits for a writer. One thread at a time.
#[repr(C)]
pub struct sigring_mpsc_consumer {
    opaque: [u64; 28],
}

impl Object for sigring_mpsc_ring {
    type State = Ring;
    const KIND: Kind = Kind::MpscRing;
}

impl Object for sigring_mpsc_producer {
    /// The ring never changes, so a caller that finds the producer busy can still use it.
    type State = (Ring, untyped::Producer<'static>);
    const KIND: Kind = Kind::MpscProducer;
}

impl Object for sigring_mpsc_consumer {
    /// With the size of an item.
    type State = (untyped::Consumer<'static>, usize);
    const KIND: Kind = Kind::MpscConsumer;
}

#[derive(Clone, Copy)]
pub(crate) struct Ring {
    view: untyped::Ring<'static>,
    item_size: usize,
}

impl Ring {
    /// # Safety
    /// `item` has the ring's size.
    #[inline]
    unsafe fn push(&self, item: NonNull<u8>) -> Result {
        // SAFETY: passed on to the caller.
        Ok(unsafe { self.view.push(item, self.item_size) }?)
    }
}

/// The memory for `lanes` writers at once, from 1 to 65,536 and nested handlers included, with room
/// in each lane for at least `lane_capacity` items.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_ring_layout(
    item_size: usize,
    lanes: usize,
    lane_capacity: usize,
    layout: *mut sigring_layout,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { give_layout(untyped::Ring::layout(item_size, lanes, lane_capacity), layout) }
}

/// Opens `ring` as an empty ring in `memory`.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_ring_init(
    ring: *mut sigring_mpsc_ring,
    memory: *mut c_void,
    size: usize,
    item_size: usize,
    lanes: usize,
    lane_capacity: usize,
) -> sigring_status {
    let set_up = |memory| {
        Ok(Ring { view: untyped::Ring::init(memory, item_size, lanes, lane_capacity)?, item_size })
    };
    // SAFETY: the header's rules.
    unsafe { init(ring, memory, size, set_up) }
}

/// Copies an item into the first free lane that has room. One that is refused as `FULL` or `BUSY`
/// is counted as dropped.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_ring_push(
    ring: *mut sigring_mpsc_ring,
    item: *const c_void,
) -> sigring_status {
    // SAFETY: the header's rules.
    status(|| unsafe { shared(ring)?.push(checked(item.cast())?) })
}

/// How many items were refused.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_ring_dropped(
    ring: *const sigring_mpsc_ring,
    dropped: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query(ring, dropped, |ring| ring.view.dropped()) }
}

/// Opens `producer` on a lane of its own, or gives `BUSY` while other writers hold them all.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_ring_producer(
    ring: *mut sigring_mpsc_ring,
    producer: *mut sigring_mpsc_producer,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, producer) = unsafe { (*shared(ring)?, vacant(producer)?) };
        producer.open((ring, ring.view.producer().map_err(|_| SIGRING_ERROR_BUSY)?));
        Ok(())
    })
}

/// Copies an item into the producer's lane, with no locked instruction, or gives `FULL` and counts
/// it as dropped. A handler that has interrupted a push by this producer takes another lane.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_producer_push(
    producer: *mut sigring_mpsc_producer,
    item: *const c_void,
) -> sigring_status {
    status(|| {
        let item = checked(item.cast())?;
        // SAFETY: the header's rules. A busy producer is open, and nothing writes its ring meanwhile.
        unsafe {
            match exclusive(producer) {
                Ok(mut state) => {
                    let size = state.0.item_size;
                    Ok(state.1.push(item, size)?)
                }
                Err(SIGRING_ERROR_BUSY) => (*vacant(producer)?.state()).0.push(item),
                Err(error) => Err(error),
            }
        }
    })
}

/// Closes the producer, and frees its lane. Its items stay.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_producer_release(
    producer: *mut sigring_mpsc_producer,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(producer) }
}

/// Opens `consumer`, or gives `BUSY` while the ring has one.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_ring_consumer(
    ring: *mut sigring_mpsc_ring,
    consumer: *mut sigring_mpsc_consumer,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, consumer) = unsafe { (shared(ring)?, vacant(consumer)?) };
        // SAFETY: it claims no proof.
        let claimed = unsafe { ring.view.consumer(false) }.map_err(|_| SIGRING_ERROR_BUSY)?;
        consumer.open((claimed, ring.item_size));
        Ok(())
    })
}

/// Moves up to `capacity` of the next items into the array `items`, and says how many in `len`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_consumer_pop(
    consumer: *mut sigring_mpsc_consumer,
    items: *mut c_void,
    capacity: usize,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut state, len) = unsafe { (exclusive(consumer)?, output(len)?) };
        let (size, consumer) = (state.1, &mut state.0);
        let bytes = capacity.checked_mul(size).ok_or(SIGRING_ERROR_INVALID)?;
        // SAFETY: the header's rules.
        let items = NonNull::from(unsafe { array_mut(items.cast::<Byte>(), bytes) }?).cast::<u8>();
        // SAFETY: the array has `capacity` items of the ring's size.
        let pop = |index: &usize| unsafe { consumer.pop(items.add(index * size), size) };
        len.set((0..capacity).take_while(pop).count());
        Ok(())
    })
}

/// How many items can be popped now. Writers can only add to that.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_consumer_len(
    consumer: *const sigring_mpsc_consumer,
    len: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query_exclusive(consumer, len, |(consumer, size)| consumer.len(*size)) }
}

/// Closes the consumer, so that the ring can have another.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_mpsc_consumer_release(
    consumer: *mut sigring_mpsc_consumer,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(consumer) }
}
