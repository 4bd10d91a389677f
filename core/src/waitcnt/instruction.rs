//! An instruction, reduced to what it does to the wait counters.

use super::{
    Counter, DecodeError, Lane, Target, operation,
    rules::Rules,
    text::{self, Lowercase},
    wait,
};

/// What one instruction does to the wait counters. The default does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Instruction {
    pub(super) kind: Kind,
    /// How many slots are in use.
    len: u8,
    slots: [Slot; 3],
}

static_assertions::assert_eq_size!(Instruction, u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Kind {
    Other,
    Operation,
    Wait,
    /// Waits for 0 on every counter.
    Idle,
    /// Waits for a count that is in a register.
    UnknownCount,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(super) struct Slot {
    pub counter: Counter,
    /// An operation's lane index, or a wait's count.
    pub value: u8,
}

impl Slot {
    #[inline]
    pub fn lane(self) -> Lane {
        Lane { counter: self.counter, index: self.value }
    }
}

/// What an instruction does to an operation that is pending in one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It stays, with this many younger operations in its lane.
    Pending(u8),
    /// The instruction waits for it.
    Retired,
    /// It leaves `xcnt` with no wait of its own: the wave switched between vector and scalar
    /// memory, or waits for the whole operation.
    Drained,
}

impl Instruction {
    pub(super) const OTHER: Self = Self::empty(Kind::Other);
    pub(super) const IDLE: Self = Self::empty(Kind::Idle);
    pub(super) const UNKNOWN_COUNT: Self = Self::empty(Kind::UnknownCount);

    /// Decodes one instruction, with or without a `;` or `//` comment. Text that is neither a
    /// memory operation nor a wait gives the default value; operands that do not bear on the
    /// counters are not checked. Time is linear in the length of `line`.
    ///
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// If a count is malformed, too large or not a constant, or if `target` has no such wait or
    /// kind of operation.
    pub fn decode(line: &str, target: Target) -> Result<Self, DecodeError<'_>> {
        let rules = Rules::of(target);
        let whole = text::code(line);
        let (mnemonic, operands) = text::split_word(whole);
        let lowercase = Lowercase::new(mnemonic);
        match lowercase.bytes() {
            name if name.starts_with(b"v_interp_") && rules.interp_waits => {
                wait::decode_interp(operands)
            }
            [b'v', b'_', ..] => Ok(Self::OTHER),
            name if name.starts_with(b"s_wait") => {
                wait::decode(&wait::Line { whole, lowercase_mnemonic: name, operands }, rules)
            }
            name => {
                operation::decode(name, operands, rules).ok_or(DecodeError::NotOnTarget(mnemonic))
            }
        }
    }

    /// Whether this raises a counter.
    ///
    /// **Handler-safe.**
    #[inline]
    pub const fn is_operation(&self) -> bool {
        matches!(self.kind, Kind::Operation)
    }

    /// Whether this is a wait on the counters, even one that lets everything stay in flight.
    ///
    /// **Handler-safe.**
    #[inline]
    pub const fn is_wait(&self) -> bool {
        matches!(self.kind, Kind::Wait | Kind::Idle | Kind::UnknownCount)
    }

    /// Whether this wait takes its count from a register, as gfx10 allows. It retires nothing.
    ///
    /// **Handler-safe.**
    pub const fn has_unknown_count(&self) -> bool {
        matches!(self.kind, Kind::UnknownCount)
    }

    /// The lanes that this operation joins, at most one per counter.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn lanes(&self) -> impl Iterator<Item = Lane> {
        let slots = if self.is_operation() { self.slots() } else { &[] };
        slots.iter().map(|slot| slot.lane())
    }

    /// How far this makes `counter` fall, if it waits on it. A count is at most 62.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn count(&self, counter: Counter) -> Option<u8> {
        match self.kind {
            Kind::Idle => Some(0),
            Kind::Wait => self.slots().iter().find(|s| s.counter == counter).map(|s| s.value),
            _ => None,
        }
    }

    /// What this does to an operation that has `younger` ones behind it in `lane`. It is the
    /// tracker's rule for one operation, for analyses that follow many paths at once.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn fate(&self, lane: Lane, younger: u8) -> Fate {
        let joined = self.lanes().find(|joined| joined.counter == lane.counter);
        match (joined, self.count(lane.counter)) {
            (Some(joined), _) if joined == lane => Fate::Pending(younger.saturating_add(1)),
            (Some(_), _) if lane.counter.holds_one_lane() => Fate::Drained,
            _ if self.kind == Kind::Idle && lane.counter == Counter::X => Fate::Drained,
            (_, Some(count)) if lane.is_finished(count, younger.into()) => Fate::Retired,
            _ => Fate::Pending(younger),
        }
    }

    #[inline]
    pub(super) fn slots(&self) -> &[Slot] {
        self.slots.get(..self.len.into()).unwrap_or(&self.slots)
    }

    pub(super) fn operation(lanes: [Option<Lane>; 3]) -> Self {
        Self::filled(Kind::Operation, lanes.into_iter().flatten().map(|l| (l.counter, l.index)))
    }

    pub(super) fn wait(limits: impl IntoIterator<Item = Option<(Counter, u8)>>) -> Self {
        Self::filled(Kind::Wait, limits.into_iter().flatten())
    }

    const fn empty(kind: Kind) -> Self {
        Self { kind, len: 0, slots: [Slot { counter: Counter::Vm, value: 0 }; 3] }
    }

    fn filled(kind: Kind, values: impl Iterator<Item = (Counter, u8)>) -> Self {
        let mut instruction = Self::empty(kind);
        for (slot, (counter, value)) in instruction.slots.iter_mut().zip(values) {
            *slot = Slot { counter, value };
            instruction.len += 1;
        }
        instruction
    }
}

impl Default for Instruction {
    fn default() -> Self {
        Self::OTHER
    }
}
