//! The delay that a running thread is expected to have earned at the end of its stretch.
//!
//! Delay is earned when a stretch ends. A thread that finished its own part earlier would have paid
//! nothing, and nobody would wait for it, though it is the one that a real speed-up leaves last. So
//! threads also pay the forecast. One that is too high costs time but bends nothing, since its
//! author then pays the rest too.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The low bit: a thread has paused for this forecast, so it stands.
const HONOURED: u64 = 1;

/// The highest forecast, as a total delay. Its word orders nothing.
#[repr(transparent)]
pub struct Forecast(AtomicU64);

/// What it takes to withdraw a forecast.
#[derive(Clone, Copy)]
pub(super) struct Published {
    own: u64,
    replaced: u64,
}

impl Forecast {
    #[inline]
    pub(super) fn total(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    /// `None` if a higher one stands.
    pub(super) fn publish(&self, total: u64) -> Option<Published> {
        let own = total & !HONOURED;
        Some(Published { own, replaced: self.0.fetch_max(own, Relaxed) })
            .filter(|it| it.replaced < own)
    }

    pub(super) fn honour(&self) {
        self.0.fetch_or(HONOURED, Relaxed);
    }

    pub(super) fn withdraw(&self, published: Published) {
        let _ = self.0.compare_exchange(published.own, published.replaced, Relaxed, Relaxed);
    }
}
