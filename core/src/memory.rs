//! Checks on memory that the caller provides.

use core::{alloc::Layout, fmt, mem::MaybeUninit, ptr::NonNull};

/// Why a structure cannot be set up in the given memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryError {
    /// The structure does not come in the requested capacity, or the memory holds one of another.
    BadCapacity,
    /// The memory is shorter than the structure's layout.
    TooSmall,
    /// The memory is less aligned than the structure's layout.
    Misaligned,
}

impl fmt::Display for MemoryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BadCapacity => {
                "the structure does not come in this capacity, or already has another"
            }
            Self::TooSmall => "the memory is shorter than the structure's layout",
            Self::Misaligned => "the memory is less aligned than the structure's layout",
        })
    }
}

impl core::error::Error for MemoryError {}

/// The start of `memory`, if `layout` fits there.
pub(crate) fn fit(memory: NonNull<[u8]>, layout: Layout) -> Result<NonNull<u8>, MemoryError> {
    let start = memory.cast::<u8>();
    if start.addr().get() & (layout.align() - 1) != 0 {
        Err(MemoryError::Misaligned)
    } else if memory.len() < layout.size() {
        Err(MemoryError::TooSmall)
    } else {
        Ok(start)
    }
}

/// Like [`fit`], and zeroes the bytes of `layout`: all-zero is every structure's empty state.
pub(crate) fn zeroed(
    memory: &mut [MaybeUninit<u8>],
    layout: Layout,
) -> Result<NonNull<u8>, MemoryError> {
    let len = memory.len();
    let bytes = NonNull::slice_from_raw_parts(NonNull::from(memory).cast(), len);
    let start = fit(bytes, layout)?;
    // SAFETY: `fit` found that many bytes in `memory`, which is borrowed exclusively.
    unsafe { start.write_bytes(0, layout.size()) };
    Ok(start)
}
