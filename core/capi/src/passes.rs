//! Register limits, and the passes of an event set.

use core::ffi::c_char;

use sigring_core::event::{Block, BlockLimit, GFX90A, GFX942, PassError};

use crate::{
    argument::{array, list, name, optional, output, same_layout},
    event_set::{sigring_event, sigring_event_set, sigring_slot},
    object::shared,
    status::{sigring_status, sigring_status::*, status},
};

/// Command processor, compute.
pub const SIGRING_BLOCK_CPC: u16 = 0;
/// Command processor, fetcher.
pub const SIGRING_BLOCK_CPF: u16 = 1;
/// Global data share.
pub const SIGRING_BLOCK_GDS: u16 = 2;
/// Graphics register bus manager.
pub const SIGRING_BLOCK_GRBM: u16 = 3;
/// Shader processor input.
pub const SIGRING_BLOCK_SPI: u16 = 5;
/// Sequencer.
pub const SIGRING_BLOCK_SQ: u16 = 6;
/// Texture addressing unit.
pub const SIGRING_BLOCK_TA: u16 = 10;
/// L2 cache channel.
pub const SIGRING_BLOCK_TCC: u16 = 12;
/// Vector L1 cache.
pub const SIGRING_BLOCK_TCP: u16 = 13;
/// Texture data unit.
pub const SIGRING_BLOCK_TD: u16 = 14;

// cbindgen needs the numbers written out.
const _: () = {
    assert!(SIGRING_BLOCK_CPC == Block::CPC.0 && SIGRING_BLOCK_CPF == Block::CPF.0);
    assert!(SIGRING_BLOCK_GDS == Block::GDS.0 && SIGRING_BLOCK_GRBM == Block::GRBM.0);
    assert!(SIGRING_BLOCK_SPI == Block::SPI.0 && SIGRING_BLOCK_SQ == Block::SQ.0);
    assert!(SIGRING_BLOCK_TA == Block::TA.0 && SIGRING_BLOCK_TCC == Block::TCC.0);
    assert!(SIGRING_BLOCK_TCP == Block::TCP.0 && SIGRING_BLOCK_TD == Block::TD.0);
};

/// What every instance of one block can count at once.
#[repr(C)]
pub struct sigring_block_limit {
    pub block: u16,
    pub registers: u16,
    /// Whether its events may have flags.
    pub accumulates: bool,
}

same_layout!(sigring_block_limit, BlockLimit, block, registers, accumulates);

/// Points `limits` at the constant limits of "gfx90a" or "gfx942", or gives `UNKNOWN_TARGET`.
/// Letter case and features, as in "gfx90a:xnack-", are ignored.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_block_limits(
    target: *const c_char,
    limits: *mut *const sigring_block_limit,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (target, limits, len) = unsafe { (name(target)?, output(limits)?, output(len)?) };
        let processor = target.split(|&byte| byte == b':').next().unwrap_or(target);
        let (_, preset) = [(b"gfx90a", GFX90A), (b"gfx942", GFX942)]
            .into_iter()
            .find(|(name, _)| processor.eq_ignore_ascii_case(*name))
            .ok_or(SIGRING_ERROR_UNKNOWN_TARGET)?;
        limits.set(preset.as_ptr().cast());
        len.set(preset.len());
        Ok(())
    })
}

impl From<PassError> for sigring_status {
    fn from(error: PassError) -> Self {
        match error {
            PassError::UnknownBlock(_) => SIGRING_ERROR_UNKNOWN_BLOCK,
            PassError::IllegalFlags(_) => SIGRING_ERROR_ILLEGAL_FLAGS,
            _ => SIGRING_ERROR_TOO_FEW_REGISTERS,
        }
    }
}

/// The fewest passes in which the set fits `limits`. After `UNKNOWN_BLOCK`, `ILLEGAL_FLAGS` or
/// `TOO_FEW_REGISTERS`, the optional `refused` is an event that no pass can count.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_passes(
    set: *const sigring_event_set,
    limits: *const sigring_block_limit,
    limits_len: usize,
    count: *mut usize,
    refused: *mut sigring_event,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (set, limits) = unsafe { (shared(set)?, array(limits.cast(), limits_len)?) };
        // SAFETY: the header's rules.
        let (count, refused) = unsafe { (output(count)?, optional(refused.cast())?) };
        let passes = set.passes(limits).inspect_err(|&error| {
            if let PassError::UnknownBlock(event)
            | PassError::IllegalFlags(event)
            | PassError::TooFewRegisters(event) = error
            {
                refused.set(event);
            }
        })?;
        count.set(passes.len());
        Ok(())
    })
}

/// Lists the slots of pass `number`, counted from 0, like `sigring_event_set_read`. Each result
/// comes up in exactly one pass. A number past the last pass is `NOT_FOUND`.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_event_set_read_pass(
    set: *const sigring_event_set,
    limits: *const sigring_block_limit,
    limits_len: usize,
    number: usize,
    slots: *mut sigring_slot,
    capacity: usize,
    len: *mut usize,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (set, limits, slots) = unsafe {
            (shared(set)?, array(limits.cast(), limits_len)?, list(slots, capacity, len)?)
        };
        let pass = set.passes(limits)?.nth(number).ok_or(SIGRING_ERROR_NOT_FOUND)?;
        slots.fill(pass.map(sigring_slot::from))
    })
}
