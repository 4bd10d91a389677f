//! The interpreter that a script's first line names.

use core::ffi::CStr;

use super::sys::Fd;

/// The kernel follows no longer chain of interpreters, and reads no longer first line.
pub const MAX_SCRIPTS: usize = 4;
const FIRST_LINE_BYTES: usize = 256;

/// Room for [`interpreter`]'s answer.
pub const LINE: [u8; FIRST_LINE_BYTES + 1] = [0; _];

pub fn interpreter<'a>(script: &Fd, line: &'a mut [u8; FIRST_LINE_BYTES + 1]) -> Option<&'a CStr> {
    script.read(&mut line[..FIRST_LINE_BYTES]).ok()?;
    let start = 2 + line.strip_prefix(b"#!")?.iter().position(|byte| !b" \t".contains(byte))?;
    line.iter_mut().filter(|byte| b" \t\n".contains(byte)).for_each(|byte| *byte = 0);
    CStr::from_bytes_until_nul(line.get(start..)?).ok().filter(|name| !name.is_empty())
}
