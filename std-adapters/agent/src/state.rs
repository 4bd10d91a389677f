//! This process's attachment to the recorder.

use core::{
    cell::UnsafeCell,
    mem::MaybeUninit,
    num::NonZeroU32,
    ptr::NonNull,
    sync::atomic::{AtomicBool, AtomicU32, Ordering},
};

use sigring_core::ring::record::Owner;
use sigring_probe::{
    handler::Probe,
    sys::{self, syscall},
};

use crate::control_socket::ControlSocket;

pub struct Attachment {
    pub probe: Probe<'static>,
    pub shared_memory: NonNull<[u8]>,
    pub socket: ControlSocket,
}

struct Once {
    attachment: UnsafeCell<MaybeUninit<Attachment>>,
    is_set: AtomicBool,
}

// SAFETY: `attachment` is written once, before `is_set`, and only read after it.
unsafe impl Sync for Once {}

static ONCE: Once =
    Once { attachment: UnsafeCell::new(MaybeUninit::uninit()), is_set: AtomicBool::new(false) };
/// How many threads are making system calls of ours that the program has not asked for.
static ENTERED: AtomicU32 = AtomicU32::new(0);
static HAS_DETACHED: AtomicBool = AtomicBool::new(false);
/// Whether threads may have alternate stacks of ours. It can outlast the attachment.
pub static WRAPS_STACKS: AtomicBool = AtomicBool::new(false);
/// How many seccomp filters are known to be harmless, and whether this program installed any of them.
/// Only the calling thread's own count is trusted, so they order nothing.
pub static HARMLESS_FILTERS: AtomicU32 = AtomicU32::new(0);
pub static HAS_ADDED_FILTER: AtomicBool = AtomicBool::new(false);
pub static OWNER: Owner = Owner::new(NonZeroU32::MAX);
/// What `getpid` says in the process that owns this memory. It changes only while that has one thread.
pub static LOCAL_PID: AtomicU32 = AtomicU32::new(0);

/// # Safety
///
/// It is called at most once.
pub unsafe fn attach(attachment: Attachment) -> &'static Attachment {
    // SAFETY: the caller's promise, and nothing reads it before `is_set`.
    let attachment = unsafe { (*ONCE.attachment.get()).write(attachment) };
    WRAPS_STACKS.store(true, Ordering::Relaxed);
    // Release: pairs with the Acquire in `attachment`.
    ONCE.is_set.store(true, Ordering::Release);
    attachment
}

/// `None` if no recorder was found, or after [`detach`].
#[inline]
pub fn attachment() -> Option<&'static Attachment> {
    // Acquire: pairs with the Release in `attach`.
    let is_set = ONCE.is_set.load(Ordering::Acquire);
    // SAFETY: once set, it is initialized and never written again.
    is_set.then(|| unsafe { (*ONCE.attachment.get()).assume_init_ref() })
}

#[inline]
pub fn probe() -> Option<&'static Probe<'static>> {
    attachment().map(|attachment| &attachment.probe)
}

/// Holds [`detach`] up, until it is dropped.
pub struct Entered(pub &'static Attachment);

#[inline]
pub fn enter() -> Option<Entered> {
    let entered = Entered(attachment()?);
    // SeqCst, both: pairs with the two in `detach`. One side sees the other.
    ENTERED.fetch_add(1, Ordering::SeqCst);
    ONCE.is_set.load(Ordering::SeqCst).then_some(entered)
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        // Release: pairs with the load in `detach`.
        ENTERED.fetch_sub(1, Ordering::Release);
    }
}

/// Makes every wrapper pass its call on from now on, and waits for the threads that have entered.
pub fn detach() -> Option<&'static Attachment> {
    /// One may be the calling thread, under a handler.
    const LONGEST_WAIT: u64 = sys::NANOS_PER_SECOND;
    stay_detached();
    let attachment = attachment()?;
    // SeqCst, both: pairs with the two in `enter`.
    ONCE.is_set.swap(false, Ordering::SeqCst).then_some(())?;
    let (start, pause) = (sys::now(), sys::timespec(100_000));
    while ENTERED.load(Ordering::SeqCst) != 0 && sys::now() - start < LONGEST_WAIT {
        // SAFETY: the time is only read.
        let _ = unsafe { syscall!(SYS_nanosleep, &raw const pause, 0) };
    }
    Some(attachment)
}

pub fn wraps_stacks() -> bool {
    WRAPS_STACKS.load(Ordering::Relaxed)
}

/// Whether this process must make no system call of ours, nor its children.
pub fn has_detached() -> bool {
    HAS_DETACHED.load(Ordering::Relaxed)
}

/// For a program that is under a harmful or unknown seccomp filter before it has attached.
pub fn stay_detached() {
    HAS_DETACHED.store(true, Ordering::Relaxed);
}

/// For a forked child, in which only the calling thread is left. That has entered once.
pub fn forget_other_threads() {
    ENTERED.store(1, Ordering::Relaxed);
}

/// False in a child of `vfork`, which shares our memory and must leave it alone.
pub fn is_own_process() -> bool {
    // After a fork that ran no handlers, the table is wiped and nobody has claimed it.
    LOCAL_PID.load(Ordering::Relaxed) == sys::process_id()
        || probe().is_some_and(|probe| !probe.threads.is_claimed().load(Ordering::Relaxed))
}

/// Notes that this memory is the calling process's.
pub fn claim_memory() {
    LOCAL_PID.store(sys::process_id(), Ordering::Relaxed);
    probe().inspect(|probe| probe.threads.is_claimed().store(true, Ordering::Relaxed));
}
