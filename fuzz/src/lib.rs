//! What the fuzz targets share.

use std::{
    alloc::{self, Layout},
    mem::MaybeUninit,
    ptr::NonNull,
};

/// Dirty heap memory of exactly one layout, so that the sanitizer sees a step past either end.
pub struct Memory {
    start: NonNull<u8>,
    layout: Layout,
}

impl Memory {
    pub fn new(layout: Layout) -> Self {
        assert_ne!(layout.size(), 0);
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).unwrap();
        // SAFETY: that many bytes were just allocated.
        unsafe { start.write_bytes(0xa5, layout.size()) };
        Self { start, layout }
    }

    pub fn raw(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.start, self.layout.size())
    }

    pub fn bytes(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the allocation is ours, and borrowed exclusively.
        unsafe { NonNull::slice_from_raw_parts(self.start.cast(), self.layout.size()).as_mut() }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}

/// A number that is often equal or close to another one, or to a limit.
#[derive(arbitrary::Arbitrary, Clone, Copy, Debug)]
pub enum Number {
    Small(u8),
    Medium(u16),
    NearMiddle(i8),
    NearTop(u8),
    Any(u64),
}

impl Number {
    pub fn get(self) -> u64 {
        match self {
            Self::Small(number) => number.into(),
            Self::Medium(number) => number.into(),
            Self::NearMiddle(offset) => (1u64 << 63).wrapping_add_signed(offset.into()),
            Self::NearTop(below) => u64::MAX - u64::from(below),
            Self::Any(number) => number,
        }
    }
}

/// Removes the item that `choice` picks, if there are any.
pub fn take_one<T>(items: &mut Vec<T>, choice: u8) -> Option<T> {
    usize::from(choice).checked_rem(items.len()).map(|place| items.swap_remove(place))
}
