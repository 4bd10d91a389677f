//! Splitting a set into passes.
//!
//! A *bank* is the registers of one instance of one block. Banks fill independently, with *pairs*
//! (a base and its accumulator) and *singles*. Each pass takes as many pairs as fit, and singles
//! take what is left. A pass then has a register spare only when no single remains and no pair
//! fits, so no split has fewer passes.

use core::{fmt, iter::FusedIterator, ops::Range};

use super::{BlockLimit, Event, Slot};

/// Why no number of passes can count an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PassError {
    /// The limits do not list this event's block.
    UnknownBlock(Event),
    /// This event has flags, and its block does not accumulate.
    IllegalFlags(Event),
    /// This event's block has no register, or only one where an accumulator needs two.
    TooFewRegisters(Event),
}

impl fmt::Display for PassError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (event, cause) = match self {
            Self::UnknownBlock(event) => (event, "the limits do not list the block"),
            Self::IllegalFlags(event) => (event, "the block takes no flags"),
            Self::TooFewRegisters(event) => (event, "the block has too few registers"),
        };
        write!(f, "cannot count event {} of block {}: {cause}", event.id, event.block.0)
    }
}

impl core::error::Error for PassError {}

/// The passes of a set, first to last. Making one costs nothing; walking it takes time in
/// proportion to the set.
///
/// **Handler-safe.**
#[derive(Clone, Debug)]
pub struct Passes<'a> {
    slots: &'a [Slot],
    limits: &'a [BlockLimit],
    remaining: Range<usize>,
}

impl<'a> Passes<'a> {
    pub(super) fn new(slots: &'a [Slot], limits: &'a [BlockLimit]) -> Result<Self, PassError> {
        let (mut rest, mut count) = (slots, 0);
        while let Some(bank) = Bank::take(&mut rest, limits) {
            count = count.max(bank.passes()?);
        }
        Ok(Self { slots, limits, remaining: 0..count })
    }
}

impl<'a> Iterator for Passes<'a> {
    type Item = Pass<'a>;

    #[inline]
    fn next(&mut self) -> Option<Pass<'a>> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Pass<'a>> {
        Some(Pass {
            number: self.remaining.nth(skipped)?,
            limits: self.limits,
            later_banks: self.slots,
            bank: &[],
            pairs: Share::default(),
            singles: Share::default(),
        })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.remaining.size_hint()
    }
}

impl ExactSizeIterator for Passes<'_> {
    #[inline]
    fn len(&self) -> usize {
        self.remaining.end.saturating_sub(self.remaining.start)
    }
}

impl FusedIterator for Passes<'_> {}

/// The slots of one pass, in register order. [`Slot::result`] is a place in the whole set's results,
/// and each place comes up in exactly one pass.
///
/// **Handler-safe.**
#[derive(Clone, Debug)]
pub struct Pass<'a> {
    number: usize,
    limits: &'a [BlockLimit],
    later_banks: &'a [Slot],
    /// What is left of the current bank.
    bank: &'a [Slot],
    /// Counted in slots, two to a pair.
    pairs: Share,
    singles: Share,
}

impl Iterator for Pass<'_> {
    type Item = Slot;

    fn next(&mut self) -> Option<Slot> {
        loop {
            while let Some((&slot, rest)) = self.bank.split_first() {
                self.bank = rest;
                let paired = slot.flags() != 0 || rest.first().is_some_and(is_accumulator);
                let share = if paired { &mut self.pairs } else { &mut self.singles };
                if share.takes_next() {
                    return Some(slot);
                }
            }
            let bank = Bank::take(&mut self.later_banks, self.limits)?;
            let (pairs_from, singles_from) = bank.served_by(self.number);
            let (pairs_to, singles_to) = bank.served_by(self.number.saturating_add(1));
            self.bank = bank.slots;
            self.pairs = Share { seen: 0, ours: pairs_from..pairs_to };
            self.singles = Share { seen: 0, ours: singles_from..singles_to };
        }
    }
}

impl FusedIterator for Pass<'_> {}

/// Which of a bank's slots of one kind belong to a pass.
#[derive(Clone, Debug, Default)]
struct Share {
    seen: usize,
    ours: Range<usize>,
}

impl Share {
    fn takes_next(&mut self) -> bool {
        let taken = self.ours.contains(&self.seen);
        self.seen = self.seen.wrapping_add(1);
        taken
    }
}

fn is_accumulator(slot: &Slot) -> bool {
    slot.flags() != 0 && !slot.is_internal()
}

struct Bank<'a> {
    slots: &'a [Slot],
    limit: Option<BlockLimit>,
    /// The first accumulator, or else the first event: the one that an error names.
    neediest: Event,
    pairs: usize,
}

impl<'a> Bank<'a> {
    /// Splits the first bank off `rest`.
    fn take(rest: &mut &'a [Slot], limits: &[BlockLimit]) -> Option<Self> {
        let first = rest.first()?;
        let len = rest.iter().take_while(|slot| slot.bank() == first.bank()).count();
        let (slots, later) = rest.split_at_checked(len)?;
        *rest = later;
        let neediest = slots.iter().find(|slot| is_accumulator(slot)).unwrap_or(first).event();
        Some(Self {
            slots,
            limit: limits.iter().find(|limit| limit.block == neediest.block).copied(),
            neediest,
            pairs: slots.iter().filter(|slot| is_accumulator(slot)).count(),
        })
    }

    fn passes(&self) -> Result<usize, PassError> {
        let limit = self.limit.ok_or(PassError::UnknownBlock(self.neediest))?;
        if self.pairs > 0 && !limit.accumulates {
            return Err(PassError::IllegalFlags(self.neediest));
        }
        let passes_for = |items: usize, each: u16| match (items, each) {
            (0, _) => Ok(0),
            (_, 0) => Err(PassError::TooFewRegisters(self.neediest)),
            _ => Ok(items.div_ceil(usize::from(each))),
        };
        let for_pairs = passes_for(self.pairs, limit.registers / 2)?;
        Ok(for_pairs.max(passes_for(self.slots.len(), limit.registers)?))
    }

    /// How many registers the first `passes` passes give to pairs, and how many they offer singles.
    fn served_by(&self, passes: usize) -> (usize, usize) {
        let registers = self.limit.map_or(0, |limit| usize::from(limit.registers));
        let to_pairs = self.pairs.min(passes.saturating_mul(registers / 2)).saturating_mul(2);
        (to_pairs, passes.saturating_mul(registers).saturating_sub(to_pairs))
    }
}
