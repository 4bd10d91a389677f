//! The results that may still be on their way at one place in a function.

use std::cmp::{Ordering, Reverse};

use crate::waitcnt::{Fate, Instruction, Lane, LateWrite, Registers, Target};

/// Past this many, only the youngest write to each run of registers is kept. The wait that it needs
/// cures the older ones too, so no use goes unreported.
const MAX_KEPT_IN_FULL: usize = 128;

/// The most registers in one operand.
const LONGEST_RUN: usize = 32;

/// An operation, in one of the lanes that it has joined.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Write {
    pub statement: u32,
    /// `None` for a store that its function has to wait for before it returns.
    pub write: Option<LateWrite>,
    /// The first and the last of its registers, in one number to sort by.
    units: u32,
    pub lane: Lane,
    /// The fewest younger operations that its lane holds on any path.
    pub age: u8,
    /// The age at which the counter is full, so that it must have finished.
    full_at: Option<u8>,
    /// Whether it came with no branch on the way.
    pub is_straight: bool,
}

impl Write {
    pub fn new(statement: u32, write: Option<LateWrite>, lane: Lane, target: Target) -> Self {
        let full_at = target.largest_count(lane.counter()).filter(|_| lane.is_ordered());
        let units = write.map_or(0..0, |write| write.registers().units());
        let units = (units.start << 16 | units.end) as u32;
        Self { statement, write, units, lane, age: 0, full_at, is_straight: true }
    }

    pub fn registers(&self) -> Option<Registers> {
        self.write.map(LateWrite::registers)
    }

    fn group(&self) -> (u32, Lane) {
        (self.units, self.lane)
    }

    fn key(&self) -> ((u32, Lane), u32, bool) {
        (self.group(), self.statement, self.is_straight)
    }
}

/// Sorted by key, with each key once.
#[derive(Clone, Default)]
pub(super) struct Pending {
    writes: Vec<Write>,
    /// Once set it stays, so that a place's state only ever grows.
    keeps_youngest_only: bool,
}

impl Pending {
    pub fn all(&self) -> &[Write] {
        &self.writes
    }

    pub fn clear(&mut self) {
        self.writes.clear();
    }

    /// A copy to step through a block.
    pub fn copy_to(&self, other: &mut Self) {
        other.writes.clone_from(&self.writes);
    }

    /// The writes to any of `used`, each with the registers in common.
    pub fn to(&self, used: Registers) -> impl Iterator<Item = (&Write, Registers)> {
        let (start, end) = (used.units().start, used.units().end);
        let start_of = |write: &Write| (write.units >> 16) as usize;
        let first = self.writes.partition_point(|write| start_of(write) + LONGEST_RUN <= start);
        let nearby = self.writes[first..].iter().take_while(move |write| start_of(write) < end);
        nearby.filter_map(move |write| Some((write, write.registers()?.overlap(used)?)))
    }

    pub fn step(&mut self, instruction: &Instruction) {
        let mut lanes = instruction.lanes();
        let joined = [(); 3].map(|()| lanes.next());
        self.writes.retain_mut(|write| {
            if joined.contains(&Some(write.lane)) {
                write.age = write.age.saturating_add(1);
                Some(write.age) != write.full_at
            } else {
                !instruction.is_wait() || instruction.fate(write.lane, write.age) != Fate::Retired
            }
        });
    }

    pub fn add(&mut self, write: Write) {
        let first = self.writes.partition_point(|other| other.group() < write.group());
        let alike = self.writes[first..].iter().take_while(|other| other.group() == write.group());
        let mut alike = first..first + alike.count();
        if self.writes.len() >= MAX_KEPT_IN_FULL {
            self.writes.drain(alike);
            alike = first..first;
        }
        match self.writes[alike].binary_search_by_key(&write.key(), Write::key) {
            Ok(at) => self.writes[first + at] = write,
            Err(at) => self.writes.insert(first + at, write),
        }
    }

    pub fn cross_branch(&mut self) {
        self.writes.dedup_by(|later, earlier| {
            (later.is_straight, earlier.is_straight) = (false, false);
            let is_same = later.statement == earlier.statement && later.lane == earlier.lane;
            if is_same {
                earlier.age = earlier.age.min(later.age);
            }
            is_same
        });
        if let [only] = &mut self.writes[..] {
            only.is_straight = false;
        }
    }

    /// Takes in what another path brings, and says whether that changed anything.
    pub fn join(&mut self, other: &Self, [scratch, thinned]: &mut [Vec<Write>; 2]) -> bool {
        if self.writes.is_empty() && !self.keeps_youngest_only {
            self.writes.clone_from(&other.writes);
            return !self.writes.is_empty();
        }
        scratch.clear();
        let (mut ours, mut theirs) = (&self.writes[..], &other.writes[..]);
        while let ([a, a_rest @ ..], [b, b_rest @ ..]) = (ours, theirs) {
            let write;
            (write, ours, theirs) = match a.key().cmp(&b.key()) {
                Ordering::Less => (*a, a_rest, theirs),
                Ordering::Greater => (*b, ours, b_rest),
                Ordering::Equal => (Write { age: a.age.min(b.age), ..*a }, a_rest, b_rest),
            };
            scratch.push(write);
        }
        scratch.extend_from_slice(ours);
        scratch.extend_from_slice(theirs);
        self.keeps_youngest_only |= scratch.len() > MAX_KEPT_IN_FULL;
        if self.keeps_youngest_only {
            keep_youngest(scratch, thinned);
            std::mem::swap(scratch, thinned);
        }
        let is_changed = *scratch != self.writes;
        if is_changed {
            self.writes.clone_from(scratch);
        }
        is_changed
    }
}

/// Keeps for each run and lane the youngest write that came straight, and the youngest that did not.
fn keep_youngest(writes: &[Write], kept: &mut Vec<Write>) {
    kept.clear();
    for alike in writes.chunk_by(|a, b| a.group() == b.group()) {
        if let [only] = alike {
            kept.push(*only);
            continue;
        }
        let youngest = |is_straight| {
            let alike = alike.iter().filter(|write| write.is_straight == is_straight);
            alike.min_by_key(|write| (write.age, Reverse(write.statement))).map(Write::key)
        };
        let youngest = [youngest(false), youngest(true)];
        kept.extend(alike.iter().filter(|write| youngest.contains(&Some(write.key()))));
    }
}
