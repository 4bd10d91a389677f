//! Changing a set in place, whatever holds it.
//!
//! `room[..len]` is a finished set, and the rest of `room` is scratch. A change strips the internal
//! events, works on the bare requests, and puts the internal events back.

use core::fmt;

use arrayvec::ArrayVec;

use super::{Event, Slot};

/// Tags of bare requests. `OLD` sorts first, so it is the one that outlives a duplicate.
const OLD: u32 = 1;
const NEW: u32 = 2;
/// Up to here, the standard sort is an insertion sort that branches.
const FEW: usize = 20;

/// Why events were not inserted. The set is unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InsertError {
    /// The events and their internal bases need more slots than the set has.
    Full,
}

impl fmt::Display for InsertError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the events and their internal bases need more slots than the set has")
    }
}

impl core::error::Error for InsertError {}

/// Adds all of `events` or none, and returns the new length.
pub(super) fn insert(
    room: &mut [Slot],
    len: usize,
    events: &[Event],
) -> Result<usize, InsertError> {
    let old = strip(&mut room[..len], |slot| !slot.is_internal());
    let (batch, overflow) = events.split_at(events.len().min(room.len() - old));
    for (slot, &event) in room[old..].iter_mut().zip(batch) {
        *slot = Slot::new(event, NEW);
    }
    let mut requests = sort_unique(&mut room[..old + batch.len()]);

    // A list longer than the room may still fit, once its duplicates have collapsed.
    let all_placed = overflow.iter().all(|&event| place(room, &mut requests, event));
    if all_placed && let Some(len) = finish(room, requests) {
        return Ok(len);
    }
    let old = strip(&mut room[..requests], |slot| slot.tag() == OLD);
    spread(&mut room[..len], old);
    Err(InsertError::Full)
}

/// Takes out `event`, and returns the new length.
pub(super) fn remove(slots: &mut [Slot], event: Event) -> usize {
    let key = Slot::new(event, 0).key();
    let requests = strip(slots, |slot| !slot.is_internal() && slot.key() != key);
    // At worst a requested base turns into an internal one, so the set never grows.
    let len = finished_len(&slots[..requests]);
    spread(&mut slots[..len], requests);
    len
}

/// Moves the slots to keep to the front, as `OLD` requests, and counts them.
fn strip(slots: &mut [Slot], keep: impl Fn(Slot) -> bool) -> usize {
    let mut kept = 0;
    for index in 0..slots.len() {
        let slot = slots[index];
        slots[kept] = slot.tagged(OLD);
        kept += usize::from(keep(slot));
    }
    kept
}

/// Sorts, moves the distinct requests to the front, and counts them.
fn sort_unique(requests: &mut [Slot]) -> usize {
    sort(requests);
    let Some(&(mut previous)) = requests.first() else { return 0 };
    let mut kept = 1;
    for index in 1..requests.len() {
        let slot = requests[index];
        requests[kept] = slot;
        kept += usize::from(slot.key() != previous.key());
        previous = slot;
    }
    kept
}

fn sort(slots: &mut [Slot]) {
    let Ok(unsorted) = ArrayVec::<Slot, FEW>::try_from(&*slots) else {
        return slots.sort_unstable_by_key(|slot| slot.0);
    };
    // Counting each slot's rank compares every pair, but for so few that costs less than the
    // mispredicted branches that would save comparisons.
    let mut ranks = [0; FEW];
    for (index, &slot) in slots.iter().enumerate() {
        let mut rank = index as u32;
        for (earlier, earlier_rank) in slots[..index].iter().zip(&mut ranks) {
            let overtakes = u32::from(slot.0 < earlier.0);
            *earlier_rank += overtakes;
            rank -= overtakes;
        }
        ranks[index] = rank;
    }
    for (slot, rank) in unsorted.iter().zip(&ranks[..slots.len()]) {
        slots[*rank as usize] = *slot;
    }
}

/// Adds one event to the sorted `room[..*requests]`, unless it is new and there is no room.
fn place(room: &mut [Slot], requests: &mut usize, event: Event) -> bool {
    let new = Slot::new(event, NEW);
    let Err(index) = room[..*requests].binary_search_by_key(&new.key(), |slot| slot.key()) else {
        return true;
    };
    if *requests == room.len() {
        return false;
    }
    room.copy_within(index..*requests, index + 1);
    room[index] = new;
    *requests += 1;
    true
}

/// Turns `room[..requests]` into a finished set, if that fits, and returns its length.
fn finish(room: &mut [Slot], requests: usize) -> Option<usize> {
    let len = finished_len(&room[..requests]);
    spread(room.get_mut(..len)?, requests);
    Some(len)
}

fn finished_len(requests: &[Slot]) -> usize {
    let Some(&first) = requests.first() else { return 0 };
    let internal = requests.windows(2).filter(|pair| lacks_base(pair[0], pair[1])).count();
    requests.len() + internal + usize::from(first.flags() != 0)
}

/// Whether `request` is an accumulator that cannot read the request before it.
#[inline]
fn lacks_base(before: Slot, request: Slot) -> bool {
    (request.flags() != 0) & ((before.flags() != 0) | (before.base() != request.base()))
}

/// Numbers the first `requests` slots and spreads them over `slots`, which has their finished
/// length, with internal events in the gaps. It goes backwards, so that nothing unread is lost.
fn spread(slots: &mut [Slot], requests: usize) {
    let mut end = slots.len();
    for index in (1..requests).rev() {
        let (before, request) = (slots[index - 1], slots[index]);
        let gap = usize::from(lacks_base(before, request));
        // Without a gap the second write covers the first, which saves a mispredicted branch.
        slots[end - 1 - gap] = request.tagged(Slot::INTERNAL);
        slots[end - 1] = request.tagged(index as u32 + 1);
        end -= 1 + gap;
    }
    if let Some(&first) = slots.first() {
        slots[0] = first.tagged(Slot::INTERNAL);
        slots[end - 1] = first.tagged(1);
    }
}
