//! A core structure on the heap, with its size chosen at run time.

use std::{
    alloc::{self, Layout},
    mem::MaybeUninit,
    ops::Deref,
    ptr::NonNull,
    slice,
};

use sigring_core::{MemoryError, range::RangeTableView, tally::TallyView};

type Init<T> = fn(&mut [MaybeUninit<u8>], usize) -> Result<&mut T, MemoryError>;

/// Only for the two views below, which have nothing to drop.
pub struct Boxed<T: ?Sized> {
    view: NonNull<T>,
    memory: NonNull<u8>,
    layout: Layout,
}

impl Boxed<RangeTableView> {
    pub fn range_table(capacity: usize) -> Result<Self, MemoryError> {
        Self::new(RangeTableView::layout(capacity)?, capacity, RangeTableView::init)
    }
}

impl Boxed<TallyView> {
    pub fn tally(capacity: usize) -> Result<Self, MemoryError> {
        Self::new(TallyView::layout(capacity)?, capacity, TallyView::init)
    }
}

impl<T: ?Sized> Boxed<T> {
    fn new(layout: Layout, capacity: usize, init: Init<T>) -> Result<Self, MemoryError> {
        // SAFETY: both layouts include a header, so the size is not zero.
        let memory = NonNull::new(unsafe { alloc::alloc(layout) });
        let memory = memory.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        // SAFETY: the allocation is new, and that long.
        let bytes = unsafe { slice::from_raw_parts_mut(memory.as_ptr().cast(), layout.size()) };
        Ok(Self { view: init(bytes, capacity)?.into(), memory, layout })
    }
}

impl<T: ?Sized> Deref for Boxed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the view lives in `memory`, which is freed only on drop.
        unsafe { self.view.as_ref() }
    }
}

impl<T: ?Sized> Drop for Boxed<T> {
    fn drop(&mut self) {
        // SAFETY: allocated in `new` with this layout.
        unsafe { alloc::dealloc(self.memory.as_ptr(), self.layout) };
    }
}
