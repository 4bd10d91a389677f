//! Reading while the writers go on: copy a lane, then discard what was overwritten meanwhile.

use super::{
    FlightRecorderView,
    layout::{CELL, Trailer, whole_count},
    view::LaneView,
};
use crate::{
    MemoryError,
    sync::{Ordering, acquired, fence},
};

/// What a snapshot found. The sum is how many records had been pushed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// How many records it visited.
    pub records: usize,
    /// How many records were older than those, in their lanes.
    pub overwritten: u64,
}

/// A record in a snapshot's buffer.
#[derive(Clone, Copy, Debug)]
pub struct Record<'r> {
    bytes: &'r [u8],
    lane: usize,
    number: u64,
}

impl<'r> Record<'r> {
    /// The record, 8-aligned if the buffer is.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn bytes(&self) -> &'r [u8] {
        self.bytes
    }

    /// The index of its lane.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn lane(&self) -> usize {
        self.lane
    }

    /// How many records its lane had before it. With the lane, that names it in every snapshot.
    ///
    /// **Handler-safe.**
    #[inline]
    pub fn number(&self) -> u64 {
        self.number
    }
}

impl FlightRecorderView<'_> {
    /// Visits each record, lane by lane and oldest first, and leaves them all in the recorder.
    ///
    /// It copies one lane at a time into `buffer`. Records that a writer reaches during that copy
    /// count as overwritten: all of them, if the reader is held up while the writer fills the lane.
    ///
    /// **Handler-safe**, if `visit` is. It copies each lane once, and never tries again.
    ///
    /// # Errors
    ///
    /// [`MemoryError::TooSmall`] if `buffer` is shorter than a lane, and
    /// [`MemoryError::BadCapacity`] if the memory holds a recorder of another geometry.
    pub fn snapshot(
        &self,
        buffer: &mut [u8],
        mut visit: impl FnMut(Record<'_>),
    ) -> Result<Summary, MemoryError> {
        let buffer = buffer.get_mut(..self.geometry().lane_bytes).ok_or(MemoryError::TooSmall)?;
        let mut summary = Summary::default();
        if !self.check_geometry()? {
            return Ok(summary);
        }
        for (index, lane) in self.lane_views().enumerate() {
            let Some((cells, pushed)) = lane.copy(buffer.as_chunks_mut().0) else { continue };
            let (records, found) = Records::ending(cells, pushed, self.max_record_len());
            let overwritten = pushed - found as u64;
            summary.records = summary.records.wrapping_add(found);
            summary.overwritten = summary.overwritten.saturating_add(overwritten);
            for (bytes, number) in records.zip(overwritten..pushed) {
                visit(Record { bytes, lane: index, number });
            }
        }
        Ok(summary)
    }
}

impl LaneView<'_> {
    /// The newest cells that no writer has touched since, and how many records the lane had had by
    /// their end. `None` if the lane is unused, or makes no sense.
    #[inline]
    fn copy<'b>(&self, buffer: &'b mut [[u8; CELL]]) -> Option<(&'b mut [[u8; CELL]], u64)> {
        let state = self.state;
        // First, since a long stop between the halves of the count also has to show.
        let eras = state.eras.load(Ordering::Relaxed);
        let (count_high, count) = self.count();
        // Acquire: pairs with its store in `write`, so that the cells are at least as new.
        let head = acquired(state.head.load(Ordering::Relaxed));
        if (count_high, count, head) == (0, 0, 0) {
            return None;
        }

        let mut places = buffer.iter_mut();
        for cells in self.cells_from(head) {
            cells.iter().zip(&mut places).for_each(|(cell, place)| *place = cell.load());
        }

        // Pairs with the fence in `write`: if a cell was new, so is the frontier.
        fence(Ordering::Acquire);
        // Acquire: pairs with its store in `write`, so that the era and the head are as new.
        let touched = acquired(state.frontier.load(Ordering::Relaxed)).wrapping_sub(head);
        if state.eras.load(Ordering::Relaxed).wrapping_sub(eras) > 1 {
            let (count_high, count) = self.count();
            return Some((&mut [], whole_count(count_high, count)));
        }
        if touched >= self.len() {
            let has_moved = state.head.load(Ordering::Relaxed) != head;
            return has_moved.then_some((&mut [], whole_count(count_high, count)));
        }

        let intact = buffer.get_mut(touched as usize..)?;
        let newest = Trailer::from_bytes(*intact.last()?).count;
        let pushed_meanwhile = state.count.load(Ordering::Relaxed).wrapping_sub(count);
        let is_sane = newest.wrapping_sub(count) <= pushed_meanwhile.saturating_add(1);
        is_sane.then_some((intact, whole_count(count_high, newest)))
    }

    /// The two halves that [`whole_count`] takes.
    #[inline]
    fn count(&self) -> (u32, u32) {
        // Acquire, twice: each pairs with its store in `begin_era` or `write`, so that what is read
        // next is at least as new.
        let count_high = acquired(self.state.count_high.load(Ordering::Relaxed));
        (count_high, acquired(self.state.count.load(Ordering::Relaxed)))
    }
}

/// The whole records at the end of a copy, oldest first.
struct Records<'b> {
    /// Each trailer here has the length of the record after it.
    cells: &'b [[u8; CELL]],
    next_len: u32,
}

impl<'b> Records<'b> {
    /// Walks back from the newest, and turns the trailers round as it goes. Also returns how many
    /// records it found.
    #[inline]
    fn ending(cells: &'b mut [[u8; CELL]], pushed: u64, max_len: usize) -> (Self, usize) {
        let (mut start, mut next_len, mut found) = (cells.len(), 0, 0);
        while (found as u64) < pushed {
            let count = (pushed - found as u64) as u32;
            let Some(cell) = cells.get_mut(start.wrapping_sub(1)) else { break };
            let trailer = Trailer::from_bytes(*cell);
            let len = trailer.len as usize;
            let is_sane = trailer.count == count && len <= max_len;
            let Some(first) = (start - 1).checked_sub(len.div_ceil(CELL)).filter(|_| is_sane)
            else {
                break;
            };
            *cell = Trailer { len: next_len, count }.to_bytes();
            (start, next_len, found) = (first, trailer.len, found + 1);
        }
        (Self { cells: cells.get(start..).unwrap_or_default(), next_len }, found)
    }
}

impl<'b> Iterator for Records<'b> {
    type Item = &'b [u8];

    #[inline]
    fn next(&mut self) -> Option<&'b [u8]> {
        let len = self.next_len as usize;
        let (record, rest) = self.cells.split_at_checked(len.div_ceil(CELL))?;
        let (trailer, rest) = rest.split_first()?;
        (self.cells, self.next_len) = (rest, Trailer::from_bytes(*trailer).len);
        record.as_flattened().get(..len)
    }
}
