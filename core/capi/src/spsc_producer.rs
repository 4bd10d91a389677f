//! Writing to an SPSC ring.

use core::ffi::c_void;

use sigring_core::ring::spsc::Producer;

use crate::{
    argument::{Output, array, optional, output},
    object::{Exclusive, Kind, Object, exclusive, release, shared, vacant},
    spsc_ring::{Byte, Ring, sigring_spsc_chunk, sigring_spsc_ring},
    status::{Result, require, sigring_status, sigring_status::*, status},
};

/// The writing end of an SPSC ring. One thread at a time.
#[repr(C)]
pub struct sigring_spsc_producer {
    opaque: [u64; 12],
}

impl Object for sigring_spsc_producer {
    type State = Writer;
    const KIND: Kind = Kind::SpscProducer;
}

pub(crate) struct Writer {
    /// Never changes, so a caller that finds the producer busy can still count its bytes.
    ring: Ring,
    producer: Producer<'static, Byte>,
    /// The length of the chunk that has not been committed yet.
    lent: usize,
}

/// The producer, unless it has lent a chunk.
///
/// # Safety
/// `producer` follows the header's rules.
#[inline]
unsafe fn idle(producer: *mut sigring_spsc_producer) -> Result<Exclusive<Writer>> {
    // SAFETY: the header's rules.
    let writer = unsafe { exclusive(producer) }?;
    require(writer.lent == 0, SIGRING_ERROR_BUSY).map(|()| writer)
}

/// Opens `producer`, or gives `BUSY` while the ring has one.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_ring_producer(
    ring: *mut sigring_spsc_ring,
    producer: *mut sigring_spsc_producer,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, place) = unsafe { (*shared(ring)?, vacant(producer)?) };
        let producer = ring.producer().map_err(|_| SIGRING_ERROR_BUSY)?;
        place.open(Writer { ring, producer, lent: 0 });
        Ok(())
    })
}

/// Opens `producer` even if the ring has one. You need proof that whoever holds that end, or claims
/// it during this call, will not run again, such as the end of its thread. A time-out is no proof.
/// The bytes of its last call are all there or all gone. Do not release its object.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_ring_take_over_producer(
    ring: *mut sigring_spsc_ring,
    producer: *mut sigring_spsc_producer,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, place) = unsafe { (*shared(ring)?, vacant(producer)?) };
        // SAFETY: the caller has the proof.
        place.open(Writer { ring, producer: unsafe { ring.take_over_producer() }, lent: 0 });
        Ok(())
    })
}

/// Copies in all the bytes in one step, or gives `FULL` and counts them all as dropped. It is `BUSY`
/// while a chunk is lent. The optional `count` gets `len`, or 0 after `FULL` or `BUSY`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_producer_push(
    producer: *mut sigring_spsc_producer,
    bytes: *const c_void,
    len: usize,
    count: *mut usize,
) -> sigring_status {
    let copy =
        |end: &mut Producer<'_, Byte>, bytes: &[Byte]| end.push_all(bytes).map_or(0, |()| len);
    // SAFETY: the header's rules.
    status(|| unsafe { push(producer, array(bytes.cast(), len)?, optional(count)?, copy) })
}

/// Like `sigring_spsc_producer_push`, for a stream that may be cut at any byte: it copies in as many
/// as fit, and says how many in `count`, also after `FULL` or `BUSY`. The rest count as dropped.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_producer_push_slice(
    producer: *mut sigring_spsc_producer,
    bytes: *const c_void,
    len: usize,
    count: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    status(|| unsafe {
        push(producer, array(bytes.cast(), len)?, output(count)?, Producer::push_slice)
    })
}

/// The body of a `_push` function, in which `copy` says how many bytes went in.
///
/// # Safety
/// `producer` follows the header's rules.
#[inline]
unsafe fn push(
    producer: *mut sigring_spsc_producer,
    bytes: &[Byte],
    count: Output<usize>,
    copy: impl FnOnce(&mut Producer<'static, Byte>, &[Byte]) -> usize,
) -> Result {
    // SAFETY: the header's rules.
    let (pushed, otherwise) = match unsafe { idle(producer) } {
        Ok(mut writer) => (copy(&mut writer.producer, bytes), SIGRING_ERROR_FULL),
        Err(SIGRING_ERROR_BUSY) => {
            // SAFETY: a busy producer is open, and nothing writes this field while it is.
            let ring = unsafe { (*vacant(producer)?.state()).ring };
            // The end has an owner, so all that this does is count the bytes.
            (ring.push_slice(bytes), SIGRING_ERROR_BUSY)
        }
        Err(error) => return Err(error),
    };
    count.set(pushed);
    require(pushed == bytes.len(), otherwise)
}

/// Lends up to `max_len` bytes of room, to fill in place. They are not cleared. Unless the chunk is
/// empty, the producer is `BUSY` until `sigring_spsc_producer_commit`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_producer_write_chunk(
    producer: *mut sigring_spsc_producer,
    max_len: usize,
    chunk: *mut sigring_spsc_chunk,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut writer, chunk) = unsafe { (idle(producer)?, output(chunk)?) };
        let mut room = writer.producer.write_chunk_uninit(max_len);
        chunk.set(sigring_spsc_chunk::new(room.as_mut_slices()));
        writer.lent = room.len();
        Ok(())
    })
}

/// Hands the chunk's first `len` bytes to the consumer, and takes the rest back. More than was lent
/// is `TOO_LONG`, and leaves the chunk lent.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_producer_commit(
    producer: *mut sigring_spsc_producer,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let mut writer = unsafe { exclusive(producer) }?;
        require(len <= writer.lent, SIGRING_ERROR_TOO_LONG)?;
        // SAFETY: a `Byte` needs no setting.
        unsafe { writer.producer.write_chunk_uninit(len).commit(len) };
        writer.lent = 0;
        Ok(())
    })
}

/// Closes the producer, so that the ring can have another. A chunk that is still lent is not pushed.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_producer_release(
    producer: *mut sigring_spsc_producer,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(producer) }
}
