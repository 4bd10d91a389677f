//! Follows `s_set_vgpr_msb` along every path, for gfx1250's banks of vector registers.
//!
//! LLVM's disassembler names the real registers in comments, but it reads in the order of
//! addresses and starts afresh at a label or an unknown word, so those are not to be trusted.

use crate::{
    waitcnt::{DecodeError, Operands, Target, VgprBanks},
    waits::listing::{
        flows::{Flows, Transfer},
        graph::{Graph, Terminator},
        lexer,
        scan::{Form, Scan, Statement},
    },
};

/// Where the MODE register keeps the banks, with the destination's first.
const MODE_BITS: std::ops::Range<i64> = 12..20;

/// The operand of `s_set_vgpr_msb` that is in force, as far as all paths agree.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Setting {
    /// 0 where unknown.
    bits: u8,
    unknown: u8,
}

impl Setting {
    const INITIAL: Self = Self { bits: 0, unknown: 0 };
    const UNKNOWN: Self = Self { bits: 0, unknown: !0 };

    fn of(bits: Option<u8>) -> Self {
        bits.map_or(Self::UNKNOWN, |bits| Self { bits, unknown: 0 })
    }

    fn join(self, other: Self) -> Self {
        let unknown = self.unknown | other.unknown | (self.bits ^ other.bits);
        Self { bits: self.bits & !unknown, unknown }
    }

    /// `None` if the instruction's registers depend on what is unknown.
    pub fn decode(self, text: &str) -> Result<Option<Operands<'_>>, DecodeError<'_>> {
        let decode =
            |bits| Operands::decode_with_banks(text, Target::Gfx1250, VgprBanks::new(bits));
        let lowest = decode(self.bits)?;
        if self.unknown == 0 {
            return Ok(Some(lowest));
        }
        let highest = decode(self.bits | self.unknown)?;
        let is_same =
            lowest.late_write() == highest.late_write() && lowest.uses().eq(highest.uses());
        Ok(is_same.then_some(lowest))
    }
}

/// The setting at each of a function's statements, if it ever leaves the first banks.
pub(super) fn follow(graph: &Graph, scan: &Scan, flows: &Flows) -> Option<Vec<Setting>> {
    let statements = &scan.statements[graph.statements.clone()];
    let switches = |statement| set_by(statement).is_some_and(|it| it != Setting::INITIAL);
    if graph.target != Target::Gfx1250 || !statements.iter().any(switches) {
        return None;
    }
    let mut settings = vec![None; statements.len()];
    let mut entering = vec![None; graph.points.len()];
    let merge = |known: &mut Option<Setting>, new: Setting| {
        let joined = known.map_or(new, |known| known.join(new));
        known.replace(joined) != Some(joined)
    };
    // Code that nothing reaches comes last, and starts as LLVM starts a block.
    let unreached = (0..graph.own).filter(|at| !graph.runs[*at]);
    for start in graph.entries.iter().map(|entry| *entry as usize).chain(unreached) {
        let is_new = graph.points[start].is_reached || entering[start].is_none();
        let mut open = Vec::from_iter(is_new.then_some((start, Setting::INITIAL)));
        while let Some((index, arriving)) = open.pop() {
            if !merge(&mut entering[index], arriving) {
                continue;
            }
            let (point, mut setting) = (&graph.points[index], entering[index].unwrap_or(arriving));
            for at in point.first as usize..=point.statement as usize {
                if point.is_reached || !graph.runs(at) {
                    merge(&mut settings[at - graph.statements.start], setting);
                }
                let statement = &scan.statements[at];
                let is_opaque_call =
                    flows.transfers[at] == Transfer::Call && point.next[1].is_none();
                setting = match point.terminator {
                    Terminator::Call if is_opaque_call => Setting::INITIAL,
                    _ if is_opaque_call || statement.form == Form::Unknown => Setting::UNKNOWN,
                    _ => set_by(statement).unwrap_or(setting),
                };
            }
            open.extend(graph.successors(point).map(|next| (next, setting)));
        }
    }
    Some(settings.into_iter().map(|setting| setting.unwrap_or(Setting::UNKNOWN)).collect())
}

fn set_by(statement: &Statement) -> Option<Setting> {
    if !statement.starts_with("s_set") || !statement.is_read() {
        return None;
    }
    let operands = lexer::name(statement.text).1;
    let value = lexer::number(lexer::last_operand(operands));
    if statement.starts_with("s_set_vgpr_msb") {
        return Some(Setting::of(value.map(|value| value as u8)));
    }
    let mut fields = operands.strip_prefix("hwreg(")?.split_once(')')?.0.split(',').map(str::trim);
    fields.next().filter(|name| matches!(*name, "HW_REG_WAVE_MODE" | "HW_REG_MODE" | "1"))?;
    if statement.starts_with("s_setreg_imm32") {
        // As LLVM has it, these bits of the value set the banks whichever field is named.
        let bits = value.map(|value| (value >> MODE_BITS.start) as u8);
        return Some(Setting::of(bits.map(|bits| bits.rotate_right(2))));
    }
    let [offset, size] = [(); 2].map(|()| fields.next().and_then(lexer::number));
    let is_elsewhere = offset.zip(size).is_some_and(|(offset, size)| {
        offset >= MODE_BITS.end || offset.saturating_add(size) <= MODE_BITS.start
    });
    (statement.starts_with("s_setreg") && !is_elsewhere).then_some(Setting::UNKNOWN)
}
