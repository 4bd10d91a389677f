//! Turns C's pointers into checked values.
//!
//! # Safety
//!
//! Each function here asks the same of its pointer: if it passes the checks, then it is valid for
//! its type and length, and nothing else changes what it points to, while the result is in use.

use core::{
    ffi::{CStr, c_char},
    ptr::NonNull,
    slice,
};

use crate::status::{Result, require, sigring_status::*};

#[inline]
pub(crate) fn checked<T>(pointer: *const T) -> Result<NonNull<T>> {
    let pointer = NonNull::new(pointer.cast_mut()).ok_or(SIGRING_ERROR_NULL)?;
    require(pointer.is_aligned(), SIGRING_ERROR_MISALIGNED)?;
    Ok(pointer)
}

#[inline]
pub(crate) fn checked_array<T>(start: *const T, len: usize) -> Result<NonNull<T>> {
    require(len <= isize::MAX as usize / size_of::<T>(), SIGRING_ERROR_INVALID)?;
    if start.is_null() && len == 0 { Ok(NonNull::dangling()) } else { checked(start) }
}

#[inline]
pub(crate) unsafe fn input<T: Copy>(pointer: *const T) -> Result<T> {
    // SAFETY: checked, and so valid by the module's contract.
    Ok(unsafe { checked(pointer)?.read() })
}

#[inline]
pub(crate) unsafe fn array<'a, T>(start: *const T, len: usize) -> Result<&'a [T]> {
    // SAFETY: as in `input`.
    Ok(unsafe { slice::from_raw_parts(checked_array(start, len)?.as_ptr(), len) })
}

#[inline]
pub(crate) unsafe fn array_mut<'a, T>(start: *mut T, len: usize) -> Result<&'a mut [T]> {
    // SAFETY: as in `input`.
    Ok(unsafe { slice::from_raw_parts_mut(checked_array(start, len)?.as_ptr(), len) })
}

pub(crate) unsafe fn name<'a>(text: *const c_char) -> Result<&'a [u8]> {
    // SAFETY: as in `input`.
    Ok(unsafe { CStr::from_ptr(checked(text)?.as_ptr()) }.to_bytes())
}

/// Where a result goes, if the caller wants it.
#[derive(Clone, Copy)]
pub(crate) struct Output<T>(Option<NonNull<T>>);

impl<T> Output<T> {
    #[inline]
    pub(crate) fn set(self, value: T) {
        if let Some(place) = self.0 {
            // SAFETY: `output` checked it, and its caller vouches for the rest.
            unsafe { place.write(value) };
        }
    }
}

#[inline]
pub(crate) unsafe fn output<T>(place: *mut T) -> Result<Output<T>> {
    Ok(Output(Some(checked(place)?)))
}

#[inline]
pub(crate) unsafe fn optional<T>(place: *mut T) -> Result<Output<T>> {
    // SAFETY: the contracts are the same.
    if place.is_null() { Ok(Output(None)) } else { unsafe { output(place) } }
}

/// An array to fill, and where to say how long it is or would have to be.
pub(crate) struct List<T> {
    start: NonNull<T>,
    capacity: usize,
    len: Output<usize>,
}

pub(crate) unsafe fn list<T>(start: *mut T, capacity: usize, len: *mut usize) -> Result<List<T>> {
    // SAFETY: the contracts are the same.
    Ok(List { start: checked_array(start, capacity)?, capacity, len: unsafe { output(len) }? })
}

impl<T> List<T> {
    pub(crate) fn fill(self, items: impl Iterator<Item = T>) -> Result {
        let mut len = 0;
        for item in items {
            if len < self.capacity {
                // SAFETY: within the array that `list` checked.
                unsafe { self.start.add(len).write(item) };
            }
            len += 1;
        }
        self.report(len)
    }

    /// Lends up to `max_len` cleared places to `fill`, which returns the length that it needs.
    pub(crate) fn fill_with(self, max_len: usize, fill: impl FnOnce(&mut [T]) -> usize) -> Result
    where
        T: Default,
    {
        let lent = max_len.min(self.capacity);
        // SAFETY: within the array that `list` checked, and all set before they are borrowed.
        let places = unsafe {
            (0..lent).for_each(|index| self.start.add(index).write(T::default()));
            slice::from_raw_parts_mut(self.start.as_ptr(), lent)
        };
        self.report(fill(places))
    }

    fn report(self, len: usize) -> Result {
        self.len.set(len);
        require(len <= self.capacity, SIGRING_ERROR_TOO_SMALL)
    }
}

/// Proves that a type of the header has the layout of the core's, so that pointers can be cast.
macro_rules! same_layout {
    ($ours:ty, $theirs:ty, $($field:ident),+) => {
        const _: () = {
            assert!(size_of::<$ours>() == size_of::<$theirs>());
            assert!(align_of::<$ours>() == align_of::<$theirs>());
            $(assert!(core::mem::offset_of!($ours, $field) == core::mem::offset_of!($theirs, $field));)+
        };
    };
}
pub(crate) use same_layout;
