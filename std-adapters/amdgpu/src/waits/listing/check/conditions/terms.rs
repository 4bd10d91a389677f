//! Expressions over scalar registers. Equal expressions have one number.

use hashbrown::HashMap;

/// `s0` to `s105` by their numbers, and the three below.
pub(super) type Scalar = u8;
/// A bit for each [`Scalar`].
pub(super) type ScalarSet = u128;

pub(super) const SGPRS: Scalar = 106;
pub(super) const SCC: Scalar = SGPRS;
/// Both halves, of which a branch asks only whether they are zero.
pub(super) const VCC: Scalar = SGPRS + 1;
pub(super) const EXEC: Scalar = SGPRS + 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TermId(u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Operator {
    Add,
    And,
    ShiftRight,
    /// The halves of a 64-bit value, which is only ever tested for equality.
    Pair,
    /// 1 or 0.
    Equal,
    /// Unsigned: 1 or 0.
    Less,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Constant(u32),
    Register(Scalar),
    Binary(Operator, TermId, TermId),
    /// The second if the first is not 0, and else the third.
    Select(TermId, TermId, TermId),
}

struct Node {
    term: Term,
    registers: ScalarSet,
    /// How many operators it has.
    size: u32,
}

#[derive(Default)]
pub(super) struct Terms {
    nodes: Vec<Node>,
    ids: HashMap<Term, TermId>,
}

impl Terms {
    pub fn get(&self, id: TermId) -> Term {
        self.nodes[id.0 as usize].term
    }

    /// The registers that it reads.
    pub fn registers(&self, id: TermId) -> ScalarSet {
        self.nodes[id.0 as usize].registers
    }

    pub fn size(&self, id: TermId) -> u32 {
        self.nodes[id.0 as usize].size
    }

    pub fn constant(&mut self, value: u32) -> TermId {
        self.intern(Term::Constant(value))
    }

    pub fn register(&mut self, register: Scalar) -> TermId {
        self.intern(Term::Register(register))
    }

    /// Where the order makes no difference, a constant comes second.
    pub fn binary(&mut self, operator: Operator, left: TermId, right: TermId) -> TermId {
        let commutes = matches!(operator, Operator::Add | Operator::And | Operator::Equal);
        let rank = |id| (matches!(self.get(id), Term::Constant(_)), id);
        self.intern(match commutes && rank(left) > rank(right) {
            true => Term::Binary(operator, right, left),
            false => Term::Binary(operator, left, right),
        })
    }

    pub fn with_constant(&mut self, operator: Operator, left: TermId, right: u32) -> TermId {
        let right = self.constant(right);
        self.binary(operator, left, right)
    }

    pub fn is_zero(&mut self, id: TermId) -> TermId {
        self.with_constant(Operator::Equal, id, 0)
    }

    pub fn intern(&mut self, term: Term) -> TermId {
        if let Some(&known) = self.ids.get(&term) {
            return known;
        }
        let of = |parts: &[TermId]| Node {
            term,
            registers: parts.iter().fold(0, |all, part| all | self.registers(*part)),
            size: 1 + parts.iter().map(|part| self.size(*part)).sum::<u32>(),
        };
        let node = match term {
            Term::Constant(_) => Node { term, registers: 0, size: 0 },
            Term::Register(register) => Node { term, registers: 1 << register, size: 0 },
            Term::Binary(_, left, right) => of(&[left, right]),
            Term::Select(condition, yes, no) => of(&[condition, yes, no]),
        };
        let id = TermId(self.nodes.len() as u32);
        self.nodes.push(node);
        self.ids.insert(term, id);
        id
    }
}
