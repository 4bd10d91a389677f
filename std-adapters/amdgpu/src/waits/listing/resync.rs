//! After a word that it does not know, a disassembler goes on at the next word. If that is part of
//! the same instruction, it prints instructions that are not there.

use super::scan::{Form, Scan};
use crate::waitcnt::Target;

/// Marks the statements that start inside an unknown instruction.
pub(super) fn mark_operand_words(scan: &mut Scan, target_of: impl Fn(u32) -> Target) {
    let mut at = 0;
    while let Some(statement) = scan.statements.get(at) {
        at += 1;
        let (Form::Words, Some(word), Some((start, _))) =
            (statement.form, statement.word, statement.extent)
        else {
            continue;
        };
        let end = start.saturating_add(4 * least_words(word, target_of(statement.targets_before)));
        // Data may end just before a symbol.
        let label = scan.labels.get(scan.labels.partition_point(|label| label.statement < at));
        let before_label = label.map_or(scan.statements.len(), |label| label.statement);
        for inside in &mut scan.statements[at..before_label] {
            let Some((_, next)) = inside.extent.filter(|(own, _)| (start..end).contains(own))
            else {
                break;
            };
            // One that reaches further has swallowed the start of real code.
            inside.form = if next <= end { Form::OperandWords } else { Form::Unknown };
            at += 1;
        }
    }
}

/// The length of an instruction with no literal, by the encoding that its top six bits name.
fn least_words(first: u32, target: Target) -> u64 {
    let is_gfx12 = matches!(target, Target::Gfx12 | Target::Gfx1250);
    match first >> 26 {
        0..=0b10_1111 | 0b11_1111 => 1,
        // Buffer, image, sample and flat.
        0b11_0001 | 0b11_0100 | 0b11_1001 | 0b11_1011 if is_gfx12 => 3,
        _ => 2,
    }
}
