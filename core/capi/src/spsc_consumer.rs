//! Reading an SPSC ring.

use core::ffi::c_void;

use sigring_core::ring::spsc::Consumer;

use crate::{
    argument::{array_mut, output},
    object::{Exclusive, Kind, Object, exclusive, release, shared, vacant},
    spsc_ring::{Byte, sigring_spsc_chunk, sigring_spsc_ring},
    status::{Result, require, sigring_status, sigring_status::*, status},
};

/// The reading end of an SPSC ring. One thread at a time.
#[repr(C)]
pub struct sigring_spsc_consumer {
    opaque: [u64; 12],
}

impl Object for sigring_spsc_consumer {
    type State = Reader;
    const KIND: Kind = Kind::SpscConsumer;
}

pub(crate) struct Reader {
    consumer: Consumer<'static, Byte>,
    /// The length of the chunk that has not been committed yet.
    lent: usize,
}

/// The consumer, unless it has lent a chunk.
///
/// # Safety
/// `consumer` follows the header's rules.
#[inline]
unsafe fn idle(consumer: *mut sigring_spsc_consumer) -> Result<Exclusive<Reader>> {
    // SAFETY: the header's rules.
    let reader = unsafe { exclusive(consumer) }?;
    require(reader.lent == 0, SIGRING_ERROR_BUSY).map(|()| reader)
}

/// Opens `consumer`, or gives `BUSY` while the ring has one.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_ring_consumer(
    ring: *mut sigring_spsc_ring,
    consumer: *mut sigring_spsc_consumer,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, place) = unsafe { (*shared(ring)?, vacant(consumer)?) };
        place.open(Reader { consumer: ring.consumer().map_err(|_| SIGRING_ERROR_BUSY)?, lent: 0 });
        Ok(())
    })
}

/// Opens `consumer` even if the ring has one, on the proof that
/// `sigring_spsc_ring_take_over_producer` asks for. Bytes that the old one had not committed are
/// read again. Do not release its object.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_ring_take_over_consumer(
    ring: *mut sigring_spsc_ring,
    consumer: *mut sigring_spsc_consumer,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, place) = unsafe { (*shared(ring)?, vacant(consumer)?) };
        // SAFETY: the caller has the proof.
        place.open(Reader { consumer: unsafe { ring.take_over_consumer() }, lent: 0 });
        Ok(())
    })
}

/// Moves up to `max_len` of the oldest bytes to `buffer`, in one step, and sets `len` to how many. It
/// is `BUSY` while a chunk is lent.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_consumer_pop(
    consumer: *mut sigring_spsc_consumer,
    buffer: *mut c_void,
    max_len: usize,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut reader, buffer, len) =
            unsafe { (idle(consumer)?, array_mut(buffer.cast(), max_len)?, output(len)?) };
        len.set(reader.consumer.pop_slice(buffer));
        Ok(())
    })
}

/// Lends up to `max_len` of the oldest bytes, to use in place. Unless the chunk is empty, the consumer
/// is `BUSY` until `sigring_spsc_consumer_commit`. To peek, commit 0.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_consumer_read_chunk(
    consumer: *mut sigring_spsc_consumer,
    max_len: usize,
    chunk: *mut sigring_spsc_chunk,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut reader, chunk) = unsafe { (idle(consumer)?, output(chunk)?) };
        let mut bytes = reader.consumer.read_chunk(max_len);
        chunk.set(sigring_spsc_chunk::new(bytes.as_mut_slices()));
        reader.lent = bytes.len();
        Ok(())
    })
}

/// Frees the chunk's first `len` bytes, and leaves the rest in the ring. More than was lent is
/// `TOO_LONG`, and leaves the chunk lent.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_consumer_commit(
    consumer: *mut sigring_spsc_consumer,
    len: usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let mut reader = unsafe { exclusive(consumer) }?;
        require(len <= reader.lent, SIGRING_ERROR_TOO_LONG)?;
        reader.consumer.read_chunk(len).commit(len);
        reader.lent = 0;
        Ok(())
    })
}

/// Closes the consumer, so that the ring can have another. A chunk that is still lent stays in the
/// ring.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_spsc_consumer_release(
    consumer: *mut sigring_spsc_consumer,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(consumer) }
}
