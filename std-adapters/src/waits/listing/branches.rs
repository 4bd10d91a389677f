//! Where control goes after each instruction.

use hashbrown::HashMap;

use super::{
    lexer::{self, starts_with_ignoring_case},
    scan::{Scan, Statement},
};

/// How far before `s_setpc` the `s_getpc` of a long branch may be.
const LONG_BRANCH_LENGTH: usize = 8;

/// The successors of an instruction. A call comes back, so it only falls through.
#[derive(Clone, Copy)]
pub(super) struct Flow<'a> {
    pub falls_through: bool,
    pub jump: Option<Jump<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Jump<'a> {
    /// The statement that it goes to, which may be one past the last.
    pub to: usize,
    /// The label that it names.
    pub label: Option<&'a str>,
    /// Whether it adds to the program counter, as tail calls also do.
    pub is_long: bool,
}

pub(super) fn resolve<'a>(scan: &Scan<'a>, notes: &mut Vec<String>) -> Vec<Flow<'a>> {
    let places = Places::new(scan);
    let flow = |(at, statement): (usize, &Statement<'a>)| {
        let (mnemonic, operands) = lexer::name(statement.text);
        let is =
            |prefixes: &[&str]| prefixes.iter().any(|p| starts_with_ignoring_case(mnemonic, p));
        let mut noted = |jump: Option<Jump<'a>>| {
            if jump.is_none() {
                let Statement { line, text, .. } = statement;
                notes.push(format!("line {line}: cannot find where `{text:.80}` goes"));
            }
            jump
        };
        let (falls_through, jump) = if !is(&["s_"]) {
            (true, None)
        } else if is(&["s_cbranch_", "s_subvector_loop_"]) {
            (true, noted(places.short_branch(at, last_operand(operands))))
        } else if is(&["s_branch"]) {
            (false, noted(places.short_branch(at, operands)))
        } else if is(&["s_add_pc_"]) {
            (false, noted(places.long_branch(at, at, operands)))
        } else if is(&["s_setpc_", "s_set_pc_"]) {
            (false, places.computed_branch(at, operands))
        } else {
            (!is(&["s_endpgm", "s_rfe_", "s_code_end"]), None)
        };
        Flow { falls_through, jump }
    };
    scan.statements.iter().enumerate().map(flow).collect()
}

fn last_operand(operands: &str) -> &str {
    operands.rsplit(',').next().unwrap_or(operands).trim()
}

/// Finds statements by label and by address. Both repeat in a file that holds several objects.
struct Places<'s, 'a> {
    statements: &'s [Statement<'a>],
    /// The statements that each name labels, in order.
    labels: HashMap<&'a str, Vec<usize>>,
    /// The statements that follow a label which is not local.
    symbols: Vec<usize>,
    /// Where each run of rising addresses starts.
    sections: Vec<usize>,
}

impl<'s, 'a> Places<'s, 'a> {
    fn new(scan: &'s Scan<'a>) -> Self {
        let statements = &scan.statements[..];
        let mut labels = HashMap::<_, Vec<_>>::new();
        for label in &scan.labels {
            labels.entry(label.name).or_default().push(label.statement);
        }
        let symbols = scan.labels.iter().filter(|l| !l.is_local()).map(|l| l.statement).collect();
        let restarts = |&at: &usize| statements[at].extent < statements[at - 1].extent;
        let sections = (1..statements.len()).filter(restarts).collect();
        Self { statements, labels, symbols, sections }
    }

    /// The statements between the two of `starts` that surround `at`.
    fn around(&self, starts: &[usize], at: usize) -> std::ops::Range<usize> {
        let (before, after) = starts.split_at(starts.partition_point(|start| *start <= at));
        before.last().copied().unwrap_or(0)..after.first().copied().unwrap_or(self.statements.len())
    }

    /// The nearest definitions of a label at or before `at`, and after it.
    fn definitions(&self, at: usize, name: &str) -> (Option<usize>, Option<usize>) {
        let all = self.labels.get(name).map_or(&[][..], Vec::as_slice);
        let (before, after) = all.split_at(all.partition_point(|statement| *statement <= at));
        (before.last().copied(), after.first().copied())
    }

    fn by_label(&self, at: usize, name: &str) -> Option<usize> {
        let numbered = |end| name.strip_suffix(end).filter(|n| n.parse::<u32>().is_ok());
        if let Some(number) = numbered('b') {
            return self.definitions(at, number).0;
        } else if let Some(number) = numbered('f') {
            return self.definitions(at, number).1;
        }
        let (before, after) = self.definitions(at, name);
        let own = self.around(&self.symbols, at);
        let remoteness = |to: &usize| (!own.contains(to), to.abs_diff(at));
        before.into_iter().chain(after).min_by_key(remoteness)
    }

    /// The statement `offset` bytes after the end of statement `at`.
    fn by_offset(&self, at: usize, offset: i64) -> Option<usize> {
        let address = self.statements[at].extent?.1.checked_add_signed(offset)?;
        let section = self.around(&self.sections, at);
        let statements = &self.statements[section.clone()];
        let found = statements.binary_search_by_key(&Some(address), |s| s.extent.map(|e| e.0));
        match found {
            Ok(index) => Some(section.start + index),
            Err(_) => (statements.last()?.extent?.1 == address).then_some(section.end),
        }
    }

    fn short_branch(&self, at: usize, operand: &'a str) -> Option<Jump<'a>> {
        let (to, label) = match (lexer::number(operand), lexer::name(operand)) {
            (Some(0), _) => (at + 1, None),
            (Some(words), _) => (self.by_offset(at, i64::from(words as i16) * 4)?, None),
            (None, (name, "")) => (self.by_label(at, name)?, Some(name)),
            (None, _) => return None,
        };
        Some(Jump { to, label, is_long: false })
    }

    /// A jump by `distance` from the end of statement `base`: a number, or `(.LBB0_2-.Lbase)`.
    fn long_branch(&self, at: usize, base: usize, distance: &'a str) -> Option<Jump<'a>> {
        let (to, label) = match lexer::number(distance) {
            Some(bytes) => (self.by_offset(base, i64::from(bytes as i32))?, None),
            None => {
                let (name, rest) = lexer::name(distance.trim_start_matches('('));
                (self.by_label(at, name).filter(|_| rest.starts_with('-'))?, Some(name))
            }
        };
        Some(Jump { to, label, is_long: true })
    }

    /// `s_getpc`, an addition and `s_setpc` on one register pair are a long branch. Any other
    /// `s_setpc` is a return or a tail call.
    fn computed_branch(&self, at: usize, register: &str) -> Option<Jump<'a>> {
        let low_half = format!("s{}", register.strip_prefix("s[")?.split_once(':')?.0);
        let mut distance = None;
        for earlier in (at.saturating_sub(LONG_BRANCH_LENGTH)..at).rev() {
            let (mnemonic, operands) = lexer::name(self.statements[earlier].text);
            let written = operands.split(',').next()?.trim();
            if written != register && written != low_half {
                continue;
            }
            match mnemonic.to_ascii_lowercase().as_str() {
                "s_getpc_b64" | "s_get_pc_i64" => return self.long_branch(at, earlier, distance?),
                // An object that is not linked yet has 0 for the distance to another function.
                "s_add_u32" | "s_add_co_u32" | "s_add_nc_u64" if distance.is_none() => {
                    let operand = last_operand(operands);
                    distance = Some((lexer::number(operand) != Some(0)).then_some(operand)?);
                }
                _ => return None,
            }
        }
        None
    }
}
