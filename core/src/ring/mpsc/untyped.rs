//! The ring's algorithm, on items that are only a size. The typed ring and the C interface wrap it.
//!
//! A record is a sequence number and an item. The numbers come from one counter, which is even:
//!
//! - a producer only reads the counter, and adds 2 as it is made and as it is dropped;
//! - a push into the first lane only reads it too, while there is no producer;
//! - any other push adds 2, and takes the odd number in between.
//!
//! A writer takes its number while it holds its lane, so numbers never fall along a lane. A push that
//! follows one in another lane has a higher number, unless both are by producers that coexist. That
//! rests only on the counter's own order, so it is relaxed.
//!
//! # Safety
//!
//! Each call on one ring is given the same `size`, and pointers that are valid for that many bytes.

use core::{alloc::Layout, mem::MaybeUninit, ptr::NonNull};

use crossbeam_utils::CachePadded;

use super::PushError;
use crate::{
    ClaimError, MemoryError,
    ring::record::{self, Geometry, Lane, RecordRingView, Reservation, Unread, record_size},
    sync::{AtomicUsize, Ordering},
};

pub(super) type Counter = CachePadded<AtomicUsize>;

/// The sequence number comes first, padded so that the item is 8-aligned.
const NUMBER_BYTES: usize = 8;
/// The counter's word counts the producers in this many low bits, so that one load gives both. A narrow
/// word has no room, and there each push without a producer adds to it.
const PRODUCER_BITS: u32 = if usize::BITS < 64 { 0 } else { 17 };
/// What the counter's word has for a sequence number of 1.
pub(super) const ONE: usize = 1 << PRODUCER_BITS;
const PRODUCERS: usize = ONE - 1;
const ONE_PRODUCER: usize = 1 & PRODUCERS;
const STEP: usize = 2 * ONE;
/// An item up to this size is copied a word at a time. It has often just been written that way, and
/// a wider load would wait until all earlier stores, those to the ring too, have reached the cache.
const MAX_COPIED_BY_WORD: usize = 32;

#[inline(always)]
const fn record_len(size: usize) -> usize {
    size.saturating_add(NUMBER_BYTES)
}

/// A lane holds at least two records.
pub(super) const fn lane_bytes(size: usize, items: usize) -> usize {
    let items = if items < 2 { 2 } else { items };
    match record_size(record_len(size)).saturating_mul(items).checked_next_power_of_two() {
        Some(bytes) if Geometry::is_valid(Geometry { lanes: 1, lane_bytes: bytes }) => bytes,
        _ => 0,
    }
}

/// Of two numbers that are half the range apart, neither is. If both were, neither could be popped.
#[inline(always)]
fn is_before(number: usize, other: usize) -> bool {
    other.wrapping_sub(number).cast_signed() > 0
}

/// A ring, wherever its memory is.
#[derive(Clone, Copy, Debug)]
pub struct Ring<'a> {
    pub(super) records: RecordRingView<'a>,
    pub(super) counter: &'a Counter,
}

#[allow(missing_docs, clippy::missing_safety_doc, reason = "see the module and the typed ring")]
impl<'a> Ring<'a> {
    /// The layout of the record ring and then the counter, and the counter's offset.
    fn parts(
        size: usize,
        lanes: usize,
        items: usize,
    ) -> Result<(Geometry, Layout, usize), MemoryError> {
        let geometry = Geometry { lanes, lane_bytes: lane_bytes(size, items) };
        let both = RecordRingView::layout(geometry)?.extend(Layout::new::<Counter>());
        let (layout, counter) = both.ok().filter(|_| items != 0).ok_or(MemoryError::BadCapacity)?;
        Ok((geometry, layout.pad_to_align(), counter))
    }

    pub fn layout(size: usize, lanes: usize, items: usize) -> Result<Layout, MemoryError> {
        Ok(Self::parts(size, lanes, items)?.1)
    }

    #[cfg(not(loom))]
    pub fn init(
        memory: &'a mut [MaybeUninit<u8>],
        size: usize,
        lanes: usize,
        items: usize,
    ) -> Result<Self, MemoryError> {
        let (geometry, layout, counter) = Self::parts(size, lanes, items)?;
        let start = crate::memory::zeroed(memory, layout)?;
        // SAFETY: the memory is all zero, borrowed exclusively for `'a`, and has both parts.
        unsafe {
            let records = NonNull::slice_from_raw_parts(start, counter);
            let records = RecordRingView::attach(records, geometry)?;
            Ok(Self { records, counter: start.add(counter).cast().as_ref() })
        }
    }

    pub fn lane_capacity(&self, size: usize) -> usize {
        self.records.geometry().lane_bytes.checked_div(record_size(record_len(size))).unwrap_or(0)
    }

    pub fn dropped(&self) -> u64 {
        self.records.dropped()
    }

    #[inline(always)]
    pub unsafe fn push(&self, item: NonNull<u8>, size: usize) -> Result<(), PushError<()>> {
        // SAFETY: passed on to the caller. Two calls, so that the usual case stays in registers.
        unsafe {
            match self.records.reserve_at_once(record_len(size)) {
                Some(record) => commit(self.number_for(&record), record, item, size),
                None => {
                    let record = self.records.search(record_len(size)).map_err(refusal)?;
                    commit(self.number_for(&record), record, item, size);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn number_for(&self, record: &Reservation<'_>) -> usize {
        if ONE_PRODUCER != 0 && self.records.has_in_first_lane(record) {
            let word = self.counter.load(Ordering::Relaxed);
            if word & PRODUCERS == 0 {
                return word;
            }
        }
        (self.counter.fetch_add(STEP, Ordering::Relaxed) & !PRODUCERS).wrapping_add(ONE)
    }

    pub fn producer(&self) -> Result<Producer<'a>, ClaimError> {
        let lane = self.records.emptiest_lane().ok_or(ClaimError)?;
        self.counter.fetch_add(STEP + ONE_PRODUCER, Ordering::Relaxed);
        Ok(Producer { lane, counter: self.counter })
    }

    /// With `take_over`, the caller has proof that any consumer there is will not run again.
    pub unsafe fn consumer(&self, take_over: bool) -> Result<Consumer<'a>, ClaimError> {
        // SAFETY: passed on to the caller.
        let records = unsafe { self.records.take_over_consumer(|_| take_over) }?;
        Ok(Consumer { records, lanes: self.records.geometry().lanes, run: None })
    }
}

#[inline]
fn refusal(error: record::PushError) -> PushError<()> {
    if error == record::PushError::Busy { PushError::Busy(()) } else { PushError::Full(()) }
}

/// # Safety
/// `record` has room for a number and `size` bytes, and `item` has that many.
#[inline(always)]
unsafe fn commit(number: usize, record: Reservation<'_>, item: NonNull<u8>, size: usize) {
    // SAFETY: a record is 8-aligned. It is written through its pointer, as an item may have padding.
    unsafe {
        record.start().cast().write(number);
        let to = record.start().add(NUMBER_BYTES);
        if size <= MAX_COPIED_BY_WORD && size.is_multiple_of(8) {
            // Volatile, or the compiler would join the words again.
            let (from, to) = (item.cast::<MaybeUninit<u64>>(), to.cast::<MaybeUninit<u64>>());
            (0..size / 8).for_each(|at| to.add(at).write_volatile(from.add(at).read_unaligned()));
        } else {
            to.copy_from_nonoverlapping(item, size);
        }
    }
    record.commit();
}

/// A lane that one writer keeps.
#[derive(Debug)]
pub struct Producer<'a> {
    lane: Lane<'a>,
    counter: &'a Counter,
}

#[allow(missing_docs, clippy::missing_safety_doc, reason = "see the module and the typed ring")]
impl Producer<'_> {
    #[inline(always)]
    pub unsafe fn push(&mut self, item: NonNull<u8>, size: usize) -> Result<(), PushError<()>> {
        let number = self.counter.load(Ordering::Relaxed) & !PRODUCERS;
        let record = self.lane.reserve(record_len(size)).map_err(refusal)?;
        // SAFETY: passed on to the caller.
        unsafe { commit(number, record, item, size) };
        Ok(())
    }
}

impl Drop for Producer<'_> {
    fn drop(&mut self) {
        self.counter.fetch_add(STEP - ONE_PRODUCER, Ordering::Relaxed);
    }
}

/// The reading end.
pub struct Consumer<'a> {
    records: record::Consumer<'a>,
    lanes: usize,
    run: Option<Run<'a>>,
}

/// Records of one lane, which can be taken up to a number without a look at the other lanes.
#[derive(Clone, Copy)]
struct Run<'a> {
    lane: usize,
    records: Unread<'a>,
    last_number: usize,
}

/// # Safety
/// `record` is a committed one.
#[inline(always)]
unsafe fn number_of(record: NonNull<u8>) -> usize {
    // SAFETY: `commit` wrote it.
    unsafe { record.cast().read() }
}

#[allow(missing_docs, clippy::missing_safety_doc, reason = "see the module and the typed ring")]
impl<'a> Consumer<'a> {
    pub fn len(&self, size: usize) -> usize {
        let lanes = (0..self.lanes).filter_map(|lane| self.records.unread(lane));
        lanes.fold(0, |sum, unread| sum.wrapping_add(unread.count(record_len(size) as u32)))
    }

    /// Whether there was an item, which is then in `item`.
    #[inline(always)]
    pub unsafe fn pop(&mut self, item: NonNull<u8>, size: usize) -> bool {
        // SAFETY: passed on to the caller.
        unsafe {
            self.pop_from_run(item, size)
                || self.find_run(record_len(size) as u32) && self.pop_from_run(item, size)
        }
    }

    #[inline(always)]
    unsafe fn pop_from_run(&mut self, item: NonNull<u8>, size: usize) -> bool {
        let Some(run) = &mut self.run else { return false };
        let Some((record, next)) = run.records.first(record_len(size) as u32) else { return false };
        // SAFETY: the record is committed and has a number and an item, for which `item` has room.
        unsafe {
            if is_before(run.last_number, number_of(record)) {
                return false;
            }
            item.copy_from_nonoverlapping(record.add(NUMBER_BYTES), size);
        }
        run.records.free_up_to(next);
        true
    }

    /// The lanes cannot be read at one instant, so a pass may see a record and miss an earlier one of
    /// the same thread, in a lane that it had already looked at. The next pass cannot miss that. So
    /// it takes what one pass saw, once another agrees on the lane. Each pass that does not agree has
    /// found an earlier record in a lane that was empty, which can happen once for each lane.
    #[inline(never)]
    fn find_run(&mut self, len: u32) -> bool {
        // Equal numbers go to the lane after the last run's, so that no producer starves.
        let first_lane = self.run.map_or(0, |run| run.lane.wrapping_add(1)).min(self.lanes);
        let Some(mut run) = self.earliest(first_lane, len, None) else {
            self.records.send_writers_back();
            return false;
        };
        for _ in 0..self.lanes {
            let Some(again) = self.earliest(first_lane, len, Some(&run)) else { break };
            if again.lane == run.lane {
                run.last_number = again.last_number;
                break;
            }
            run = again;
        }
        self.run = Some(run);
        true
    }

    /// One pass: the lane whose first record has the lowest number, up to the next lowest. It does not
    /// look again at the lane of `seen`, which would take a cache line from its writer for nothing.
    #[inline(always)]
    fn earliest(&self, first_lane: usize, len: u32, seen: Option<&Run<'a>>) -> Option<Run<'a>> {
        let mut earliest: Option<(usize, Run<'a>)> = None;
        for lane in (first_lane..self.lanes).chain(0..first_lane) {
            let records = match seen {
                Some(run) if run.lane == lane => run.records,
                _ => self.records.unread(lane)?.adjacent(len),
            };
            let Some((record, _)) = records.first(len) else { continue };
            // SAFETY: it is committed.
            let number = unsafe { number_of(record) };
            let last_number = match &mut earliest {
                None => number.wrapping_add(isize::MAX as usize),
                Some((lowest, _)) if is_before(number, *lowest) => *lowest,
                Some((_, run)) => {
                    if is_before(number, run.last_number) {
                        run.last_number = number;
                    }
                    continue;
                }
            };
            earliest = Some((number, Run { lane, records, last_number }));
        }
        earliest.map(|(_, run)| run)
    }
}

impl core::fmt::Debug for Consumer<'_> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.records.fmt(f)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::{iter, vec::Vec};

    use super::*;
    use crate::ring::record::RecordRing;

    /// What comes out after item `n` has gone into lane `n`, with a number of `eighths[n]` of the range.
    fn popped(eighths: [usize; 3]) -> Vec<u8> {
        let (records, counter) = (RecordRing::<3, 64>::new(), Counter::default());
        let ring = Ring { records: records.view(), counter: &counter };
        let mut producers = [(); 3].map(|()| ring.producer().unwrap());
        for ((item, producer), eighth) in (0u8..).zip(&mut producers).zip(eighths) {
            counter.store(eighth << (usize::BITS - 3), Ordering::Relaxed);
            // SAFETY: the ring's items are bytes.
            unsafe { producer.push(NonNull::from(&item), 1) }.unwrap();
        }
        // SAFETY: it claims no proof.
        let (mut consumer, mut item) = (unsafe { ring.consumer(false) }.unwrap(), 0);
        // SAFETY: the ring's items are bytes.
        iter::from_fn(|| unsafe { consumer.pop(NonNull::from(&mut item), 1) }.then_some(item))
            .collect()
    }

    #[test]
    fn items_come_out_however_far_apart_their_numbers_are_and_in_order_within_half_the_range() {
        for digits in 0..8 * 8 * 8 {
            let [first, second, third] = [digits / 64, digits / 8 % 8, digits % 8];
            let mut items = popped([first, first + second, first + third]);
            if !(0 < second && second < third && third < 4) {
                items.sort_unstable();
            }
            assert_eq!(items, [0, 1, 2], "{digits:03o}");
        }
    }
}
