//! Rules from DWARF call frame information.

mod entry;
mod expression;
mod hidden;
mod index;
mod program;
mod reader;
mod row;

use core::ops::Range;

use entry::{Format, Head};
use program::Program;
use reader::{Error, Reader, Result};

use super::{Arch, Memory, RegisterSet, Rule, SliceMemory, register_set::COLUMNS};

/// Linkers align functions to no more than this.
const MAX_PADDING: u64 = 64;

/// A module's `.eh_frame`, read on the spot through the table in its `.eh_frame_hdr`.
///
/// A look-up reads about ten blocks of up to 256 bytes, and one more for each 256 bytes of the
/// function's entry, unless the memory is [read in place](Memory::mapped_around). It trusts none of them. An entry may be 1 MiB long, and remember 4 states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EhFrame {
    header: u64,
}

impl EhFrame {
    /// The rules whose `.eh_frame_hdr`, the segment `PT_GNU_EH_FRAME`, is at `header`. Zero stands
    /// for a module without one. **Handler-safe.**
    pub const fn new(header: u64) -> Self {
        Self { header }
    }

    /// The rule at `address`. Where no function covers it, that is [`Rule::SIGNAL_FRAME`] if
    /// `memory` shows a signal trampoline's code there, and otherwise [`Rule::UNKNOWN`].
    ///
    /// **Handler-safe**, if `memory` is.
    #[inline]
    pub fn rule(&self, arch: Arch, memory: &mut impl Memory, address: u64) -> Rule {
        match self.evaluate(arch, memory, address) {
            Ok(Some(rule)) => rule,
            Ok(None) if arch.is_trampoline(memory, address) => Rule::SIGNAL_FRAME,
            Ok(None) => Rule::UNKNOWN,
            Err(Error::Malformed) => Rule::UNSUPPORTED,
            Err(Error::Unreadable) => Rule::UNREADABLE,
        }
    }

    /// The addresses of the function around `address`. **Handler-safe**, if `memory` is.
    pub fn function(&self, memory: &mut impl Memory, address: u64) -> Option<Range<u64>> {
        // The addresses are the same for any architecture.
        let mut program: Program = Program::new(Arch::X86_64);
        self.start(&mut Reader::new(memory), &mut program, address).ok()?.then_some(program.rest)
    }

    #[inline(never)]
    fn evaluate(&self, arch: Arch, memory: &mut dyn Memory, address: u64) -> Result<Option<Rule>> {
        let (reader, program) = (&mut Reader::new(memory), &mut <Program>::new(arch));
        if !self.start(reader, program, address)? {
            return Ok(None);
        }
        while program.next_row(reader)?.end <= address {}
        program.rule(reader).map(Some)
    }

    /// The registers of a frame's caller, by the frame's rule in full. It takes about 3 KB of stack.
    ///
    /// **Handler-safe**, if both memories are.
    #[inline(never)]
    pub fn caller(
        &self,
        memory: &mut dyn Memory,
        frame: &RegisterSet,
        stack: &mut dyn Memory,
    ) -> Option<RegisterSet> {
        let (reader, address) = (&mut Reader::new(memory), frame.rule_address());
        let program = &mut Program::<COLUMNS>::new(frame.arch);
        self.start(reader, program, address).ok()?.then_some(())?;
        while program.next_row(reader).ok()?.end <= address {}
        program.row.caller(&mut program.source(reader), frame, stack).ok()
    }

    /// Starts `program` on the function around `address`, if there is one.
    #[inline(always)]
    fn start<const N: usize>(
        &self,
        reader: &mut Reader,
        program: &mut Program<N>,
        address: u64,
    ) -> Result<bool> {
        if self.header == 0 {
            return Ok(false);
        }
        let Some((table, row)) = index::find(reader, self.header, address)? else {
            return Ok(false);
        };
        let mut entry = table.entry(reader, row)?;
        for is_listed in [true, false] {
            let head = Head::read(reader, Format::EhFrame, entry)?;
            program.start(reader, Format::EhFrame, &head)?;
            let empty = (program.rest.start, program.common.address_encoding);
            if !(is_listed && program.rest.is_empty()) {
                break;
            }
            let Some(hidden) = hidden::find(reader, &table, row, empty)? else { break };
            entry = hidden;
        }
        Ok(program.rest.contains(&address))
    }
}

/// A whole section of call frame information, for rules that are not mapped or have no table.
#[derive(Clone, Copy, Debug)]
pub struct FrameSection<'a> {
    format: Format,
    address: u64,
    memory: SliceMemory<'a>,
    len: u64,
}

impl<'a> FrameSection<'a> {
    /// An `.eh_frame` section that belongs at `address`. **Handler-safe.**
    pub const fn eh_frame(address: u64, bytes: &'a [u8]) -> Self {
        let memory = SliceMemory::new(address, bytes);
        Self { format: Format::EhFrame, address, memory, len: bytes.len() as u64 }
    }

    /// A `.debug_frame` section, uncompressed. **Handler-safe.**
    pub const fn debug_frame(bytes: &'a [u8]) -> Self {
        Self { format: Format::DebugFrame, ..Self::eh_frame(0, bytes) }
    }

    /// Visits each row's addresses and rule, in the section's order, and returns how many entries
    /// were malformed. What is left of such a function is [`Rule::UNSUPPORTED`]. Functions that the
    /// linker has dropped, and left at address zero, are passed over.
    ///
    /// **Handler-safe**, if `visit` is. Its time grows with the section.
    pub fn visit_rows(&self, arch: Arch, mut visit: impl FnMut(Range<u64>, Rule)) -> usize {
        let mut memory = self.memory;
        let reader = &mut Reader::new(&mut memory);
        let mut program: Program = Program::new(arch);
        let (mut next, mut malformed, mut dropped_end) = (self.address, 0, None);
        while next - self.address < self.len {
            let Ok(head) = Head::read(reader, self.format, next) else { return malformed + 1 };
            next = head.body.end;
            if head.common.is_none() {
                continue;
            }
            let mut outcome = program.start(reader, self.format, &head);
            // gold keeps a dropped function's offset in its section, so it follows the one before.
            let follows = |end: u64| program.rest.start.wrapping_sub(end) < MAX_PADDING;
            let is_dropped = program.rest.start == 0 || dropped_end.is_some_and(follows);
            dropped_end = (outcome.is_ok() && is_dropped).then_some(program.rest.end);
            if dropped_end.is_some() {
                continue;
            }
            while outcome.is_ok() && !program.rest.is_empty() {
                outcome = program.next_row(reader).map(|row| {
                    if !row.is_empty() {
                        visit(row, program.rule(reader).unwrap_or(Rule::UNSUPPORTED));
                    }
                });
            }
            malformed += usize::from(outcome.is_err());
            if !program.rest.is_empty() {
                visit(program.rest.clone(), Rule::UNSUPPORTED);
            }
        }
        malformed
    }
}
