//! Finds where each branch, jump and call goes.

use super::{
    addresses,
    flows::{Flows, Jump, Reach, Transfer},
    lexer::{self, last_operand},
    scan::{Form, Scan, Statement},
    statement_index::StatementIndex,
};

impl<'a> Flows<'a> {
    pub fn new(scan: &Scan<'a>) -> Self {
        let index = StatementIndex::new(scan);
        let transfers = scan.statements.iter().map(transfer).collect();
        let mut flows = Self { transfers, jumps: Vec::new(), taken: Vec::new() };
        for (at, statement) in scan.statements.iter().enumerate() {
            let operand = || last_operand(lexer::name(statement.text).1);
            let jump = match flows.transfers[at] {
                Transfer::Always if statement.starts_with("s_add_pc_") => {
                    addresses::distance(operand()).and_then(|to| to.jump(&index, at, at))
                }
                Transfer::Conditional | Transfer::Always => short(&index, at, statement, operand()),
                Transfer::Call if statement.starts_with("s_call_") => {
                    let jump = short(&index, at, statement, operand());
                    jump.map(|jump| Jump { reach: Reach::Routine, ..jump })
                }
                Transfer::Next
                    if ["s_getpc_", "s_get_pc_"].iter().any(|p| statement.starts_with(p)) =>
                {
                    addresses::follow(scan, &index, at, &mut flows);
                    None
                }
                _ => None,
            };
            flows.jumps.extend(jump.map(|jump| (at, jump)));
        }
        flows.jumps.sort_by_key(|(at, _)| *at);
        flows
    }
}

fn transfer(statement: &Statement) -> Transfer {
    const PREFIXES: [(&str, Transfer); 12] = [
        ("s_cbranch_", Transfer::Conditional),
        ("s_subvector_loop_", Transfer::Conditional),
        ("s_branch", Transfer::Always),
        ("s_add_pc_", Transfer::Always),
        ("s_setpc_", Transfer::Computed),
        ("s_set_pc_", Transfer::Computed),
        ("s_swappc_", Transfer::Call),
        ("s_swap_pc_", Transfer::Call),
        ("s_call_", Transfer::Call),
        ("s_endpgm", Transfer::End),
        ("s_rfe_", Transfer::End),
        ("s_code_end", Transfer::End),
    ];
    if !statement.starts_with("s_") || !statement.is_read() {
        return Transfer::Next;
    }
    let found = PREFIXES.iter().find(|(prefix, _)| statement.starts_with(prefix));
    found.map_or(Transfer::Next, |(_, transfer)| *transfer)
}

fn short<'a>(
    index: &StatementIndex<'_, 'a>,
    at: usize,
    statement: &Statement,
    operand: &'a str,
) -> Option<Jump<'a>> {
    let by_words = |words: i16| index.by_offset(at, i64::from(words) * 4);
    let (to, label) = match (lexer::number(operand), lexer::name(operand)) {
        _ if statement.form == Form::Unlinked => return None,
        (Some(0), _) => (at + 1, None),
        (Some(words), _) => (by_words(words as i16)?, None),
        (None, (name, rest)) => match index.by_label(at, name).filter(|_| rest.is_empty()) {
            Some(to) => (to, Some(name)),
            None if statement.starts_with("s_cbranch_g_")
                || statement.starts_with("s_cbranch_join") =>
            {
                return None;
            }
            // Of several symbols at one address, llvm-objdump heads the code with only one.
            None => (by_words(statement.word? as i16)?, None),
        },
    };
    Some(Jump { to, label, reach: Reach::Short })
}
