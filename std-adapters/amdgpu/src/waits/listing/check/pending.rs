//! The results that may still be on their way at one place in a function.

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
    /// The barrier whose `s_barrier_wait` completes it.
    barrier: Option<i16>,
    /// The fewest instructions that have run since, on any path.
    pub distance: u32,
}

impl Write {
    pub fn new(statement: u32, write: Option<LateWrite>, lane: Lane, target: Target) -> Self {
        let full_at = target.largest_count(lane.counter()).filter(|_| lane.is_ordered());
        let units = write.map_or(0..0, |write| write.registers().units());
        let units = (units.start << 16 | units.end) as u32;
        Self {
            statement,
            write,
            units,
            lane,
            age: 0,
            full_at,
            is_straight: true,
            barrier: None,
            distance: 0,
        }
    }

    pub fn until(self, barrier: i16) -> Self {
        Self { barrier: Some(barrier), ..self }
    }

    pub fn registers(&self) -> Option<Registers> {
        self.write.map(LateWrite::registers)
    }

    /// Whether it must finish before `instruction` can run: that waits for it, or would overflow a
    /// counter that only this can free.
    pub fn finishes_before(&self, instruction: &Instruction) -> bool {
        let fills = || instruction.lanes().any(|lane| lane.counter() == self.lane.counter());
        match instruction.is_wait() {
            true => instruction.fate(self.lane, self.age) == Fate::Retired,
            false => Some(self.age.saturating_add(1)) == self.full_at && fills(),
        }
    }

    fn group(&self) -> (u32, Lane) {
        (self.units, self.lane)
    }

    /// Writes of one kind differ only in their operation and their age.
    fn kind(&self) -> ((u32, Lane), bool) {
        (self.group(), self.is_straight)
    }

    fn key(&self) -> (((u32, Lane), bool), u32) {
        (self.kind(), self.statement)
    }

    /// Keeps the younger of the two, and says whether that changed this one.
    fn take_younger(&mut self, other: &Self) -> bool {
        if self.statement == other.statement {
            let before = (self.age, self.distance);
            (self.age, self.distance) =
                (self.age.min(other.age), self.distance.min(other.distance));
            return before != (self.age, self.distance);
        }
        let is_younger = (other.age, self.statement) < (self.age, other.statement);
        if is_younger {
            *self = *other;
        }
        is_younger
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

    /// Whether the two need the same waits.
    pub fn is_like(&self, other: &Self) -> bool {
        let essence = |write: &Write| (write.key(), write.age);
        self.writes.len() == other.writes.len()
            && self.writes.iter().map(essence).eq(other.writes.iter().map(essence))
    }

    pub fn advance(&mut self, instructions: u32) {
        for write in &mut self.writes {
            write.distance = write.distance.saturating_add(instructions);
        }
    }

    pub fn step(&mut self, instruction: &Instruction) {
        self.writes.retain(|write| !write.finishes_before(instruction));
        for lane in instruction.lanes() {
            for write in self.writes.iter_mut().filter(|write| write.lane == lane) {
                write.age = write.age.saturating_add(1);
            }
        }
    }

    pub fn pass_barrier(&mut self, barrier: i16) {
        self.writes.retain(|write| write.barrier != Some(barrier));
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
        let mut is_in_order = true;
        for at in 0..self.writes.len() {
            if std::mem::take(&mut self.writes[at].is_straight) && at > 0 {
                is_in_order &= self.writes[at - 1].key() < self.writes[at].key();
            }
        }
        if !is_in_order {
            self.writes.sort_by_key(Write::key);
            self.keep_youngest(|a, b| a.key() == b.key());
        }
    }

    /// Takes in what another path brings, and says whether that changed anything.
    pub fn join(&mut self, other: &Self) -> bool {
        if self.writes.is_empty() {
            self.writes.clone_from(&other.writes);
            return !self.writes.is_empty();
        }
        let is_rival = |ours: &Write, theirs: &Write| {
            ours.kind() == theirs.kind()
                && (self.keeps_youngest_only || ours.statement == theirs.statement)
        };
        let (mut at, mut is_changed) = (0, false);
        for write in &other.writes {
            let is_before = |ours: &&Write| !is_rival(ours, write) && ours.key() < write.key();
            at += self.writes[at..].iter().take_while(is_before).count();
            match self.writes.get_mut(at).filter(|ours| is_rival(ours, write)) {
                Some(ours) => is_changed |= ours.take_younger(write),
                None => {
                    self.writes.insert(at, *write);
                    is_changed = true;
                }
            }
        }
        if self.writes.len() > MAX_KEPT_IN_FULL
            && !std::mem::replace(&mut self.keeps_youngest_only, true)
        {
            self.keep_youngest(|a, b| a.kind() == b.kind());
        }
        is_changed
    }

    fn keep_youngest(&mut self, are_rivals: impl Fn(&Write, &Write) -> bool) {
        self.writes.dedup_by(|later, earlier| {
            let are_rivals = are_rivals(later, earlier);
            if are_rivals {
                earlier.take_younger(later);
            }
            are_rivals
        });
    }
}
