//! Words by module and address, which the collector leaves for handlers to search: unwind rules that
//! are not mapped, such as `.debug_frame`'s, and the targets of causal experiments.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};

/// For all modules together.
pub const MAX_ROWS: usize = 1 << 20;

/// Each row's word holds from its address up to the next row's. Any contents are harmless.
#[repr(C)]
pub struct Rows {
    addresses: [AtomicU32; MAX_ROWS],
    words: [AtomicU64; MAX_ROWS],
}

/// One module's rows: the first one's place, and below that their number.
#[repr(transparent)]
pub struct Span(AtomicU64);

impl Rows {
    /// Zero where there is no row.
    pub fn find(&self, span: &Span, address: u64) -> u64 {
        self.row(span, address).map_or(0, |word| word.load(Ordering::Relaxed))
    }

    fn row(&self, span: &Span, address: u64) -> Option<&AtomicU64> {
        // Acquire: pairs with the Release in `publish`.
        let span = span.0.load(Ordering::Acquire);
        let first = (span >> 32) as usize;
        let addresses = self.addresses.get(first..)?.get(..span as u32 as usize)?;
        let after =
            addresses.partition_point(|it| u64::from(it.load(Ordering::Relaxed)) <= address);
        self.words.get(first + after.checked_sub(1)?)
    }

    /// Writes sorted `rows` from place `first` on, which nobody has used, and says whether they fit.
    pub fn publish(&self, span: &Span, first: usize, rows: &[(u32, u64)]) -> bool {
        if first + rows.len() > MAX_ROWS {
            return false;
        }
        for (place, (address, word)) in (first..).zip(rows) {
            self.addresses[place].store(*address, Ordering::Relaxed);
            self.words[place].store(*word, Ordering::Relaxed);
        }
        // Release: pairs with the Acquire in `row`.
        span.0.store((first as u64) << 32 | rows.len() as u64, Ordering::Release);
        true
    }
}
