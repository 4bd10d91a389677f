//! What lets [`Intervals`](crate::interval::Intervals) rotate stack tables.

use super::{Entry, StackTable, StackTableView};
use crate::{
    interval::{Private, View, tables},
    sync::Ordering,
};

tables!(StackTable, StackTableView);

impl View for StackTableView {
    type Entry<'a> = Entry<'a>;

    fn dropped(&self, _: Private) -> u64 {
        self.dropped()
    }

    fn take_counts(&self, mut visit: impl FnMut(Entry<'_>), _: Private) {
        for (id, count, frames) in self.stacks() {
            // Relaxed: a count guards nothing.
            if count.load(Ordering::Relaxed) != 0 {
                visit(Entry { id, count: count.swap(0, Ordering::Relaxed) as u64, frames });
            }
        }
    }

    /// Relaxed throughout: the caller orders it. Pages that were never written stay so.
    unsafe fn clear(&self, _: Private) {
        self.index().iter().filter(|slot| slot.number() != 0).for_each(|slot| slot.set_number(0));
        self.0.header.used.store(0, Ordering::Relaxed);
    }
}
