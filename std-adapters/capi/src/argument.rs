//! Turns C's pointers into checked values.
//!
//! # Safety
//!
//! Each function here asks the same of its pointer: if it passes the checks, then it is valid for
//! its type and length, and nothing else changes what it points to, while the result is in use.

use std::{
    ffi::{CStr, OsStr, c_char},
    mem::MaybeUninit,
    os::unix::ffi::OsStrExt,
    path::Path,
    ptr::NonNull,
};

use crate::error::{Refusal, sigring_status::*};

pub(crate) const NULL: Refusal = Refusal(SIGRING_ERROR_NULL, "a required pointer is null");

#[inline]
pub(crate) fn checked<T>(pointer: *const T) -> Result<NonNull<T>, Refusal> {
    let misaligned = Refusal(SIGRING_ERROR_MISALIGNED, "a pointer is not aligned for its type");
    Some(NonNull::new(pointer.cast_mut()).ok_or(NULL)?)
        .filter(|it| it.is_aligned())
        .ok_or(misaligned)
}

#[inline]
fn checked_array<T>(start: *const T, len: usize) -> Result<NonNull<[T]>, Refusal> {
    if len > isize::MAX as usize / size_of::<T>() {
        return Err(Refusal(SIGRING_ERROR_INVALID, "no array is that long"));
    }
    let start = if len == 0 { NonNull::dangling() } else { checked(start)? };
    Ok(NonNull::slice_from_raw_parts(start, len))
}

#[inline]
pub(crate) unsafe fn input<'a, T>(pointer: *const T) -> Result<&'a T, Refusal> {
    // SAFETY: checked, and so valid by the module's contract.
    Ok(unsafe { checked(pointer)?.as_ref() })
}

#[inline]
pub(crate) unsafe fn array<'a, T>(start: *const T, len: usize) -> Result<&'a [T], Refusal> {
    // SAFETY: as in `input`.
    Ok(unsafe { checked_array(start, len)?.as_ref() })
}

#[inline]
pub(crate) unsafe fn array_mut<'a, T>(start: *mut T, len: usize) -> Result<&'a mut [T], Refusal> {
    // SAFETY: as in `input`.
    Ok(unsafe { checked_array(start, len)?.as_mut() })
}

#[inline]
pub(crate) unsafe fn output<'a, T>(pointer: *mut T) -> Result<&'a mut MaybeUninit<T>, Refusal> {
    // SAFETY: as in `input`.
    Ok(unsafe { checked(pointer)?.cast().as_mut() })
}

/// What sets an output, if the caller wants it.
pub(crate) unsafe fn optional<T>(pointer: *mut T) -> Result<impl FnOnce(T), Refusal> {
    let target = (!pointer.is_null()).then(|| checked(pointer)).transpose()?;
    // SAFETY: as in `input`.
    Ok(move |value| target.map_or((), |target| unsafe { target.write(value) }))
}

/// What fills an array, and says in `len` how long it is or would have to be.
pub(crate) unsafe fn list<T: Copy>(
    start: *mut T,
    capacity: usize,
    len: *mut usize,
) -> Result<impl FnOnce(&[T]) -> Result<(), Refusal>, Refusal> {
    let (array, len) = (checked_array(start, capacity)?, checked(len)?);
    // SAFETY: as in `input`, and it copies no more than the array holds.
    Ok(move |items: &[T]| unsafe {
        len.write(items.len());
        if items.len() > array.len() {
            return Err(Refusal(SIGRING_ERROR_TOO_SMALL, "the array is too small"));
        }
        array.cast::<T>().copy_from_nonoverlapping(NonNull::from(items).cast(), items.len());
        Ok(())
    })
}

unsafe fn bytes<'a>(text: *const c_char) -> Result<&'a [u8], Refusal> {
    // SAFETY: as in `input`.
    Ok(unsafe { CStr::from_ptr(checked(text)?.as_ptr()) }.to_bytes())
}

pub(crate) unsafe fn path<'a>(text: *const c_char) -> Result<&'a Path, Refusal> {
    // SAFETY: the contracts are the same.
    Ok(OsStr::from_bytes(unsafe { bytes(text) }?).as_ref())
}

pub(crate) unsafe fn name<'a>(text: *const c_char) -> Result<&'a str, Refusal> {
    // SAFETY: the contracts are the same.
    str::from_utf8(unsafe { bytes(text) }?)
        .map_err(|_| Refusal(SIGRING_ERROR_INVALID, "the name is not UTF-8"))
}
