//! Makes up a module's `.eh_frame_hdr` and `.eh_frame`.

/// Where the first function is, from the header. Each has 0x100 addresses, unless it is empty.
pub const CODE: u64 = 0x10_0000;
/// `def_cfa rsp 8; offset rip -8`, as every x86-64 function starts.
pub const X86_64: &[u8] = &[0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1];
/// `def_cfa sp 0`.
pub const AARCH64: &[u8] = &[0x78, 30, 1, 0x1b, 0x0c, 31, 0];

pub struct Module {
    pub bytes: Vec<u8>,
    /// Where `.eh_frame` starts in them.
    pub eh_frame: usize,
}

/// `common` is its entry from the data alignment on. Each function is given by its instructions,
/// or is `None` for an empty one, which is listed in the next one's place.
pub fn module(common: &[u8], functions: &[Option<&[u8]>]) -> Module {
    let count = functions.iter().flatten().count();
    let eh_frame = 12 + 8 * count;
    let mut bytes = [[1, 0x1b, 0x03, 0x3b], word(eh_frame - 4), word(count)].concat();
    let mut entries = [&word(9 + common.len())[..], b"\0\0\0\0\x01zR\0\x01", common].concat();
    let mut start = CODE as usize;
    for function in functions {
        let here = eh_frame + entries.len();
        if bytes.len() == 12 + (start - CODE as usize) / 0x100 * 8 {
            bytes.extend([word(start), word(here)].as_flattened());
        }
        let (instructions, len) = function.map_or((&[][..], 0), |some| (some, 0x100));
        let head = [13 + instructions.len(), entries.len() + 4, start.wrapping_sub(here + 8), len];
        entries.extend([head.map(word).as_flattened(), &[0], instructions].concat());
        start += len;
    }
    bytes.extend(entries);
    Module { bytes, eh_frame }
}

fn word(number: usize) -> [u8; 4] {
    (number as u32).to_le_bytes()
}
