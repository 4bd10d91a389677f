//! Spreads threads over hazard slots and free slots.

/// Tells threads apart by their stacks, since there is no thread-local storage here. The golden
/// ratio sends evenly spaced stacks to different hazard slots. Any value would be correct.
#[inline(always)]
pub(super) fn thread_hash() -> u32 {
    // A model has to run the same way each time.
    if cfg!(loom) {
        return 0;
    }
    let local = core::mem::MaybeUninit::<u8>::uninit();
    let stack = (local.as_ptr().addr() >> 16) as u32;
    stack.wrapping_mul(0x9e37_79b9)
}
