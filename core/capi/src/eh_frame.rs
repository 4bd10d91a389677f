//! Rules from call frame information.

use core::ffi::c_void;

use sigring_core::stack::{EhFrame, FrameSection};

use crate::{
    argument::{array, optional, output},
    range_table::sigring_range,
    rule::sigring_rule,
    status::{Result, sigring_status, sigring_status::*, status},
    walk::{architecture, readable, sigring_memory},
};

/// The rule at `address`, in the module whose `.eh_frame_hdr` is at `header`, or which has none if
/// that is zero. It trusts nothing that it reads.
///
/// **Handler-safe**, if the memory's callback is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_eh_frame_rule(
    header: u64,
    arch: u32,
    memory: *const sigring_memory,
    address: u64,
    rule: *mut sigring_rule,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut memory, rule) = unsafe { (readable(memory)?, output(rule)?) };
        rule.set(EhFrame::new(header).rule(architecture(arch)?, &mut memory, address).to_bits());
        Ok(())
    })
}

/// The addresses of the function around `address`, with `header` for an id, or `NOT_FOUND`.
///
/// **Handler-safe**, if the memory's callback is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_eh_frame_function(
    header: u64,
    memory: *const sigring_memory,
    address: u64,
    function: *mut sigring_range,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (mut memory, function) = unsafe { (readable(memory)?, output(function)?) };
        let found = EhFrame::new(header).function(&mut memory, address);
        let found = found.ok_or(SIGRING_ERROR_NOT_FOUND)?;
        function.set(sigring_range {
            start: found.start,
            size: found.end - found.start,
            id: header,
        });
        Ok(())
    })
}

/// Gets the rule of the addresses from `start` and below `end`.
pub type sigring_row_fn =
    Option<unsafe extern "C" fn(context: *mut c_void, start: u64, end: u64, rule: sigring_rule)>;

/// # Safety
/// The callback and the pointers follow the header's rules.
unsafe fn visit_rows(
    section: FrameSection<'_>,
    arch: u32,
    visit: sigring_row_fn,
    context: *mut c_void,
    malformed: *mut usize,
) -> Result {
    let (arch, visit) = (architecture(arch)?, visit.ok_or(SIGRING_ERROR_NULL)?);
    // SAFETY: the contracts are the same.
    unsafe {
        let malformed = optional(malformed)?;
        malformed.set(
            section
                .visit_rows(arch, |row, rule| visit(context, row.start, row.end, rule.to_bits())),
        );
    }
    Ok(())
}

/// Visits each row of a whole `.eh_frame` section that belongs at `address`, and sets the optional
/// `malformed` to the number of entries that were. Its time grows with the section.
///
/// **Handler-safe**, if `visit` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_eh_frame_visit_rows(
    address: u64,
    section: *const c_void,
    len: usize,
    arch: u32,
    visit: sigring_row_fn,
    context: *mut c_void,
    malformed: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    status(|| unsafe {
        let section = FrameSection::eh_frame(address, array(section.cast(), len)?);
        visit_rows(section, arch, visit, context, malformed)
    })
}

/// Like `sigring_eh_frame_visit_rows`, for an uncompressed `.debug_frame` section.
///
/// **Handler-safe**, if `visit` is.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_debug_frame_visit_rows(
    section: *const c_void,
    len: usize,
    arch: u32,
    visit: sigring_row_fn,
    context: *mut c_void,
    malformed: *mut usize,
) -> sigring_status {
    // SAFETY: the header's rules.
    status(|| unsafe {
        let section = FrameSection::debug_frame(array(section.cast(), len)?);
        visit_rows(section, arch, visit, context, malformed)
    })
}
