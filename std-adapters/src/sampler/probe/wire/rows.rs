//! Unwind rules that are not mapped, such as `.debug_frame`'s. The collector reads them from a
//! module's file and leaves them here, for handlers to search.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use sigring_core::stack::Rule;

/// For all modules together.
pub const MOST_ROWS: usize = 1 << 20;

/// Each row's rule holds from its address up to the next row's. Any contents are harmless.
#[repr(C)]
pub struct Rows {
    addresses: [AtomicU32; MOST_ROWS],
    rules: [AtomicU64; MOST_ROWS],
}

/// One module's rows: the first one's place, and below that their number.
#[repr(transparent)]
pub struct Span(AtomicU64);

impl Rows {
    pub fn find(&self, span: &Span, address: u64) -> Option<Rule> {
        // Acquire: pairs with the Release in `publish`.
        let span = span.0.load(Ordering::Acquire);
        let first = (span >> 32) as usize;
        let addresses = self.addresses.get(first..)?.get(..span as u32 as usize)?;
        let after =
            addresses.partition_point(|it| u64::from(it.load(Ordering::Relaxed)) <= address);
        let rule = self.rules.get(first + after.checked_sub(1)?)?.load(Ordering::Relaxed);
        Some(Rule::from_bits(rule)).filter(|rule| *rule != Rule::UNKNOWN)
    }

    /// Writes sorted `rows` from place `first` on, which nobody has used, and says whether they fit.
    pub fn publish(&self, span: &Span, first: usize, rows: &[(u32, Rule)]) -> bool {
        if first + rows.len() > MOST_ROWS {
            return false;
        }
        for (place, (address, rule)) in (first..).zip(rows) {
            self.addresses[place].store(*address, Ordering::Relaxed);
            self.rules[place].store(rule.to_bits(), Ordering::Relaxed);
        }
        // Release: pairs with the Acquire in `find`.
        span.0.store((first as u64) << 32 | rows.len() as u64, Ordering::Release);
        true
    }
}
