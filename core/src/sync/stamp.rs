//! What lets `attach` refuse memory that holds a structure of another size.

use super::{AtomicU32, Ordering, const_fn};
use crate::MemoryError;

/// The bits that the size leaves are these, to tell a stamp from garbage.
const TAG: u32 = 0xb4e7_9a40;

/// Zero, or the size that the memory was first used with. It guards no other memory, so it is
/// relaxed. No operation takes a size from it, since another process could change it.
#[repr(transparent)]
pub(crate) struct SizeStamp<const SIZE_BITS: u32>(AtomicU32);

impl<const SIZE_BITS: u32> SizeStamp<SIZE_BITS> {
    const TAG: u32 = TAG >> SIZE_BITS;

    const_fn! {
        pub(crate) fn new() -> Self {
            Self(AtomicU32::new(0))
        }
    }

    /// Leaves `size`, a code of `SIZE_BITS`, unless there is a stamp already, and then checks it.
    pub(crate) fn set(&self, size: u32) -> Result<(), MemoryError> {
        let stamp = Self::TAG << SIZE_BITS | size;
        let _ = self.0.compare_exchange(0, stamp, Ordering::Relaxed, Ordering::Relaxed);
        self.check(size)
    }

    /// Fails if the stamp is of another size. Garbage is no stamp, and says nothing.
    pub(crate) fn check(&self, size: u32) -> Result<(), MemoryError> {
        let found = self.0.load(Ordering::Relaxed);
        let is_another = found >> SIZE_BITS == Self::TAG && found != Self::TAG << SIZE_BITS | size;
        if is_another { Err(MemoryError::BadCapacity) } else { Ok(()) }
    }
}

/// For the logarithm of a capacity that is a power of two.
pub(crate) type CapacityStamp = SizeStamp<6>;
