//! Adding. A new stack is written where nobody looks, and one swap of an empty slot publishes it.
//! So no slot is ever busy, and whoever loses the swap can compare with the winner at once.

use super::{PREFIX, StackTableView, Word, word};
use crate::sync::{Ordering, count};

/// A search starts at a hash of the depth and this many first frames, which tell most stacks apart.
const QUICK_FRAMES: usize = 4;
/// How many slots an add looks at from there, before it hashes every frame.
const QUICK_PROBES: usize = 2;
/// How many it looks at after that.
const PROBES: usize = 64;

/// What became of a stack that was added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Added {
    /// The stack's id in this table, for [`get`](StackTableView::get).
    pub id: u32,
    /// The stack's count, with this add.
    pub count: u64,
    /// Whether this add is the one that put the stack in.
    pub is_new: bool,
}

impl StackTableView {
    /// Counts one sample of a stack, if there is room. **Handler-safe.**
    #[inline]
    pub fn add(&self, frames: &[u64]) -> Option<Added> {
        self.add_weighted(frames, 1)
    }

    /// Counts `weight` samples of a stack, if there is room. A weight of zero only gives the stack
    /// an id. A weight of 2<sup>48</sup> or more (2<sup>16</sup> on 32 bits) is also refused if it
    /// loses 16 races in a row for the count. **Handler-safe.**
    #[inline]
    pub fn add_weighted(&self, frames: &[u64], weight: u64) -> Option<Added> {
        let allowed = weight <= Self::MAX_COUNT && frames.len() <= Self::MAX_FRAMES;
        let search = Search { table: self, frames, weight: weight as usize, written: None };
        let added = if allowed { search.quickly() } else { None };
        if added.is_none() {
            self.0.header.dropped.add(weight);
        }
        added
    }

    /// For tests and benchmarks: the hash of a whole stack.
    #[doc(hidden)]
    #[inline]
    pub fn hash(frames: &[u64]) -> u64 {
        hash(frames, frames.len())
    }
}

/// One add. Slots never change once they are set, so every add of a stack goes the same way, and
/// none passes the stack's slot.
struct Search<'a> {
    table: &'a StackTableView,
    frames: &'a [u64],
    weight: usize,
    /// Where the stack was written, for a slot that another add then won.
    written: Option<usize>,
}

/// What a slot did with a stack.
enum Offer {
    /// It was counted, or has to be refused.
    Settled(Option<Added>),
    /// The slot has another stack, of another hash.
    Passed,
    /// The slot has another stack, of the same hash.
    Alike,
}

impl Search<'_> {
    #[inline(always)]
    fn quickly(mut self) -> Option<Added> {
        let hash = match self.frames.first_chunk::<QUICK_FRAMES>() {
            Some(first) => hash(first, self.frames.len()),
            None => StackTableView::hash(self.frames),
        } as usize;
        for step in 0..QUICK_PROBES {
            match self.offer(hash.wrapping_add(step), hash) {
                Offer::Settled(added) => return added,
                Offer::Passed => {}
                Offer::Alike => break,
            }
        }
        self.by_every_frame()
    }

    /// The steps between slots grow by one, which avoids long runs and reaches every slot of a
    /// small table.
    #[inline(never)]
    fn by_every_frame(mut self) -> Option<Added> {
        let hash = StackTableView::hash(self.frames) as usize;
        let mut place = hash;
        for step in 0..PROBES.min(self.table.index().len()) {
            place = place.wrapping_add(step);
            if let Offer::Settled(added) = self.offer(place, hash) {
                return added;
            }
        }
        None
    }

    #[inline(always)]
    fn offer(&mut self, place: usize, hash: usize) -> Offer {
        let (index, tag_bits) = (self.table.index(), self.table.capacity().wrapping_neg());
        let id = place & index.len().wrapping_sub(1);
        let Some(slot) = index.get(id).map(Word::atomic) else { return Offer::Settled(None) };
        let added = |count: usize, is_new| Added { id: id as u32, count: count as u64, is_new };
        // Acquire: pairs with the swap below, to see the stack.
        let mut seen = slot.load(Ordering::Acquire);
        if seen == 0 {
            self.written = self.written.or_else(|| self.write());
            let Some(written) = self.written else { return Offer::Settled(None) };
            let ours = hash & tag_bits | written;
            // Release: pairs with the loads of a slot here and in `stack_of`. Acquire: as above.
            match slot.compare_exchange(0, ours, Ordering::Release, Ordering::Acquire) {
                Ok(_) => return Offer::Settled(Some(added(self.weight, true))),
                Err(winner) => seen = winner,
            }
        }
        if (seen ^ hash) & tag_bits != 0 {
            return Offer::Passed;
        }
        match self.table.stack(seen) {
            Some((count, stored)) if word::same(stored, self.frames) => {
                let before = count.load(Ordering::Relaxed);
                let sum = count::add(count, before, self.weight, count::MAX_COUNT);
                Offer::Settled(sum.ok().map(|sum| added(sum, false)))
            }
            _ => Offer::Alike,
        }
    }

    /// Writes the stack into words of its own, and returns their place.
    #[inline]
    fn write(&self) -> Option<usize> {
        let (storage, first) = (&self.table.0, self.table.index().len());
        let (used, needed) = (&storage.header.used, PREFIX + self.frames.len());
        let room = |used: usize| storage.slots.get(first..)?.get(used..)?.get(..needed);
        // Relaxed: it only has to give each word once. Looking first keeps refusals from wrapping
        // it, and from taking words that a shorter stack could use.
        room(used.load(Ordering::Relaxed))?;
        let start = used.fetch_add(needed, Ordering::Relaxed);
        let ([count, len], words) = room(start)?.split_first_chunk::<PREFIX>()?;
        count.set_number(self.weight);
        len.set_number(self.frames.len());
        word::copy(words, self.frames);
        Some(first + start)
    }
}

/// No product waits for another, and a key that moves on makes each depend on its position.
#[inline(always)]
fn hash(frames: &[u64], depth: usize) -> u64 {
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    let (pairs, odd) = frames.as_chunks::<2>();
    let (mut sum, mut key) = (depth as u64, 0x243f_6a88_85a3_08d3_u64);
    for [a, b] in pairs {
        sum = sum.wrapping_add(fold(a ^ key, b.wrapping_sub(key)));
        key = key.wrapping_add(STEP);
    }
    fold(sum ^ STEP, odd.first().unwrap_or(&0) ^ key)
}
