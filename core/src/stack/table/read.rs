//! Reading while writers run. Each count is one that its stack had during the read.

use core::fmt;

use super::{StackTableView, Word};
use crate::sync::{AtomicUsize, Ordering};

/// A stack's id, count and frames, in the table.
type Stored<'a> = (u32, &'a AtomicUsize, &'a [Word]);

/// A stack in a table, and its count.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// What adding the stack returns.
    pub id: u32,
    /// The weight added so far.
    pub count: u64,
    pub(super) frames: &'a [Word],
}

impl<'a> Entry<'a> {
    #[inline]
    fn new((id, count, frames): Stored<'a>) -> Self {
        Self { id, count: count.load(Ordering::Relaxed) as u64, frames }
    }

    /// The frames, in the order in which they were given. **Handler-safe.**
    #[inline]
    pub fn frames(
        &self,
    ) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + Clone + use<'a> {
        self.frames.iter().map(Word::frame)
    }

    /// For the C interface: where the frames are.
    #[doc(hidden)]
    pub fn as_ptr(&self) -> *const u64 {
        self.frames.as_ptr().cast()
    }
}

impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("id", &self.id)
            .field("count", &self.count)
            .field("frames", &fmt::from_fn(|f| f.debug_list().entries(self.frames()).finish()))
            .finish()
    }
}

impl StackTableView {
    /// The stack that has this id, if one does. **Handler-safe.**
    #[inline]
    pub fn get(&self, id: u32) -> Option<Entry<'_>> {
        self.stack_of(id).map(Entry::new)
    }

    /// Each stack once, in the order of their ids. It visits each slot of the index.
    /// **Handler-safe.**
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Entry<'_>> {
        self.stacks().map(Entry::new)
    }

    #[inline]
    pub(super) fn stacks(&self) -> impl Iterator<Item = Stored<'_>> {
        (0..self.index().len() as u32).filter_map(|id| self.stack_of(id))
    }

    #[inline]
    fn stack_of(&self, id: u32) -> Option<Stored<'_>> {
        // Acquire: pairs with the swap in `offer`, to see the stack.
        let slot = self.index().get(id as usize)?.atomic().load(Ordering::Acquire);
        if slot == 0 {
            return None;
        }
        self.stack(slot).map(|(count, frames)| (id, count, frames))
    }

    /// How many stacks it holds, which only grows. It visits each slot of the index.
    /// **Handler-safe.**
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Whether it holds no stack. It may visit each slot of the index. **Handler-safe.**
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }
}
