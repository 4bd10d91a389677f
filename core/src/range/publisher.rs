//! Edits to the draft, a sorted array that readers never see.

use core::{fmt, slice};

use super::{InsertError, PublishError, Range, RangeTableView, search::Kernel};

/// The one writer of a range table. Readers see its edits after [`publish`](Self::publish).
///
/// The draft stays in the table, so the next publisher goes on from it, published or not. An edit
/// that is refused drops nothing: it says why, and leaves the draft as it was.
pub struct Publisher<'a> {
    table: &'a RangeTableView,
}

impl<'a> Publisher<'a> {
    /// # Safety
    /// The caller has taken the table's claim, and hands it over.
    pub(super) unsafe fn new(table: &'a RangeTableView) -> Self {
        Self { table }
    }

    /// The draft, sorted by address. **Handler-safe.**
    pub fn ranges(&self) -> &[Range] {
        // SAFETY: the claim makes the draft ours, and `splice` keeps that many ranges set.
        unsafe {
            let len = self.table.private().with(|private| (*private).draft_len);
            slice::from_raw_parts(self.table.draft_memory().as_ptr(), len)
        }
    }

    /// Adds a range, moving those above it. For many, [`build`](Self::build) is faster.
    /// **Handler-safe**, in O(n).
    ///
    /// # Errors
    ///
    /// The range is empty, wraps, overlaps another or has no room. The draft stays as it was.
    pub fn insert(&mut self, range: Range) -> Result<(), InsertError> {
        range.check()?;
        let place = self.overlapping(range.start, range.last());
        match self.first_of(&place) {
            Some(other) => Err(InsertError::Overlaps { range, other }),
            None => self.splice(place, &[range]),
        }
    }

    /// Replaces the whole draft in O(n log n), sorting `ranges` on the way. **Not for handlers.**
    /// Sorting takes kilobytes of stack.
    ///
    /// # Errors
    ///
    /// A range is empty, wraps or overlaps another, or there are too many. The draft stays as it
    /// was.
    pub fn build(&mut self, ranges: &mut [Range]) -> Result<(), InsertError> {
        ranges.iter().try_for_each(|range| range.check())?;
        ranges.sort_unstable_by_key(|range| range.start);
        match ranges.windows(2).find(|pair| pair[0].last() >= pair[1].start) {
            Some(pair) => Err(InsertError::Overlaps { range: pair[1], other: pair[0] }),
            None => self.splice(0..self.ranges().len(), ranges),
        }
    }

    /// Removes the range that contains `address`. **Handler-safe**, in O(n).
    pub fn remove(&mut self, address: u64) -> Option<Range> {
        let place = self.overlapping(address, address);
        let removed = self.first_of(&place)?;
        self.splice(place, &[]).ok().map(|()| removed)
    }

    /// Removes, whole, every range with an address in `start..start + size`, and returns how many.
    /// A size that runs past the top of the address space stops there. **Handler-safe**, in O(n).
    pub fn remove_overlapping(&mut self, start: u64, size: u64) -> usize {
        let Some(extent) = size.checked_sub(1) else { return 0 };
        let place = self.overlapping(start, start.saturating_add(extent));
        self.splice(place.clone(), &[]).map_or(0, |()| place.len())
    }

    /// Makes the draft what later pins see. **Handler-safe**, in O(n).
    ///
    /// # Errors
    ///
    /// [`PublishError`] while every spare snapshot is pinned. Readers keep the last publication.
    pub fn publish(&mut self) -> Result<(), PublishError> {
        // SAFETY: we hold the claim, and the kernel was detected on this CPU.
        unsafe { self.table.publish(self.ranges(), Kernel::detect()) }
    }

    /// Replaces the draft, whatever state it is in.
    ///
    /// # Safety
    /// `ranges` are those of a publication of this table.
    pub(super) unsafe fn restart_from(&mut self, ranges: impl Iterator<Item = Range>) {
        let draft = self.table.draft_memory();
        // SAFETY: the claim makes the draft ours, and a publication once fitted in it.
        unsafe {
            let len = ranges.fold(0, |len, range| {
                draft.add(len).write(range);
                len + 1
            });
            self.table.private().with_mut(|private| (*private).draft_len = len);
        }
    }

    fn first_of(&self, places: &core::ops::Range<usize>) -> Option<Range> {
        self.ranges().get(places.clone())?.first().copied()
    }

    /// The places of the ranges with an address in `first..=last`. If there are none, it is empty
    /// and lies where such a range would go.
    fn overlapping(&self, first: u64, last: u64) -> core::ops::Range<usize> {
        let ranges = self.ranges();
        ranges.partition_point(|range| range.last() < first)
            ..ranges.partition_point(|range| range.start <= last)
    }

    /// Puts `new` where the ranges at `old` are. Fails only if the draft would grow too long.
    fn splice(&mut self, old: core::ops::Range<usize>, new: &[Range]) -> Result<(), InsertError> {
        let above = self.ranges().len() - old.end;
        let len = old.start + new.len() + above;
        if len > self.table.capacity() {
            return Err(InsertError::Full);
        }
        let draft = self.table.draft_memory().as_ptr();
        // SAFETY: the claim makes the draft ours, so `new` is not part of it. Both the old and the
        // new length are within its capacity.
        unsafe {
            draft.add(old.end).copy_to(draft.add(old.start + new.len()), above);
            draft.add(old.start).copy_from_nonoverlapping(new.as_ptr(), new.len());
            self.table.private().with_mut(|private| (*private).draft_len = len);
        }
        Ok(())
    }
}

impl Drop for Publisher<'_> {
    fn drop(&mut self) {
        self.table.publisher_claim().give_back();
    }
}

impl fmt::Debug for Publisher<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").field("ranges", &self.ranges()).finish()
    }
}
