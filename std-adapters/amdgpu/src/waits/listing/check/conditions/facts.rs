//! What is known of the scalar registers on some paths.

use std::collections::BTreeMap;

use super::{
    terms::{Operator, Scalar, ScalarSet, Term, TermId, Terms},
    values::Values,
};

/// A register is defined by an expression of at most this many operators. Of a larger one only
/// the values are kept.
const MAX_TERM_SIZE: u32 = 8;
/// How many expressions can have known values at once.
const MAX_KNOWN: usize = 32;

/// The default knows nothing.
#[derive(Clone, Default, PartialEq)]
pub(in crate::waits::listing::check) struct Facts {
    /// Registers that equal an expression of registers which are not in this map.
    definitions: BTreeMap<Scalar, TermId>,
    known: BTreeMap<TermId, Values>,
}

impl Facts {
    /// How much is known.
    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// `id` with each defined register replaced by its definition.
    fn expand(&self, terms: &mut Terms, id: TermId) -> TermId {
        match terms.get(id) {
            Term::Constant(_) => id,
            Term::Register(register) => self.definitions.get(&register).copied().unwrap_or(id),
            Term::Binary(operator, left, right) => {
                let [left, right] = [left, right].map(|part| self.expand(terms, part));
                terms.binary(operator, left, right)
            }
            Term::Select(condition, yes, no) => {
                let [condition, yes, no] = [condition, yes, no].map(|p| self.expand(terms, p));
                terms.intern(Term::Select(condition, yes, no))
            }
        }
    }

    fn values(&self, terms: &Terms, id: TermId) -> Values {
        let of = |part| self.values(terms, part);
        let computed = match terms.get(id) {
            Term::Constant(value) => Values::only(value),
            Term::Register(register) => {
                self.definitions.get(&register).map_or_else(Values::any, |it| of(*it))
            }
            Term::Binary(operator, left, right) => apply(operator, &of(left), &of(right)),
            Term::Select(condition, yes, no) => match of(condition) {
                condition if condition.max() == 0 => of(no),
                condition if condition.min() > 0 => of(yes),
                _ => of(yes).union(&of(no)),
            },
        };
        match self.known.get(&id) {
            Some(known) => known.intersection(&computed),
            None => computed,
        }
    }

    fn record(&mut self, id: TermId, values: Values) {
        if !values.is_any() && (self.known.len() < MAX_KNOWN || self.known.contains_key(&id)) {
            self.known.insert(id, values);
        }
    }

    pub(super) fn assign(&mut self, terms: &mut Terms, register: Scalar, formula: TermId) {
        let term = self.expand(terms, formula);
        let values = self.values(terms, term);
        self.forget(terms, 1 << register);
        if terms.registers(term) & 1 << register == 0 && terms.size(term) <= MAX_TERM_SIZE {
            self.definitions.insert(register, term);
        } else {
            self.record(terms.register(register), values);
        }
    }

    /// Drops all that depends on `registers`. A register that they define keeps its values.
    pub(super) fn forget(&mut self, terms: &mut Terms, registers: ScalarSet) {
        self.definitions.retain(|register, _| registers & 1 << register == 0);
        let reads_them = |(_, term): &(&Scalar, &TermId)| terms.registers(**term) & registers != 0;
        let orphans = self.definitions.iter().filter(reads_them);
        let orphans = Vec::from_iter(orphans.map(|(it, term)| (*it, self.values(terms, *term))));
        self.known.retain(|term, _| terms.registers(*term) & registers == 0);
        for (register, values) in orphans {
            self.definitions.remove(&register);
            self.record(terms.register(register), values);
        }
    }

    /// Learns whether `condition` holds. Returns whether that is possible.
    pub(super) fn assume(&mut self, terms: &mut Terms, condition: TermId, holds: bool) -> bool {
        let term = self.expand(terms, condition);
        self.narrow(terms, term, &truth(holds))
    }

    /// Learns that `id` has one of the `allowed` values, and what follows for its parts.
    fn narrow(&mut self, terms: &Terms, id: TermId, allowed: &Values) -> bool {
        let before = self.values(terms, id);
        let values = before.intersection(allowed);
        if values.is_empty() || values == before {
            return !values.is_empty();
        }
        let is_possible = match terms.get(id) {
            Term::Binary(operator, left, right) => {
                let [lefts, rights] = [left, right].map(|part| self.values(terms, part));
                let [lefts, rights] = operands(operator, &values, &lefts, &rights);
                self.narrow(terms, left, &lefts) && self.narrow(terms, right, &rights)
            }
            Term::Select(condition, yes, no) => {
                let fits = |arm| !self.values(terms, arm).intersection(&values).is_empty();
                match (fits(yes), fits(no)) {
                    (true, true) => true,
                    (holds, _) => {
                        self.narrow(terms, condition, &truth(holds))
                            && self.narrow(terms, if holds { yes } else { no }, &values)
                    }
                }
            }
            Term::Constant(_) | Term::Register(_) => true,
        };
        if self.values(terms, id) != values {
            self.record(id, values);
        }
        is_possible
    }

    /// What holds on the paths of both. With `widens`, values that would grow are dropped, so that
    /// a loop does not count through them all.
    pub(super) fn join(&self, terms: &mut Terms, other: &Self, widens: bool) -> Self {
        let mut joined = Self::default();
        let mut candidates = Vec::from_iter(self.known.keys().copied());
        for (register, term) in &self.definitions {
            match other.definitions.get(register) == Some(term) {
                true => _ = joined.definitions.insert(*register, *term),
                false => candidates.push(terms.register(*register)),
            }
        }
        for id in candidates {
            let ours = self.values(terms, id);
            let both = ours.union(&other.values(terms, id));
            if !widens || both == ours {
                // Unchanged facts must compare equal.
                let stored = self.known.get(&id).filter(|_| both == ours).cloned();
                joined.record(id, stored.unwrap_or(both));
            }
        }
        joined
    }
}

fn truth(holds: bool) -> Values {
    if holds { Values::between(1, u32::MAX) } else { Values::only(0) }
}

fn apply(operator: Operator, left: &Values, right: &Values) -> Values {
    let boolean = |can_fail: bool, can_hold: bool| match (can_fail, can_hold) {
        (true, true) => Values::between(0, 1),
        (_, holds) => Values::only(holds.into()),
    };
    match (operator, left.single(), right.single()) {
        (Operator::Add, _, Some(amount)) => left.plus(amount),
        (Operator::And, Some(left), Some(right)) => Values::only(left & right),
        (Operator::ShiftRight, Some(left), Some(bits)) => Values::only(left.wrapping_shr(bits)),
        (Operator::Equal, a, b) => {
            boolean(a.is_none() || a != b, !left.intersection(right).is_empty())
        }
        (Operator::Less, ..) => boolean(left.max() >= right.min(), left.min() < right.max()),
        // The bound that a mask gives is ignored, so that code kept for larger values is still checked.
        _ => Values::any(),
    }
}

/// The values that the operands can have, given those of the result.
fn operands(operator: Operator, result: &Values, left: &Values, right: &Values) -> [Values; 2] {
    let other_than = |values: &Values| match values.single() {
        Some(value) => Values::between(value.wrapping_add(1), value.wrapping_sub(1)),
        None => Values::any(),
    };
    match (operator, result.single(), right.single()) {
        (Operator::Add, _, Some(amount)) => [result.plus(amount.wrapping_neg()), Values::any()],
        (Operator::Equal, Some(0), _) => [other_than(right), other_than(left)],
        (Operator::Equal, Some(_), _) => [right.clone(), left.clone()],
        (Operator::Less, Some(0), _) => {
            [Values::between(right.min(), u32::MAX), Values::between(0, left.max())]
        }
        (Operator::Less, Some(_), _) => [
            Values::between(0, right.max().wrapping_sub(1)),
            Values::between(left.min().wrapping_add(1), u32::MAX),
        ],
        _ => [Values::any(), Values::any()],
    }
}
