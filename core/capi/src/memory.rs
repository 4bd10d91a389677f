//! Setting a structure up in the caller's memory.

use core::{alloc::Layout, ffi::c_void, mem::MaybeUninit, ptr::NonNull};

use sigring_core::MemoryError;

use crate::{
    argument::{array_mut, checked, checked_array, output},
    object::{Object, vacant},
    status::{require, sigring_status, sigring_status::*, status},
};

/// No layout asks for more alignment than this, so a static array can have it.
pub const SIGRING_MAX_ALIGN: usize = 256;

/// The memory that a structure needs.
#[repr(C)]
pub struct sigring_layout {
    /// Bytes: a multiple of `align`, as `aligned_alloc` asks.
    pub size: usize,
    /// A power of two, from the size of a pointer to `SIGRING_MAX_ALIGN`.
    pub align: usize,
}

impl From<MemoryError> for sigring_status {
    fn from(error: MemoryError) -> Self {
        match error {
            MemoryError::TooSmall => SIGRING_ERROR_TOO_SMALL,
            MemoryError::Misaligned => SIGRING_ERROR_MISALIGNED,
            _ => SIGRING_ERROR_BAD_CAPACITY,
        }
    }
}

/// Makes the system back each page of a structure's memory, so that no later write takes a page
/// fault. It changes no byte, so the structure may be in use. The memory must be writable. It does
/// nothing on architectures other than x86, x86-64 and AArch64.
///
/// **Not for handlers.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_prefault(memory: *mut c_void, size: usize) -> sigring_status {
    status(|| {
        let start = checked_array(memory.cast::<u8>(), size)?;
        // SAFETY: the header's rules, and what this function asks of the memory.
        unsafe { sigring_core::prefault(NonNull::slice_from_raw_parts(start, size)) };
        Ok(())
    })
}

/// The body of a `_layout` function.
///
/// # Safety
/// `place` follows the header's rules.
pub(crate) unsafe fn give_layout(
    layout: Result<Layout, MemoryError>,
    place: *mut sigring_layout,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let place = unsafe { output(place) }?;
        let layout = layout?;
        debug_assert!(layout.align() <= SIGRING_MAX_ALIGN);
        place.set(sigring_layout { size: layout.size(), align: layout.align() });
        Ok(())
    })
}

/// The body of an `_init` function: opens `object` with what `set_up` makes of the memory.
///
/// # Safety
/// The pointers follow the header's rules, by which the memory outlives the object.
pub(crate) unsafe fn init<O: Object>(
    object: *mut O,
    memory: *mut c_void,
    size: usize,
    set_up: impl FnOnce(&'static mut [MaybeUninit<u8>]) -> Result<O::State, MemoryError>,
) -> sigring_status {
    status(|| {
        check_apart(object, memory, size)?;
        // SAFETY: the header's rules.
        let (object, memory) = unsafe { (vacant(object)?, array_mut(memory.cast(), size)?) };
        object.open(set_up(memory)?);
        Ok(())
    })
}

/// The body of an `_attach` function: opens `object` with what `join` finds in the memory.
///
/// # Safety
/// As for [`init`].
pub(crate) unsafe fn attach<O: Object>(
    object: *mut O,
    memory: *mut c_void,
    size: usize,
    join: impl FnOnce(NonNull<[u8]>) -> Result<O::State, MemoryError>,
) -> sigring_status {
    status(|| {
        check_apart(object, memory, size)?;
        let memory = NonNull::slice_from_raw_parts(checked(memory)?.cast(), size);
        // SAFETY: the header's rules.
        unsafe { vacant(object) }?.open(join(memory)?);
        Ok(())
    })
}

/// Refuses an object that lies in its own memory, as in `init(block, block, size)`.
fn check_apart<O>(object: *mut O, memory: *mut c_void, size: usize) -> Result<(), sigring_status> {
    let (object, memory) = (checked(object)?.addr().get(), checked(memory)?.addr().get());
    let apart =
        object.wrapping_sub(memory) >= size && memory.wrapping_sub(object) >= size_of::<O>();
    require(apart, SIGRING_ERROR_INVALID)
}
