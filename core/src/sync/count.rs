//! Adding a weight to a count that never wraps, in a bounded number of steps. A count guards no
//! other memory, so every access is relaxed.

use super::{AtomicUsize, Ordering};

pub(crate) const MAX_COUNT: usize = usize::MAX / 2;
/// Weights up to this are added without a retry, after a check that may be stale: it would take
/// 32,768 such adds to one count, all in flight at once, to wrap it.
pub(crate) const LIGHT: usize = MAX_COUNT >> 15;
/// How often a heavier weight tries to swap its sum in.
const HEAVY_TRIES: usize = 16;

/// Why a weight was not added.
pub(crate) enum NotAdded {
    Full,
    Contended,
}

/// Adds `weight`, at most `limit`, to a word that was `seen` a moment ago, unless the sum would
/// pass `limit`. Returns the sum.
#[inline]
pub(crate) fn add(
    word: &AtomicUsize,
    mut seen: usize,
    weight: usize,
    limit: usize,
) -> Result<usize, NotAdded> {
    for _ in 0..HEAVY_TRIES {
        if seen > limit - weight {
            return Err(NotAdded::Full);
        }
        if weight <= LIGHT {
            return Ok(word.fetch_add(weight, Ordering::Relaxed).wrapping_add(weight));
        }
        match word.compare_exchange(seen, seen + weight, Ordering::Relaxed, Ordering::Relaxed) {
            Ok(_) => return Ok(seen + weight),
            Err(now) => seen = now,
        }
    }
    Err(NotAdded::Contended)
}
