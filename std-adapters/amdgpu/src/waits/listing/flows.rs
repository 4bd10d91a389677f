//! Where control goes after each instruction.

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

/// An address in a register pair that no instruction nearby goes to.
pub(super) struct Taken<'a> {
    pub statement: usize,
    pub pair: &'a str,
    pub jump: Jump<'a>,
}

impl<'a> Flows<'a> {
    pub fn jump(&self, at: usize) -> Option<Jump<'a>> {
        let found = self.jumps.binary_search_by_key(&at, |(from, _)| *from).ok()?;
        Some(self.jumps[found].1)
    }

    pub fn falls_through(&self, at: usize) -> bool {
        matches!(self.transfers[at], Transfer::Next | Transfer::Conditional | Transfer::Call)
    }
}
