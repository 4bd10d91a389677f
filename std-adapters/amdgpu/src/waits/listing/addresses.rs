//! Addresses that code computes from its program counter, for long jumps and for calls.
//!
//! A compiler adds the distance straight to what `s_getpc` gave. Tensile first puts it in a third
//! register, and for a jump back subtracts its absolute value.

use super::{
    flows::{Flows, Jump, Reach, Taken, Transfer},
    lexer,
    scan::{Form, Scan},
    statement_index::StatementIndex,
};

/// How many instructions after `s_getpc` are looked at.
const LOOK_AHEAD: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Distance<'a> {
    Bytes(i32),
    To(&'a str),
}

impl<'a> Distance<'a> {
    /// The jump that statement `at` makes by this much from the end of statement `base`.
    pub fn jump(self, index: &StatementIndex<'_, 'a>, at: usize, base: usize) -> Option<Jump<'a>> {
        let (to, label) = match self {
            Self::Bytes(bytes) => (index.by_offset(base, bytes.into())?, None),
            Self::To(name) => (index.by_label(at, name)?, Some(name)),
        };
        Some(Jump { to, label, reach: Reach::Anywhere })
    }
}

/// A number, `(.LBB0_2-.Lbase)` or `name@rel32@lo+4`.
pub(super) fn distance(operand: &str) -> Option<Distance<'_>> {
    match (lexer::number(operand), lexer::name(operand.trim_start_matches('('))) {
        // An object that is not linked yet has 0 for the distance to another function.
        (Some(0), _) => None,
        (Some(bytes), _) => Some(Distance::Bytes(bytes as i32)),
        (None, (name, rest)) => {
            let is_relative = rest.starts_with('-') || rest.replace(' ', "") == "@rel32@lo+4";
            (is_relative || rest == "@rel64+4").then_some(Distance::To(name))
        }
    }
}

/// What subtracting `operand` adds. Up to LLVM 12 a jump back subtracts `(BB0_3+4)-BB0_1`.
fn negated_distance(operand: &str) -> Option<Distance<'_>> {
    match lexer::number(operand) {
        Some(bytes) => Some(Distance::Bytes((bytes as i32).wrapping_neg())),
        None => match lexer::name(operand.rsplit_once('-')?.1.trim_start()) {
            (name, "" | ")") => Some(Distance::To(name)),
            _ => None,
        },
    }
}

/// The distance in `s_add_i32 s10, far, 4`, where the assembler makes `far` relative.
fn tensile_distance<'a>(left: &'a str, right: &str) -> Option<Distance<'a>> {
    match (lexer::number(left), lexer::name(left), lexer::number(right)?) {
        (Some(left), _, right) => Some(Distance::Bytes(left.wrapping_add(right) as i32)),
        (None, (name, ""), 4) => Some(Distance::To(name)),
        _ => None,
    }
}

fn low_half(pair: &str) -> Option<String> {
    match pair.strip_prefix("s[") {
        Some(numbers) => Some(format!("s{}", numbers.split_once(':')?.0.trim())),
        None => (pair == "vcc").then(|| "vcc_lo".into()),
    }
}

/// A distance in a register of its own.
#[derive(Clone, Copy)]
struct Held<'a> {
    register: &'a str,
    distance: Distance<'a>,
    is_absolute: bool,
}

/// Follows the address that the `s_getpc` at `base` starts, and records where it is used.
pub(super) fn follow<'a>(
    scan: &Scan<'a>,
    index: &StatementIndex<'_, 'a>,
    base: usize,
    flows: &mut Flows<'a>,
) {
    let pair = lexer::name(scan.statements[base].text).1;
    let Some(low) = low_half(pair) else { return };
    let (mut held, mut jump, mut has_second_arm) = (None::<Held>, None, false);
    for (at, statement) in scan.statements.iter().enumerate().skip(base + 1).take(LOOK_AHEAD) {
        let (mnemonic, operands) = lexer::name(statement.text);
        let mut operands = operands.split(',').map(str::trim);
        let [first, second, third] = [(); 3].map(|()| operands.next().unwrap_or_default());
        match flows.transfers[at] {
            Transfer::Computed if first == pair => {
                flows.jumps.extend(jump.take().map(|jump| (at, jump)));
                // Where the direction is not known, Tensile tests the sign and has both forms.
                if !std::mem::take(&mut has_second_arm) {
                    return;
                }
                held = held.map(|held| Held { is_absolute: false, ..held });
                continue;
            }
            Transfer::Conditional if jump.is_none() && held.is_some() => has_second_arm = true,
            Transfer::Call if second == pair => flows.jumps.extend(jump.map(|jump| (at, jump))),
            Transfer::Next => {}
            _ => break,
        }
        let mnemonic = mnemonic.to_ascii_lowercase().replace("_co_", "_");
        let from_held = held.filter(|held| held.register == third);
        if first == low || first == pair {
            let distance = match (mnemonic.as_str(), from_held) {
                _ if second != first || jump.is_some() || statement.form == Form::Unlinked => None,
                ("s_add_u32", Some(Held { distance, is_absolute: false, .. }))
                | ("s_sub_u32", Some(Held { distance, is_absolute: true, .. })) => Some(distance),
                ("s_add_u32" | "s_add_nc_u64", None) => distance(third),
                ("s_sub_u32", None) => negated_distance(third),
                _ => None,
            };
            let Some(found) = distance.and_then(|to| to.jump(index, at, base)) else { return };
            let reach = if from_held.is_some() { Reach::Routine } else { found.reach };
            jump = Some(Jump { reach, ..found });
        } else if mnemonic == "s_add_i32" && statement.form != Form::Unlinked {
            let distance = tensile_distance(second, third);
            held = distance.map(|distance| Held { register: first, distance, is_absolute: false });
        } else if let Some(known) = held.filter(|held| held.register == first)
            && !mnemonic.starts_with("s_cmp")
        {
            let is_absolute = mnemonic == "s_abs_i32" && second == first;
            held = is_absolute.then_some(Held { is_absolute, ..known });
        }
    }
    flows.taken.extend(jump.map(|jump| Taken { statement: base, pair, jump }));
}
