//! Decoding lines of AMDGPU assembly.

use core::{ffi::c_char, mem::transmute};

use sigring_core::waitcnt::{DecodeError, Instruction, Target};

use crate::{
    argument::{array, name, optional, output},
    status::{Result, require, sigring_status, sigring_status::*, status},
};

/// An instruction's kind: it neither raises a counter nor waits on one.
pub const SIGRING_KIND_OTHER: u32 = 0;
/// An instruction's kind: a memory operation, which raises a counter.
pub const SIGRING_KIND_OPERATION: u32 = 1;
/// An instruction's kind: a wait.
pub const SIGRING_KIND_WAIT: u32 = 2;
/// An instruction's kind: a wait that takes its count from a register, and so retires nothing.
pub const SIGRING_KIND_UNKNOWN_COUNT: u32 = 3;

/// What one AMDGPU instruction does to the wait counters. It may be copied, but not kept for
/// another version of the library.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct sigring_instruction {
    /// A `SIGRING_KIND_` number.
    pub kind: u32,
    opaque: [u32; 3],
}

/// A part of a line, in bytes.
#[repr(C)]
pub struct sigring_span {
    pub start: usize,
    pub len: usize,
}

/// Tells a decoded instruction from zeroes, or from memory that was never set.
#[inline]
fn checksum([low, high]: [u32; 2]) -> u32 {
    (low ^ 0x7f4a_7c15).wrapping_mul(0x9e37_79b9) ^ high
}

impl sigring_instruction {
    fn new(instruction: Instruction) -> Self {
        let kind = match instruction {
            _ if instruction.has_unknown_count() => SIGRING_KIND_UNKNOWN_COUNT,
            _ if instruction.is_wait() => SIGRING_KIND_WAIT,
            _ if instruction.is_operation() => SIGRING_KIND_OPERATION,
            _ => SIGRING_KIND_OTHER,
        };
        // SAFETY: an instruction is eight one-byte fields, with no padding.
        let bits = unsafe { transmute::<Instruction, [u32; 2]>(instruction) };
        Self { kind, opaque: [bits[0], bits[1], checksum(bits)] }
    }

    #[inline]
    pub(crate) fn get(self) -> Result<Instruction> {
        let [low, high, sum] = self.opaque;
        require(sum == checksum([low, high]), SIGRING_ERROR_INVALID)?;
        // SAFETY: C does not write opaque fields, and the checksum shows that `new` wrote these.
        Ok(unsafe { transmute::<[u32; 2], Instruction>([low, high]) })
    }
}

/// Decodes one instruction, with or without a comment and a line ending, for a `target` such as
/// "gfx942". Text that is neither a memory operation nor a wait is `SIGRING_KIND_OTHER`. After
/// `MALFORMED`, `OUT_OF_RANGE`, `UNEVALUATED` or `NOT_ON_TARGET`, the optional `fault` is the part
/// of the line to blame.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigring_instruction_decode(
    instruction: *mut sigring_instruction,
    target: *const c_char,
    line: *const c_char,
    len: usize,
    fault: *mut sigring_span,
) -> sigring_status {
    status(|| {
        // SAFETY: the header's rules.
        let (instruction, fault) = unsafe { (output(instruction)?, optional(fault)?) };
        // SAFETY: the header's rules.
        let (target, line) = unsafe { (name(target)?, array(line.cast(), len)?) };
        let target = str::from_utf8(target).ok().and_then(Target::from_name);
        let decoded = decode(line, target.ok_or(SIGRING_ERROR_UNKNOWN_TARGET)?).map_err(
            |(status, part)| {
                let start = part.as_ptr().addr().wrapping_sub(line.as_ptr().addr()).min(len);
                fault.set(sigring_span { start, len: part.len() });
                status
            },
        )?;
        instruction.set(sigring_instruction::new(decoded));
        Ok(())
    })
}

/// An error comes with the part of `line` that is at fault.
fn decode(
    line: &[u8],
    target: Target,
) -> core::result::Result<Instruction, (sigring_status, &[u8])> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let Some(chunk) = line.utf8_chunks().next() else { return Ok(Instruction::default()) };
    let text = chunk.valid();
    // A comment may be in any encoding.
    let has_comment =
        || text.as_bytes().contains(&b';') || text.as_bytes().windows(2).any(|pair| pair == b"//");
    if !chunk.invalid().is_empty() && !has_comment() {
        return Err((SIGRING_ERROR_MALFORMED, chunk.invalid()));
    }
    Instruction::decode(text, target).map_err(|error| {
        let status = match error {
            DecodeError::OutOfRange(_) => SIGRING_ERROR_OUT_OF_RANGE,
            DecodeError::Unevaluated(_) => SIGRING_ERROR_UNEVALUATED,
            DecodeError::NotOnTarget(_) => SIGRING_ERROR_NOT_ON_TARGET,
            _ => SIGRING_ERROR_MALFORMED,
        };
        (status, error.text().as_bytes())
    })
}
