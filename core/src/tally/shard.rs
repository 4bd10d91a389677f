//! Adding: where a key's search starts, and how it goes on.

use super::{
    TallyView,
    slot::{Key, Offer, Slot},
};
use crate::sync::count::{LIGHT, MAX_COUNT};

/// The most slots that one add looks at.
const PROBES: usize = 64;

/// A way to add to a tally that starts each key's search in one part of it, so that threads with
/// different shards seldom share a cache line.
///
/// A key takes a slot in each shard that sees it, and reads add those up. Sharing a shard is as
/// correct as sharing the tally.
///
/// ```
/// use sigring_core::tally::{Entry, Tally};
///
/// let tally = Tally::<256>::new();
/// std::thread::scope(|scope| {
///     for thread in 0..3 {
///         let shard = tally.shard(thread, 2);
///         scope.spawn(move || shard.add(0, 0x4000));
///     }
/// });
/// let mut buffer = [Entry::default()];
/// assert_eq!(tally.read(0, &mut buffer).unwrap()[0].count, 3);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Shard<'a> {
    pub(super) tally: &'a TallyView,
    /// The part's first slot, a multiple of its length.
    first: usize,
    /// The part's length, a power of two, less one.
    mask: usize,
}

/// Multiplies and folds the halves together, so that every bit of the key reaches the low bits.
#[inline(always)]
fn hash(index: u32, address: u64) -> usize {
    let product = u128::from(address ^ 0x243f_6a88_85a3_08d3)
        * u128::from(u64::from(index) ^ 0x9e37_79b9_7f4a_7c15);
    (product as u64 ^ (product >> 64) as u64) as usize
}

impl<'a> Shard<'a> {
    #[inline]
    pub(super) fn new(tally: &'a TallyView, number: usize, shards: usize) -> Self {
        let capacity = tally.capacity();
        let len = capacity >> shards.min(capacity).next_power_of_two().trailing_zeros();
        Self { tally, first: number.wrapping_mul(len) & (capacity - 1), mask: len - 1 }
    }

    /// As [`TallyView::add`]. **Handler-safe.**
    #[inline]
    pub fn add(&self, index: u32, address: u64) -> bool {
        self.add_weighted(index, address, 1)
    }

    /// As [`TallyView::add_weighted`]. **Handler-safe.**
    #[inline]
    pub fn add_weighted(&self, index: u32, address: u64, weight: u64) -> bool {
        self.count::<false>(Key::new(index, address, 0), weight)
    }

    /// With `IS_OWNED`, the caller is the key's owner.
    #[inline(always)]
    pub(super) fn count<const IS_OWNED: bool>(&self, key: Key, weight: u64) -> bool {
        let home = self.first | hash(key.index(), key.address) & self.mask;
        // Nearly every add ends in one of two slots, so those are tried without a call.
        if (1..=LIGHT as u64).contains(&weight) {
            let offer = |place| self.tally.slot(place).offer::<IS_OWNED>(key, weight as usize);
            match offer(home) {
                Offer::Counted => return true,
                Offer::Passed if offer(home + 1) == Offer::Counted => return true,
                Offer::Passed | Offer::Refused => {}
            }
        }
        self.tally.probe::<IS_OWNED>(home, key, weight)
    }

    /// As [`TallyView::add_slice`]. **Handler-safe.**
    #[inline]
    pub fn add_slice(&self, index: u32, addresses: &[u64]) -> usize {
        addresses.iter().filter(|&&address| self.add(index, address)).count()
    }

    /// As [`TallyView::add_pairs`]. **Handler-safe.**
    #[inline]
    pub fn add_pairs(&self, index: u32, pairs: &[(u64, u64)]) -> usize {
        pairs.iter().filter(|&&(address, weight)| self.add_weighted(index, address, weight)).count()
    }
}

impl TallyView {
    #[inline(always)]
    fn slot(&self, place: usize) -> &Slot {
        // SAFETY: the capacity is a power of two, so the masked place is below it.
        unsafe { self.0.slots.get_unchecked(place & (self.capacity() - 1)) }
    }

    /// Offers the weight to one slot after another. The steps grow by one, which avoids long runs
    /// and reaches every slot of a small table. Passing a busy slot may give a key a twin.
    #[inline(never)]
    fn probe<const IS_OWNED: bool>(&self, home: usize, key: Key, weight: u64) -> bool {
        if weight == 0 {
            return true;
        }
        if weight <= MAX_COUNT as u64 {
            let mut place = home;
            for step in 0..PROBES.min(self.capacity()) {
                place += step;
                match self.slot(place).offer::<IS_OWNED>(key, weight as usize) {
                    Offer::Counted => return true,
                    Offer::Refused => break,
                    Offer::Passed => {}
                }
            }
        }
        self.0.header.dropped.add(weight);
        false
    }
}
