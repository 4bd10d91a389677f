//! This process's attachment to the recorder.

use core::{
    cell::UnsafeCell,
    mem::MaybeUninit,
    num::NonZeroU32,
    ptr::NonNull,
    sync::atomic::{AtomicBool, AtomicU32, Ordering},
};

use sigring_core::ring::record::Owner;
use sigring_probe::{handler::Probe, sys};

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
pub static OWNER: Owner = Owner::new(NonZeroU32::MAX);
/// What `getpid` says in the process that owns this memory. It changes only while that has one thread.
pub static LOCAL_PID: AtomicU32 = AtomicU32::new(0);

/// # Safety
///
/// It is called at most once.
pub unsafe fn attach(attachment: Attachment) -> &'static Attachment {
    // SAFETY: the caller's promise, and nothing reads it before `is_set`.
    let attachment = unsafe { (*ONCE.attachment.get()).write(attachment) };
    // Release: pairs with the Acquire in `attachment`.
    ONCE.is_set.store(true, Ordering::Release);
    attachment
}

/// `None` if no recorder was found.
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
