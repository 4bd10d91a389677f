//! What an instruction does to the scalar registers.
//!
//! A few instructions are evaluated. Every other one makes unknown whatever it might write.

use super::terms::{EXEC, Operator, SCC, SGPRS, Scalar, ScalarSet, Term, TermId, Terms, VCC};
use crate::waits::listing::lexer;

#[derive(Clone, Copy)]
pub(super) enum Effect {
    Clobber(ScalarSet),
    Assign(Scalar, TermId),
}

pub(super) const EVERYTHING: ScalarSet = !0;

/// Scalar instructions that leave SCC alone, by how they start.
const KEEP_SCC: [&str; 29] = [
    "s_mov",
    "s_cmov",
    "s_cselect",
    "s_mul",
    "s_sext",
    "s_bitset",
    "s_getpc",
    "s_get_pc",
    "s_setpc",
    "s_set_pc",
    "s_swappc",
    "s_swap_pc",
    "s_call",
    "s_branch",
    "s_cbranch",
    "s_wait",
    "s_nop",
    "s_sleep",
    "s_delay",
    "s_clause",
    "s_setprio",
    "s_set_vgpr",
    "s_setreg",
    "s_load",
    "s_store",
    "s_buffer",
    "s_prefetch",
    "s_dcache",
    "s_barrier_wait",
];
/// Scalar instructions that only read their first operand.
const READ_ONLY: [&str; 5] = ["s_cmp", "s_bitcmp", "s_store", "s_buffer_store", "s_setreg"];
/// Instructions that write registers which they do not name.
const UNBOUNDED: [&str; 6] =
    ["s_movreld", "s_movrelsd", "s_cbranch_g_", "s_cbranch_i_", "s_cbranch_join", "s_subvector"];
/// Parts of the names of vector instructions whose second operand is a scalar result.
const CARRIES: [&str; 6] = ["_co_", "addc", "subb", "div_scale", "mad_u64", "mad_i64"];

/// The condition on which a branch is taken, if it is one that is evaluated.
pub(super) fn branch_condition(terms: &mut Terms, text: &str) -> Option<TermId> {
    let (register, if_zero) = match lexer::name(text).0.to_ascii_lowercase().as_str() {
        "s_cbranch_scc0" => (SCC, true),
        "s_cbranch_scc1" => (SCC, false),
        "s_cbranch_vccz" => (VCC, true),
        "s_cbranch_vccnz" => (VCC, false),
        "s_cbranch_execz" => (EXEC, true),
        "s_cbranch_execnz" => (EXEC, false),
        _ => return None,
    };
    let register = terms.register(register);
    Some(if if_zero { terms.is_zero(register) } else { register })
}

/// Adds the effects of one instruction, in order.
pub(super) fn decode(terms: &mut Terms, text: &str, effects: &mut Vec<Effect>) {
    let (mnemonic, operands) = lexer::name(text);
    let mnemonic = mnemonic.to_ascii_lowercase();
    let mut operands = operands.split(',').map(str::trim);
    let operands = [(); 3].map(|()| operands.next().unwrap_or_default());
    let is = |prefixes: &[&str]| prefixes.iter().any(|prefix| mnemonic.starts_with(prefix));
    let only_if = |condition: bool, registers: ScalarSet| if condition { registers } else { 0 };

    if is(&["v_"]) {
        let has_carry = CARRIES.iter().any(|part| mnemonic.contains(part));
        let written = named(operands[0])
            | only_if(has_carry, named(operands[1]))
            | only_if(has_carry || is(&["v_cmp"]), 1 << VCC)
            | only_if(is(&["v_cmpx"]), 1 << EXEC);
        return effects.push(Effect::Clobber(written));
    } else if !is(&["s_"]) {
        return;
    }
    let mut decoder = Decoder { terms, operands };
    if let Some(condition) = decoder.comparison(&mnemonic) {
        return effects.push(Effect::Assign(SCC, condition));
    }
    let scc = only_if(!is(&KEEP_SCC) && mnemonic != "s_barrier", 1 << SCC);
    let Some((register, result)) = sgpr(operands[0]).zip(decoder.result(&mnemonic)) else {
        let written = only_if(!is(&READ_ONLY), named(operands[0]))
            | only_if(mnemonic.contains("exec_"), 1 << EXEC)
            | only_if(is(&UNBOUNDED), EVERYTHING);
        return effects.push(Effect::Clobber(written | scc));
    };
    effects.push(Effect::Assign(register, result));
    effects.push(if is(&["s_and_", "s_lshr_"]) {
        let result = terms.register(register);
        let is_zero = terms.is_zero(result);
        Effect::Assign(SCC, terms.is_zero(is_zero))
    } else {
        Effect::Clobber(scc)
    });
}

struct Decoder<'t, 'a> {
    terms: &'t mut Terms,
    operands: [&'a str; 3],
}

impl Decoder<'_, '_> {
    fn source(&mut self, index: usize) -> Option<TermId> {
        match sgpr(self.operands[index]) {
            Some(register) => Some(self.terms.register(register)),
            None => Some(self.terms.constant(number(self.operands[index])?)),
        }
    }

    /// The 16-bit second operand of `s_movk` and the like.
    fn immediate(&mut self, is_signed: bool) -> Option<TermId> {
        let bits = number(self.operands[1])? as u16;
        let signed = i32::from(bits.cast_signed()).cast_unsigned();
        Some(self.terms.constant(if is_signed { signed } else { bits.into() }))
    }

    fn wide_source(&mut self, index: usize) -> Option<TermId> {
        match sgprs(self.operands[index]) {
            Some((low, high)) => {
                let [low, high] = [low, high].map(|half| self.terms.register(half));
                Some(self.terms.binary(Operator::Pair, low, high))
            }
            None => (number(self.operands[index])? == 0).then(|| self.terms.constant(0)),
        }
    }

    /// What an instruction that only sets SCC sets it to.
    fn comparison(&mut self, mnemonic: &str) -> Option<TermId> {
        if let Some(bit) = mnemonic.strip_prefix("s_bitcmp").and_then(|m| m.strip_suffix("_b32")) {
            let (word, mask) = (self.source(0)?, 1_u32.wrapping_shl(number(self.operands[1])?));
            let masked = self.terms.with_constant(Operator::And, word, mask);
            let is_clear = self.terms.is_zero(masked);
            return Some(if bit == "0" { is_clear } else { self.terms.is_zero(is_clear) });
        }
        let (form, rest) = mnemonic.strip_prefix("s_cmp")?.split_once('_')?;
        let (relation, kind) = rest.split_once('_')?;
        let mut sides = match (form, kind) {
            ("", "u32" | "i32") => [self.source(0)?, self.source(1)?],
            ("", "u64") => [self.wide_source(0)?, self.wide_source(1)?],
            ("k", "u32" | "i32") => [self.source(0)?, self.immediate(kind == "i32")?],
            _ => return None,
        };
        let operator =
            if matches!(relation, "eq" | "lg") { Operator::Equal } else { Operator::Less };
        if operator == Operator::Less && kind == "i32" {
            // Flipping the sign bit makes the signed order the unsigned one.
            sides = sides.map(|side| self.terms.with_constant(Operator::Add, side, 1 << 31));
        }
        if matches!(relation, "gt" | "le") {
            sides.reverse();
        }
        let test = self.terms.binary(operator, sides[0], sides[1]);
        match relation {
            "eq" | "lt" | "gt" => Some(test),
            "lg" | "ge" | "le" => Some(self.terms.is_zero(test)),
            _ => None,
        }
    }

    /// What an instruction writes to its first operand.
    fn result(&mut self, mnemonic: &str) -> Option<TermId> {
        let (operator, left, right) = match mnemonic.replace("_co_", "_").as_str() {
            "s_mov_b32" => return self.source(1),
            "s_movk_i32" => return self.immediate(true),
            "s_cselect_b32" => return self.select(1, 2),
            "s_cmov_b32" => return self.select(1, 0),
            "s_add_u32" | "s_add_i32" => (Operator::Add, self.source(1)?, self.source(2)?),
            "s_addk_i32" => (Operator::Add, self.source(0)?, self.immediate(true)?),
            "s_sub_u32" | "s_sub_i32" => {
                let negated = number(self.operands[2])?.wrapping_neg();
                (Operator::Add, self.source(1)?, self.terms.constant(negated))
            }
            "s_and_b32" => (Operator::And, self.source(1)?, self.source(2)?),
            "s_lshr_b32" => (Operator::ShiftRight, self.source(1)?, self.source(2)?),
            _ => return None,
        };
        Some(self.terms.binary(operator, left, right))
    }

    fn select(&mut self, yes: usize, no: usize) -> Option<TermId> {
        let term = Term::Select(self.terms.register(SCC), self.source(yes)?, self.source(no)?);
        Some(self.terms.intern(term))
    }
}

fn number(operand: &str) -> Option<u32> {
    let is_octal = matches!(operand.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]);
    lexer::number(operand).filter(|_| !is_octal).map(|value| value as u32)
}

/// The first and the last of `s4`, `s[4]` or `s[4:7]`.
fn sgprs(operand: &str) -> Option<(Scalar, Scalar)> {
    let numbers = operand.strip_prefix('s')?;
    let inside = numbers.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(numbers);
    let (low, high) = inside.split_once(':').unwrap_or((inside, inside));
    let [low, high] = [low, high].map(|end| Scalar::try_from(number(end.trim())?).ok());
    low.zip(high).filter(|(low, high)| low <= high && *high < SGPRS)
}

fn sgpr(operand: &str) -> Option<Scalar> {
    sgprs(operand).filter(|(low, high)| low == high).map(|(only, _)| only)
}

/// The scalar registers that an operand may name.
fn named(operand: &str) -> ScalarSet {
    match (sgprs(operand), operand.as_bytes()) {
        (Some((low, high)), _) => (2 << high) - (1 << low),
        (_, [b's', b'[' | b' ' | b'0'..=b'9', ..] | [b'[', ..]) => EVERYTHING,
        _ if operand.starts_with("vcc") => 1 << VCC,
        _ if operand.starts_with("exec") => 1 << EXEC,
        _ => 0,
    }
}
