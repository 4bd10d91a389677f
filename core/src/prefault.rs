//! Taking a structure's page faults beforehand.

use core::ptr::NonNull;

/// No target's pages are smaller.
const PAGE_BYTES: usize = 4096;

/// Makes the system back each page of `memory`, so that no later write takes a page fault. It changes
/// no byte, so others may be using the memory. Each structure has a safe method of this name.
///
/// The pages can still be swapped out, or be shared again by a `fork`; `mlock` prevents the first.
/// It does nothing on architectures other than x86, x86-64 and AArch64.
///
/// **Not for handlers:** it visits every page.
///
/// # Safety
///
/// `memory` is mapped and writable.
pub unsafe fn prefault(memory: NonNull<[u8]>) {
    let (start, len) = (memory.cast::<u8>(), memory.len());
    let offsets = (0..len).step_by(PAGE_BYTES).chain(len.checked_sub(1));
    // SAFETY: each offset is within the bytes.
    offsets.for_each(|offset| unsafe { rewrite(start.add(offset).as_ptr()) });
}

/// # Safety
/// `value` is in writable memory, as one with atomics in it or one that is borrowed exclusively is.
pub(crate) unsafe fn touch_value<T: ?Sized>(value: &T) {
    // SAFETY: passed on to the caller.
    unsafe {
        prefault(NonNull::slice_from_raw_parts(NonNull::from(value).cast(), size_of_val(value)))
    }
}

/// Writes a byte's own value back to it, atomically. A read would only map the shared page of zeros.
/// It is assembly because the byte may be padding or part of another thread's plain write, where
/// Rust allows no atomic, and because compilers turn an addition of zero into a load.
///
/// # Safety
/// The byte is mapped and writable.
#[inline]
unsafe fn rewrite(byte: *mut u8) {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    // SAFETY: no program can tell that this has run.
    unsafe {
        core::arch::asm!("lock add byte ptr [{}], 0", in(reg) byte, options(nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: no program can tell that this has run.
    unsafe {
        core::arch::asm!(
            "2: ldxrb {value:w}, [{byte}]",
            "stxrb {failed:w}, {value:w}, [{byte}]",
            "cbnz {failed:w}, 2b",
            byte = in(reg) byte,
            value = out(reg) _,
            failed = out(reg) _,
            options(nostack, preserves_flags),
        );
    }
    let _ = byte;
}

/// The method, for structures that lie in one piece.
macro_rules! methods {
    ($([$($parameters:tt)*] $structure:ty, $receiver:ty;)*) => {$(
        impl<$($parameters)*> $structure {
            /// Takes its page faults now, and changes nothing. See [`prefault`](crate::prefault).
            ///
            /// **Not for handlers:** it visits every page.
            pub fn prefault(self: $receiver) {
                // SAFETY: it has atomics, or is borrowed exclusively.
                unsafe { touch_value::<Self>(self) }
            }
        }
    )*};
}

methods! {
    [T] crate::ring::spsc::SpscRingView<T>, &Self;
    [const LANES: usize, const BYTES: usize] crate::ring::record::RecordRing<LANES, BYTES>, &Self;
    [const LANES: usize, const BYTES: usize] crate::ring::flight::FlightRecorder<LANES, BYTES>, &Self;
    [T, const LANES: usize, const BYTES: usize] crate::ring::mpsc::MpscRing<T, LANES, BYTES>, &Self;
    [] crate::ring::wakeup::Wakeup, &Self;
    [] crate::handle::HandleCounter, &Self;
    [T] crate::handle::RegistryView<T>, &Self;
    [] crate::tally::TallyView, &Self;
    [] crate::stack::StackTableView, &Self;
    [] crate::range::RangeTableView, &Self;
    [const N: usize] crate::event::EventSet<N>, &mut Self;
    [] crate::event::EventSetView, &mut Self;
    [const N: usize] crate::waitcnt::Tracker<N>, &mut Self;
    [] crate::waitcnt::TrackerView, &mut Self;
}

#[cfg(target_has_atomic = "64")]
methods! {
    [] crate::stack::RuleCacheView, &Self;
    [] crate::delay::DelayAccount, &Self;
    [] crate::progress::ProgressPoints, &Self;
}
