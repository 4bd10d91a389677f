//! A shard with one writer. Its keys carry its number, so nobody else adds to their slots.

use super::{Shard, Tally, slot::Key};
use crate::{ClaimError, sync::Ordering};

/// A [`Shard`] that one writer keeps until it drops this, which is **handler-safe**. An add to a known
/// key takes no locked instruction.
///
/// Others read and add meanwhile, and a key that they add too takes a second slot. If this is never
/// dropped, its counts stay and its number cannot be claimed again.
///
/// ```
/// use sigring_core::tally::{Entry, Tally};
///
/// static SAMPLES: Tally<256> = Tally::new();
///
/// let mut shard = SAMPLES.claim_shard(0, 2)?;
/// assert!(SAMPLES.claim_shard(0, 2).is_err());
/// shard.add(0, 0x4000);
/// SAMPLES.add(0, 0x4000);
/// assert_eq!(SAMPLES.read(0, &mut [Entry::default()]).unwrap()[0].count, 2);
/// # Ok::<(), sigring_core::ClaimError>(())
/// ```
///
/// A [`take`](crate::interval::Intervals::take) changes counts, so the tables of intervals have none:
///
/// ```compile_fail,E0599
/// use sigring_core::{interval::Intervals, tally::Tally};
/// Intervals::<Tally<16>>::default().pin().claim_shard(0, 1);
/// ```
#[derive(Debug)]
pub struct OwnedShard<'a> {
    shard: Shard<'a>,
    /// Its bit among the tally's owners.
    bit: u32,
}

// Not on the view, which a pin of intervals hands out.
impl<const N: usize> Tally<N> {
    /// Claims part `number` of `shards`, as [`shard`](super::TallyView::shard) counts them.
    /// **Handler-safe.**
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while that number has an owner. Numbers that differ by a multiple of 64, or 32
    /// on 32-bit targets, count as one. The caller can still add through `shard`.
    #[inline]
    pub fn claim_shard(&self, number: usize, shards: usize) -> Result<OwnedShard<'_>, ClaimError> {
        let bit = number as u32 % usize::BITS;
        // Acquire: pairs with the drop, to see the last owner's counts.
        if self.0.header.owners.fetch_or(1 << bit, Ordering::Acquire) & 1 << bit != 0 {
            return Err(ClaimError);
        }
        Ok(OwnedShard { shard: self.shard(number, shards), bit })
    }
}

impl OwnedShard<'_> {
    /// As [`TallyView::add`](super::TallyView::add). **Handler-safe.**
    #[inline]
    pub fn add(&mut self, index: u32, address: u64) -> bool {
        self.add_weighted(index, address, 1)
    }

    /// As [`TallyView::add_weighted`](super::TallyView::add_weighted). **Handler-safe.**
    #[inline]
    pub fn add_weighted(&mut self, index: u32, address: u64, weight: u64) -> bool {
        self.shard.count::<true>(Key::new(index, address, self.bit + 1), weight)
    }
}

impl Drop for OwnedShard<'_> {
    #[inline]
    fn drop(&mut self) {
        // Release: pairs with `claim_shard`.
        self.shard.tally.0.header.owners.fetch_and(!(1 << self.bit), Ordering::Release);
    }
}
