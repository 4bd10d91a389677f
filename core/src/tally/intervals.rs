//! What lets [`Intervals`](crate::interval::Intervals) rotate tallies.

use super::{Entry, Tally, TallyView, slot::Slot};
use crate::interval::{Private, View, tables};

tables!(Tally, TallyView);

impl View for TallyView {
    type Entry<'a> = Entry;

    fn dropped(&self, _: Private) -> u64 {
        self.dropped()
    }

    fn take_counts(&self, visit: impl FnMut(Entry), _: Private) {
        self.0.slots.iter().filter_map(Slot::take).for_each(visit);
    }

    unsafe fn clear(&self, _: Private) {
        // SAFETY: the contracts are the same.
        self.0.slots.iter().for_each(|slot| unsafe { slot.clear() });
    }
}
