//! Sets of waits that share their parts, so that a union costs little however large they are.

use hashbrown::{HashMap, HashSet};

/// Up to this size a set is spelled out, so that equal sets are one and unions of them collapse.
const SPELLED_OUT: usize = 32;

pub(super) type SetId = u32;

enum Set {
    Members(Box<[u32]>),
    Union(Box<[SetId]>),
}

pub(super) struct Sets {
    sets: Vec<Set>,
    spelled_out: HashMap<Box<[u32]>, SetId>,
}

impl Sets {
    pub const EMPTY: SetId = 0;

    pub fn new() -> Self {
        Self { sets: vec![Set::Members(Box::new([]))], spelled_out: HashMap::new() }
    }

    /// The set of `members`, which are sorted and distinct.
    pub fn of(&mut self, members: &[u32]) -> SetId {
        if let Some(&known) = self.spelled_out.get(members) {
            return known;
        }
        let id = self.add(Set::Members(members.into()));
        self.spelled_out.insert(members.into(), id);
        id
    }

    /// The union of `parts`, which it reorders.
    pub fn union(&mut self, parts: &mut Vec<SetId>) -> SetId {
        parts.retain(|part| *part != Self::EMPTY);
        parts.sort_unstable();
        parts.dedup();
        match parts[..] {
            [] => Self::EMPTY,
            [only] => only,
            _ => match self.few_members(parts) {
                Some(members) => self.of(&members),
                None => self.add(Set::Union(parts[..].into())),
            },
        }
    }

    /// The members of a set, sorted.
    pub fn members(&self, set: SetId) -> Vec<u32> {
        let mut members = Vec::new();
        let (mut open, mut seen) = (vec![set], HashSet::<SetId>::new());
        while let Some(set) = open.pop() {
            match &self.sets[set as usize] {
                Set::Members(some) => members.extend(some),
                Set::Union(parts) => open.extend(parts.iter().filter(|part| seen.insert(**part))),
            }
        }
        members.sort_unstable();
        members.dedup();
        members
    }

    fn few_members(&self, parts: &[SetId]) -> Option<Vec<u32>> {
        let mut members = Vec::new();
        for &part in parts {
            let Set::Members(some) = &self.sets[part as usize] else { return None };
            members.extend(some);
        }
        members.sort_unstable();
        members.dedup();
        (members.len() <= SPELLED_OUT).then_some(members)
    }

    fn add(&mut self, set: Set) -> SetId {
        self.sets.push(set);
        (self.sets.len() - 1) as SetId
    }
}
