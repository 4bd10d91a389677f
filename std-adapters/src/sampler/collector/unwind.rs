//! One step from a frame to its caller, by the file's `.eh_frame`. It never guesses: where the rules
//! or the bytes are missing, it says so.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, EvaluationResult, NativeEndian,
    Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};

use super::walker::Cut;
use crate::sampler::probe::registers::{COUNT, PC, Registers, SP};

/// Far more than any compiler's rule takes.
const MOST_EXPRESSION_STEPS: u32 = 256;
/// Pointer authentication keeps its signature above these bits of a return address.
const CODE_ADDRESS_BITS: u64 = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { u64::MAX };

pub struct Section {
    pub address: u64,
    pub bytes: Box<[u8]>,
}

/// `.eh_frame_hdr` and `.eh_frame`.
pub struct UnwindData {
    pub index: Section,
    pub frames: Section,
}

/// How to leave the frame at one address.
pub struct Rule {
    pub function_start: u64,
    /// The caller was interrupted by a signal, so its address is not a return address.
    pub is_signal_frame: bool,
    /// The frame has no caller.
    pub is_outermost: bool,
    frame_address: CfaRule<usize>,
    return_address: Register,
    saved: Box<[(Register, RegisterRule<usize>)]>,
}

/// The part of the stack that a sample carries.
#[derive(Clone, Copy)]
pub struct StackCopy<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl StackCopy<'_> {
    fn read(&self, address: u64) -> Result<u64, Cut> {
        let rest = self.bytes.get(address.wrapping_sub(self.start) as usize..);
        rest.and_then(<[u8]>::first_chunk).map(|word| u64::from_ne_bytes(*word)).ok_or(Cut::TooDeep)
    }
}

impl UnwindData {
    fn eh_frame(&self) -> EhFrame<EndianSlice<'_, NativeEndian>> {
        let mut frames = EhFrame::new(&self.frames.bytes, NativeEndian);
        if cfg!(target_arch = "aarch64") {
            frames.set_vendor(gimli::Vendor::AArch64);
        }
        frames
    }

    pub fn rule(&self, address: u64, context: &mut UnwindContext<usize>) -> Option<Rule> {
        let frames = self.eh_frame();
        let bases = BaseAddresses::default()
            .set_eh_frame_hdr(self.index.address)
            .set_eh_frame(self.frames.address);
        let index = EhFrameHdr::new(&self.index.bytes, NativeEndian).parse(&bases, 8).ok()?;
        let entry = index
            .table()?
            .fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset)
            .ok()?;
        let row = entry.unwind_info_for_address(&frames, &bases, context, address).ok()?;
        let return_address = entry.cie().return_address_register();
        let saved = row.registers().filter(|(register, _)| usize::from(register.0) < COUNT);
        Some(Rule {
            function_start: entry.initial_address(),
            is_signal_frame: entry.is_signal_trampoline(),
            is_outermost: row.register(return_address) == Some(RegisterRule::Undefined),
            frame_address: row.cfa().clone(),
            return_address,
            saved: saved.cloned().collect(),
        })
    }

    /// The caller's registers.
    pub fn step(
        &self,
        rule: &Rule,
        registers: &Registers,
        stack: StackCopy<'_>,
    ) -> Result<Registers, Cut> {
        let evaluate = |expression, cfa| self.evaluate(expression, cfa, registers, stack);
        let cfa = match &rule.frame_address {
            CfaRule::RegisterAndOffset { register, offset } => {
                value(registers, *register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => evaluate(expression, None)?,
        };
        let mut caller = *registers;
        caller[SP] = cfa;
        for (register, how) in &rule.saved {
            let restored = match how {
                RegisterRule::Offset(offset) => stack.read(cfa.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Ok(cfa.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => value(registers, *other),
                RegisterRule::Expression(it) => {
                    evaluate(it, Some(cfa)).and_then(|at| stack.read(at))
                }
                RegisterRule::ValExpression(it) => evaluate(it, Some(cfa)),
                _ => continue,
            };
            match restored {
                Ok(restored) => caller[usize::from(register.0)] = restored,
                Err(cut) if *register == rule.return_address => return Err(cut),
                // An epilogue's rules may still name the slot of a register that it has restored.
                Err(_) => {}
            }
        }
        caller[PC] = value(&caller, rule.return_address)? & CODE_ADDRESS_BITS;
        Ok(caller)
    }

    #[cold]
    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        initial: Option<u64>,
        registers: &Registers,
        stack: StackCopy<'_>,
    ) -> Result<u64, Cut> {
        let unusable = |_| Cut::NoUnwindData;
        let encoding =
            gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut evaluation =
            expression.get(&self.eh_frame()).map_err(unusable)?.evaluation(encoding);
        evaluation.set_max_iterations(MOST_EXPRESSION_STEPS);
        if let Some(initial) = initial {
            evaluation.set_initial_value(initial);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.map_err(unusable)? {
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(stack.read(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(value(registers, register)?))
                }
                EvaluationResult::Complete => {
                    return evaluation
                        .value_result()
                        .ok_or(Cut::NoUnwindData)?
                        .to_u64(u64::MAX)
                        .map_err(unusable);
                }
                _ => return Err(Cut::NoUnwindData),
            };
        }
    }
}

fn value(registers: &Registers, register: Register) -> Result<u64, Cut> {
    registers.get(usize::from(register.0)).copied().ok_or(Cut::NoUnwindData)
}
