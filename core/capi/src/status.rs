//! Status codes and their text.

use core::ffi::{CStr, c_char};

use sigring_status::*;

pub(crate) type Result<T = ()> = core::result::Result<T, sigring_status>;

/// What became of a call. The numbers are fixed, and later versions may add more.
#[derive(Clone, Copy)]
#[repr(i32)]
#[allow(dead_code, reason = "the second library gives some")]
pub enum sigring_status {
    /// The call succeeded.
    SIGRING_OK = 0,
    /// A required pointer is null.
    SIGRING_ERROR_NULL = 1,
    /// A pointer is not aligned for its type or layout.
    SIGRING_ERROR_MISALIGNED = 2,
    /// The memory or array is too small.
    SIGRING_ERROR_TOO_SMALL = 3,
    /// The structure does not come in this capacity, or already has another.
    SIGRING_ERROR_BAD_CAPACITY = 4,
    /// An argument has a value that the call does not take.
    SIGRING_ERROR_INVALID = 5,
    /// The object was never opened, was released, or is a copy.
    SIGRING_ERROR_CLOSED = 6,
    /// Others hold what the call needs. It may succeed later.
    SIGRING_ERROR_BUSY = 7,
    /// There is no room left.
    SIGRING_ERROR_FULL = 8,
    /// There is no such entry.
    SIGRING_ERROR_NOT_FOUND = 9,
    /// The record is longer than the ring or the reservation takes.
    SIGRING_ERROR_TOO_LONG = 10,
    /// The lane was claimed under another owner's id.
    SIGRING_ERROR_DISOWNED = 11,
    /// The range is empty, or runs past the highest address.
    SIGRING_ERROR_BAD_RANGE = 12,
    /// Two ranges share an address.
    SIGRING_ERROR_OVERLAP = 13,
    /// The limits do not list the event's block.
    SIGRING_ERROR_UNKNOWN_BLOCK = 14,
    /// The event has flags, and its block takes none.
    SIGRING_ERROR_ILLEGAL_FLAGS = 15,
    /// The event's block has too few registers for it.
    SIGRING_ERROR_TOO_FEW_REGISTERS = 16,
    /// The GPU's name is not known.
    SIGRING_ERROR_UNKNOWN_TARGET = 17,
    /// The instruction, or its count, is malformed.
    SIGRING_ERROR_MALFORMED = 18,
    /// A count is negative or too large for its counter.
    SIGRING_ERROR_OUT_OF_RANGE = 19,
    /// A count cannot be evaluated.
    SIGRING_ERROR_UNEVALUATED = 20,
    /// The target has no such instruction or counter.
    SIGRING_ERROR_NOT_ON_TARGET = 21,
    /// The operating system refused. Only `sigring_std.h` gives this.
    SIGRING_ERROR_SYSTEM = 22,
    /// The file is of another kind, or is damaged. Only `sigring_std.h` gives this.
    SIGRING_ERROR_BAD_FILE = 23,
}

/// By number.
const TEXTS: [&CStr; SIGRING_ERROR_BAD_FILE as usize + 1] = [
    c"success",
    c"a required pointer is null",
    c"a pointer is not aligned for its type or layout",
    c"the memory or array is too small",
    c"the structure does not come in this capacity, or already has another",
    c"an argument has a value that the call does not take",
    c"the object was never opened, was released, or is a copy",
    c"others hold what the call needs",
    c"there is no room left",
    c"there is no such entry",
    c"the record is longer than the ring or the reservation takes",
    c"the lane was claimed under another owner's id",
    c"the range is empty, or runs past the highest address",
    c"two ranges share an address",
    c"the limits do not list the event's block",
    c"the event has flags, and its block takes none",
    c"the event's block has too few registers for it",
    c"the GPU's name is not known",
    c"the instruction, or its count, is malformed",
    c"a count is negative or too large for its counter",
    c"a count cannot be evaluated; write it as a number",
    c"the target has no such instruction or counter",
    c"the operating system refused",
    c"the file is of another kind, or is damaged",
];

/// A constant string that says what a status means. It is never null, whatever the number.
///
/// **Handler-safe.**
#[unsafe(no_mangle)]
pub extern "C" fn sigring_status_text(status: i32) -> *const c_char {
    TEXTS.get(status as usize).unwrap_or(&c"unknown status").as_ptr()
}

/// Lets the body of a C function use `?`.
#[inline(always)]
pub(crate) fn status(body: impl FnOnce() -> Result) -> sigring_status {
    body().err().unwrap_or(SIGRING_OK)
}

#[inline(always)]
pub(crate) fn require(condition: bool, otherwise: sigring_status) -> Result {
    if condition { Ok(()) } else { Err(otherwise) }
}
