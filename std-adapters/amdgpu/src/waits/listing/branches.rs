//! Where control goes after each instruction.

use super::{
    addresses::{self, Taken},
    lexer::{self, last_operand},
    places::Places,
    scan::{Form, Scan, Statement},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transfer {
    /// On to the next statement.
    Next,
    /// To its jump, or to the next statement.
    Conditional,
    /// To its jump.
    Always,
    /// To the address in a register, which is its jump if that is known.
    Computed,
    /// To a routine, which is its jump if that is known, and then to the next statement.
    Call,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Jump<'a> {
    /// The statement that it goes to, which may be one past the last.
    pub to: usize,
    /// The label that it names.
    pub label: Option<&'a str>,
    pub reach: Reach,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// A branch, which stays in its function.
    Short,
    /// As only hand-written code jumps or calls, and only inside a kernel.
    Routine,
    /// An addition to the program counter, as a compiler's calls and tail calls also make.
    Anywhere,
}

pub(super) struct Flows<'a> {
    /// One for each statement.
    pub transfers: Vec<Transfer>,
    /// The jumps that are known, by rising statement.
    pub jumps: Vec<(usize, Jump<'a>)>,
    /// Addresses that are left in a register for later, by rising statement.
    pub taken: Vec<Taken<'a>>,
}

impl<'a> Flows<'a> {
    pub fn new(scan: &Scan<'a>) -> Self {
        let places = Places::new(scan);
        let transfers = scan.statements.iter().map(transfer).collect();
        let mut flows = Self { transfers, jumps: Vec::new(), taken: Vec::new() };
        for (at, statement) in scan.statements.iter().enumerate() {
            let operand = || last_operand(lexer::name(statement.text).1);
            let jump = match flows.transfers[at] {
                Transfer::Always if statement.starts_with("s_add_pc_") => {
                    addresses::distance(operand()).and_then(|to| to.jump(&places, at, at))
                }
                Transfer::Conditional | Transfer::Always => {
                    short(&places, at, statement, operand())
                }
                Transfer::Call if statement.starts_with("s_call_") => {
                    let jump = short(&places, at, statement, operand());
                    jump.map(|jump| Jump { reach: Reach::Routine, ..jump })
                }
                Transfer::Next
                    if ["s_getpc_", "s_get_pc_"].iter().any(|p| statement.starts_with(p)) =>
                {
                    addresses::follow(scan, &places, at, &mut flows);
                    None
                }
                _ => None,
            };
            flows.jumps.extend(jump.map(|jump| (at, jump)));
        }
        flows.jumps.sort_by_key(|(at, _)| *at);
        flows
    }

    pub fn jump(&self, at: usize) -> Option<Jump<'a>> {
        let found = self.jumps.binary_search_by_key(&at, |(from, _)| *from).ok()?;
        Some(self.jumps[found].1)
    }

    pub fn falls_through(&self, at: usize) -> bool {
        matches!(self.transfers[at], Transfer::Next | Transfer::Conditional | Transfer::Call)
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
    places: &Places<'_, 'a>,
    at: usize,
    statement: &Statement,
    operand: &'a str,
) -> Option<Jump<'a>> {
    let by_words = |words: i16| places.by_offset(at, i64::from(words) * 4);
    let (to, label) = match (lexer::number(operand), lexer::name(operand)) {
        _ if statement.form == Form::Unlinked => return None,
        (Some(0), _) => (at + 1, None),
        (Some(words), _) => (by_words(words as i16)?, None),
        (None, (name, rest)) => match places.by_label(at, name).filter(|_| rest.is_empty()) {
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
