//! From a sample to the locations on its stack.

use gimli::UnwindContext;

use super::{
    interner::Interner,
    module::Modules,
    processes::Processes,
    unwind::{Rule, StackCopy},
};
use crate::sampler::probe::{
    registers::{PC, SP},
    wire::{STACK_BYTES, Sample},
};

/// A frame takes at least a word of the copied stack, so only a cycle gets this far.
const MOST_FRAMES: usize = STACK_BYTES / 8;
/// The loader's entry code has no unwind data, and is no longer than this.
const ENTRY_CODE_BYTES: u64 = 128;

/// Why a stack does not reach its thread's entry point.
#[derive(Clone, Copy)]
pub enum Cut {
    /// It goes on past the bytes copied.
    TooDeep,
    NoUnwindData,
}

/// Where a frame is. It means the same in every process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Location {
    /// Stands in for the frames past a cut.
    Truncated,
    /// In no mapping that we know of.
    Unknown,
    /// For a caller, the address is inside the call instruction.
    Code { module: u32, address: u64 },
}

pub struct Walker {
    pub modules: Modules,
    pub locations: Interner<Location>,
    /// By location.
    pub rules: Vec<Option<Rule>>,
    context: UnwindContext<usize>,
    path: Vec<u32>,
}

impl Walker {
    pub fn new() -> Self {
        let (modules, locations, rules, path) = Default::default();
        Self { modules, locations, rules, context: UnwindContext::new(), path }
    }

    /// The ids of the sample's locations, innermost first, and why they end early if they do.
    pub fn walk(
        &mut self,
        sample: &Sample,
        stack: StackCopy<'_>,
        processes: &mut Processes<'_>,
    ) -> (&[u32], Option<Cut>) {
        self.path.clear();
        let cut = self.unwind(sample, stack, processes).err();
        if cut.is_some() {
            self.push(Location::Truncated);
        }
        (&self.path, cut)
    }

    fn unwind(
        &mut self,
        sample: &Sample,
        stack: StackCopy<'_>,
        processes: &mut Processes<'_>,
    ) -> Result<(), Cut> {
        let mut maps = processes.maps(sample.pid, sample.epoch).unwrap_or_default();
        let mut registers = sample.registers;
        let mut address = registers[PC];
        while self.path.len() < MOST_FRAMES {
            if maps.find(address).is_none() {
                maps = processes.search(sample.pid, sample.epoch, address);
            }
            let Some(mapping) = maps.find(address) else {
                self.push(Location::Unknown);
                return Err(Cut::NoUnwindData);
            };
            let module = self.modules.of(mapping, sample.pid);
            let file_offset = (address - mapping.start).wrapping_add(mapping.file_offset);
            let in_module = self.modules.all[module as usize].address(file_offset);
            let location = self.push(Location::Code { module, address: in_module });

            let elf = self.modules.all[module as usize].readable().ok_or(Cut::NoUnwindData)?;
            let Some((rule, data)) = self.rules[location].as_ref().zip(elf.unwind_data.as_ref())
            else {
                let is_entry = self.modules.all[module as usize].is_loader()
                    && in_module.wrapping_sub(elf.entry) < ENTRY_CODE_BYTES;
                return if is_entry { Ok(()) } else { Err(Cut::NoUnwindData) };
            };
            if rule.is_outermost {
                return Ok(());
            }
            let caller = data.step(rule, &registers, stack)?;
            // Some entry points, such as a coroutine's, end the chain with a zero.
            if caller[PC] == 0 {
                return Ok(());
            }
            if !rule.is_signal_frame && (caller[SP] < registers[SP] || caller == registers) {
                return Err(Cut::NoUnwindData);
            }
            address = caller[PC] - u64::from(!rule.is_signal_frame);
            registers = caller;
        }
        Err(Cut::TooDeep)
    }

    /// Adds a location to the path, and looks its rule up if it is new.
    fn push(&mut self, location: Location) -> usize {
        let id = self.locations.intern(location);
        if id as usize == self.rules.len() {
            let rule = self.rule_at(location);
            self.rules.push(rule);
        }
        self.path.push(id);
        id as usize
    }

    fn rule_at(&mut self, location: Location) -> Option<Rule> {
        let Location::Code { module, address } = location else { return None };
        let elf = self.modules.all[module as usize].readable()?;
        elf.unwind_data.as_ref()?.rule(address, &mut self.context)
    }
}
