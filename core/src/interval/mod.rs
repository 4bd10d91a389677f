//! Counts by interval, for a profiler that never stops.
//!
//! [`Intervals`] owns a few tallies or stack tables. Handlers add to the current one. A
//! [`take`](Intervals::take) turns them to an empty one and hands out what was counted, so each add
//! is in exactly one interval, and a table has to hold the keys of one interval only. Nobody waits.
//!
//! ```
//! use sigring_core::{interval::Intervals, tally::Tally};
//!
//! static SAMPLES: Intervals<Tally<16>> = Intervals::new([const { Tally::new() }; 3]);
//!
//! for address in 0..1000 {
//!     // In a handler:
//!     SAMPLES.pin().add(0, address);
//!
//!     // Once a second:
//!     let mut taken = Vec::new();
//!     SAMPLES.take(|entry| taken.push((entry.address, entry.count)))?;
//!     assert_eq!(taken, [(address, 1)]);
//! }
//! assert_eq!(SAMPLES.dropped(), 0);
//! # Ok::<(), sigring_core::ClaimError>(())
//! ```
//!
//! A table is emptied only once no [`Pinned`] holds it, and until then each take collects its
//! counts again. So a pin that is never dropped costs one table and no count. With only one table
//! left, intervals stay exact, but keys pile up in it.

mod table;

use core::{fmt, ops::Deref};

pub(crate) use table::{Private, Sealed, tables};
pub use table::{Table, View};

use crate::{
    ClaimError,
    prefault::touch_value,
    sync::{AtomicUsize, Claim, Ordering, Rotation, const_fn},
};

/// `TABLES` tables, from 2 to 4, that take turns. Two are used while pins are brief; each further
/// one makes up for a pin that is never dropped.
///
/// ```compile_fail,E0080
/// use sigring_core::{interval::Intervals, tally::Tally};
/// static ALONE: Intervals<Tally<16>, 1> = Intervals::new([Tally::new()]);
/// ```
pub struct Intervals<T, const TABLES: usize = 3> {
    rotation: Rotation,
    taker: Claim,
    /// A bit for each table that is a spare: emptied, and not current since. At first none is, as a
    /// table may come with counts. Only the holder of the claim uses it, so it is relaxed.
    cleared: AtomicUsize,
    tables: [T; TABLES],
}

impl<T: Table, const TABLES: usize> Intervals<T, TABLES> {
    const_fn! {
        /// What the tables hold already belongs to the first interval. **Handler-safe.**
        pub fn new(tables: [T; TABLES]) -> Self {
            const { assert!(TABLES >= 2 && TABLES <= Rotation::BUFFERS, "it takes 2 to 4 tables") };
            let (taker, cleared) = (Claim::new(), AtomicUsize::new(0));
            Self { rotation: Rotation::new(), taker, cleared, tables }
        }
    }

    /// The current table, to add to. A stack's id means something only in that table, and only
    /// until the result is dropped. **Handler-safe.**
    #[inline]
    pub fn pin(&self) -> Pinned<'_, T::View> {
        let buffer = self.rotation.pin();
        Pinned { view: self.view(buffer), rotation: &self.rotation, buffer }
    }

    /// Ends the interval, and visits its keys and their counts in no order. A key may come more than
    /// once, with a part of its count each time.
    ///
    /// An add that returned before this call is in this interval or an earlier one. An add that
    /// overlaps the call is in this one or a later one. It visits each slot of each table in
    /// use. **Handler-safe**, if `visit` is.
    ///
    /// # Errors
    ///
    /// [`ClaimError`] while another take is under way.
    pub fn take(
        &self,
        mut visit: impl FnMut(<T::View as View>::Entry<'_>),
    ) -> Result<(), ClaimError> {
        if !self.taker.take() {
            return Err(ClaimError);
        }
        let _claim = Taking(&self.taker);
        let current = self.rotation.current();
        let others = (0..TABLES).filter(|&buffer| buffer != current);
        others.clone().for_each(|buffer| self.settle(buffer, &mut visit));

        let cleared = self.cleared.load(Ordering::Relaxed);
        match others.clone().find(|buffer| cleared >> buffer & 1 == 1) {
            Some(spare) => {
                self.cleared.store(cleared & !(1 << spare), Ordering::Relaxed);
                self.rotation.turn_to(spare);
                self.settle(current, &mut visit);
            }
            None => self.view(current).take_counts(visit, Private(())),
        }
        Ok(())
    }

    /// Takes the counts of a table that is not the current one, and empties it if it can.
    fn settle(&self, buffer: usize, visit: impl FnMut(<T::View as View>::Entry<'_>)) {
        let cleared = self.cleared.load(Ordering::Relaxed);
        if cleared >> buffer & 1 == 1 {
            return;
        }
        // Asked first: an add may yet land behind the sweep, and then unpin.
        let is_unpinned = self.rotation.is_unpinned(buffer);
        self.view(buffer).take_counts(visit, Private(()));
        if is_unpinned {
            // SAFETY: the table is reached only under a pin or the claim. Every pin has come back,
            // and the next follows a turn to it.
            unsafe { self.view(buffer).clear(Private(())) };
            self.cleared.store(cleared | 1 << buffer, Ordering::Relaxed);
        }
    }

    /// The total weight that was refused, in all intervals, or `u64::MAX` once that has overflowed
    /// the target's atomics. **Handler-safe.**
    pub fn dropped(&self) -> u64 {
        let each = self.tables.iter().map(|table| table.view().dropped(Private(())));
        each.fold(0, u64::saturating_add)
    }

    /// Takes its page faults now, and changes nothing. See [`prefault`](crate::prefault).
    ///
    /// **Not for handlers:** it visits every page.
    pub fn prefault(&self) {
        // SAFETY: they have atomics.
        unsafe {
            touch_value(self);
            self.tables.iter().for_each(|table| touch_value(table.view()));
        }
    }

    #[inline(always)]
    fn view(&self, buffer: usize) -> &T::View {
        self.tables[buffer.min(TABLES - 1)].view()
    }

    /// For tests: makes it as if each table had been pinned and unpinned `times` more often.
    #[doc(hidden)]
    pub fn skip_pins(&mut self, times: usize) {
        self.rotation.skip_pins(times);
    }
}

impl<T: Table + Default, const TABLES: usize> Default for Intervals<T, TABLES> {
    fn default() -> Self {
        Self::new(core::array::from_fn(|_| T::default()))
    }
}

impl<T: Table, const TABLES: usize> fmt::Debug for Intervals<T, TABLES> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Intervals").field("dropped", &self.dropped()).finish_non_exhaustive()
    }
}

/// Gives the claim back, also if a visitor panics.
struct Taking<'a>(&'a Claim);

impl Drop for Taking<'_> {
    fn drop(&mut self) {
        self.0.give_back();
    }
}

/// The table that was current at [`pin`](Intervals::pin), which keeps its keys until this is
/// dropped. That is **handler-safe**. A take may set its counts to zero at any time.
///
/// ```compile_fail,E0716
/// use sigring_core::{interval::Intervals, stack::StackTable};
/// let stacks = Intervals::<StackTable<16>>::default();
/// let entry = stacks.pin().get(0);
/// println!("{entry:?}");
/// ```
pub struct Pinned<'a, V: ?Sized> {
    view: &'a V,
    rotation: &'a Rotation,
    buffer: usize,
}

impl<V: ?Sized> Deref for Pinned<'_, V> {
    type Target = V;

    #[inline]
    fn deref(&self) -> &V {
        self.view
    }
}

impl<V: ?Sized> Drop for Pinned<'_, V> {
    #[inline]
    fn drop(&mut self) {
        self.rotation.unpin(self.buffer);
    }
}

impl<V: fmt::Debug + ?Sized> fmt::Debug for Pinned<'_, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}
