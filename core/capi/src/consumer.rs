//! Reading the record ring.

use core::{ffi::c_void, mem::MaybeUninit, num::NonZeroU32};

use sigring_core::ring::record::Consumer;

use crate::{
    argument::{array_mut, optional},
    object::{Kind, Object, exclusive, query_exclusive, release, shared, vacant},
    ring::sigring_ring,
    status::{require, sigring_status, sigring_status::*, status},
};

/// The reading end of a ring. It never waits for a writer. One thread at a time.
#[repr(C)]
pub struct sigring_consumer {
    opaque: [u64; 24],
}

impl Object for sigring_consumer {
    type State = Consumer<'static>;
    const KIND: Kind = Kind::Consumer;
}

/// Gets a record, which is 8-aligned and stays in the ring until this returns.
pub type sigring_visit_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, record: *const c_void, len: usize)>;

/// Says whether it is proven that no writer or consumer with this id will run again.
pub type sigring_is_gone_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, owner: u32) -> bool>;

/// Opens `consumer`, or gives `BUSY` while the ring has one in any process.
///
/// Pass `NULL, 0` for `cursors` if you trust every process that has the memory. Otherwise pass a
/// private array with a place for each lane, which outlives the consumer and keeps its positions;
/// and copy each record before you check it.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_consumer(
    ring: *mut sigring_ring,
    cursors: *mut u32,
    len: usize,
    consumer: *mut sigring_consumer,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { open(ring, cursors, len, |_| false, consumer) }
}

/// Like `sigring_ring_consumer`, and also takes the end from a consumer that `is_gone`, which gets
/// the id that its ring had when it was opened. The death or exec of its process is proof; a
/// time-out is not. Several may try at once, and one wins, if none has the dead one's id.
///
/// No record is lost. The one that the dead consumer was visiting is delivered again.
///
/// **Handler-safe**, if `is_gone` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_ring_take_over_consumer(
    ring: *mut sigring_ring,
    cursors: *mut u32,
    len: usize,
    is_gone: sigring_is_gone_fn,
    context: *mut c_void,
    consumer: *mut sigring_consumer,
) -> sigring_status {
    let Some(is_gone) = is_gone else { return SIGRING_ERROR_NULL };
    // SAFETY: the header's rules. The caller's function gets its own context, and answers on proof.
    unsafe { open(ring, cursors, len, |owner| is_gone(context, owner.get()), consumer) }
}

/// # Safety
/// The pointers follow the header's rules, and `is_gone` answers only on proof.
unsafe fn open(
    ring: *mut sigring_ring,
    cursors: *mut u32,
    len: usize,
    is_gone: impl FnOnce(NonZeroU32) -> bool,
    consumer: *mut sigring_consumer,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (ring, cursors, consumer) = unsafe {
            (
                shared(ring)?.view(),
                array_mut(cursors.cast::<MaybeUninit<u32>>(), len)?,
                vacant(consumer)?,
            )
        };
        let needed = if cursors.is_empty() { 0 } else { ring.geometry().lanes };
        require(len >= needed, SIGRING_ERROR_TOO_SMALL)?;
        // Claimed first: until then the cursors may be those of the consumer that exists.
        // SAFETY: the contracts are the same.
        let claimed =
            unsafe { ring.take_over_consumer(is_gone) }.map_err(|_| SIGRING_ERROR_BUSY)?;
        cursors.fill(MaybeUninit::new(0));
        // SAFETY: they were all just set.
        consumer.open(claimed.with_private_cursors(unsafe { cursors.assume_init_mut() }));
        Ok(())
    })
}

/// Passes each committed record to `visit`, lane by lane and oldest first, and counts them in the
/// optional `count`. It reads at most one ring's worth, however fast the writers are.
///
/// **Handler-safe**, if `visit` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_consumer_drain(
    consumer: *mut sigring_consumer,
    visit: sigring_visit_fn,
    context: *mut c_void,
    count: *mut usize,
) -> sigring_status {
    status(|| {
        let visit = visit.ok_or(SIGRING_ERROR_NULL)?;
        // SAFETY: the header's rules.
        let (mut consumer, count) = unsafe { (exclusive(consumer)?, optional(count)?) };
        count.set(consumer.drain(|record| {
            let bytes = record.bytes();
            // SAFETY: the caller's function gets its own context, and bytes that last for the call.
            unsafe { visit(context, bytes.as_ptr().cast(), bytes.len()) }
        }));
        Ok(())
    })
}

/// Frees each lane whose owner `is_gone`, and counts them in the optional `count`. What the owner
/// had committed stays readable. The death or exec of its process is proof; a time-out is not.
///
/// **Handler-safe**, if `is_gone` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_consumer_reclaim(
    consumer: *mut sigring_consumer,
    is_gone: sigring_is_gone_fn,
    context: *mut c_void,
    count: *mut usize,
) -> sigring_status {
    status(|| {
        let is_gone = is_gone.ok_or(SIGRING_ERROR_NULL)?;
        // SAFETY: the header's rules.
        let (mut consumer, count) = unsafe { (exclusive(consumer)?, optional(count)?) };
        // SAFETY: the caller's function gets its own context, and answers only on proof.
        count.set(unsafe { consumer.reclaim(|owner| is_gone(context, owner.get())) });
        Ok(())
    })
}

/// The bytes that committed records take up: `SIGRING_RECORD_SIZE` each, and what they skip at a
/// lane's end.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_consumer_unread_bytes(
    consumer: *const sigring_consumer,
    bytes: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query_exclusive(consumer, bytes, Consumer::unread_bytes) }
}

/// How often a lane held something that no writer would write. Its unread records were skipped.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_consumer_damaged(
    consumer: *const sigring_consumer,
    damaged: *mut u64,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { query_exclusive(consumer, damaged, Consumer::damaged) }
}

/// Closes the consumer, so that the ring can have another.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_consumer_release(
    consumer: *mut sigring_consumer,
) -> sigring_status {
    // SAFETY: the header's rules.
    unsafe { release(consumer) }
}
