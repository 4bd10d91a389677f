//! Adding. A new stack is written where nobody looks, and one swap of an empty slot publishes it.
//! So no slot is ever busy, and whoever loses the swap can compare with the winner at once.

use super::{PREFIX, StackTableView, Word};
use crate::sync::{Ordering, count};

/// The most slots that one add looks at.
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
        let added = if allowed { self.probe(frames, weight as usize) } else { None };
        if added.is_none() {
            self.0.header.dropped.add(weight);
        }
        added
    }

    /// For tests and benchmarks: what decides a stack's slot. No product waits for another, and a
    /// key that moves on makes each depend on its position.
    #[doc(hidden)]
    #[inline]
    pub fn hash(frames: &[u64]) -> u64 {
        const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
        let fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        let (pairs, odd) = frames.as_chunks::<2>();
        let (mut sum, mut key) = (frames.len() as u64, 0x243f_6a88_85a3_08d3_u64);
        for [a, b] in pairs {
            sum = sum.wrapping_add(fold(a ^ key, b.wrapping_sub(key)));
            key = key.wrapping_add(STEP);
        }
        fold(sum ^ STEP, odd.first().unwrap_or(&0) ^ key)
    }

    /// The steps between slots grow by one, which avoids long runs and reaches every slot of a
    /// small table.
    #[inline]
    fn probe(&self, frames: &[u64], weight: usize) -> Option<Added> {
        let (index, hash) = (self.index(), Self::hash(frames) as usize);
        let tag_bits = self.capacity().wrapping_neg();
        let (mut id, mut written) = (hash, None);
        for step in 0..PROBES.min(index.len()) {
            id = id.wrapping_add(step) & (index.len() - 1);
            let slot = index.get(id)?.atomic();
            // Acquire: pairs with the swap below, to see the stack.
            let mut seen = slot.load(Ordering::Acquire);
            if seen == 0 {
                let place = written.or_else(|| self.write(frames, weight))?;
                written = Some(place);
                let ours = hash & tag_bits | place;
                // Release: pairs with the loads of a slot here and in `get`. Acquire: as above.
                match slot.compare_exchange(0, ours, Ordering::Release, Ordering::Acquire) {
                    Ok(_) => {
                        return Some(Added { id: id as u32, count: weight as u64, is_new: true });
                    }
                    Err(winner) => seen = winner,
                }
            }
            if (seen ^ hash) & tag_bits == 0
                && let Some((count, stored)) = self.stack(seen)
                && same(stored, frames)
            {
                let before = count.load(Ordering::Relaxed);
                let sum = count::add(count, before, weight, count::MAX_COUNT).ok()?;
                return Some(Added { id: id as u32, count: sum as u64, is_new: false });
            }
        }
        None
    }

    /// Writes a stack into words of its own, and returns their place.
    #[inline]
    fn write(&self, frames: &[u64], weight: usize) -> Option<usize> {
        let (used, first, needed) =
            (&self.0.header.used, self.index().len(), PREFIX + frames.len());
        let room = |used: usize| self.0.slots.get(first..)?.get(used..)?.get(..needed);
        // Relaxed: it only has to give each word once. Looking first keeps refusals from wrapping
        // it, and from taking words that a shorter stack could use.
        room(used.load(Ordering::Relaxed))?;
        let start = used.fetch_add(needed, Ordering::Relaxed);
        let ([count, len], words) = room(start)?.split_first_chunk::<PREFIX>()?;
        count.set_number(weight);
        len.set_number(frames.len());
        words.iter().zip(frames).for_each(|(word, frame)| word.set_frame(*frame));
        Some(first + start)
    }
}

#[inline(always)]
fn same(stored: &[Word], frames: &[u64]) -> bool {
    let differences = stored.iter().zip(frames).map(|(word, frame)| word.frame() ^ frame);
    stored.len() == frames.len() && differences.fold(0, |all, bits| all | bits) == 0
}
