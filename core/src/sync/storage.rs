//! The shape that inline, caller-provided and loom storage share.

use core::{alloc::Layout, mem::MaybeUninit, ptr, ptr::NonNull};

use crate::memory::{self, MemoryError};

/// A header and its slots. An array of slots coerces to a slice, which moves the capacity from
/// the type into the pointer and leaves the bytes of an empty structure all zero.
#[repr(C)]
pub(crate) struct Storage<Header, Slots: ?Sized> {
    pub(crate) header: Header,
    pub(crate) slots: Slots,
}

impl<Header, Slot> Storage<Header, [Slot]> {
    pub(crate) fn layout(capacity: usize) -> Result<Layout, MemoryError> {
        Layout::array::<Slot>(capacity)
            .and_then(|slots| Layout::new::<Header>().extend(slots))
            .map(|(layout, _)| layout.pad_to_align())
            .map_err(|_| MemoryError::BadCapacity)
    }

    /// Storage in `memory` whose bytes are all zero.
    pub(crate) fn zeroed(
        memory: &mut [MaybeUninit<u8>],
        capacity: usize,
    ) -> Result<*mut Self, MemoryError> {
        Ok(Self::at(memory::zeroed(memory, Self::layout(capacity)?)?, capacity))
    }

    /// Storage in `memory` with a zeroed header. The slots' pages are left untouched.
    pub(crate) fn with_zeroed_header(
        memory: &mut [MaybeUninit<u8>],
        capacity: usize,
    ) -> Result<*mut Self, MemoryError> {
        let bytes = NonNull::slice_from_raw_parts(NonNull::from(&*memory).cast(), memory.len());
        memory::fit(bytes, Self::layout(capacity)?)?;
        Ok(Self::at(memory::zeroed(memory, Layout::new::<Header>())?, capacity))
    }

    pub(crate) fn at(start: NonNull<u8>, capacity: usize) -> *mut Self {
        ptr::slice_from_raw_parts_mut(start.cast::<Slot>().as_ptr(), capacity) as *mut Self
    }
}
