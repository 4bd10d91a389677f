//! One step to the caller, by gimli's row and by our rule, on a made-up stack.

use gimli::{
    CfaRule, Encoding, EndianSlice, EvaluationResult, Format, LittleEndian, Location, Register,
    RegisterRule, UnwindExpression, UnwindSection, UnwindTableRow, Value,
};
use sigring_core::stack::{Arch, Memory, Registers, Rule, Stop, walk};

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

const SP: u64 = 0x1000_0000;
const FP: u64 = 0x200_5000_0000;
const LR: u64 = 0x0abc_def0;

/// Each word says where it came from, and points further up the stack.
const fn word_at(address: u64) -> u64 {
    address.wrapping_add(0x100_0000_0000)
}

struct Stack;

impl Memory for Stack {
    fn read(&mut self, address: u64, into: &mut [u8]) -> bool {
        into.copy_from_slice(&word_at(address).to_le_bytes());
        true
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Root,
    /// It takes a register that a walk does not have.
    Impossible,
    Caller {
        pc: u64,
        sp: u64,
        fp: Option<u64>,
    },
}

/// The caller's stack and frame pointers show in where its own return address is looked for.
pub fn by_rule(arch: Arch, rule: Rule, pc: u64) -> Step {
    let then = |probe: Rule| {
        let mut rules = [rule, probe.with_return_address_at(-8), Rule::ROOT].into_iter();
        let (registers, mut frames) = (Registers { pc, sp: SP, fp: FP, lr: LR }, [0; 3]);
        let walk = walk(arch, registers, &mut Stack, &mut |_| rules.next(), &mut frames);
        (walk, frames[1], frames[2].wrapping_sub(word_at(FAR - 8)))
    };
    const FAR: u64 = 1 << 29;
    let (walk, pc, sp) = then(Rule::stack_pointer_plus(FAR as i64));
    let fp = match then(Rule::frame_pointer_plus(FAR as i64)) {
        (walk, _, fp) if walk.len == 3 && fp != 0 => Some(fp),
        _ => None,
    };
    match (walk.len, walk.stop) {
        (1, Stop::Root) => Step::Root,
        (1, _) => Step::Impossible,
        _ => Step::Caller { pc, sp, fp },
    }
}

pub struct Oracle<'a, S> {
    pub arch: Arch,
    pub section: &'a S,
    pub return_column: Register,
    pub pc: u64,
}

impl<'a, S: UnwindSection<Bytes<'a>>> Oracle<'_, S> {
    pub fn step(&self, row: &UnwindTableRow<usize>) -> Step {
        if row.register(self.return_column) == Some(RegisterRule::Undefined) {
            return Step::Root;
        }
        self.caller(row).unwrap_or(Step::Impossible)
    }

    fn caller(&self, row: &UnwindTableRow<usize>) -> Option<Step> {
        let base = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.register(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None)?,
        };
        let (sp, fp) = self.sp_and_fp();
        let restore = |register| match row.register(register) {
            None if register == sp => Some(base),
            None | Some(RegisterRule::SameValue) => self.register(register),
            Some(RegisterRule::Offset(offset)) => Some(word_at(base.wrapping_add_signed(offset))),
            Some(RegisterRule::ValOffset(offset)) => Some(base.wrapping_add_signed(offset)),
            Some(RegisterRule::Register(other)) => self.register(other),
            Some(RegisterRule::Expression(at)) => self.evaluate(&at, Some(base)).map(word_at),
            Some(RegisterRule::ValExpression(value)) => self.evaluate(&value, Some(base)),
            Some(_) => None,
        };
        // gcc's rule is stale there: the frame pointer that it reads through was popped.
        let is_popped = matches!(row.cfa(), CfaRule::RegisterAndOffset { register, .. } if *register == sp)
            && matches!(row.register(fp), Some(RegisterRule::Expression(_)))
            && restore(fp) == Some(word_at(FP));
        let fp = if is_popped { Some(FP) } else { restore(fp) };
        let sp = restore(sp).filter(|&sp| sp > SP || sp == SP && self.arch == Arch::Aarch64)?;
        Some(Step::Caller { pc: restore(self.return_column)?, sp, fp })
    }

    fn sp_and_fp(&self) -> (Register, Register) {
        match self.arch {
            Arch::X86_64 => (gimli::X86_64::RSP, gimli::X86_64::RBP),
            _ => (gimli::AArch64::SP, gimli::AArch64::X29),
        }
    }

    fn register(&self, register: Register) -> Option<u64> {
        match (self.arch, register) {
            _ if register == self.sp_and_fp().0 => Some(SP),
            _ if register == self.sp_and_fp().1 => Some(FP),
            (Arch::X86_64, gimli::X86_64::RA) => Some(self.pc),
            (Arch::Aarch64, gimli::AArch64::X30) => Some(LR),
            _ => None,
        }
    }

    fn evaluate(&self, expression: &UnwindExpression<usize>, base: Option<u64>) -> Option<u64> {
        let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
        let mut evaluation = expression.get(self.section).ok()?.evaluation(encoding);
        base.inspect(|&base| evaluation.set_initial_value(base));
        let mut state = evaluation.evaluate().ok()?;
        while state != EvaluationResult::Complete {
            state = match state {
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(word_at(address))).ok()?
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic(self.register(register)?))
                    .ok()?,
                _ => return None,
            };
        }
        match evaluation.result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
