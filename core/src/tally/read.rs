//! Reading while writers run. Each count is one that its slot held during the read.

use core::fmt;

use super::{TallyView, slot::Slot};

/// A key and its count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Entry {
    /// The caller's first part of the key.
    pub index: u32,
    /// The second part.
    pub address: u64,
    /// The weight added so far. A sum over several slots stops at `u64::MAX`.
    pub count: u64,
}

impl Entry {
    fn order(&self) -> (u64, u32) {
        (self.address, self.index)
    }
}

/// The buffer is shorter than the number of keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadError {
    /// A length that is enough, until more keys are added.
    pub needed: usize,
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the buffer is too short for the tally: it needs {} entries", self.needed)
    }
}

impl core::error::Error for ReadError {}

impl TallyView {
    /// How many slots hold a count, which is at least the number of keys and only grows. It visits
    /// each slot. **Handler-safe.**
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Whether nothing has been counted. It may visit each slot. **Handler-safe.**
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// The slots that hold a count, in no order. A key may come more than once, with a part of its
    /// count each time. **Handler-safe.**
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Entry> {
        self.0.slots.iter().filter_map(Slot::entry)
    }

    /// The keys of one index, once each and sorted by address, at the start of `buffer`. An index
    /// that was never added has none. **Not for handlers.** Sorting takes kilobytes of stack.
    ///
    /// # Errors
    ///
    /// [`ReadError`] if `buffer` is too short. It gives a length that is enough.
    pub fn read<'b>(&self, index: u32, buffer: &'b mut [Entry]) -> Result<&'b [Entry], ReadError> {
        gather(self.iter().filter(|entry| entry.index == index), buffer)
    }

    /// Like [`read`](Self::read) for all keys, sorted by address and then index.
    /// **Not for handlers.**
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read).
    pub fn read_all<'b>(&self, buffer: &'b mut [Entry]) -> Result<&'b [Entry], ReadError> {
        gather(self.iter(), buffer)
    }
}

/// Needs room for the keys only, however many twins they have.
fn gather(
    mut entries: impl Iterator<Item = Entry>,
    buffer: &mut [Entry],
) -> Result<&[Entry], ReadError> {
    // `buffer[..merged]` is sorted and free of twins, and `buffer[merged..len]` has other keys.
    let (mut merged, mut len) = (0, 0);
    while let Some(entry) = entries.next() {
        if len == buffer.len() && merged < len {
            len = merge_twins(buffer);
            merged = len;
        }
        if let Ok(twin) = buffer[..merged].binary_search_by_key(&entry.order(), Entry::order) {
            buffer[twin].count = buffer[twin].count.saturating_add(entry.count);
        } else if let Some(free) = buffer.get_mut(len) {
            *free = entry;
            len += 1;
        } else {
            return Err(ReadError { needed: len + 1 + entries.count() });
        }
    }
    let len = merge_twins(&mut buffer[..len]);
    Ok(&buffer[..len])
}

/// Sorts `entries`, moves one for each key to the front, and returns how many that is.
fn merge_twins(entries: &mut [Entry]) -> usize {
    entries.sort_unstable_by_key(Entry::order);
    let mut len = 0;
    for next in 0..entries.len() {
        let entry = entries[next];
        match entries[..len].last_mut() {
            Some(last) if last.order() == entry.order() => {
                last.count = last.count.saturating_add(entry.count);
            }
            _ => {
                entries[len] = entry;
                len += 1;
            }
        }
    }
    len
}
